//! The official `openai` and `@anthropic-ai/sdk` clients, stream helpers included.

use pooled_tests::models::tiny_reasoner;
use pooled_tests::{Home, Pooled, patiently};
use serde_json::json;
use tokio::process::Command;

pub async fn run(pooled: Pooled, checks: &str) {
    let api = pooled.api().when_reachable().await;
    let folder = std::env::var("POOLED_TEST_NODE").expect("`./dev test` installs the SDKs");
    let mut node = Command::new("node");
    let module = [include_str!("clients.mjs"), checks].concat();
    node.current_dir(folder).args(["--input-type=module", "--eval", &module, &api.origin]);
    let output = patiently("the SDKs", node.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn smollm2_gives_text_valid_calls_and_valid_values() {
    let home = Home::with_smollm2();
    run(home.up("native", &["--model", "smollm2-135m"]).await, include_str!("smollm2.mjs")).await;
}

#[tokio::test]
async fn reasoning_parallel_calls_and_errors_are_understood() {
    let call = |on| {
        let call = format!(r#"{{"name": "set_lamp", "arguments": {{"on": {on}}}}}"#);
        format!("<tool_call>\n{call}\n</tool_call>")
    };
    let blink = format!("Blinking.\n{}\n{}", call(true), call(false));
    let home = Home::scripted(Some(json!({
        "Blink the lamp.": format!("<think>\nOn, then off.\n</think>\n\n{blink}"),
        "switched": "<think>\nBoth worked.\n</think>\n\nIt blinked: 世界 é.",
    })));
    tiny_reasoner().into_iter().for_each(|(name, bytes)| _ = home.write(&name, bytes));
    let model = home.path().to_str().unwrap();
    run(
        home.up("native", &["--model", model, "--ctx", "2048"]).await,
        include_str!("scripted.mjs"),
    )
    .await;
}
