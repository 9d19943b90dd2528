//! Passes as a faulty device might send them. None panics a stage, and `vet` foresees each refusal.

use fastrand::Rng;
use futures::executor::block_on;
use pooled_engine::fixtures::{Arch, Files, Gguf};
use pooled_engine::{Device, LoadedStage, StagePlan, WeightType};
use pooled_protocol::pass::{
    CacheOp, Drafting, Outcome, Pass, Pick, Rows, Stage, Values, Want, Wire,
};
use pooled_protocol::problem::Code;

use crate::{GPU, open};

/// It ends inside a second page.
const CONTEXT: u32 = 300;
const WIDTH: u32 = 256;

/// Mostly sound, since a pass of random fields would fail the first check.
struct Sender {
    rng: Rng,
    plan: StagePlan,
    /// Where the last pass that was taken began and ended.
    last: [u32; 2],
}

impl Sender {
    fn mostly(&mut self, sound: u32) -> u32 {
        let (below, above) = (sound.wrapping_sub(1), sound.wrapping_add(1));
        let odd = [0, 1, 16, 17, below, above, CONTEXT, 1 << 24, 1 << 31, u32::MAX];
        if self.rng.u8(..16) == 0 { self.rng.choice(odd).unwrap() } else { sound }
    }

    fn below(&mut self, end: u32) -> u32 {
        let sound = self.rng.u32(..end.max(1));
        self.mostly(sound)
    }

    fn op(&mut self) -> CacheOp {
        let (page, slot) = (self.below(2), self.below(2));
        match self.rng.u8(..5) {
            0 => CacheOp::RollBack(self.below(self.last[1])),
            1 => CacheOp::Save { page, slot },
            2 => CacheOp::Restore { page, slot },
            3 => CacheOp::Checkpoint(slot),
            _ => CacheOp::Rewind(slot),
        }
    }

    fn picks(&mut self, rows: u32) -> Vec<Pick> {
        let pick = |_| Pick {
            top_k: self.below(9),
            temperature: self.rng.choice([0.0, 1.0, 1e-40, f32::MAX]).unwrap(),
            logprobs: self.rng.bool().then_some(20),
            ..Pick::greedy(self.mostly(384))
        };
        (0..rows.min(17)).map(pick).collect()
    }

    fn want(&mut self, rows: u32) -> Want {
        let count = self.below(rows).wrapping_add(1);
        match self.rng.u8(..5) {
            0 => Want::Nothing,
            1 => Want::Logits,
            2 => Want::Tokens { picks: self.picks(count), ahead: self.rng.bool() },
            _ => Want::Rows { count, drafts: self.below(count.min(16)) },
        }
    }

    fn activations(&mut self, layer: u32, rows: u32) -> Rows {
        let size = self.rng.choice([1.0, 1.0, 1.0, 0.0, 1e-40, 6e4, 1e19, f32::MAX]).unwrap();
        let values = Vec::from_iter((0..rows * WIDTH).map(|_| size * (self.rng.f32() - 0.5)));
        let values = Values::pack(&values, Wire::F16);
        Rows::Activations { layer: self.mostly(layer), count: self.mostly(rows), values }
    }

    fn pass(&mut self, most_rows: u32) -> Pass {
        let [start, end] = self.last;
        let count = self.rng.choice([0, 1, 1, 2, 5, 17, most_rows, most_rows + 1]).unwrap();
        if self.plan.ends && self.rng.bool() {
            let count = if self.rng.bool() { end - start } else { count };
            let (pos, rows) = (self.mostly(start), self.activations(4, count));
            return Pass { pos, ops: Vec::new(), rows, want: self.want(count) };
        }
        let places = [0, start, end.saturating_sub(1), end, end, end];
        let pos = self.rng.choice(places).unwrap();
        let mut ops = Vec::from_iter((0..self.rng.u8(..3)).map(|_| self.op()));
        ops.insert(self.rng.usize(..=ops.len()), CacheOp::RollBack(pos));
        let rows = if self.plan.ends {
            let token = self.below(384);
            Rows::Tokens(vec![token; count as usize])
        } else {
            self.activations(self.plan.layers.start, count)
        };
        Pass { pos: self.mostly(pos), ops, rows, want: self.want(count) }
    }
}

fn check(device: &Device, passes: u32, most_rows: u32) {
    let files = Files::gguf(Gguf::with_draft(Arch::Qwen35Moe, WeightType::Q8_0, 1).to_bytes());
    let model = open(&files).unwrap();
    for (seed, (layers, ends)) in (0..).zip([(0..1, true), (1..2, false), (2..4, false)]) {
        let plan = StagePlan { layers, ends, draft: ends, context: CONTEXT, wire: Wire::F16 };
        let mut stage =
            block_on(LoadedStage::load(&model, &files, &plan, device, |_, _| {})).unwrap();
        block_on(stage.allocate_slots(2)).unwrap();
        let (mut sender, mut taken) = (Sender { rng: Rng::with_seed(seed), plan, last: [0; 2] }, 0);
        for _ in 0..passes {
            let pass = sender.pass(most_rows);
            let (verdict, pos, rows) = (stage.vet(&pass), pass.pos, pass.rows.count());
            let is_back = ends && !matches!(pass.rows, Rows::Tokens(_));
            match (verdict, block_on(stage.run(pass))) {
                (Err(refusal), outcome) => assert_eq!(outcome, Err::<Outcome, _>(refusal)),
                (Ok(()), Err(problem)) => assert_eq!(problem.code, Code::BadNumbers, "{problem}"),
                (Ok(()), Ok(_)) if is_back => {
                    let (pos, picks) = (sender.below(sender.last[1] + 1), sender.picks(2));
                    _ = block_on(stage.draft(Drafting { pos, token: 1, picks }));
                }
                (Ok(()), Ok(_)) => (sender.last, taken) = ([pos, pos + rows], taken + 1),
            }
        }
        assert!(taken > passes / 40, "only {taken} passes reached layers {:?}", sender.plan.layers);
    }
}

#[test]
fn no_pass_panics_a_stage_on_the_cpu() {
    check(&Device::Cpu, 3_000, 192);
}

#[test]
fn no_pass_panics_a_stage_on_the_gpu() {
    check(&GPU, 200, 3);
}
