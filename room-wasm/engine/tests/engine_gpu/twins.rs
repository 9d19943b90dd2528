//! Builds a graph with random weights and runs it on both executors.

use std::sync::LazyLock;

use futures::executor::block_on;
use pooled_engine::cpu::CpuExecutor;
use pooled_engine::gpu::{Gpu, GpuExecutor, Variant};
use pooled_engine::graph::{
    Attention, Capacity, Executor, Graph, Head, Input, Matrix, MatrixShape, Norm, Op, Output,
    Pairs, Rope, Step, Tensor, Vector, Wanted, WeightType,
};

/// With WebGPU's default limits, so that every test also shows that those suffice.
pub static GPU: LazyLock<Gpu> = LazyLock::new(|| open(wgpu::Limits::defaults()));

pub fn open(limits: wgpu::Limits) -> Gpu {
    block_on(Gpu::open_within(limits)).unwrap().in_floats()
}

/// `integers.rs` has the variant that rounds.
pub fn float_variants() -> Vec<Variant> {
    Variant::all().into_iter().filter(|&variant| variant != Variant::Integers).collect()
}

pub fn each_variant(gpu: &Gpu, test: impl Fn(&Gpu)) {
    for variant in float_variants() {
        println!("{variant:?}");
        test(&gpu.with_variant(variant));
    }
}

/// A real GPU's first variant for each size of step, and one with no barriers.
pub fn each_size(gpu: &Gpu, test: impl Fn(&Gpu)) {
    let class = |variant: &Variant| variant.has_barriers().then(|| variant.size() as usize);
    let mut variants = float_variants();
    variants.sort_by_key(class);
    variants.dedup_by_key(|variant| class(variant));
    for variant in variants {
        println!("{variant:?}");
        test(&gpu.with_variant(variant));
    }
}

