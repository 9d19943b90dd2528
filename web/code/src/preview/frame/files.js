/**
 * Lets the project's files be loaded by their paths, also those that a script computes.
 * @param {Bundle} bundle
 * @param {string} page
 * @param {Map<string, string>} names is given the path of each `blob:` address
 * @param {(text: string) => void} complain
 */
function serveFiles(bundle, page, names, complain) {
  const files = new Map(Object.entries(bundle.files));
  const addresses = new Map();
  const used = new Set();

  /** @param {string} path */
  const bytes = (path) => Uint8Array.from(atob(files.get(path)?.data ?? ""), (c) => c.charCodeAt(0));
  /** @type {(path: string) => string | undefined} */
  const text = (path) => files.get(path)?.pieces.map((piece, i) => (i % 2 ? address(piece) : piece)).join("");

  /** @param {string} path @returns {string} */
  function address(path) {
    if (addresses.has(path)) return addresses.get(path);
    // A style sheet that imports itself finds this.
    addresses.set(path, "data:text/css,");
    const { mime, blank_lines = 0 } = files.get(path) ?? {};
    const type = mime?.startsWith("text/") ? `${mime};charset=utf-8` : mime;
    const made = URL.createObjectURL(new Blob(["\n".repeat(blank_lines), text(path) || bytes(path)], { type }));
    addresses.set(path, made);
    names.set(made, path.split(":")[0]);
    return made;
  }

  /** Reports what a file lacks when it is first loaded. @param {string} path */
  function use(path) {
    if (used.has(path)) return;
    used.add(path);
    files.get(path)?.problems.forEach((problem) => console.error(problem));
    files.get(path)?.needs.forEach(use);
  }

  /** The path that a reference leads to, unless it leaves the project. @param {unknown} reference */
  function resolve(reference, from = `project:/${page}`) {
    const url = URL.parse(`${reference}`, from.replace(/[%?#]/g, encodeURIComponent));
    if (url?.protocol === "project:" && !url.host) return decodeURIComponent(url.pathname.slice(1).replace(/%(?![\da-f]{2})/gi, "%25"));
  }

  /** @type {(reference: unknown, from?: string) => string} */
  function locate(reference, from) {
    const path = /^(#|$)/.test(`${reference}`) ? undefined : resolve(reference, from);
    if (path === undefined) return `${reference}`;
    if (files.has(path)) return use(path), address(path);
    if (path) complain(`${path} does not exist.`);
    return "project:/";
  }

  const { fetch, Request } = window;
  /** @type {WeakMap<object, unknown>} */
  const requested = new WeakMap();
  window.Request = class extends Request {
    constructor(/** @type {RequestInfo | URL} */ input, /** @type {RequestInit=} */ options) {
      super(input, options);
      requested.set(this, requested.get(Object(input)) ?? input);
    }
  };
  window.fetch = async (input, options) => {
    const path = resolve(requested.get(Object(input)) ?? input);
    if (path === undefined) return fetch(input, options);
    const file = files.get(path);
    if (file) return new Response(bytes(path), { headers: { "content-type": file.mime } });
    complain(`${path} does not exist.`);
    return new Response("Not found", { status: 404, statusText: "Not Found" });
  };

  /** @template {Function} F @param {F} original @param {number} index of the argument that refers */
  function locating(original, index) {
    const located = (/** @type {unknown[]} */ all) => all.map((it, i) => (i === index && it ? locate(it) : it));
    return new Proxy(original, {
      apply: (target, self, all) => Reflect.apply(target, self, located(all)),
      construct: (target, all, kind) => Reflect.construct(target, located(all), kind),
    });
  }
  window.Audio = locating(Audio, 0);
  window.Worker = locating(Worker, 0);
  XMLHttpRequest.prototype.open = locating(XMLHttpRequest.prototype.open, 1);
  for (const { prototype } of [HTMLImageElement, HTMLMediaElement, HTMLSourceElement, HTMLScriptElement, HTMLLinkElement]) {
    const name = prototype === HTMLLinkElement.prototype ? "href" : "src";
    const set = Object.getOwnPropertyDescriptor(prototype, name)?.set;
    if (set) Object.defineProperty(prototype, name, { set: locating(set, 0) });
  }

  // What a script inserts or styles passes no setter. The browser has refused it by now, and the
  // console is not to hear of that.
  const mended = new Set();
  const mend = (/** @type {string} */ reference) => {
    mended.add(URL.parse(reference, document.baseURI)?.href);
    return locate(reference);
  };
  addEventListener("securitypolicyviolation", (event) => mended.has(event.blockedURI) && event.stopImmediatePropagation(), true);
  new MutationObserver((changes) => {
    const roots = changes.flatMap((it) => (it.attributeName ? [it.target] : [...it.addedNodes]));
    for (const element of roots.flatMap((it) => (it instanceof Element ? [it, ...it.querySelectorAll("[src], [style]")] : []))) {
      const src = element.matches("img, audio, video, source") && element.getAttribute("src");
      if (src && /^(?!#|\/\/)[^:]+$/.test(src)) element.setAttribute("src", mend(src));
      const style = element.getAttribute("style") ?? "";
      const located = style.replace(/url\((["']?)(?!#|\/\/)([^:"')]+)\1\)/g, (_, _quote, it) => `url("${mend(it)}")`);
      if (located !== style) element.setAttribute("style", located);
    }
  }).observe(document, { subtree: true, childList: true, attributeFilter: ["src", "style"] });

  /** @type {(from: string) => (specifier: unknown, options?: ImportCallOptions) => Promise<unknown>} */
  const importerFor = (from) => (specifier, options) => import(locate(specifier, from), options);
  Object.assign(window, { importerFor });

  const modules = [...files].filter(([, { mime }]) => /(javascript|json|css)$/.test(mime));
  const imports = Object.fromEntries(modules.map(([path]) => [`project:/${path}`, address(path)]));
  const importMap = `<script type="importmap">${JSON.stringify({ imports }).replaceAll("<", "\\u003c")}</script>`;
  use(page);
  return { files, importMap, text, address, resolve };
}
