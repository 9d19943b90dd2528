//! Numbers and states in words.

use pooled_protocol::chat::Conclusion;
use pooled_protocol::event::{Ending, Usage};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Appraisal, CachedModel};
use pooled_protocol::view::{ModelState, Phase, Progress, TurnState, TurnView};

use crate::fit::Fit;
use crate::pool;
use crate::session::Session;

/// The value of `data-state`, and a line for the page's header.
pub fn headline(session: &Session) -> (&'static str, String) {
    if session.awaits_host() {
        return ("paused", "Host reconnecting".into());
    }
    let Some(room) = &session.room else { return ("absent", "Not connected".into()) };
    match &room.model {
        _ if session.trouble.is_some() => ("paused", "Reconnecting".into()),
        ModelState::Ready(model) if pool::pause(room).is_some() => {
            ("paused", format!("{} waits for its devices", model.id))
        }
        model => model_state(model),
    }
}

pub fn model_state(model: &ModelState) -> (&'static str, String) {
    match model {
        ModelState::Absent => ("absent", "No model yet".into()),
        ModelState::Preparing { id, progress } => {
            ("preparing", format!("{} {id}", phase(progress.phase)))
        }
        ModelState::Ready(model) => ("ready", format!("{} on {}", model.id, model.device)),
        ModelState::Short { id, .. } => ("short", format!("{id} waits for lenders")),
        ModelState::Failed(_) => ("failed", "The model has failed".into()),
    }
}

pub fn phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Finding => "Finding",
        Phase::Downloading => "Downloading",
        Phase::Verifying => "Verifying",
        Phase::Reconnecting => "Reconnecting to download",
        Phase::Loading => "Loading",
    }
}

/// Such as "120 MB of 1.8 GB · 24 MB/s · 1 min 11 s left". `rate` is in bytes a second.
pub fn progress(Progress { done, total, .. }: Progress, rate: Option<f64>) -> String {
    let amount = match (done, total) {
        (0, 0) => None,
        (_, 0) => Some(bytes(done)),
        _ => Some(format!("{} of {}", bytes(done), bytes(total))),
    };
    let speed = rate.map(|rate| format!("{}/s", bytes(rate as u64)));
    let left = rate.filter(|_| done < total).map(|rate| ((total - done) as f64 / rate).ceil());
    dotted([amount, speed, left.map(|seconds| format!("{} left", duration(seconds as u64)))])
}

/// Such as "20.8 GB", "3.1 GB of 20.8 GB cached" or "20.8 GB, cached".
pub fn download(&Appraisal { download, cached, .. }: &Appraisal) -> String {
    match cached {
        0 => bytes(download),
        _ if cached < download => format!("{} of {} cached", bytes(cached), bytes(download)),
        _ => format!("{}, cached", bytes(download)),
    }
}

/// Such as "5.8 GB of memory at 16,384 tokens · 3.7 GB at least · fits".
pub fn needs(appraisal: &Appraisal, fit: Fit) -> String {
    let &Appraisal { memory, least_memory, context, storage_missing, .. } = appraisal;
    let verdict = match fit {
        Fit::Unknown => None,
        Fit::Alone => Some("fits".into()),
        Fit::Pooled => Some("fits with the lenders".into()),
        Fit::Missing(missing) => Some(format!("{} missing", at_least(missing))),
        Fit::BeyondHost(need) => Some(format!("the host needs {}", at_least(need))),
    };
    dotted([
        Some(format!("{} of memory at {}", bytes(memory), count(context, "token"))),
        (bytes(least_memory) != bytes(memory)).then(|| format!("{} at least", bytes(least_memory))),
        verdict,
        (storage_missing > 0).then(|| format!("storage is {} short", bytes(storage_missing))),
    ])
}

pub fn is_short(appraisal: &Appraisal, fit: Fit) -> bool {
    appraisal.storage_missing > 0 || matches!(fit, Fit::Missing(_) | Fit::BeyondHost(_))
}

pub fn cached_model(model: &CachedModel) -> String {
    match model.missing {
        0 => bytes(model.bytes),
        missing => format!("{} of {}", bytes(model.bytes), bytes(model.bytes + missing)),
    }
}

