//! `--policy` and `pooled keys`, with the real binary and a real tokenizer.

use std::fs;

use futures::future::join_all;
use pooled_tests::models::{letters, tiny};
use pooled_tests::{Api, Flavour, Home, MockUpstream, assert_mentions, question};
use serde_json::{Value, json};

async fn add_key(home: &Home, policy: &str, name: &str, workspace: &str) -> String {
    let exit = home.run(&["keys", "add", name, "--workspace", workspace, "--policy", policy]).await;
    assert_eq!(exit.stdout.trim_end(), exit.result(), "stdout has the key and nothing else");
    exit.result().into()
}

async fn usage(api: &Api, request: &Value) -> [u64; 3] {
    let usage = api.answer(request).await["usage"].take();
    let paths = ["/prompt_tokens", "/prompt_tokens_details/cached_tokens", "/completion_tokens"];
    paths.map(|path| usage.pointer(path).unwrap().as_u64().unwrap())
}

#[tokio::test]
async fn a_team_shares_a_room_and_its_usage_survives_a_kill() {
    let home = Home::offline().with("POOLED_TOKEN", "old");
    let prompt = "Réponds en français.";
    let policy = home.write("policy.toml", format!("\u{feff}system_prompt = \"{prompt}\"\r\n"));
    let ann = add_key(&home, &policy, "ann", "équipe").await;
    let model = home.write("tiny.gguf", tiny());
    let hosting = ["--model", &model, "--executor", "cpu", "--ctx", "2048", "--open-door"];
    let mut room = home.up("native", &hosting).await;
    let serve = ["serve", room.url("invite"), "--port", "0", "--policy", &policy].map(String::from);
    let serve = serve.each_ref().map(String::as_str);
    let mut bridge = home.start(&serve).await;
    let api = bridge.api().when_reachable().await.with_key(&ann);
    assert_eq!(bridge.api().with_key("old").post(&letters("x", 1)).await.status(), 401);
    assert_mentions(home.run(&serve).await.error(1), &["another bridge", "usage.redb"]);

    let first_week = api.get("/api/account/me").await["week"]["resets_at"].take();
    let window = api.get("/v1/models").await["data"][0]["context_length"].as_u64().unwrap();
    assert!((1_480..=2_048 - 512 - prompt.len() as u64).contains(&window), "{window}");
    let [short, _, _] = usage(&api, &letters("x", 1)).await;
    let longest = "x".repeat((window - short + 1) as usize);
    let [prompt_tokens, _, generated] = usage(&api, &letters(&longest, 30_000)).await;
    assert!(prompt_tokens == window && (512..540).contains(&generated), "{generated}");
    let refusal = api.refusal(&letters(&format!("{longest}x"), 1)).await;
    assert_eq!(refusal["code"], "context_overflow");

    let bob = bridge.api().with_key(&add_key(&home, &policy, "bob", "shop").await);
    let question = letters(&"y".repeat(200), 1);
    let mut cached = Vec::new();
    for asker in [&bob, &bob, &api] {
        cached.push(usage(asker, &question).await[1] > 100);
    }
    assert_eq!(cached, [false, true, false]);
    home.run(&["keys", "revoke", "bob", "--policy", &policy]).await.result();
    assert_eq!(bob.post(&question).await.status(), 401);

    let week = api.get("/api/account/me").await["week"].take();
    let tokens = (short + 1) + (window + generated) + (short + 200);
    let logs = json!([bridge.drain(), room.drain()]).to_string();
    bridge.signal("KILL").await;
    let bridge = home.start(&serve).await;
    let after = bridge.api().with_key(&ann).get("/api/account/me").await["week"].take();
    // Unless Monday has come meanwhile.
    if after["resets_at"] == first_week {
        assert_eq!(after, week);
        assert_eq!(json!([after["tokens_used"], after["requests_used"]]), json!([tokens, 3]));
    }
    let stored = fs::read(home.path().join("pooled/usage.redb")).unwrap();
    let kept = fs::read_to_string(&policy).unwrap() + &String::from_utf8_lossy(&stored) + &logs;
    assert!(!kept.contains(&ann) && !logs.contains(prompt) && !logs.contains("yyyy"));
}

#[tokio::test]
async fn keys_are_added_at_once_listed_and_revoked() {
    let home = Home::offline();
    let policy = home.path().join("etc/policy.toml").display().to_string();
    let names = ["a", "b", "c", "d", "Zoë"];
    join_all(names.map(|name| add_key(&home, &policy, name, "lab"))).await;
    home.run(&["keys", "add", "prom", "--surface", "metrics", "--policy", &policy]).await.result();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let mode = || fs::metadata(&policy).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(), 0o600);
        fs::set_permissions(&policy, fs::Permissions::from_mode(0o640)).unwrap();
        let link = home.path().join("link.toml");
        symlink(&policy, &link).unwrap();
        add_key(&home, link.to_str().unwrap(), "linked", "lab").await;
        assert!(link.is_symlink() && mode() == 0o640);
        home.run(&["keys", "revoke", "linked", "--policy", &policy]).await.result();
    }
    home.run(&["keys", "--policy", &policy, "revoke", "b"]).await.result();
    let list = "Zoë   lab  default  api\na     lab  default  api\nc     lab  default  api\n\
                d     lab  default  api\nprom  -    -        metrics\n";
    assert_eq!(home.run(&["keys", "list", "--policy", &policy]).await.stdout, list);
}

#[tokio::test]
async fn a_wrong_policy_is_refused_with_its_line_and_left_alone() {
    let (home, text) = (Home::offline(), "[plans.team]\r\nkey_concurency = 2\r\n");
    let policy = home.write("policy.toml", text);
    let up = ["up", "--port", "0", "--web-port", "0", "--no-open", "--run-in", "browser"];
    for command in [&up[..], &["keys", "list"], &["keys", "add", "a", "--workspace", "w"]] {
        let exit = home.run(&[command, &["--policy", &policy]].concat()).await;
        assert_mentions(exit.error(2), &["policy.toml: line 2", "`key_concurency`"]);
    }
    assert_eq!(fs::read_to_string(&policy).unwrap(), text);
    let missing = home.run(&[&up[..], &["--policy", &format!("{policy}.new")]].concat()).await;
    assert_mentions(missing.error(2), &["does not exist", "pooled keys add"]);
}

#[tokio::test]
async fn a_policy_holds_before_an_upstream_server() {
    let (server, home) = (MockUpstream::start(Flavour::Vllm).await, Home::offline());
    let plan = "system_prompt = 'Hush.'\n[plans.a]\ncontext_tokens_api = 50\ntokens_per_week = 40";
    let policy = home.write("policy.toml", plan);
    let ann = add_key(&home, &policy, "ann", "lab").await;
    let pooled = home.up("auto", &["--upstream", &server.origin, "--policy", &policy]).await;
    let api = pooled.api().when_reachable().await.with_key(&ann);
    assert_eq!(api.get("/v1/models").await["data"][0]["context_length"], 50);
    assert_eq!(api.refusal(&question(&"a ".repeat(50), 9)).await["code"], "context_overflow");

    assert_eq!(usage(&api, &question("Hi", 100)).await, [2, 0, 2]);
    let body = server.take_bodies().pop().unwrap();
    assert_eq!(json!([body["messages"][0]["content"], body["max_tokens"]]), json!(["Hush.", 38]));
    assert_eq!(api.post(&question(&"a ".repeat(45), 9)).await.status(), 429);
}
