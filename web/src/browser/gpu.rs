//! What this browser would run a model on, as far as the page can tell without a Worker.

use js_sys::Promise;
use leptos::prelude::window;
use pooled_protocol::problem::{Code, Problem};
use wasm_bindgen::prelude::*;

// `web-sys` has these only behind its flag for unstable APIs.
#[wasm_bindgen]
extern "C" {
    type Navigator;
    type Gpu;
    type Adapter;
    type Info;

    #[wasm_bindgen(method, getter)]
    fn gpu(this: &Navigator) -> Option<Gpu>;

    #[wasm_bindgen(method, js_name = requestAdapter)]
    fn request_adapter(this: &Gpu, options: &JsValue) -> Promise;

    #[wasm_bindgen(method, getter)]
    fn info(this: &Adapter) -> Option<Info>;

    #[wasm_bindgen(method, getter)]
    fn vendor(this: &Info) -> String;

    #[wasm_bindgen(method, getter)]
    fn architecture(this: &Info) -> String;

    #[wasm_bindgen(method, getter, js_name = isFallbackAdapter)]
    fn is_fallback(this: &Info) -> Option<bool>;
}

/// The GPU's name, which may be empty; or why a model would run on the CPU.
pub async fn check() -> Result<String, Problem> {
    let on_cpu = |code, cause, remedy| {
        Problem::new(code, format!("{cause}, so a model runs on the CPU, slowly: {remedy}."))
    };
    if !window().is_secure_context() {
        let remedy = "open this page over https or on localhost";
        return Err(on_cpu(Code::InsecureContext, "Plain http has no WebGPU", remedy));
    }
    let remedy = "for the GPU, use a current Chrome, Edge or Safari with hardware acceleration on";
    let adapter = adapter().await;
    let adapter = adapter.ok_or_else(|| on_cpu(Code::NoGpu, "WebGPU finds no GPU here", remedy))?;
    let Some(info) = adapter.info() else { return Ok(String::new()) };
    if info.is_fallback() == Some(true) {
        return Err(on_cpu(Code::NoGpu, "The only GPU here is an imitation in software", remedy));
    }
    Ok(format!("{} {}", info.vendor(), info.architecture()).trim().into())
}

async fn adapter() -> Option<Adapter> {
    let gpu = window().navigator().unchecked_into::<Navigator>().gpu()?;
    let options = js_sys::JSON::parse(r#"{"powerPreference": "high-performance"}"#).ok()?;
    let adapter = gpu.request_adapter(&options).await.ok()?;
    (!adapter.is_null()).then(|| adapter.unchecked_into())
}
