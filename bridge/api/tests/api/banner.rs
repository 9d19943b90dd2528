use pooled_api::Config;
use pooled_protocol::view::{ModelState, ModelView};
use serde_json::{Value, json};

use crate::harness::*;

/// The rows, and the settings for Claude Code, Codex and opencode.
async fn sections(config: Config, id: &str, context: u32) -> [String; 4] {
    let mut site = Site::in_memory(config).await;
    let model = ModelView {
        id: id.into(),
        context: Some(context),
        device: "GPU".into(),
        notices: Vec::new(),
    };
    site.change(room_with(ModelState::Ready(model))).await;
    let banner = site.fetch("GET /", &["x-api-key: s3cret"]).await.body;
    Vec::from_iter(banner.split("\n\n").map(String::from)).try_into().unwrap()
}

fn opencode_json(section: &str) -> Value {
    serde_json::from_str(&section[section.find("\n{").unwrap()..]).unwrap()
}

#[tokio::test]
async fn the_settings_follow_the_context() {
    let cases = [
        (32_768, "45768 CLAUDE_CODE_MAX_OUTPUT_TOKENS=4096", "claude", 26_214, 4_096),
        (
            16_384,
            "29384 CLAUDE_CODE_MAX_OUTPUT_TOKENS=4096",
            "claude --tools Bash,Read,Edit,Write",
            14_745,
            4_096,
        ),
        (8_192, "21192 CLAUDE_CODE_MAX_OUTPUT_TOKENS=2048", "claude --bare", 7_372, 2_048),
    ];
    for (context, limits, command, compaction, output) in cases {
        let [rows, claude, codex, opencode] = sections(Config::default(), "tiny", context).await;
        assert!(
            rows.contains(" http://127.0.0.1:8080/v1\n")
                && rows.contains(" http://127.0.0.1:8080\n")
        );
        assert!(claude.contains("ANTHROPIC_BASE_URL=http://127.0.0.1:8080 "), "{claude}");
        assert!(claude.contains(&format!("CLAUDE_CODE_MAX_CONTEXT_TOKENS={limits}")), "{claude}");
        assert_eq!(claude.lines().last(), Some(command));
        let limits = format!("window = {context}\nmodel_auto_compact_token_limit = {compaction}\n");
        assert!(
            codex.contains(&limits) && codex.contains("\"http://127.0.0.1:8080/v1\""),
            "{codex}"
        );
        let provider = &opencode_json(&opencode)["provider"]["pooled"];
        assert_eq!(provider["options"]["baseURL"], "http://127.0.0.1:8080/v1");
        assert_eq!(
            provider["models"]["pooled"]["limit"],
            json!({"context": context, "output": output})
        );
    }
}

#[tokio::test]
async fn an_agent_that_does_not_fit_gets_a_warning_with_a_context_that_does() {
    for (agent, least) in [(1, 3_840), (2, 14_336), (3, 12_288)] {
        let section = &sections(Config::default(), "tiny", least - 256).await[agent];
        assert!(
            section.contains("does not fit") && section.contains(&format!("of {least} or more")),
            "{section}"
        );
        for context in [least, 16_384, 32_768] {
            assert!(!sections(Config::default(), "tiny", context).await[agent].contains("Warning"));
        }
    }
}

#[tokio::test]
async fn the_settings_hold_neither_the_token_nor_the_hosts_text() {
    let config = || Config { token: Some("s3cret".into()), ..Config::default() };
    let [rows, settings @ ..] = sections(config(), "a\"b' $(c)\n\n`d`", 32_768).await;
    assert!(rows.contains("pooled/a\"b' $(c)`d`, context") && !rows.contains("s3cret"), "{rows}");
    assert_eq!(settings, sections(config(), "tiny", 32_768).await[1..]);
    assert!(settings.iter().all(|text| text.contains("POOLED_TOKEN") && !text.contains("s3cret")));
}
