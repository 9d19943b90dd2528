/** A guest's bundle lacks what only a host and the benchmark need. */
const page = `/assets/pooled_web_${/^\/(room|bench)\b/.test(location.pathname) ? "host" : "guest"}`;
const wasm = fetch(`${page}_bg.wasm`);
import(`${page}.js`).then(
  (/** @type {typeof import("pooled_web")} */ bundle) => bundle.default({ module_or_path: wasm }),
);

/** @type {Promise<typeof import("/assets/pooled_room_wasm.js")> | undefined} */
let runtime;

/**
 * Runs the page's part of WebRTC from a Worker's own module, so that a guest downloads none of it.
 * @param {MessageEvent<WebAssembly.Module>} request
 */
export async function placeCalls({ data, ports }) {
  runtime ??= import("/assets/pooled_room_wasm.js").then(async (bundle) => {
    await bundle.default({ module_or_path: data });
    return bundle;
  });
  await (await runtime).place_calls(ports[0]);
}
