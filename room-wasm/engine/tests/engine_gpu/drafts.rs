//! A hybrid with a draft layer, as speculation drives it.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu};
use pooled_engine::graph::WeightType::Q8_0;
use pooled_engine::graph::{
    Capacity, Direction, Draft, DraftStep, Executor, Input, Op, StateCopy, Step, Tensor, Wanted,
};
use pooled_protocol::pass::Pick;

use crate::picks::varied_picks;
use crate::sampling::agree_on_picks;
use crate::twins::{Net, Twins, each_variant, open};

pub const TOKENS: u32 = 1003;
/// It ends inside a tile, a chunk and the second part of the table.
const DRAFT_TOKENS: u32 = 701;
const WIDTH: usize = 96;

/// One sequence on both executors.
pub struct Sequence {
    gpu: Gpu,
    pub twins: Twins,
    /// Where the next step goes, and what it rejects.
    pub pos: usize,
    pub rejected: usize,
}

/// Its bindings cut the embedding in two.
pub fn small_gpu() -> Gpu {
    open(wgpu::Limits { max_storage_buffer_binding_size: 1 << 16, ..wgpu::Limits::defaults() })
}

/// A DeltaNet and a layer of attention, and then another of those as the draft layer.
fn hybrid() -> Net {
    let mut net = Net::transformer(2, TOKENS as usize);
    let small = crate::delta_net::layer([1, 2], 32, 4);
    let Op::DeltaNet(mut op) = small.graph.ops[0].clone() else { panic!("it is a DeltaNet") };
    for vector in [&mut op.conv, &mut op.a, &mut op.dt_bias, &mut op.norm.weight] {
        *vector = net.vector(small.vectors[vector.0].clone());
    }
    let [projected, out, joined, x] =
        [op.projected_width(), 64, 2 * WIDTH, WIDTH].map(|width| net.tensor(width));
    let weights = vec![net.matrix(op.projected_width(), WIDTH, Q8_0)];
    (op.projected, op.out) = (projected, out);
    let recurrent = [
        Op::Project { x: Tensor(0), norm: net.norm(WIDTH), weights, out: projected },
        Op::DeltaNet(op),
        Op::ProjectAdd { x: out, weight: net.matrix(WIDTH, 64, Q8_0), onto: Tensor(0) },
    ];
    for op in &mut net.graph.ops[5..] {
        if let Op::Project { x: stream, .. }
        | Op::SwiGlu { x: stream, .. }
        | Op::ProjectAdd { onto: stream, .. } = op
        {
            *stream = x;
        }
    }
    let weight = net.matrix(WIDTH, 2 * WIDTH, Q8_0);
    net.graph.ops.insert(5, Op::ProjectAdd { x: joined, weight, onto: x });
    net.graph.ops.splice(..0, recurrent);
    let [token_norm, hidden_norm, norm] = [(); 3].map(|()| net.norm(WIDTH));
    let vocabulary = DRAFT_TOKENS as usize;
    net.graph.draft = Some(Draft {
        token_norm,
        hidden_norm,
        joined,
        x,
        first_op: 8,
        norm,
        vocabulary,
        on_return: false,
    });
    net
}

impl Sequence {
    pub fn new(gpu: &Gpu) -> Self {
        let mut twins = Twins::new(gpu, &hybrid(), Capacity { context: 256, rows: 20 });
        block_on(twins.gpu.allocate_checkpoints(2)).unwrap();
        block_on(twins.cpu.allocate_checkpoints(2)).unwrap();
        Self { gpu: gpu.clone(), twins, pos: 0, rejected: 0 }
    }

    /// Returns the last pick's token, and the step's cost.
    #[track_caller]
    pub fn step(
        &mut self,
        tokens: &[u32],
        (drafts, ahead): (usize, bool),
        copies: &[(usize, Direction)],
    ) -> (u32, Counters) {
        println!("{} rows at {}", tokens.len(), self.pos);
        let mut picks = varied_picks(drafts + 1, TOKENS, 40, self.pos);
        // Alternatives would tie within the rounding of the caches.
        picks.iter_mut().for_each(|pick| pick.logprobs = Some(0));
        let copy = |&(checkpoint, direction): &_| StateCopy { checkpoint, direction };
        let step = Step {
            rejected: std::mem::take(&mut self.rejected),
            drafts,
            state_copies: &copies.iter().map(copy).collect::<Vec<_>>(),
            ..Step::new(self.pos, Input::Tokens(tokens), Wanted::Tokens { picks: &picks, ahead })
        };
        let before = self.gpu.counters();
        let picked = agree_on_picks(self.twins.run(step), &picks);
        self.pos += tokens.len();
        (picked[drafts].token, self.made_nothing_since(before))
    }

