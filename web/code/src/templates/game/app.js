const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const output = /** @type {HTMLElement} */ (document.querySelector("output"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

const FALL_SPEED = 110; // pixels a second
const paddle = { x: 240, y: 332, width: 90 };
const stars = [0, 1, 2, 3].map((n) => ({ x: randomX(), y: 180 - n * 90 }));
let score = 0;
let lastTime = 0;

function randomX() {
  return 20 + Math.random() * (canvas.width - 40);
}

/** @param {number} time */
function frame(time) {
  const seconds = Math.min((time - lastTime) / 1000, 0.05);
  lastTime = time;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.font = "28px sans-serif";
  pen.textAlign = "center";
  pen.fillStyle = "#ffd866";
  for (const star of stars) {
    star.y += FALL_SPEED * seconds;
    if (star.y > paddle.y) {
      const caught = Math.abs(star.x - paddle.x) < paddle.width / 2 + 10;
      score = caught ? score + 1 : 0;
      output.textContent = `Score ${score}`;
      star.x = randomX();
      star.y = -20;
    }
    pen.fillText("★", star.x, star.y);
  }
  pen.fillStyle = "#7de3d3";
  pen.fillRect(paddle.x - paddle.width / 2, paddle.y, paddle.width, 10);
  requestAnimationFrame(frame);
}

canvas.addEventListener("pointermove", (event) => {
  paddle.x = (event.offsetX * canvas.width) / canvas.clientWidth;
});
addEventListener("keydown", (event) => {
  if (event.key === "ArrowLeft") paddle.x = Math.max(paddle.x - 30, 0);
  if (event.key === "ArrowRight") paddle.x = Math.min(paddle.x + 30, canvas.width);
});
requestAnimationFrame(frame);
