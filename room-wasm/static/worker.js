// @ts-check
import init, { start } from "/assets/pooled_room_wasm.js";

/** Messages that come while the module loads. @type {MessageEvent[]} */
const early = [];
onmessage = (event) => early.push(event);
init().then(() => start(early), reportError);
