//! What the draft layer has beside its ops: the `h` that it keeps between steps, and its input.

use minijinja::context;
use pooled_protocol::pass::MAX_DRAFTS;
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::batch::{Batch, MOST_PICKS};
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Commands, Compiler, Dispatch};
use super::kernel::Kernel;
use super::memory::Memory;
use crate::graph::{Draft, Graph, Norm};

/// Every `h` here is still without its norm.
pub struct Drafter {
    pub layer: Draft,
    /// The settled `h`, and then that of each draft of the last step.
    pub kept: Buffer,
    pub guesses: Buffer,
    /// The `h` before the first row.
    previous: Buffer,
    output: Buffer,
    x: Buffer,
    width: usize,
}

impl Drafter {
    pub fn new(
        memory: &mut Memory,
        (graph, layer): (&Graph, Draft),
        tensors: &[Buffer],
    ) -> Result<Self, Problem> {
        let width = graph.tensors[layer.x.0];
        Ok(Self {
            layer,
            kept: memory.storage("the last outputs", &[MOST_PICKS, width])?,
            guesses: memory.storage("the guesses", &[MAX_DRAFTS])?,
            previous: memory.storage("the previous output", &[width])?,
            output: tensors[graph.output.0].clone(),
            x: tensors[layer.x.0].clone(),
            width,
        })
    }

    /// From the embeddings in `x` to `joined`. `own_norm` makes an `h`: the head's, or the layer's.
    pub fn plan_join(
        &self,
        compiler: &mut Compiler,
        own_norm: Norm,
        [tensors, vectors]: [&[Buffer]; 2],
    ) -> Dispatch {
        let norms = [self.layer.token_norm, own_norm, self.layer.hidden_norm];
        let mut bindings = vec![Read(&self.previous), Read(&self.output)];
        bindings.extend(norms.map(|norm| Read(&vectors[norm.weight.0])));
        bindings.extend([Write(&self.x), Write(&tensors[self.layer.joined.0])]);
        compiler.dispatch(&kernel(self.width, norms), &bindings, |batch| [batch.rows, 1])
    }

    /// The next rows follow the last step's, with this many of its drafts.
    pub fn follow_trunk(&self, commands: &mut Commands, accepted: u32) {
        self.copy_rows(commands, (&self.kept, accepted), (&self.previous, 0), 1);
    }

    /// The next row follows the last guess.
    pub fn follow_guess(&self, commands: &mut Commands) {
        self.copy_rows(commands, (&self.x, 0), (&self.previous, 0), 1);
    }

    /// Makes the `h` after this many of the last step's drafts the settled one.
    pub fn settle(&self, commands: &mut Commands, accepted: u32) {
        if accepted > 0 {
            self.follow_trunk(commands, accepted);
            self.copy_rows(commands, (&self.previous, 0), (&self.kept, 0), 1);
        }
    }

    /// After the batch has run.
    pub fn keep(&self, commands: &mut Commands, Batch { rows, drafts, .. }: Batch) {
        let settled = match (rows - drafts).checked_sub(1) {
            Some(row) => (&self.output, row),
            None => (&self.previous, 0),
        };
        self.copy_rows(commands, settled, (&self.kept, 0), 1);
        if drafts > 0 {
            self.copy_rows(commands, (&self.output, rows - drafts), (&self.kept, 1), drafts);
        }
    }

    fn copy_rows(
        &self,
        commands: &mut Commands,
        from: (&Buffer, u32),
        to: (&Buffer, u32),
        rows: u32,
    ) {
        let bytes = |rows: u32| u64::from(rows) * 4 * self.width as u64;
        commands.copy((from.0, bytes(from.1)), (to.0, bytes(to.1)), bytes(rows));
    }
}

/// The norms are the token's, the one that makes an `h`, and the one over that.
pub fn kernel(width: usize, norms: [Norm; 3]) -> Kernel {
    let epsilons = norms.map(|norm| format!("{:e}", norm.epsilon));
    Kernel::new("join.wgsl", context! { width, epsilons })
}
