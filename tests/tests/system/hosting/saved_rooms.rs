//! A room that comes back from the browser's storage.

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, MockHub, Tab, assert_mentions, eventually};

use super::{converse, find, host_on, knock, press, set, shorten_answers, shown, until, until_set};

const QUESTIONS: &str = ".exchange .question";

/// Has the page open the saved rooms' database as `db` for `work`, whose promise is awaited.
async fn in_storage<T: serde::de::DeserializeOwned>(tab: &Tab, work: &str) -> T {
    let script = format!(
        "(async done => {{
            const db = await done(indexedDB.open('pooled.rooms'));
            const store = name => db.transaction(name, 'readwrite').objectStore(name);
            try {{ return await (async () => {{ {work} }})() }} finally {{ db.close() }}
        }})(request => new Promise(resolve => request.onsuccess = () => resolve(request.result)))"
    );
    tab.evaluate(&script).await
}

async fn when_saved(host: &Tab) {
    host.read("#saved[data-state=saved]").await;
}

/// Gives the new invite, once that is saved.
async fn rotate(host: &Tab) -> String {
    let old = host.read("#invite").await;
    host.click("#rotate").await;
    host.click("dialog .confirm").await;
    let new = async || Some(host.read("#invite").await).filter(|invite| *invite != old);
    let invite = eventually("a new invite", new).await;
    when_saved(host).await;
    invite
}

#[tokio::test]
async fn a_room_outlives_a_reload_a_second_tab_and_a_killed_browser() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let (home, guests) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let (relay, hosts) =
        (home.start(&["relay", "--web-port", "0"]).await, Browser::without_webgpu().await);
    let host = host_on(&relay, &hosts).await;
    shorten_answers(&host).await;
    let first_invite = host.read("#invite").await;
    let ada = knock(&guests, &first_invite, "Ada").await;
    host.click(".newcomer .allow").await;
    converse(&ada.when_ready().await, "<b>One</b>", 1).await;
    rotate(&host).await;
    converse(&host, "Two", 2).await;
    when_saved(&host).await;
    let (invite, answers) = (host.read("#invite").await, host.all(".answer").await);
    assert_ne!(invite, first_invite);

    host.reload().await;
    let host = host.when_ready().await;
    assert_eq!((host.read("#invite").await, host.all(".answer").await), (invite.clone(), answers));
    until(&host, ".member > :first-child", &["Host", "Ada"]).await;
    until_set(&host, "#answer-length", "150 tokens").await;

    // The second tab has read two exchanges, and must not bring the room back to that.
    let second = hosts.open(relay.url("host_url")).await;
    assert_mentions(
        &second.read(".saved-rooms li").await,
        &["<b>One</b>", "2 exchanges", "1 guest"],
    );
    second.audit().await;
    second.click(".reopen").await;
    shown(&second, "already_hosting").await;
    converse(&host, "Three", 3).await;
    when_saved(&host).await;
    host.close().await;
    until(&second, QUESTIONS, &["<b>One</b>", "Two", "Three"]).await;

    // A transaction that never ends has begun to overwrite the chat, and the next answer's wait.
    let second = second.when_ready().await;
    when_saved(&second).await;
    let stall = "const all = store('exchanges'); await done(all.clear());
        (function spin() { all.count().onsuccess = spin })()";
    let _: () = in_storage(&second, stall).await;
    converse(&second, "Four", 4).await;
    second.read("#saved[data-state=saving]").await;
    let hosts = hosts.kill_and_restart().await;
    let host = hosts.open(relay.url("host_url")).await;
    host.click(".reopen").await;
    until(&host, QUESTIONS, &["<b>One</b>", "Two", "Three"]).await;
    assert_eq!(host.read("#invite").await, invite);

    host.click("#end-room").await;
    assert_mentions(&host.read("dialog[open]").await, &["stays saved in this browser"]);
    host.audit().await;
    host.click("dialog .confirm").await;
    shown(&host, "room_over").await;
    host.reload().await;
    host.click(".saved-rooms .delete").await;
    host.click("dialog .confirm").await;
    until(&host, ".saved-rooms", &[]).await;
    assert_eq!(in_storage::<u32>(&host, "return done(store('exchanges').count())").await, 0);
}

#[tokio::test]
async fn a_room_that_is_unread_stays_shut_and_one_that_is_deleted_stays_gone() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let host = browser.open(&format!("{}?name=Host&open_door=1", relay.url("host_url"))).await;
    let first_invite = host.read("#invite").await;
    let invite = rotate(&host).await;

    let failing = "const open = indexedDB.open.bind(indexedDB);
        indexedDB.open = (...all) => {
            if (sessionStorage.failures-- > 0) throw new DOMException('', 'UnknownError');
            return open(...all)
        }";
    host.prepare(failing).await;
    let fail = async |times: u32| {
        let _: u32 = host.evaluate(&format!("sessionStorage.failures = {times}")).await;
    };
    fail(1_000).await;
    host.reload().await;
    assert!(![&first_invite, &invite].contains(&&host.read("#invite").await));
    host.read("#open-door[aria-checked=false]").await;
    fail(0).await;
    host.click("#open-lending").await;
    host.read("#unsaved .restore").await;
    fail(1).await;
    host.click("#unsaved .restore").await;
    find(&host, "#saved[data-state=saved]").await;
    assert_eq!(host.read("#invite").await, invite);

    let second = browser.open(relay.url("host_url")).await;
    second.click(".reopen").await;
    shown(&second, "already_hosting").await;
    host.click("#end-room").await;
    host.click("dialog .erase").await;
    until(&second, "h1", &["Open a room"]).await;
    assert_eq!(in_storage::<u32>(&second, "return done(store('rooms').count())").await, 0);
}

