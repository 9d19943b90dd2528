const months = [
  { name: "Jan", orders: 120 },
  { name: "Feb", orders: 95 },
  { name: "Mar", orders: 160 },
  { name: "Apr", orders: 185 },
  { name: "May", orders: 240 },
  { name: "Jun", orders: 210 },
];

const total = months.reduce((sum, month) => sum + month.orders, 0);
const best = months.reduce((a, b) => (b.orders > a.orders ? b : a));

const cards = [
  { label: "Total", value: total },
  { label: "Monthly average", value: Math.round(total / months.length) },
  { label: "Best month", value: best.name },
];

for (const card of cards) {
  const html = `<div class="card"><p>${card.label}</p><strong>${card.value}</strong></div>`;
  document.querySelector("#cards")?.insertAdjacentHTML("beforeend", html);
}

for (const month of months) {
  const bar = `<div class="bar" style="height: ${(170 * month.orders) / best.orders}px"></div>`;
  const html = `<div class="column">${month.orders}${bar}<p>${month.name}</p></div>`;
  document.querySelector("#chart")?.insertAdjacentHTML("beforeend", html);
}
