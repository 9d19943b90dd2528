// What the loaders use of wasm-bindgen's output.

declare module "pooled_web" {
  export default function init(from: { module_or_path: Promise<Response> }): Promise<unknown>;
}

declare module "*/pooled_code.js" {
  export default function init(from: { module_or_path: Promise<Response> }): Promise<unknown>;
  export const mount: Function;
}

declare module "*/pooled_room_wasm.js" {
  export default function init(from: { module_or_path: string | WebAssembly.Module }): Promise<unknown>;
  export function start(early: MessageEvent[]): Promise<void>;
  export function place_calls(worker: MessagePort): Promise<void>;
}
