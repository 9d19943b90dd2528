//! Whether a model of the picker fits the room as it stands.

use pooled_protocol::catalogue::{CATALOGUE, Entry};
use pooled_protocol::limits::{CONTEXT_STEP, MIN_CONTEXT};
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::tab::{Appraisal, Survey};
use pooled_protocol::view::{DeviceState, DeviceView, PoolView};

/// What a wasm module's 4 GiB leave for a model.
const WASM_BYTES: u64 = 4_100_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The host has set no `gb`, and its device may or may not have that much to spare.
    Unknown,
    Alone,
    Pooled,
    /// One more lender would have to pledge so many bytes.
    Missing(u64),
    /// The parts that only the host can hold take so many bytes, which is more than it has.
    BeyondHost(u64),
}

impl Fit {
    pub fn of(appraisal: &Appraisal, pledges: &[u64]) -> Self {
        match (appraisal.allowed, &appraisal.pooled) {
            // The host's part is an estimate, so lenders can settle it only one way.
            (None, Some(rest)) if rest.missing(rest.host, pledges.iter().copied()) == 0 => {
                Self::Pooled
            }
            (None, _) => Self::Unknown,
            (Some(_), None) => Self::Alone,
            (Some(host), Some(needs)) if needs.host > host => Self::BeyondHost(needs.host),
            (Some(host), Some(needs)) => match needs.missing(host, pledges.iter().copied()) {
                0 => Self::Pooled,
                missing => Self::Missing(missing),
            },
        }
    }

    pub fn is_short(self) -> bool {
        matches!(self, Self::Missing(_) | Self::BeyondHost(_))
    }
}

/// What the host may use, or else should have to spare.
pub fn hosts_share(appraisal: &Appraisal) -> Option<u64> {
    appraisal.allowed.or(appraisal.pooled.as_ref().map(|rest| rest.host))
}

/// Holds the host to the estimate by which a model fits with the lenders. With no `gb` it would
/// first try to load it alone, which can end a phone's tab.
pub fn keep_to_verdict(options: &mut ModelOptions, appraisal: &Appraisal, fit: Fit) {
    if fit == Fit::Pooled && appraisal.allowed.is_none() {
        options.gb = hosts_share(appraisal).map(|bytes| ((bytes as f64 / 1e9) as f32).next_up());
        options.ctx = Some(appraisal.context);
    }
}

/// Of the lenders that can be dealt to.
pub fn pledges(pool: &PoolView) -> Vec<u64> {
    let lenders = pool.devices.iter().filter(|device| device.id != DeviceId::HOST);
    lenders.filter(|device| is_able(device)).filter_map(|device| device.pledge).collect()
}

pub fn is_able(device: &DeviceView) -> bool {
    !matches!(device.state, DeviceState::Asking | DeviceState::Lost | DeviceState::Out(_))
}

/// The catalogue's largest model that fits, or its smallest. `None` where nothing is known.
pub fn largest(survey: &Survey, pledges: &[u64]) -> Option<&'static Entry> {
    let judged = survey.models.iter().filter_map(|(name, appraisal)| {
        Some((name.entry()?, Fit::of(appraisal.as_ref().ok()?, pledges)))
    });
    let known = judged.filter(|(_, fit)| *fit != Fit::Unknown);
    let fitting = known.clone().filter(|(_, fit)| !fit.is_short()).map(|(entry, _)| entry);
    fitting.max_by_key(|entry| entry.bytes).or(known.clone().next().and(CATALOGUE.first()))
}

/// What the host can do by itself for a model that memory is short for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Remedies {
    /// A value of `gb` that holds it alone.
    pub gb: Option<String>,
    /// The next smaller context.
    pub context: Option<u32>,
}

impl Remedies {
    /// `is_in_wasm` says that the model would run on a tab's CPU, which no `gb` gives more memory.
    pub fn of(appraisal: &Appraisal, fit: Fit, is_in_wasm: bool) -> Self {
        if !fit.is_short() {
            return Self::default();
        }
        // One step more than the need, which `gb` as a float could otherwise just miss.
        let tenths = appraisal.least_memory / 100_000_000 + 1;
        let can_have = !is_in_wasm || appraisal.least_memory < WASM_BYTES;
        let half = (appraisal.context / 2).next_multiple_of(CONTEXT_STEP).max(MIN_CONTEXT);
        Self {
            gb: can_have.then(|| format!("{}.{}", tenths / 10, tenths % 10)),
            context: (half < appraisal.context && matches!(fit, Fit::Missing(_))).then_some(half),
        }
    }
}
