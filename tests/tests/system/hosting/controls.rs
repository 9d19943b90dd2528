//! The invite, the door and the settings, on a page that steers the binary's room.

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Flavour, Home, MockUpstream, Tab, assert_mentions};
use qrcode::{Color, EcLevel, QrCode};
use serde_json::json;

use super::{converse, find, knock, shown, until, until_set};

/// Compares what is drawn, module by module and with a border of four, to the code of `text`.
async fn assert_qr_says(tab: &Tab, text: &str) {
    let code = QrCode::with_error_correction_level(text, EcLevel::L).unwrap();
    let (width, size) = (code.width(), code.width() + 8);
    let is_dark = |x: usize, y: usize| x < width && y < width && code[(x, y)] == Color::Dark;
    let expected = (0..size * size)
        .map(|at| is_dark((at % size).wrapping_sub(4), (at / size).wrapping_sub(4)));
    let drawn = "((size, path) => Array.from({length: size * size}, (_, at) => \
        path.isPointInFill(new DOMPoint(at % size + 0.5, Math.floor(at / size) + 0.5)))) \
        (qr.viewBox.baseVal.width, qr.querySelector('path'))";
    tab.read("#qr").await;
    assert!(tab.evaluate::<Vec<bool>>(drawn).await.into_iter().eq(expected));
}

#[tokio::test]
async fn the_host_invites_admits_sets_kicks_and_ends() {
    let script = json!({"Hello": "Good day.", "Speak French.": "Bonjour."});
    let (home, browser) = (Home::scripted(Some(script)), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let mut pooled = home.up("native", &["--model", &model, "--ctx", "2048"]).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    host.click("#change-model").await;
    host.click("[value=smollm2-135m]").await;
    assert_eq!(host.all("#local").await.len(), 0, "the binary cannot read a page's files");
    host.click(".decision button[type=button].large").await;

    let early = knock(&browser, pooled.url("invite"), "Early").await;
    host.read(".newcomer").await;
    host.click("#rotate").await;
    host.click("dialog .confirm").await;
    shown(&early, "invite_invalid").await;
    until(&host, ".newcomer", &[]).await;
    let invite = host.read("#invite").await;
    assert_ne!(invite, pooled.url("invite"));
    host.click("#show-qr").await;
    assert_qr_says(&host, &invite).await;
    host.audit().await;
    host.click("dialog[open] .dismiss").await;

    let denied = knock(&browser, &invite, "Ada&gb=0.5").await;
    assert_mentions(&host.read(".newcomer").await, &["Ada wants to join and lend 500 MB"]);
    host.click(".newcomer .deny").await;
    shown(&denied, "denied").await;
    let mut bridge = Home::offline().serve(&invite).await;
    assert_mentions(&host.read(".newcomer").await, &["API bridge"]);
    host.click(".newcomer .allow").await;
    bridge.event("ready").await;
    let ada = knock(&browser, &invite, "Ada").await;
    host.click(".newcomer .allow").await;
    let ada = ada.when_ready().await;

    host.click("#settings").await;
    host.choose("#style", "Your own system prompt").await;
    host.fill("#system-prompt:not([hidden])", "Speak French.").await;
    host.choose("#sampling", "Exact").await;
    host.click("#api-clients").await;
    host.audit().await;
    host.click("#save-settings").await;
    assert_eq!(bridge.event("problem").await["code"], "api_off");
    converse(&ada, "Hi", 1).await;
    assert_mentions(&ada.read(".answer").await, &["Bonjour."]);
    until_set(&host, "#system-prompt", "Speak French.").await;
    until_set(&host, "#sampling", "Exact").await;

    host.click(".kick").await;
    assert_mentions(&host.read("dialog[open]").await, &["Ada"]);
    host.click("dialog .confirm").await;
    shown(&ada, "kicked").await;

    host.click("#end-room").await;
    assert_mentions(&host.read("dialog[open]").await, &["not saved"]);
    host.click("dialog .confirm").await;
    assert_eq!(pooled.ended().await, Some(0));
}

#[tokio::test]
async fn a_phone_chats_over_plain_http_and_is_led_to_https_to_lend() {
    let (home, browser) =
        (Home::scripted(Some(json!({"Hello": "Hi."}))), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled =
        home.up("native", &["--model", &model, "--ctx", "2048", "--open-door", "--lan"]).await;
    let phone = knock(&browser, pooled.url("invite"), "Phone").await.when_ready().await;
    phone.resize(360, 700).await;
    assert!(!phone.evaluate::<bool>("isSecureContext").await);
    converse(&phone, "Hello", 1).await;

    phone.click("#panel-toggle").await;
    phone.read("#secure").await;
    assert_mentions(&phone.read("#lending").await, &["insecure_context", "certificate"]);
    assert_eq!(phone.evaluate::<String>("secure.href").await, pooled.url("invite_https"));
    phone.audit().await;
    phone.trust_any_certificate().await;
    let _: () = phone.evaluate("secure.click()").await;
    until(&phone, "#join", &["Join the room"]).await;
    assert!(phone.evaluate::<bool>("isSecureContext").await);
    phone.fill("#name", "Phone").await;
    phone.click("#join").await;
    phone.click("#lend").await;
    until(&phone, ".device[data-state=asking] .legend .figures", &["Asking"]).await;
}

#[tokio::test]
async fn an_upstream_room_has_no_picker_and_offers_no_lending() {
    let server = MockUpstream::start(Flavour::Plain).await;
    server.setup().is_down = true;
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let pooled = home.up("auto", &["--open-door", "--upstream", &server.origin]).await;
    let host = browser.open(pooled.url("host_url")).await;
    let guest = knock(&browser, pooled.url("invite"), "Ada").await;
    let offers = "[...document.querySelectorAll('.picker, #change-model, #cancel-model, #open-lending, \
        #lend, #lend-now')].filter(it => it.checkVisibility()).map(it => it.id || it.className)";
    for (is_down, sign) in [(true, ".stage .busy"), (false, "#model-state[data-state=ready]")] {
        server.setup().is_down = is_down;
        for tab in [&host, &guest] {
            find(tab, sign).await;
            assert_eq!(tab.evaluate::<Vec<String>>(offers).await, [""; 0]);
        }
    }
}
