use pooled_protocol::event::Usage;
use pooled_protocol::tab::Appraisal;
use pooled_protocol::view::{MemberId, Phase, Progress, TurnState};
use pooled_web::fit::Fit;
use pooled_web::pace::Pace;
use pooled_web::wording;

use crate::session::turn;

const MB: u64 = 1_000_000;

fn downloaded(done: u64, total: u64) -> Progress {
    Progress { phase: Phase::Downloading, done, total }
}

#[test]
fn a_row_of_the_picker_says_what_is_cached_and_what_is_missing() {
    let (download, memory) = (20_836 * MB, 22_040 * MB);
    let plain = Appraisal {
        download,
        memory,
        least_memory: memory,
        context: 32_768,
        ..Appraisal::default()
    };
    let downloads = [0, 3_100 * MB, download].map(|cached| Appraisal { cached, ..plain.clone() });
    let expected = ["20.8 GB", "3.1 GB of 20.8 GB cached", "20.8 GB, cached"];
    assert_eq!(downloads.each_ref().map(wording::download), expected);
    let cases = [
        (Fit::Unknown, 0, "", false),
        (Fit::Alone, 0, " · fits", false),
        (Fit::Pooled, 0, " · fits with the lenders", false),
        (Fit::Missing(6_040 * MB), 0, " · 6.1 GB missing", true),
        (Fit::BeyondHost(900 * MB), 0, " · the host needs 900 MB", true),
        (Fit::Alone, 500 * MB, " · fits · storage is 500 MB short", true),
    ];
    for (fit, storage_missing, verdict, is_short) in cases {
        let row = Appraisal { storage_missing, ..plain.clone() };
        let expected = format!("22.0 GB of memory at 32,768 tokens{verdict}");
        assert_eq!((wording::needs(&row, fit), wording::is_short(&row, fit)), (expected, is_short));
    }
    let with_cache = wording::needs(&Appraisal { memory: 24_000 * MB, ..plain }, Fit::Unknown);
    assert_eq!(with_cache, "24.0 GB of memory at 32,768 tokens · 22.0 GB at least");
}

#[test]
fn numbers_round_into_the_right_unit() {
    let sizes = [0, 999, 1_000, 9_960, 999_600, 269_060_552, 1_834_426_016];
    let expected = ["0 B", "999 B", "1.0 kB", "10 kB", "1.0 MB", "269 MB", "1.8 GB"];
    assert_eq!(sizes.map(wording::bytes), expected);
    assert_eq!([80 * MB + 1, 999 * MB + 1].map(wording::at_least), ["81 MB", "1.0 GB"]);
    assert_eq!(
        [0, 440, 9_960, 38_400].map(wording::millis),
        ["0.0 ms", "0.4 ms", "10 ms", "38 ms"]
    );
    let expected = ["59 s", "1 min 0 s", "10 min", "1 h 1 min"];
    assert_eq!([59, 60, 630, 3_660].map(wording::duration), expected);
    let expected = ["1 token", "8,192 tokens", "1,000,005 tokens"];
    assert_eq!([1, 8_192, 1_000_005].map(|number| wording::count(number, "token")), expected);
    assert_eq!(wording::digits(4_207), "004207");
}

#[test]
fn progress_says_only_what_is_known() {
    let rate = Some(24e6);
    let cases = [
        (downloaded(0, 0), None, ""),
        (downloaded(120 * MB, 0), rate, "120 MB · 24 MB/s"),
        (downloaded(120 * MB, 1_800 * MB), None, "120 MB of 1.8 GB"),
        (downloaded(120 * MB, 1_800 * MB), rate, "120 MB of 1.8 GB · 24 MB/s · 1 min 10 s left"),
        (downloaded(121 * MB, 120 * MB), rate, "121 MB of 120 MB · 24 MB/s"),
    ];
    for (progress, rate, expected) in cases {
        assert_eq!(wording::progress(progress, rate), expected);
    }
}

#[test]
fn the_rate_leaves_out_resumed_bytes_follows_a_change_and_starts_over_with_each_phase() {
    let mut pace = Pace::default();
    assert_eq!(pace.measure(0, downloaded(500 * MB, 0)), None);
    assert_eq!(pace.measure(100, downloaded(505 * MB, 0)), None);
    assert_eq!(pace.measure(2_000, downloaded(520 * MB, 0)), Some(10e6));

    let slowly = (1..=10).map(|s| pace.measure(2_000 + s * 1_000, downloaded((520 + s) * MB, 0)));
    assert_eq!(slowly.collect::<Vec<_>>().last(), Some(&Some(1e6)));

    let loading = |done| Progress { phase: Phase::Loading, done, total: 0 };
    assert_eq!(pace.measure(13_000, loading(600 * MB)), None);
    assert_eq!(pace.measure(15_000, loading(MB)), None);
}

#[test]
fn places_count_only_those_who_wait() {
    let states = [TurnState::Answering, TurnState::Waiting, TurnState::Waiting];
    let turns = states.map(|state| turn(MemberId(1), state));
    assert_eq!(wording::turn_states(&turns), ["Answering", "1st in line", "2nd in line"]);
    assert_eq!(wording::turn_states(&turns[1..]), ["1st in line", "2nd in line"]);
}

#[test]
fn usage_leaves_out_what_is_unknown_or_nothing() {
    let mut usage = Usage { generated: Some(1), cached: Some(0), ..Usage::default() };
    assert_eq!(wording::usage(&usage), "1 token");
    (usage.generated, usage.tokens_per_second, usage.cached) =
        (Some(212), Some(31.44), Some(1_096));
    assert_eq!(wording::usage(&usage), "212 tokens · 31.4 tok/s · 1,096 reused");
}

#[test]
fn a_lone_backtick_in_a_message_stays_text() {
    let spans = wording::spans("`ctx` cannot be \"4`k\".");
    assert_eq!(spans, [("", Some("ctx")), (" cannot be \"4`k\".", None)]);
}
