//! A browser's WGSL compiler is stricter than the native one, and a real GPU picks kernels that a
//! software adapter never would.

use pooled_engine::gpu::shader_sources;
use pooled_tests::{Browser, Home};
use serde_json::json;

const COMPLAINTS: &str = "async (sources) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });
    const complaints = [];
    for (const [name, code] of Object.entries(sources)) {
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        complaints.push(...messages.map((m) => `${name}, line ${m.lineNum}: ${m.message}`));
    }
    return complaints;
}";

#[tokio::test]
async fn chromium_accepts_every_variant_of_every_kernel() {
    let (home, browser) = (Home::offline(), Browser::with_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let tab = browser.open(relay.url("page")).await;
    let mut sources = shader_sources();
    sources.insert("broken on purpose".into(), "fn".into());
    let complaints: Vec<String> =
        tab.evaluate(&format!("({COMPLAINTS})({})", json!(sources))).await;
    assert!(matches!(&complaints[..], [only] if only.starts_with("broken")), "{complaints:#?}");
}
