/** A guest's bundle lacks what only a host and the benchmark need. */
const page = `/assets/pooled_web_${/^\/(room|bench)\b/.test(location.pathname) ? "host" : "guest"}`;
const wasm = fetch(`${page}_bg.wasm`);
import(`${page}.js`).then(
  (/** @type {typeof import("pooled_web")} */ bundle) => bundle.default({ module_or_path: wasm }),
);

/** Whether a module loads whose one function uses relaxed SIMD (`i8x16.relaxed_swizzle`). */
const relaxed = WebAssembly.validate(new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0,
  10, 15, 1, 13, 0, 65, 0, 253, 15, 65, 0, 253, 15, 253, 128, 2, 11,
]));

/** @type {Promise<WebAssembly.Module | Error> | undefined} */
let compiled;

/** The module of all Workers, compiled once. After a failure, the next Worker tries again. */
function compile() {
  const path = `/assets/pooled_room_wasm_${relaxed ? "bg" : "plain"}.wasm`;
  return compiled ??= WebAssembly.compileStreaming(fetch(path, { priority: "low" })).catch((cause) => {
    compiled = undefined;
    return new Error(String(cause));
  });
}

// A host will need it, so it is fetched beside the page's own.
if (page.endsWith("host")) compile();

/** @param {Worker} worker */
export async function sendModule(worker) {
  worker.postMessage(await compile());
}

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

/** Fetches Code mode's module and its styles side by side. */
export async function loadCode() {
  const sheet = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/assets/code.css" });
  const styled = new Promise((loaded, failed) => Object.assign(sheet, { onload: loaded, onerror: failed }));
  document.head.append(sheet);
  const wasm = fetch("/assets/pooled_code_bg.wasm");
  const [bundle] = await Promise.all([import("/assets/pooled_code.js"), styled, wasm]);
  await bundle.default({ module_or_path: wasm });
  return { mount: bundle.mount };
}
