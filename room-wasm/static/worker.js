// @ts-check
import init, { start } from "/assets/pooled_room_wasm.js";

/** Whether a module loads whose one function uses relaxed SIMD (`i8x16.relaxed_swizzle`). */
const relaxed = WebAssembly.validate(new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0,
  10, 15, 1, 13, 0, 65, 0, 253, 15, 65, 0, 253, 15, 253, 128, 2, 11,
]));

/** Messages that come while the module loads. @type {MessageEvent[]} */
const early = [];
onmessage = (event) => early.push(event);
const module_or_path = `/assets/pooled_room_wasm_${relaxed ? "bg" : "plain"}.wasm`;
init({ module_or_path }).then(() => start(early), reportError);
