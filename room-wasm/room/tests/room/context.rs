use pooled_protocol::catalogue;
use pooled_room::context::candidates;

#[test]
fn a_wish_is_rounded_and_held_to_the_models_range() {
    let cases = [(5_000, 5_120), (2_175, 2_048), (2_176, 2_304), (1, 2_048), (u32::MAX, 262_144)];
    for (asked, given) in cases {
        assert_eq!(candidates(Some(asked), None, 262_144), [given], "ctx={asked}");
    }
    assert_eq!(candidates(Some(4_096), None, 1_024), [1_024]);
}

#[test]
fn another_model_gets_16384_or_its_own_maximum() {
    assert_eq!(candidates(None, None, 131_072), [16_384]);
    assert_eq!(candidates(None, None, 8_192), [8_192]);
}

#[test]
fn only_a_default_falls_back() {
    let rule = catalogue::find("qwen3-1.7b").map(|entry| entry.context);
    assert_eq!(candidates(None, rule, 40_960), [16_384, 8_192]);
    assert_eq!(candidates(Some(16_384), rule, 40_960), [16_384]);
    assert_eq!(candidates(Some(65_536), rule, 40_960), [16_384]);
}
