//! Each architecture at a great depth. A software adapter would need hours to get there, so the CPU
//! executor reads the prompt, and the GPU executor takes over its caches and state.

use std::fs;

use anyhow::Result;
use futures::executor::block_on;
use pooled_engine::fixtures::{Arch, Files, Gguf};
use pooled_engine::{Device, LoadedStage, Model, StagePlan};
use pooled_protocol::options::Quant;

use crate::cases::{Probe, SEED, sha256, tolerance};
use crate::compare::Table;
use crate::oracle::{Layer, Oracle, Reference};
use crate::ring::{Ring, largest_difference};

const DEPTH: usize = 60_200;
const CONTEXT: u32 = 65_536;
/// Five tokens in one piece, then three decoded.
const ENDS: [usize; 4] = [DEPTH + 4, DEPTH + 5, DEPTH + 6, DEPTH + 7];
/// A run over only so many of the last tokens shows how much the earlier ones matter.
const RECENT: usize = 4_096;

pub fn compare(oracle: &Oracle) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(SEED);
    let tokens = (0..=ENDS[3]).map(|_| rng.u32(..384)).collect();
    let probe = Probe { tokens, positions: ENDS.into(), stride: 1 };
    let mut table = Table::new(&format!("With only the last {RECENT} tokens"))?;
    for arch in Arch::ALL {
        let (bytes, path) = (model(arch), oracle.scratch("deep.gguf"));
        fs::write(&path, &bytes)?;
        let expected =
            oracle.logits(Layer::Trunk, (&path, &sha256(&bytes)), &probe, Reference::Exact)?;
        let files = Files::gguf(bytes);
        let [mut cpu, mut gpu] = table.devices.each_ref().map(|device| load(&files, device));
        // The error where the prompt has been read from `first` up to `DEPTH`.
        let error = |ring: &mut Ring, first: usize| {
            let starts = [DEPTH].into_iter().chain(ENDS.map(|end| end + 1));
            let logits = starts.zip(ENDS).map(|(start, end)| {
                ring.logits(start - first, &probe.tokens[start..=end], usize::MAX)
            });
            largest_difference(&probe.extract(&logits.collect::<Vec<_>>()), &expected)
        };
        cpu.logits(0, &probe.tokens[DEPTH - RECENT..DEPTH], usize::MAX);
        let forgetful = error(&mut cpu, DEPTH - RECENT);

        cpu.logits(0, &probe.tokens[..DEPTH], usize::MAX);
        gpu.0[0].take_over(&cpu.0[0]);
        let most = tolerance(&Device::Cpu, false, 0.0);
        let errors = [&mut cpu, &mut gpu].map(|ring| [error(ring, 0), most]);
        table.print(&format!("Slim `{}` after {DEPTH} tokens", arch.name()), forgetful, errors);
    }
    table.finish()
}

/// Its queries are long, since an even attention to thousands of random values averages to nothing.
fn model(arch: Arch) -> Vec<u8> {
    let mut file = Gguf::slim(arch, SEED);
    let queries = if arch == Arch::Llama { "attn_q.weight" } else { "attn_q_norm.weight" };
    for tensor in file.tensors.iter_mut().filter(|tensor| tensor.name.ends_with(queries)) {
        for value in tensor.bytes.as_chunks_mut().0 {
            *value = (3.0 * f32::from_le_bytes(*value)).to_le_bytes();
        }
    }
    file.to_bytes()
}

fn load(files: &Files, device: &Device) -> Ring {
    let model = block_on(Model::open(files, Quant::None)).unwrap();
    let plan = StagePlan::whole(&model, CONTEXT);
    Ring(vec![block_on(LoadedStage::load(&model, files, &plan, device, |_, _| {})).unwrap()])
}
