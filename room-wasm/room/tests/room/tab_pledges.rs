use pooled_room::pledge::browser::{Bounds, Executor, Platform};

const MB: u64 = 1_000_000;
const LINUX: &str = "Mozilla/5.0 (X11; Linux x86_64)";
const MAC: &str = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)";
const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X)";
const ANDROID: &str = "Mozilla/5.0 (Linux; Android 10; K)";

#[test]
fn each_kind_of_browser_has_its_default_and_its_most() {
    let gpu = |mb, has_passed_trial| Executor::Gpu { largest_buffer: mb * MB, has_passed_trial };
    let cases = [
        (LINUX, false, None, gpu(2_000, false), 1_000, 64_000),
        (LINUX, true, Some(8.0), gpu(2_000, true), 4_000, 64_000),
        (MAC, false, None, gpu(20_000, true), 10_000, 64_000),
        (MAC, false, None, gpu(200_000, true), 64_000, 64_000),
        (MAC, false, None, Executor::Cpu, 1_000, 3_000),
        (MAC, true, None, gpu(2_000, true), 500, 1_000),
        (IPHONE, true, None, Executor::Cpu, 500, 1_000),
        (ANDROID, true, Some(2.0), gpu(2_000, true), 500, 500),
        (ANDROID, true, Some(4.0), gpu(2_000, true), 500, 1_000),
        (ANDROID, true, None, Executor::Cpu, 500, 1_000),
        (ANDROID, true, Some(8.0), gpu(2_000, true), 500, 2_000),
    ];
    for (agent, has_touch, ram_gb, executor, default, most) in cases {
        let expected = Bounds { default: default * MB, most: most * MB };
        assert_eq!(Platform::of(agent, has_touch, ram_gb).bounds(executor), expected, "{agent}");
    }
}

#[test]
fn a_wish_is_granted_as_typed_and_held_to_the_most_with_a_notice() {
    let bounds = Platform::Ios.bounds(Executor::Cpu);
    let granted = [None, Some(0.7), Some(1.0)].map(|gb| bounds.grant(gb));
    assert_eq!(granted, [500, 700, 1_000].map(|mb| (mb * MB, None)));
    let (bytes, notice) = bounds.grant(Some(f32::MAX));
    assert_eq!(bytes, 1_000 * MB);
    assert!(notice.unwrap().contains("at most 1 GB"));
}
