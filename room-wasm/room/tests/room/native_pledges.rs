use pooled_room::pledge::{NativeMemory, bytes};

#[test]
fn a_native_device_keeps_memory_for_its_owner() {
    let own = |free: Option<f32>| NativeMemory::Own { free: free.map(bytes) };
    let shared = |total| NativeMemory::Shared { total: bytes(total) };
    let cases = [
        (own(Some(24.0)), 22.5),
        (own(Some(1.0)), 0.0),
        (own(None), 2.0),
        (shared(4.0), 1.0),
        (shared(10.0), 2.5),
        (shared(16.0), 8.0),
        (shared(64.0), 41.6),
    ];
    for (memory, gb) in cases {
        assert_eq!(
            memory.default_pledge(),
            (gb * 1e3_f64).round() as u64 * 1_000_000,
            "{memory:?}"
        );
    }
}
