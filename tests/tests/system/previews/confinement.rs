//! An app reaches neither the room's page nor the network, in a preview or exported.

use std::sync::{Arc, Mutex};

use pooled_tests::{Browser, eventually};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UdpSocket};

use super::{console, download, import, member, reaches};
use crate::code_mode::room;

const CONFINED: &str = "reached [] from null";
/// A frame of the app's own has the `RTCPeerConnection` that the app has lost.
const CALL: &str = r#"<script>onmessage = () => console.error("gathered")</script>
<script>
  const frame = document.createElement("iframe");
  frame.srcdoc = `<script>const call = new RTCPeerConnection({ iceServers: [{ urls: "stun:LISTENER" }] });
    call.onicecandidate = ({ candidate }) => candidate || parent.postMessage("", "*");
    call.createDataChannel(""); call.setLocalDescription()<\/script>`;
  document.documentElement.append(frame);
</script>"#;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Heard {
    Connection,
    Request,
    Datagram,
}

/// On one port of loopback, for TCP and UDP.
async fn listen() -> (String, Arc<Mutex<Vec<Heard>>>) {
    let (tcp, udp) = loop {
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
            break (tcp, udp);
        }
    };
    let (address, heard) = (tcp.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
    let (streams, datagrams) = (heard.clone(), heard.clone());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = tcp.accept().await {
            streams.lock().unwrap().push(Heard::Connection);
            let streams = streams.clone();
            tokio::spawn(async move {
                if stream.read_u8().await.is_ok() {
                    streams.lock().unwrap().push(Heard::Request);
                }
            });
        }
    });
    tokio::spawn(async move {
        while udp.recv(&mut [0; 2048]).await.is_ok() {
            datagrams.lock().unwrap().push(Heard::Datagram);
        }
    });
    (address, heard)
}

#[tokio::test]
async fn an_app_reaches_neither_the_page_nor_the_network() {
    let (home, pooled) = room(json!({})).await;
    let (address, heard) = listen().await;
    let heard = || heard.lock().unwrap().clone();
    let browser = Browser::without_webgpu().await;
    let tab = member(&browser, &pooled).await;

    import(&home, &tab, &[("index.html", &CALL.replace("LISTENER", &address))]).await;
    // Chromium ends the process of a frame that places a call which is not allowed.
    let is_over = |line: &String| line == "gathered" || line.contains("did not answer");
    eventually("the call", async || tab.all(".console li").await.into_iter().find(is_over)).await;
    let escape = include_str!("escape.html").replace("LISTENER", &address);
    import(&home, &tab, &[("index.html", &escape)]).await;
    reaches(&tab, "stopped").await;
    assert!(console(&tab, "tried to go to another address").await.contains(&CONFINED.into()));
    assert_eq!(heard(), []);

    let (name, page) = download(&tab, ".export-page").await;
    let (origin, secret) = pooled.url("invite").split_once("/join").unwrap();
    let text = String::from_utf8(page).unwrap();
    assert!(
        name == "app.html"
            && !text.contains(origin)
            && !text.contains(&secret[secret.len() - 16..])
    );
    let exported = browser.open(&format!("file://{}", home.write(&name, text))).await;
    let stored =
        async || exported.evaluate::<Option<String>>("Object.values(localStorage)[0]").await;
    assert!(eventually("the exported app", stored).await.contains(CONFINED));
    // A file has no headers, so a hint can open a connection, which carries nothing.
    assert!(heard().iter().all(|it| *it == Heard::Connection), "{:?}", heard());

    // The listener does hear a page that is not confined.
    let free = home.write(
        "free.html",
        format!("<img src='http://{address}/'>{}", CALL.replace("LISTENER", &address)),
    );
    browser.open(&format!("file://{free}")).await;
    eventually("a request", async || heard().contains(&Heard::Request).then_some(())).await;
    eventually("a datagram", async || heard().contains(&Heard::Datagram).then_some(())).await;

    let wrapper = reqwest::get(format!("{origin}/assets/preview.html")).await.unwrap();
    let policy = "sandbox allow-scripts allow-forms; frame-ancestors 'self'";
    assert_eq!(wrapper.headers()["content-security-policy"], policy);
}
