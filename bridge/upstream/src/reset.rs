//! How long a 429 lasts.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::HeaderMap;

/// Where the server does not say.
pub const UNKNOWN: Duration = Duration::from_secs(5);
/// So that a reset in the past causes no stream of requests.
const SHORTEST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(3_600);
/// A larger number of seconds is a moment, in Unix time.
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub fn wait(headers: &HeaderMap) -> Duration {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let read = |name: &str| header(name).and_then(time_until);
    // OpenAI has two limits, and names the reset of each whether or not it is reached.
    let resets = ["requests", "tokens"].map(|what| {
        let is_reached = header(&format!("x-ratelimit-remaining-{what}")) == Some("0");
        Some((is_reached, read(&format!("x-ratelimit-reset-{what}"))?))
    });
    let wait = header("retry-after-ms")
        .and_then(|millis| millis.parse().ok().map(Duration::from_millis))
        .or_else(|| read("retry-after"))
        .or_else(|| read("x-ratelimit-reset"))
        .or_else(|| resets.into_iter().flatten().max().map(|(_, wait)| wait));
    wait.unwrap_or(UNKNOWN).clamp(SHORTEST, LONGEST)
}

/// Seconds, a span such as `6m0s`, a date, or Unix time.
fn time_until(text: &str) -> Option<Duration> {
    let until = |moment: SystemTime| moment.duration_since(SystemTime::now()).unwrap_or_default();
    match text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(unix) if unix > YEAR => UNIX_EPOCH.checked_add(unix).map(until),
        Some(span) => Some(span),
        None => humantime::parse_duration(text)
            .ok()
            .or_else(|| httpdate::parse_http_date(text).ok().map(until)),
    }
}
