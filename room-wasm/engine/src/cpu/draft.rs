//! The draft layer: its share of every step, and its guesses.

use pooled_protocol::problem::Problem;

use super::forward::{Forward, Span};
use super::isa::Isa;
use super::math::rms_norm;
use super::window::Window;
use crate::graph::{Draft, DraftStep, Graph, Head, Norm};

impl Forward {
    /// Extends the layer's cache by the rows in the output, which follow the settled `h`, and keeps
    /// their last `h`s.
    pub(super) fn follow_trunk(
        &mut self,
        isa: impl Isa,
        graph: &Graph,
        tokens: &[u32],
        span: Span,
    ) {
        let (draft, head) = graph.draft.zip(graph.head).expect("the stage has a draft layer");
        let width = graph.tensors[draft.x.0];
        // The layer's input has yet to be computed, so its tensor is free for each row's `hₜ₋₁`.
        let [output, x] =
            self.tensors.get_disjoint_mut([graph.output.0, draft.x.0]).expect("they are two");
        let (first, others) = x.split_at_mut(width);
        first.copy_from_slice(self.state.hidden(0));
        let hidden = |row: usize, place: &mut [f32]| {
            place.copy_from_slice(&output[row * width..][..width]);
            rms_norm(isa.simd(), place, &self.vectors[head.norm.weight.0], head.norm.epsilon);
        };
        Window::new(others, span.rows - 1, width)
            .in_parallel([1, width], |[row, _], mut place| hidden(row, place.row(0)));
        for (drafts, row) in (span.rows - span.drafts - 1..span.rows).enumerate() {
            hidden(row, self.state.hidden(drafts));
        }
        self.join(isa, graph, draft, tokens);
        self.fill_cache(isa, graph, draft.first_op, span);
    }

    pub fn draft(
        &mut self,
        isa: impl Isa,
        graph: &Graph,
        DraftStep { pos, rejected, token, picks }: DraftStep,
    ) -> Result<Vec<u32>, Problem> {
        let (draft, head) = graph.draft.zip(graph.head).expect("the stage has a draft layer");
        let width = graph.tensors[draft.x.0];
        let x = &mut self.tensors[draft.x.0][..width];
        match pos {
            0 => x.fill(0.0),
            _ => x.copy_from_slice(self.state.hidden(self.state.pending - rejected)),
        }
        let mut tokens = vec![token];
        for (at, pick) in picks.iter().enumerate() {
            self.join(isa, graph, draft, &tokens[at..]);
            let span = Span { pos: pos + at, rows: 1, drafts: 0 };
            self.through_ops(isa, graph, draft.first_op..graph.ops.len(), span);
            let head = Head { norm: draft.norm, ..head };
            self.head(isa, head, (draft.x, 0..1), draft.vocabulary)?;
            tokens
                .push(self.sampler.pick(isa.simd(), &self.logits[..draft.vocabulary], pick)?.token);
            let x = &mut self.tensors[draft.x.0][..width];
            rms_norm(isa.simd(), x, &self.vectors[draft.norm.weight.0], draft.norm.epsilon);
        }
        Ok(tokens.split_off(1))
    }

    /// Fills `joined` from `tokens` and the `h`s in `x`, and leaves zeros there.
    fn join(&mut self, isa: impl Isa, graph: &Graph, draft: Draft, tokens: &[u32]) {
        let table = &self.matrices[graph.embedding.expect("a draft layer has both ends").0];
        let (rows, width) = (tokens.len(), table.shape.columns);
        let [joined, x] =
            self.tensors.get_disjoint_mut([draft.joined.0, draft.x.0]).expect("they are two");
        let normalize = |values: &mut [f32], norm: Norm| {
            rms_norm(isa.simd(), values, &self.vectors[norm.weight.0], norm.epsilon);
        };
        let mut joined = Window::new(joined, rows, 2 * width);
        table.look_up(tokens, joined.strip(0, width));
        joined.in_parallel([1, 2 * width], |[row, _], mut joined| {
            let (embedded, hidden) = joined.row(0).split_at_mut(width);
            normalize(embedded, draft.token_norm);
            hidden.copy_from_slice(&x[row * width..][..width]);
            normalize(hidden, draft.hidden_norm);
        });
        x[..rows * width].fill(0.0);
    }
}
