const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const list = /** @type {HTMLElement} */ (document.querySelector("ul"));

/** @type {Record<string, unknown>[]} */
const entries = JSON.parse(localStorage.getItem("entries") ?? "[]");

/** @param {Record<string, unknown>} entry */
function show(entry) {
  const item = document.createElement("li");
  item.textContent = Object.values(entry).filter(Boolean).join(" · ");
  list.append(item);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const entry = Object.fromEntries(new FormData(form));
  entries.push(entry);
  localStorage.setItem("entries", JSON.stringify(entries));
  show(entry);
  form.reset();
});

entries.forEach(show);