pub fn random(seed: usize, count: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    (0..count).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

#[derive(Default)]
pub struct Net {
    pub graph: Graph,
    pub matrices: Vec<Vec<u8>>,
    pub vectors: Vec<Vec<f32>>,
}

impl Net {
    pub fn tensor(&mut self, width: usize) -> Tensor {
        self.graph.tensors.push(width);
        Tensor(self.graph.tensors.len() - 1)
    }

    pub fn matrix(&mut self, rows: usize, columns: usize, weight_type: WeightType) -> Matrix {
        let mut values = random(1000 + self.matrices.len(), rows * columns);
        values.iter_mut().for_each(|value| *value *= 2.0 / (columns as f32).sqrt());
        self.matrix_of(&values, columns, weight_type)
    }

    pub fn matrix_of(&mut self, values: &[f32], columns: usize, weight_type: WeightType) -> Matrix {
        let mut bytes = Vec::new();
        weight_type.quantize(values, &mut bytes);
        self.matrices.push(bytes);
        self.graph.matrices.push(MatrixShape {
            rows: values.len() / columns,
            columns,
            weight_type,
        });
        Matrix(self.matrices.len() - 1)
    }

    pub fn vector(&mut self, values: Vec<f32>) -> Vector {
        self.graph.vectors.push(values.len());
        self.vectors.push(values);
        Vector(self.vectors.len() - 1)
    }

    /// Its epsilon is large enough to show in a result.
    pub fn norm(&mut self, length: usize) -> Norm {
        let noise = random(2000 + self.vectors.len(), length);
        let weight = self.vector(noise.iter().map(|value| 1.0 + value / 2.0).collect());
        Norm { weight, epsilon: 0.01 * self.vectors.len() as f32 }
    }

    /// A whole model with a tied head.
    pub fn transformer(layers: usize, vocabulary: usize) -> Self {
        use WeightType::{Q4_0, Q8_0};
        let mut net = Self::default();
        let [x, qkv, mixed, hidden] = [96, 256, 128, 160].map(|width| net.tensor(width));
        for _ in 0..layers {
            let weights = [128, 64, 64].map(|rows| net.matrix(rows, 96, Q8_0)).to_vec();
            let rope = Rope { base: 1e4, size: 32, pairs: Pairs::Halves };
            let attention = Attention {
                qkv,
                gated: false,
                heads: 4,
                kv_heads: 2,
                head_size: 32,
                qk_norm: None,
                rope,
                out: mixed,
            };
            let (gate, up) = (net.matrix(160, 96, Q4_0), net.matrix(160, 96, Q8_0));
            let [before, between] = [(); 2].map(|()| Norm { epsilon: 1e-5, ..net.norm(96) });
            let layer = [
                Op::Project { x, norm: before, weights, out: qkv },
                Op::Attend(attention),
                Op::ProjectAdd { x: mixed, weight: net.matrix(96, 128, Q8_0), onto: x },
                Op::SwiGlu { x, norm: between, gate, up, out: hidden },
                Op::ProjectAdd { x: hidden, weight: net.matrix(96, 160, Q4_0), onto: x },
            ];
            net.graph.ops.extend(layer);
        }
        let table = net.matrix(vocabulary, 96, Q8_0);
        net.graph.embedding = Some(table);
        net.graph.head = Some(Head { norm: net.norm(96), weight: table });
        net
    }

    pub fn on_gpu(&self, gpu: &Gpu, capacity: Capacity) -> GpuExecutor {
        self.load(block_on(GpuExecutor::new(gpu, &self.graph, capacity)).unwrap())
    }

    /// With F32 copies of the weights, for which the CPU does not quantize its activations.
    pub fn on_cpu(&self, capacity: Capacity) -> CpuExecutor {
        let graph = Graph { matrices: Vec::new(), ..self.graph.clone() };
        let mut exact = Self { graph, matrices: Vec::new(), vectors: self.vectors.clone() };
        for (shape, bytes) in self.graph.matrices.iter().zip(&self.matrices) {
            let mut values = vec![0.0; shape.rows * shape.columns];
            shape.weight_type.dequantize(bytes, &mut values);
            exact.matrix_of(&values, shape.columns, WeightType::F32);
        }
        exact.load(CpuExecutor::new(&exact.graph, capacity).unwrap())
    }

    /// In runs of rows that end inside tiles.
    fn load<E: Executor>(&self, mut executor: E) -> E {
        for (index, (shape, bytes)) in self.graph.matrices.iter().zip(&self.matrices).enumerate() {
            let rows = (shape.rows / 5) | 3;
            for (run, bytes) in
                bytes.chunks(shape.weight_type.bytes(rows * shape.columns)).enumerate()
            {
                block_on(executor.write_rows(Matrix(index), run * rows, bytes)).unwrap();
            }
        }
        for (index, values) in self.vectors.iter().enumerate() {
            executor.write_vector(Vector(index), values);
        }
        block_on(executor.finish_loading()).unwrap();
        executor
    }
}

pub struct Twins {
    pub gpu: GpuExecutor,
    pub cpu: CpuExecutor,
}

impl Twins {
    pub fn new(gpu: &Gpu, net: &Net, capacity: Capacity) -> Self {
        Self { gpu: net.on_gpu(gpu, capacity), cpu: net.on_cpu(capacity) }
    }

    /// The GPU's result, then the CPU's.
    pub fn run(&mut self, step: Step) -> [Output; 2] {
        [block_on(self.gpu.step(step)).unwrap(), block_on(self.cpu.step(step)).unwrap()]
    }

    pub fn step(&mut self, pos: usize, input: Input, want: Wanted) -> [Output; 2] {
        self.run(Step::new(pos, input, want))
    }

    #[track_caller]
    pub fn agree(&mut self, pos: usize, input: Input, want: Wanted, tolerance: f32) {
        println!("position {pos}");
        let [gpu, cpu] = self.step(pos, input, want).map(values);
        assert_close(&gpu, &cpu, tolerance);
    }
}

pub fn values(output: Output) -> Vec<f32> {
    let Output::Values(values) = output else { panic!("values were wanted, not {output:?}") };
    values
}

/// `tolerance` is a share of the largest value.
#[track_caller]
pub fn assert_close(gpu: &[f32], cpu: &[f32], tolerance: f32) {
    assert_eq!(gpu.len(), cpu.len());
    let largest = cpu.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 0.0);
    for (index, (gpu, cpu)) in gpu.iter().zip(cpu).enumerate() {
        let is_close = (gpu - cpu).abs() <= tolerance * largest;
        assert!(is_close, "value {index}: {gpu} on the GPU, {cpu} on the CPU");
    }
}
