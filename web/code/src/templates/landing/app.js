const MONTHLY_PRICE = 6;

const yearly = /** @type {HTMLInputElement} */ (document.querySelector("#price input"));
const price = /** @type {HTMLElement} */ (document.querySelector("#price output"));

function showPrice() {
  price.textContent = yearly.checked ? `$${MONTHLY_PRICE * 10} a year` : `$${MONTHLY_PRICE} a month`;
}

yearly.addEventListener("change", showPrice);
showPrice();