/// What each turn is doing, or its place among those that wait.
pub fn turn_states(turns: &[TurnView]) -> Vec<String> {
    let mut place = 0;
    let state = |turn: &TurnView| match turn.state {
        TurnState::Reading { .. } => "Reading".into(),
        TurnState::Answering => "Answering".into(),
        TurnState::Waiting => {
            place += 1;
            format!("{} in line", ordinal(place))
        }
    };
    turns.iter().map(state).collect()
}

/// Such as "212 tokens · 31.4 tok/s · 96 reused".
pub fn usage(usage: &Usage) -> String {
    let reused = usage.cached.filter(|&cached| cached > 0);
    dotted([
        usage.generated.map(|tokens| count(tokens, "token")),
        usage.tokens_per_second.map(speed),
        reused.map(|tokens| format!("{} reused", grouped(tokens))),
    ])
}

pub fn speed(tokens_per_second: f32) -> String {
    format!("{} tok/s", tenths((tokens_per_second * 10.0).round() as u64))
}

/// Why an answer is not whole: a note where that is in order, and else a problem.
pub fn conclusion(conclusion: &Conclusion) -> (Option<&str>, Option<Problem>) {
    match conclusion {
        Conclusion::Failed(stop) if stop.code == Code::Stopped => (Some(&stop.message), None),
        Conclusion::Failed(failure) => (None, Some(failure.clone())),
        Conclusion::Answered { ending: Ending::TokenLimit, .. } => {
            (Some("Cut off at the longest answer that this room allows."), None)
        }
        Conclusion::Answered { ending: Ending::ContextFull, usage } => {
            let tokens = usage.prompt.unwrap_or(0).saturating_add(usage.generated.unwrap_or(0));
            let message = "The answer has filled the context: ask for a shorter one, or ask the \
                           host for a larger `ctx`.";
            (None, Some(Problem::new(Code::ContextFull { tokens, limit: tokens }, message)))
        }
        Conclusion::Answered { .. } => (None, None),
    }
}

/// A message as pieces of plain text, each with the backticked text that follows it. A lone
/// backtick, as in a value that the message quotes, stays text.
pub fn spans(mut message: &str) -> Vec<(&str, Option<&str>)> {
    let mut spans = Vec::new();
    while let [plain, code, rest] = message.splitn(3, '`').collect::<Vec<_>>()[..] {
        spans.push((plain, Some(code)));
        message = rest;
    }
    spans.push((message, None));
    spans
}

/// In powers of 1000, as hubs give sizes.
pub fn bytes(bytes: u64) -> String {
    in_units(bytes, |bytes, step| bytes.saturating_add(step / 2) / step)
}

/// Rounded up, so that the figure shown is enough.
pub fn at_least(bytes: u64) -> String {
    in_units(bytes, u64::div_ceil)
}

fn in_units(bytes: u64, steps: fn(u64, u64) -> u64) -> String {
    let mut units = ["B", "kB", "MB", "GB"].into_iter().zip([1, 1000, 1_000_000, 1_000_000_000]);
    let fitting = units.find(|&(_, size)| steps(bytes, size) < 1000);
    let (unit, size) = fitting.unwrap_or(("TB", 1_000_000_000_000));
    match (size > 1).then(|| steps(bytes, size / 10)) {
        Some(fine) if fine < 100 || unit == "GB" => format!("{} {unit}", tenths(fine)),
        _ => format!("{} {unit}", steps(bytes, size)),
    }
}

/// Such as "0.4 ms" or "38 ms".
pub fn millis(micros: u64) -> String {
    match (micros + 50) / 100 {
        fine @ ..100 => format!("{} ms", tenths(fine)),
        _ => format!("{} ms", (micros + 500) / 1000),
    }
}

/// Formatting a float would cost every guest a download of 10 kB.
fn tenths(tenths: u64) -> String {
    format!("{}.{}", tenths / 10, tenths % 10)
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        600..3600 => format!("{} min", seconds / 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// Such as "1 token" or "8,192 tokens".
pub fn count(number: u32, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn grouped(number: u32) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// The lobby's six digits.
pub fn digits(digits: u32) -> String {
    format!("{digits:06}")
}

fn ordinal(number: usize) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

pub(crate) fn dotted(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
