// What the loaders use of wasm-bindgen's output.

declare module "*/pooled_web.js" {
  export default function init(): Promise<unknown>;
}

declare module "*/pooled_room_wasm.js" {
  export default function init(): Promise<unknown>;
  export function start(early: MessageEvent[]): Promise<void>;
}