    /// Of random tokens.
    #[track_caller]
    pub fn read(&mut self, rows: usize, drafts: usize, copies: &[(usize, Direction)]) -> Counters {
        let mut rng = fastrand::Rng::with_seed((self.pos + rows) as u64);
        let tokens: Vec<_> = (0..rows).map(|_| rng.u32(..TOKENS)).collect();
        self.step(&tokens, (drafts, false), copies).1
    }

    pub fn reject(&mut self, count: usize) {
        (self.pos, self.rejected) = (self.pos - count, count);
    }

    /// Cold picks, so that the guesses show any fault in the logits.
    #[track_caller]
    pub fn guess(&mut self, count: usize) -> Counters {
        println!("{count} guesses at {}", self.pos);
        let cold =
            |pick: Pick| Pick { logprobs: None, temperature: pick.temperature / 8.0, ..pick };
        let picks = varied_picks(count, DRAFT_TOKENS, 200, self.pos).into_iter().map(cold);
        let (pos, rejected, picks) = (self.pos, self.rejected, &picks.collect::<Vec<_>>());
        let step = DraftStep { pos, rejected, token: TOKENS - 1 - 3 * pos as u32, picks };
        let before = self.gpu.counters();
        let guesses = block_on(self.twins.gpu.draft(step)).unwrap();
        assert_eq!(guesses, block_on(self.twins.cpu.draft(step)).unwrap());
        assert_eq!(guesses.len(), count);
        self.made_nothing_since(before)
    }

    fn made_nothing_since(&self, before: Counters) -> Counters {
        let counted = self.gpu.counters().since(before);
        assert_eq!((counted.buffers, counted.bind_groups, counted.pipelines), (0, 0, 0));
        counted
    }
}

#[test]
fn guesses_and_their_checks_agree_in_every_variant() {
    each_variant(&small_gpu(), |gpu| {
        let mut sequence = Sequence::new(gpu);
        sequence.read(20, 0, &[]);
        for (drafts, rejected) in [(3, 2), (15, 0), (1, 1), (7, 3)] {
            let guessing = sequence.guess(drafts);
            assert_eq!(
                (guessing.submits, guessing.readback_bytes),
                (drafts as u64, 4 * drafts as u64)
            );
            let checking = sequence.read(drafts + 1, drafts, &[]);
            assert_eq!((checking.submits, checking.readback_bytes), (1, 8 + 8 * drafts as u64));
            sequence.reject(rejected);
        }
        sequence.read(1, 0, &[]);
        sequence.guess(2);
    });
}

#[test]
fn guesses_follow_every_count_of_rejected_rows_and_a_new_start() {
    let mut sequence = Sequence::new(&small_gpu());
    for rejected in 0..=15 {
        (sequence.pos, sequence.rejected) = (0, 0);
        sequence.guess(2);
        sequence.read(16, 15, &[]);
        sequence.reject(rejected);
        sequence.guess(4);
        sequence.read(1, 0, &[]);
        sequence.guess(4);
    }
}

#[test]
fn a_checkpoint_holds_the_accepted_drafts_and_no_others() {
    use Direction::{Restore, Save};
    let mut sequence = Sequence::new(&small_gpu());
    for (rejected, submits) in [(0, 2), (2, 2), (3, 1)] {
        sequence.pos = 0;
        sequence.read(4, 3, &[]);
        sequence.reject(rejected);
        let saved_at = sequence.pos;
        assert_eq!(sequence.read(3, 2, &[(1, Save)]).submits, submits);
        sequence.guess(6);

        sequence.pos = saved_at;
        assert_eq!(sequence.read(1, 0, &[(1, Restore)]).submits, 1);
        sequence.guess(6);
    }
}

#[test]
fn a_pass_back_from_the_ring_leaves_the_drafts_revocable() {
    let mut sequence = Sequence::new(&small_gpu());
    sequence.read(6, 4, &[]);
    let (x, picks) = (crate::twins::random(1, 5 * WIDTH), &varied_picks(5, TOKENS, 40, 1));
    let want = Wanted::Tokens { picks, ahead: false };
    agree_on_picks(sequence.twins.step(1, Input::HeadRows(&x), want), picks);
    sequence.reject(1);
    sequence.guess(6);
    sequence.read(1, 0, &[]);
}