#[tokio::test]
async fn a_later_run_of_up_takes_the_chat_and_hands_no_guest_what_was_private() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let up = async |port: &str| {
        let hosting = ["--model", &model, "--ctx", "2048", "--threads", "1", "--open-door"];
        let up = ["up", "--port", "0", "--web-port", port, "--no-open", "--run-in", "browser"];
        home.start(&[&up[..], &hosting].concat()).await
    };
    let earlier = up("0").await;
    let host = browser.open(earlier.url("host_url")).await.when_ready().await;
    shorten_answers(&host).await;
    let ada = knock(&browser, earlier.url("invite"), "Ada").await.when_ready().await;
    converse(&ada, "Shared", 1).await;
    set(&host, "#audience", "The asker and the host").await;
    ada.ask("Private").await;
    until(&host, ".exchange[data-state=done] .question", &["Shared", "Private"]).await;
    when_saved(&host).await;
    let port: String = host.evaluate("location.port").await;
    for tab in [host, ada] {
        tab.close().await;
    }
    earlier.signal("TERM").await;

    // Today's first guest has the number that Ada had, and here even her key.
    let today = up(&port).await;
    let host = browser.open(today.url("host_url")).await.when_ready().await;
    let bo = knock(&browser, today.url("invite"), "Bo").await.when_ready().await;
    assert_mentions(&host.read("#earlier li").await, &["Shared", "2 exchanges"]);
    host.audit().await;
    host.click("#earlier .carry").await;
    until(&host, QUESTIONS, &["Shared", "Private"]).await;
    until(&host, ".member > :first-child:not(:has(~ .tag))", &["Bo"]).await;
    let (host, bo) = (host.when_ready().await, bo.when_ready().await);
    bo.ask("Mine").await;
    until(&host, QUESTIONS, &["Shared", "Private", "Mine"]).await;
    until(&bo, QUESTIONS, &["Mine"]).await;
    set(&host, "#audience", "Everyone").await;
    until(&bo, QUESTIONS, &["Shared", "Mine"]).await;
    assert_eq!(in_storage::<u32>(&host, "return done(store('rooms').count())").await, 1);

    host.click(".kick").await;
    host.click("dialog .confirm").await;
    shown(&bo, "kicked").await;
    let invite = rotate(&host).await;
    host.click("#end-room").await;
    host.click("dialog .erase").await;
    press(&host, "#host-again").await;
    find(&host, "#rotate:is(section:not([hidden]) *)").await;
    assert_eq!(host.read("#invite").await, invite);
    shown(&knock(&browser, &invite, "Bo").await, "kicked").await;
    assert_eq!(in_storage::<u32>(&host, "return done(store('exchanges').count())").await, 0);
}

#[tokio::test]
async fn storage_that_is_full_damaged_newer_or_off_is_named_and_left_alone() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("browser", &["--model", &model, "--ctx", "2048", "--threads", "1"]).await;
    let host = browser.open(pooled.url("host_url")).await;
    host.limit_storage(1).await;
    host.reload().await;
    let host = host.when_ready().await;
    shorten_answers(&host).await;
    converse(&host, "One", 1).await;
    assert_mentions(&shown(&host, "storage_full").await, &["not saved"]);
    host.limit_storage(1 << 30).await;
    converse(&host, "Two", 2).await;
    when_saved(&host).await;
    let _: () =
        in_storage(&host, "db.close(); await done(indexedDB.deleteDatabase(db.name))").await;
    converse(&host, "Three", 3).await;
    when_saved(&host).await;

    let overwrite = async |name: &str, text: &str| {
        let put = format!(
            "const [key] = await done(store('{name}').getAllKeys());
            await done(store('{name}').put('{text}', key)); await done(store('{name}').count())"
        );
        let _: () = in_storage(&host, &put).await;
        host.reload().await;
    };
    let first = async |name| {
        in_storage::<Vec<String>>(&host, &format!("return done(store('{name}').getAll())"))
            .await
            .remove(0)
    };
    overwrite("exchanges", "torn").await;
    until(&host, QUESTIONS, &["…", "Two", "Three"]).await;
    assert_mentions(&find(&host, ".alerts .notice").await, &["1 exchange", "cannot be read"]);
    until(&host, "#model-state[data-state=ready]", &["tiny on CPU"]).await;
    assert_eq!(first("exchanges").await, "torn");

    for (text, cause) in [("torn", "damaged"), (r#"{"version":2}"#, "newer version")] {
        find(&host, "#saved:not([data-state=saving])").await;
        overwrite("rooms", text).await;
        assert_mentions(&host.read("#unsaved").await, &[cause, "left as it is"]);
        host.read("#model-state[data-state=ready]").await;
        assert_ne!(host.read("#invite").await, pooled.url("invite"));
        host.click("#end-room").await;
        assert_mentions(&host.read("dialog[open]").await, &["An earlier copy", "End and delete"]);
        host.click("dialog[open] .dismiss").await;
        assert_eq!((first("rooms").await, first("exchanges").await), (text.into(), "torn".into()));
    }
    host.audit().await;
    host.click("#earlier .delete").await;
    host.click("dialog .confirm").await;
    when_saved(&host).await;

    host.prepare("indexedDB.open = () => { throw new DOMException('', 'SecurityError') }").await;
    host.reload().await;
    assert_mentions(&host.read("#unsaved").await, &["turned off"]);
    host.when_ready().await;
}
