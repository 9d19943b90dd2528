//! What a command says when it cannot work: the cause, and the remedy.

use pooled_protocol::invite::{HostSecret, Invite};
use pooled_tests::models::{tiny, unsupported};
use pooled_tests::{Home, assert_mentions};
use tokio::net::TcpListener;

const UP: [&str; 6] = ["up", "--no-open", "--port", "0", "--web-port", "0"];

#[tokio::test]
async fn a_bad_model_file_ends_the_command_wherever_it_would_run() {
    let home = Home::offline();
    let whole = tiny();
    let cases: [(String, &[&str]); 5] = [
        ("nowhere.gguf".into(), &["no model at nowhere.gguf", "smollm2-135m"]),
        (home.write("cut.gguf", &whole[..whole.len() - 1]), &["cut.gguf", "truncated", "again"]),
        (home.write("header.gguf", &whole[..1000]), &["header.gguf", "truncated", "again"]),
        (home.write("page.gguf", "<html>Not found</html>"), &["page.gguf", "GGUF"]),
        (home.write("iq.gguf", unsupported()), &["IQ4_NL", "Q8_0"]),
    ];
    for (model, words) in &cases {
        for run_in in ["native", "browser"] {
            let exit = home.run(&[&UP[..], &["--run-in", run_in, "--model", model]].concat()).await;
            assert_mentions(exit.error(1), words);
        }
    }
}

#[tokio::test]
async fn too_little_memory_for_the_hosts_own_parts_is_no_wait() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let options = ["--run-in", "native", "--model", &model, "--gb", "0.0001"];
    let exit = home.run(&[&UP[..], &options].concat()).await;
    assert_mentions(exit.error(1), &["GB on the host whoever lends", "raise `gb`"]);
}

#[tokio::test]
async fn a_taken_port_names_its_flag() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (flag, other) in [("--port", "--web-port"), ("--web-port", "--port")] {
        let exit = Home::offline().run(&["up", "--no-open", flag, &port, other, "0"]).await;
        assert_mentions(
            exit.error(1),
            &[&format!("port {port} is taken"), &format!("with {flag}")],
        );
    }
}

#[tokio::test]
async fn a_wrong_invite_is_told_from_an_absent_room() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let room = home.up("native", &["--model", &model, "--open-door"]).await;
    let serve = async |invite: &str| home.run(&["serve", invite, "--port", "0"]).await;

    let link = room.url("invite");
    assert_mentions(serve(&link[..link.len() - 5]).await.error(2), &["cut short", "host"]);

    let mut forged: Invite = link.parse().unwrap();
    forged.ticket.secret.0[0] ^= 1;
    assert_mentions(
        serve(&forged.to_string()).await.error(1),
        &["no longer valid", "ask the host"],
    );

    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let unhosted = HostSecret::generate().invite(relay.url("page"));
    assert_mentions(serve(&unhosted.to_string()).await.error(1), &["room", "host"]);
}

#[tokio::test]
async fn the_api_is_not_opened_to_others_without_a_token() {
    let exit = Home::offline().run(&[&UP[..], &["--host", "0.0.0.0"]].concat()).await;
    assert_mentions(exit.error(2), &["token"]);
}
