use futures::executor::block_on;
use pooled_engine::gpu::{GpuExecutor, shader_sources};
use pooled_engine::graph::{Capacity, Executor, Input, Step, Wanted};
use pooled_protocol::problem::Code;

use crate::twins::{GPU, Net, open};

const CAPACITY: Capacity = Capacity { context: 32, rows: 5 };

#[test]
fn one_heads_cache_beyond_a_binding_is_refused_with_its_remedy() {
    let capacity = Capacity { context: 1 << 22, ..CAPACITY };
    let problem =
        block_on(GpuExecutor::new(&GPU, &Net::transformer(1, 203).graph, capacity)).err().unwrap();
    assert_eq!(problem.code, Code::OutOfMemory);
    assert!(problem.message.contains("keys") && problem.message.contains("`ctx`"), "{problem}");
}

#[test]
fn limits_that_no_adapter_has_mean_no_gpu() {
    let limits = wgpu::Limits { max_bind_groups: 1000, ..wgpu::Limits::defaults() };
    let problem = block_on(pooled_engine::gpu::Gpu::open_within(limits)).unwrap_err();
    assert_eq!(problem.code, Code::NoGpu);
    assert!(problem.message.contains("Install a Vulkan"), "{problem}");
}

#[test]
fn a_lost_device_fails_steps_and_loads() {
    let (gpu, net) = (open(wgpu::Limits::defaults()), Net::transformer(1, 203));
    let mut executor = net.on_gpu(&gpu, CAPACITY);
    gpu.close();
    for want in [Wanted::Nothing, Wanted::Logits] {
        let step = Step::new(0, Input::Tokens(&[1, 2]), want);
        assert_eq!(block_on(executor.step(step)).unwrap_err().code, Code::GpuLost);
    }
    assert_eq!(block_on(executor.allocate_checkpoints(1)).unwrap_err().code, Code::GpuLost);
    assert_eq!(
        block_on(GpuExecutor::new(&gpu, &net.graph, CAPACITY)).err().unwrap().code,
        Code::GpuLost
    );
}

#[test]
fn the_listed_sources_cover_every_kernel_and_are_valid() {
    let sources = shader_sources();
    for (name, source) in &sources {
        // Browsers need the directive, and naga refuses it.
        let module = wgpu::naga::front::wgsl::parse_str(&source.replace("enable subgroups;", ""));
        assert_eq!(module.unwrap_or_else(|error| panic!("{name}: {error}")).entry_points.len(), 1);
    }
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/wgsl")).unwrap() {
        let file = file.unwrap();
        let is_kernel = std::fs::read_to_string(file.path()).unwrap().contains("@compute");
        let is_listed =
            sources.keys().any(|name| name.starts_with(file.file_name().to_str().unwrap()));
        assert_eq!(is_kernel, is_listed, "{file:?}");
    }
}
