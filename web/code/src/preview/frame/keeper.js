/**
 * In an exported file, starts the app, follows its links and keeps its storage.
 * @param {string} script
 * @param {string} path
 */
function keep(script, path) {
  const key = `app ${location.pathname}`;
  /** @type {Launch} */
  const launch = { path, hash: "", stored: "" };
  // Where a file has no storage, the app's lasts until the tab is closed.
  try { launch.stored = localStorage.getItem(key) ?? ""; } catch {}

  addEventListener("message", ({ source, data }) => {
    const frame = document.querySelector("iframe");
    if (!frame || source !== frame.contentWindow || data !== "preview") return;
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => {
      const { stored, open } = JSON.parse(data);
      if (open) {
        Object.assign(launch, open);
        frame.replaceWith(frame.cloneNode());
      } else if (stored) {
        launch.stored = stored;
        try { localStorage.setItem(key, stored); } catch {}
      }
    };
    frame.contentWindow?.postMessage(`${script}start(port, bundle, ${JSON.stringify(launch)});`, "*", [port2]);
    frame.focus();
  });
}
