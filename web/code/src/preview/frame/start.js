/**
 * Turns the empty document of the sandbox into the app.
 * @param {MessagePort} port to the page
 * @param {Bundle} bundle
 * @param {Launch} launch
 */
function start(port, bundle, { path, hash, stored }) {
  /** @type {Post} */
  const post = (message) => port.postMessage(JSON.stringify(message));
  // This removes all listeners, so it comes before ours.
  document.open();
  window.onmessage = null;
  // No content policy governs WebRTC.
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection"]) Reflect.deleteProperty(window, name);

  const names = new Map();
  const complain = captureConsole(post, names);
  const served = serveFiles(bundle, path, names, complain);
  imitateStorage(post, stored);
  port.onmessage = () => post({ pong: measure() });
  addEventListener("pagehide", () => post("leaving"));
  // The browser would stop the app at a submit, having nowhere to send it.
  addEventListener("submit", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (form.getAttribute("method") !== "dialog") event.preventDefault();
  }, true);
  HTMLFormElement.prototype.submit = () => console.warn("A preview has no server to submit a form to.");
  // Added while the click is on its way, this is the last listener to see it.
  addEventListener("click", () => (removeEventListener("click", follow), addEventListener("click", follow)), true);

  const isPage = served.files.get(path)?.mime === "text/html";
  addEventListener("load", () => {
    if (hash) location.hash = hash;
    if (isPage) setTimeout(post, 500, "settled");
    else runToEnd(served.address(path)).catch(console.error).then(() => setTimeout(post, 0, "settled"));
  });
  document.write(`<!doctype html>${served.importMap}${isPage ? served.text(path) : "<body>"}`);
  document.close();

  /** @param {MouseEvent} click */
  function follow(click) {
    const link = click.composedPath().find((it) => it instanceof Element && it.matches("a[href], area[href]"));
    const href = link instanceof Element ? link.getAttribute("href")?.trim() : undefined;
    if (href === undefined || click.defaultPrevented || /^javascript:/i.test(href)) return;
    click.preventDefault();
    const [target, hash] = [served.resolve(href), href.match(/#.*/)?.[0] ?? ""];
    if (target === undefined) return console.warn(`A preview does not follow the link to ${href}`);
    const pages = [target, `${target}.html`, target.replace(/([^/])$/, "$1/") + "index.html"];
    const page = pages.find((it) => served.files.get(it)?.mime === "text/html");
    if (page === path && hash) location.hash = hash;
    // Later, so that what the click has stored goes first.
    else if (page) setTimeout(post, 0, { open: { path: page, hash } });
    else complain(`${path}: the link to ${href} leads to no page.`);
  }
}

/** The window's size, and the size that shows all of a wide page, or of a canvas near its top. */
function measure() {
  const { clientWidth = 0, scrollWidth = 0 } = document.documentElement ?? {};
  const canvases = [...document.querySelectorAll("canvas")].slice(0, 8).map((it) => it.getBoundingClientRect());
  // What is centred overflows to the left too, where no scrollbar leads.
  const width = scrollWidth - Math.min(0, ...canvases.map(({ left }) => left + scrollX));
  const large = canvases.filter(({ top, height }) => height > innerHeight / 2 && top + scrollY < innerHeight / 2);
  const height = Math.max(0, ...large.map(({ top, height }) => height + Math.abs(top + scrollY)));
  return { view: [innerWidth, innerHeight], content: [width > clientWidth + 16 ? width : 0, height] };
}

/** Runs a module, and waits for the timeouts that it sets. @param {string} address */
async function runToEnd(address) {
  const { setTimeout, clearTimeout } = window;
  const pending = new Set();
  let idle = () => {};
  const forget = (/** @type {unknown} */ id) => pending.delete(id) && idle();
  window.clearTimeout = (id) => (clearTimeout(id), void forget(id));
  window.setTimeout = (handler, delay, ...rest) => {
    const id = setTimeout(handler, delay, ...rest);
    pending.add(id);
    setTimeout(forget, delay, id);
    return id;
  };
  await import(address);
  while (pending.size) await new Promise((resume) => (idle = () => resume(null)));
}
