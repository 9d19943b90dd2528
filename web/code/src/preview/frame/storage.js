/**
 * An opaque origin has no storage, so the page keeps it.
 * @param {Post} post
 * @param {string} stored
 */
function imitateStorage(post, stored) {
  const QUOTA = 1 << 20;
  /** @type {Record<string, Record<string, string>>} */
  const stores = JSON.parse(stored || "{}");
  let isSaved = true;

  function save() {
    if (isSaved) queueMicrotask(() => ((isSaved = true), post({ stored: JSON.stringify(stores) })));
    isSaved = false;
  }

  for (const name of ["localStorage", "sessionStorage"]) {
    /** @type {Record<string, string>} */
    const items = (stores[name] = Object.assign(Object.create(null), stores[name]));
    /** @param {string} key */
    const size = (key) => (key in items ? key.length + items[key].length : 0);
    let used = Object.keys(items).reduce((sum, key) => sum + size(key), 0);
    const methods = {
      get length() { return Object.keys(items).length; },
      key: (/** @type {number} */ index) => Object.keys(items)[index] ?? null,
      getItem: (/** @type {string} */ key) => items[key] ?? null,
      setItem(/** @type {unknown} */ key, /** @type {unknown} */ value) {
        const next = used - size(`${key}`) + `${key}${value}`.length;
        if (next > QUOTA) throw new DOMException(`${name} is full.`, "QuotaExceededError");
        [used, items[`${key}`]] = [next, `${value}`];
        save();
      },
      removeItem(/** @type {unknown} */ key) {
        used -= size(`${key}`);
        delete items[`${key}`];
        save();
      },
      clear: () => Object.keys(items).forEach(methods.removeItem),
    };
    const value = new Proxy(items, {
      get: (_, key) => Reflect.get(key in methods ? methods : items, key),
      set: (_, key, value) => (methods.setItem(key, value), true),
      deleteProperty: (_, key) => (methods.removeItem(key), true),
    });
    Object.defineProperty(window, name, { value });
  }
  Object.defineProperty(document, "cookie", { get: () => "", set() {} });
}
