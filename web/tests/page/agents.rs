use std::process::Command;

use pooled_protocol::agents::ApiAddress;
use pooled_protocol::event::Ending;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::view::{ApiRequestView, MemberId, TurnId};
use pooled_web::agents::{self, ApiRequests};

use crate::chat::answered;

#[cfg(unix)]
#[test]
fn a_shell_passes_any_invite_on_unchanged() {
    for origin in ["https://pooled.example", "http://[::1]:8787/it's $(echo a) `echo b` \\ \"!"] {
        let invite = HostSecret::generate().invite(origin);
        let stand_in = r#"pooled() { printf '%s %s' "$*" "$POOLED_INVITE"; }"#;
        let script = format!("{stand_in}; {}", agents::serve_command(&invite));
        let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), format!("serve {invite}"));
    }
}

#[test]
fn every_recipe_names_the_bridge_and_its_token_where_it_has_one() {
    for needs_token in [false, true] {
        let api = ApiAddress { origin: "http://10.0.0.2:9".into(), needs_token };
        let recipes = agents::recipes(api, 4096);
        let clients = ["Claude Code", "Codex", "opencode", "curl", "OpenAI SDK", "Anthropic SDK"];
        assert_eq!(Vec::from_iter(recipes.iter().map(|it| it.client)), clients);
        for recipe in recipes {
            assert!(recipe.text.contains("http://10.0.0.2:9"), "{recipe}");
            assert_eq!(recipe.to_string().contains("POOLED_TOKEN"), needs_token, "{recipe}");
        }
    }
}

#[test]
fn a_running_request_stays_listed_beside_the_last_five() {
    let request = |turn, conclusion| ApiRequestView {
        turn: TurnId(turn),
        bridge: MemberId(1),
        client: "curl".into(),
        prompt: Some(90),
        text: None,
        conclusion,
    };
    let mut requests = ApiRequests::default();
    requests.hear(request(0, None));
    for turn in 1..=7 {
        requests.hear(request(turn, None));
        requests.hear(request(turn, answered(Ending::EndOfTurn)));
    }
    assert_eq!(Vec::from_iter(requests.all().iter().map(|it| it.turn.0)), [7, 6, 5, 4, 3, 0]);
    let done = ("done", "10 tokens · 31.4 tok/s · prompt of 90 tokens".into());
    assert_eq!(agents::progress(&requests.all()[0]), done);
}
