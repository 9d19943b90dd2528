//! What idle rooms cost a relay, and what the loss of one relay of two costs the answers.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Instant;

use futures::future::join_all;
use futures::{SinkExt, StreamExt, stream};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::limits::CHUNK_BYTES;
use pooled_protocol::relay::{FromRelay, PeerId, ToRelay, version_message};
use pooled_protocol::{decode, encode};
use pooled_tests::{Home, Relays, Reply, question};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::Round;
use crate::score::{Goal, Row};

const ROOMS: u32 = 2_000;
const MEMBERS: u32 = 3;
const ROOMS_BEHIND_NGINX: usize = 8;
const STOPS: usize = 4;

struct Peer(WebSocketStream<TcpStream>);

impl Round {
    pub async fn idle_rooms(&mut self) {
        // A handshake and a view are about the first size, a long question or answer the second.
        for (bytes, what) in [(1_024, "1 KiB"), (CHUNK_BYTES, "16 KiB")] {
            let args = ["relay", "--web-port", "0", "--trusted-proxy", "127.0.0.1"];
            let home = Home::offline();
            let relay = home.start(&args).await;
            let address = relay.url("page").trim_start_matches("http://");
            let opening = stream::iter(0..ROOMS).map(|number| open_room(address, number, bytes));
            let mut peers = opening.buffer_unordered(32).concat().await;
            // None may have been closed for its silence.
            let pings = stream::iter(&mut peers).for_each_concurrent(32, async |peer| {
                peer.say(&ToRelay::Ping).await;
                assert_eq!(peer.hear().await, FromRelay::Pong);
            });
            pings.await;
            let status = fs::read_to_string(format!("/proc/{}/status", relay.id())).unwrap();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
            let kib: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
            let measure = format!("{ROOMS} idle rooms of 4, after {what} each way: peak MB");
            let row = Row::new("Relay", measure, kib * 1024.0 / 1e6);
            self.score.add(row.against("the limit", Some(300.0), Goal::Under(1.0)));
        }
    }

    /// Each relay in turn is killed within an answer in every room, and then started again.
    pub async fn failover(&mut self) {
        let mut relays = Relays::start().await;
        let rooms = join_all((0..ROOMS_BEHIND_NGINX).map(|_| relays.open_room())).await;
        let (mut whole, mut moved, mut longest) = (0, 0, 0f64);
        for relay in (0..STOPS).map(|stop| stop % 2) {
            let streams = join_all(rooms.iter().map(async |room| {
                room.model.will([Reply::Held]);
                room.api.stream(&question("Hi", 9)).await.past(1).await
            }));
            let streams = streams.await;
            moved += relays.rooms_at(relay).await;
            relays.kill(relay).await;
            let start = Instant::now();
            rooms.iter().for_each(|room| room.model.release(1));
            let answers = join_all(streams.into_iter().map(|stream| stream.finish())).await;
            longest = longest.max(start.elapsed().as_secs_f64());
            whole += answers.iter().filter(|answer| *answer == "Hello there").count();
            relays.restart(relay).await;
        }
        let measure = format!("Whole answers, {moved} of them at a relay that was killed");
        let asked = (STOPS * ROOMS_BEHIND_NGINX) as f64;
        let row = Row::new("Two relays", measure, whole as f64);
        self.score.add(row.against("those asked", Some(asked), Goal::AtLeast(1.0)));
        let row = Row::new("Two relays", "Longest pause, s".into(), longest);
        self.score.add(row.against("a link's patience", Some(30.0), Goal::Under(1.0)));
    }
}

/// Each room has an address of its own, as a trusted proxy would say.
async fn open_room(relay: &str, number: u32, bytes: usize) -> Vec<Peer> {
    let secret = HostSecret::generate();
    let enter = async |opening: ToRelay| {
        let url = format!("ws://{relay}/relay/{}", secret.ticket().room);
        let mut request = url.into_client_request().unwrap();
        let client = Ipv4Addr::from_bits(0x0a00_0000 + number).to_string();
        request.headers_mut().insert("x-forwarded-for", client.parse().unwrap());
        let socket = TcpStream::connect(relay).await.expect("`ulimit -n` allows 8,100 files");
        socket.set_nodelay(true).unwrap();
        let config = WebSocketConfig::default().read_buffer_size(4_096);
        let mut peer =
            Peer(client_async_with_config(request, socket, Some(config)).await.unwrap().0);
        peer.0.feed(version_message().into()).await.unwrap();
        peer.say(&opening).await;
        peer.0.next().await;
        assert_eq!(peer.hear().await, FromRelay::Opened);
        peer
    };
    let mut peers = vec![enter(ToRelay::Claim { token: secret.claim_token(), instance: 1 }).await];
    for id in 1..=MEMBERS {
        let mut member = enter(ToRelay::Join).await;
        member.say(&ToRelay::Send { to: PeerId::HOST, bytes: vec![7; bytes] }).await;
        assert!(matches!(peers[0].hear().await, FromRelay::Deliver { .. }));
        peers[0].say(&ToRelay::Send { to: PeerId(id), bytes: vec![7; bytes] }).await;
        assert!(matches!(member.hear().await, FromRelay::Deliver { .. }));
        peers.push(member);
    }
    peers
}

impl Peer {
    async fn say(&mut self, message: &ToRelay) {
        self.0.send(encode(message).into()).await.unwrap();
    }

    async fn hear(&mut self) -> FromRelay {
        decode(&self.0.next().await.unwrap().unwrap().into_data()).unwrap()
    }
}
