// @ts-check
import init, { start } from "/assets/pooled_room_wasm.js";

/** Messages that come before the module runs. @type {MessageEvent[]} */
const early = [];
// Whoever starts a Worker sends it the compiled module, or the reason why there is none.
onmessage = (event) => {
  if (event.data instanceof WebAssembly.Module) {
    init({ module_or_path: event.data }).then(() => start(early), reportError);
  } else if (event.data instanceof Error) {
    reportError(event.data);
  } else {
    early.push(event);
  }
};
