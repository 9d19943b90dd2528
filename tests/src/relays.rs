//! Two relays behind nginx, set up as `docs/relay.md` says.

use std::env;
use std::net::TcpListener;

use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::{Api, Flavour, Home, MockUpstream, Pooled, eventually};

const DOCS: &str = include_str!("../../docs/relay.md");

pub struct Relays {
    /// nginx's.
    pub origin: String,
    relays: [Option<Pooled>; 2],
    ports: [u16; 2],
    _nginx: Child,
    home: Home,
}

/// A host and a bridge that meet there.
pub struct RelayedRoom {
    pub model: MockUpstream,
    pub host: Pooled,
    pub api: Api,
    _bridge: Pooled,
}

impl Relays {
    pub async fn start() -> Self {
        let home = Home::offline();
        let relays = [start_relay(&home, 0).await, start_relay(&home, 0).await];
        let ports =
            relays.each_ref().map(|it| it.url("page").rsplit(':').next().unwrap().parse().unwrap());
        let address = format!("127.0.0.1:{}", free_port());
        let block = DOCS.split_once("```nginx").unwrap().1.split_once("```").unwrap().0;
        let block = block
            .replace("listen 80;", &format!("listen {address};"))
            .replace(":8787 ", &format!(":{} ", ports[0]))
            .replace(":8788 ", &format!(":{} ", ports[1]));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
             http {{ access_log off; {folders} {block} }}"
        );
        let mut nginx = Command::new("nginx");
        nginx.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
        nginx.arg("-p").arg(home.path()).args([
            "-e",
            "stderr",
            "-c",
            &home.write("nginx.conf", config),
        ]);
        let mut nginx = nginx.kill_on_drop(true).spawn().expect("`./dev test` installs nginx");
        let listens = async || {
            assert_eq!(nginx.try_wait().unwrap(), None, "nginx refuses its configuration");
            TcpStream::connect(&address).await.ok()
        };
        eventually("nginx", listens).await;
        let origin = format!("http://{address}");
        Self { origin, relays: relays.map(Some), ports, _nginx: nginx, home }
    }

    pub async fn open_room(&self) -> RelayedRoom {
        let model = MockUpstream::start(Flavour::Vllm).await;
        let args = ["host", "--relay", &self.origin, "--upstream", &model.origin, "--open-door"];
        let host = self.home.start(&args).await;
        let bridge = self.home.serve(host.url("invite")).await;
        RelayedRoom { model, host, api: bridge.api().when_reachable().await, _bridge: bridge }
    }

    /// The rooms at one relay, by its metrics.
    pub async fn rooms_at(&self, relay: usize) -> usize {
        let metrics =
            Api::at(&format!("http://127.0.0.1:{}", self.ports[relay])).page("/metrics").await;
        let rooms = metrics.lines().find_map(|line| line.strip_prefix("pooled_relay_rooms "));
        rooms.unwrap().parse().unwrap()
    }

    pub async fn kill(&mut self, relay: usize) {
        self.relays[relay].take().unwrap().signal("KILL").await;
    }

    pub async fn restart(&mut self, relay: usize) {
        self.relays[relay] = Some(start_relay(&self.home, self.ports[relay]).await);
    }
}

async fn start_relay(home: &Home, port: u16) -> Pooled {
    home.start(&["relay", "--web-port", &port.to_string(), "--trusted-proxy", "127.0.0.1"]).await
}

/// For a program that cannot pick its own.
pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
