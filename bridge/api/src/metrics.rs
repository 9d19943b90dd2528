//! Figures for Prometheus, kept apart by workspace. No label holds a caller's text.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `None` is no workspace: every request without a policy, and with one those that have no key.
type Owner = Option<Arc<str>>;

#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<Owner, Arc<Meters>>>);

/// One workspace's.
#[derive(Debug)]
pub struct Meters {
    pub waiting: Gauge,
    pub running: Gauge,
    pub served: Counter,
    pub resent: Counter,
    pub prompt_tokens: Counter,
    pub cached_tokens: Counter,
    pub generated_tokens: Counter,
    pub wait: Histogram,
    pub first_token: Histogram,
    pub token_rate: Histogram,
    refusals: Mutex<BTreeMap<&'static str, u64>>,
}

/// What one caller may see.
#[derive(Debug)]
pub struct Sheet(Vec<(Owner, Arc<Meters>)>);

type Series = (&'static str, &'static str, fn(&Meters) -> &dyn EncodeMetric);

const SERIES: [Series; 10] = [
    ("requests_waiting", "Requests that wait in the bridge.", |it| &it.waiting),
    ("requests_running", "Requests that the room has.", |it| &it.running),
    ("requests_served", "Requests answered to their end.", |it| &it.served),
    ("requests_resent", "Requests held after a full room or a busy upstream.", |it| &it.resent),
    ("prompt_tokens", "Prompt tokens of the requests served.", |it| &it.prompt_tokens),
    ("cached_tokens", "Prompt tokens that came from the cache.", |it| &it.cached_tokens),
    ("generated_tokens", "Tokens generated for the requests served.", |it| &it.generated_tokens),
    ("wait_seconds", "From a request's arrival to its turn.", |it| &it.wait),
    ("first_token_seconds", "From a request's arrival to its first token.", |it| &it.first_token),
    ("decode_tokens_per_second", "The speed of each answer.", |it| &it.token_rate),
];

impl Metrics {
    pub fn of(&self, workspace: Owner) -> Arc<Meters> {
        self.0.lock().unwrap().entry(workspace).or_insert_with(|| Arc::new(Meters::new())).clone()
    }

    /// One workspace's, or else everyone's.
    pub fn sheet(&self, workspace: Owner) -> Sheet {
        let own = self.of(workspace.clone());
        match workspace {
            Some(_) => Sheet(vec![(workspace, own)]),
            None => Sheet(Vec::from_iter(self.0.lock().unwrap().clone())),
        }
    }
}

impl Meters {
    fn new() -> Self {
        // From 10 ms to 22 minutes.
        let seconds = || Histogram::new(exponential_buckets(0.01, 2.0, 18));
        Self {
            waiting: Gauge::default(),
            running: Gauge::default(),
            served: Counter::default(),
            resent: Counter::default(),
            prompt_tokens: Counter::default(),
            cached_tokens: Counter::default(),
            generated_tokens: Counter::default(),
            wait: seconds(),
            first_token: seconds(),
            token_rate: Histogram::new(exponential_buckets(0.5, 2.0, 12)),
            refusals: Mutex::default(),
        }
    }

    pub fn refuse(&self, code: &'static str) {
        *self.refusals.lock().unwrap().entry(code).or_default() += 1;
    }
}

impl Sheet {
    /// Waiting and running.
    pub fn open(&self) -> i64 {
        self.0.iter().map(|(_, meters)| meters.waiting.get() + meters.running.get()).sum()
    }

    pub fn served(&self) -> u64 {
        self.0.iter().map(|(_, meters)| meters.served.get()).sum()
    }

    pub fn text(self, is_reachable: bool) -> String {
        let mut registry = Registry::with_prefix("pooled");
        let reachable = ConstGauge::new(i64::from(is_reachable));
        registry.register("reachable", "Whether the model can answer now", reachable);
        registry.register_collector(Box::new(self));
        let mut out = String::new();
        text::encode(&mut out, &registry).expect("a string takes any text");
        out
    }
}

impl Collector for Sheet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, pick) in SERIES {
            let kind = pick(&self.0[0].1).metric_type();
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (owner, meters) in &self.0 {
                pick(meters).encode(family.encode_family(&labels(owner))?)?;
            }
        }
        let help = "Requests that were refused or failed, by their error's code.";
        let mut family = encoder.encode_descriptor("refusals", help, None, MetricType::Counter)?;
        for (owner, meters) in &self.0 {
            for (&code, &count) in meters.refusals.lock().unwrap().iter() {
                let labels = [labels(owner), vec![("code", code)]].concat();
                let count = ConstCounter::new(count);
                count.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

fn labels(owner: &Owner) -> Vec<(&'static str, &str)> {
    owner.iter().map(|name| ("workspace", &**name)).collect()
}
