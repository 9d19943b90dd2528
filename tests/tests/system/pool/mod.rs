//! One model over several processes of the real binary.

mod commands;
mod losses;
mod splits;
mod turns;

use pooled_tests::{Api, Home, Lender, Pooled, SHARE_WITH_ALL};

const ON_CPU: [&str; 4] = ["--executor", "cpu", "--threads", "1"];
const NAMES: [&str; 2] = ["Ann", "Bob"];

/// A host, and lenders that each have some of the layers.
struct Ring {
    host: Pooled,
    lenders: Vec<Lender>,
    api: Api,
}

impl Ring {
    async fn of(devices: usize, home: &Home, args: &[&str]) -> Self {
        let count = devices.to_string();
        let args = [&ON_CPU[..], &SHARE_WITH_ALL, &["--devices", &count], args].concat();
        let host = home.up("native", &args).await;
        let lenders = lenders(host.url("invite"), devices - 1, &[]).await;
        let api = host.api();
        api.when_dealt_to(devices).await;
        Self { host, lenders, api }
    }
}

async fn lenders(invite: &str, count: usize, args: &[&str]) -> Vec<Lender> {
    let joining = NAMES[..count].iter().map(|name| Lender::join(invite, name, args));
    futures::future::join_all(joining).await
}

/// The same model on one device, whose answers are the right ones.
async fn alone(home: &Home, args: &[&str]) -> (Pooled, Api) {
    let host = home.up("native", &[&ON_CPU, args].concat()).await;
    let api = host.api().when_reachable().await;
    (host, api)
}
