/**
 * Sends the console, dialogs and errors to the page.
 * @param {Post} post
 * @param {Map<string, string>} names the project's path for each `blob:` address
 */
function captureConsole(post, names) {
  const LINES_A_SECOND = 400;
  let [second, lines, errors] = [0, 0, 0];

  /** @type {(level: Level, values: unknown[]) => void} */
  function print(level, values) {
    const now = Math.floor(Date.now() / 1000);
    if (now !== second) [second, lines, errors] = [now, 0, 0];
    // Errors are counted apart, so that no flood hides them.
    const count = level === "error" ? ++errors : ++lines;
    if (count === LINES_A_SECOND) post({ log: ["warn", "Too many lines: some are left out."] });
    if (count < LINES_A_SECOND) post({ log: [level, named(values.map(show).join(" ").slice(0, 4000))] });
  }

  /** @param {string} text */
  const named = (text) => text.replace(/blob:null\/[\w-]+|project:\//g, (address) => names.get(address) ?? "");

  /** The innermost line of the project's own, such as `js/game.js:12: `. @param {unknown} error */
  function place(error) {
    const line = error instanceof Error && error.stack?.match(/blob:null\/[\w-]+:\d+/);
    return line ? `${line[0]}: ` : "";
  }

  /** @param {unknown} value @returns {string} */
  function show(value) {
    if (value instanceof Error) return `${place(value)}${value}`;
    if (value instanceof Element) return `<${value.localName}${value.id && ` id="${value.id}"`}>`;
    if (typeof value !== "object") return String(value);
    try {
      return JSON.stringify(value, (_, it) =>
        it instanceof Map || it instanceof Set ? [...it] : typeof it === "bigint" ? `${it}` : it);
    } catch {
      return `{${Object.keys(Object(value)).join(", ")}}`;
    }
  }

  for (const name of /** @type {const} */ (["log", "info", "debug", "dir", "table", "warn", "error"])) {
    console[name] = (/** @type {unknown[]} */ ...values) => print(name === "warn" || name === "error" ? name : "log", values);
  }
  console.assert = (holds, ...values) => holds || print("error", ["Assertion failed:", ...values]);
  window.alert = (text) => print("log", ["alert:", text]);
  window.confirm = (text) => (print("log", ["confirm:", text, "(answered OK)"]), true);
  window.prompt = (text, preset = "") => (print("log", ["prompt:", text, `(answered "${preset}")`]), preset);

  addEventListener("error", ({ error, filename, lineno, message }) => {
    const line = names.has(filename) && !place(error) ? `${filename}:${lineno}: ` : "";
    print("error", [line + show(error ?? message)]);
  });
  addEventListener("unhandledrejection", ({ reason }) => print("error", [reason, "(in a promise)"]));
  addEventListener("securitypolicyviolation", ({ blockedURI, sourceFile, lineNumber }) => {
    // The bundle has reported what it led to `project:`.
    if (blockedURI.startsWith("project")) return;
    const line = names.has(sourceFile) ? `${sourceFile}:${lineNumber}: ` : "";
    print("error", [`${line}${blockedURI || "A frame"} cannot be loaded: a preview has no network.`]);
  });

  /** An error at the line of the project that is running. @param {string} text */
  return (text) => print("error", [place(new Error()) + text]);
}
