//! Runs a step, or the draft layer's guesses: what is written, encoded and read back, in order.

use std::slice;

use pooled_protocol::pass::Pick;
use pooled_protocol::problem::Problem;
use web_time::Instant;

use super::GpuExecutor;
use super::batch::Batch;
use super::dispatch::{Commands, Dispatch};
use super::draft::Drafter;
use super::plan::{Buffers, Plan};
use super::sampler::read_token;
use crate::graph::{Direction, DraftStep, Input, Output, Step, Wanted};

impl GpuExecutor {
    pub(super) async fn run(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        let start = Instant::now();
        let is_started = self.started.take().is_some_and(|started| is_only(step, started));
        let mut batch = self.batch_of(step);
        // A started step was run as a draft. Starting another replays that, and leaves no other.
        let next = self.goes_ahead(step).then(|| Batch {
            replayed: is_started.into(),
            drafts: 1,
            ..self.buffers.attentions.batch(step.pos + batch.rows as usize, 1)
        });
        if step.input.goes_through_ops() {
            self.journaled = if is_started { next.is_none().into() } else { step.drafts };
        }

        let (mut commands, mut dispatches) = (Commands::new(&self.gpu), Vec::new());
        if !is_started {
            self.copies(&mut commands, step, &mut batch);
            dispatches = self.enter(&mut commands, step.input, batch);
            if let Wanted::Logits | Wanted::Tokens { .. } = step.want {
                dispatches.extend(self.plan.head.of(batch.picks));
            }
        }
        let work = (batch.rows > 1).then(|| dispatches.iter().map(|one| one.work(batch)).sum());
        commands = match step.want {
            Wanted::Tokens { picks, .. } => self.encode_picks(commands, dispatches, picks, batch),
            _ => self.encode(commands, &dispatches, batch),
        };
        if let Some(drafter) = self.drafter_of(step.input).filter(|_| !is_started) {
            drafter.keep(&mut commands, batch);
        }

        let output = self.collect(commands, batch, step.want, next).await?;
        if let (Some(next), Output::Tokens(picked)) = (next, &output) {
            self.started = Some((next.pos as usize, picked[0].token));
        }
        if let Some(work) = work {
            self.pace.learn(work, start.elapsed());
        }
        Ok(output)
    }

    /// Each guess is a submit of its own, so the device starts while the next is encoded.
    pub(super) async fn guess(&mut self, step: DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        self.started = None;
        let Self { gpu, buffers, plan: Plan { draft, .. }, .. } = &*self;
        let drafter = buffers.drafter.as_ref().expect("the stage asks only a draft layer");
        let mut commands = Commands::new(gpu);
        gpu.write(&buffers.tokens, 0, &[step.token]);
        drafter.follow_trunk(&mut commands, self.accepted(step.rejected));
        for (index, pick) in step.picks.iter().enumerate() {
            let (pos, picks, follows_guess) = (step.pos + index, slice::from_ref(pick), index > 0);
            if follows_guess {
                std::mem::replace(&mut commands, Commands::new(gpu)).submit();
                self.feed_picked(&mut commands);
                drafter.follow_guess(&mut commands);
            }
            buffers.attentions.write_angles(gpu, pos, 1);
            buffers.sampler().write(gpu, picks, 0..1, drafter.layer.vocabulary);
            let tokens = (!follows_guess).then_some(slice::from_ref(&step.token));
            let mut dispatches: Vec<_> = draft.embedding.dispatches(tokens).collect();
            dispatches.push(&draft.joins[usize::from(follows_guess)]);
            dispatches.extend(
                [draft.opening.of(1), &draft.rest, self.sampling(picks)].into_iter().flatten(),
            );
            commands = self.encode(commands, &dispatches, buffers.attentions.batch(pos, 1));
            commands.copy((&buffers.sampler().picked, 0), (&drafter.guesses, 4 * index as u64), 4);
        }
        let words = commands.read(&drafter.guesses, step.picks.len(), &buffers.readback).await?;
        words.into_iter().map(read_token).collect()
    }

    fn batch_of(&self, step: Step<'_>) -> Batch {
        let graph = &self.graph;
        let rows = match step.input {
            Input::Tokens(tokens) | Input::Returned { tokens, .. } => tokens.len(),
            Input::Rows(values) => values.len() / graph.tensors[graph.input.0],
            Input::HeadRows(values) => values.len() / graph.tensors[graph.output.0],
        };
        Batch {
            picks: if let Wanted::Tokens { picks, .. } = step.want {
                picks.len() as u32
            } else {
                1
            },
            replayed: self.accepted(step.rejected),
            drafts: step.drafts as u32,
            ..self.buffers.attentions.batch(step.pos, rows)
        }
    }

    /// The draft layer, if it reads the rows of a step with this input.
    fn drafter_of(&self, input: Input<'_>) -> Option<&Drafter> {
        self.buffers.drafter.as_ref().filter(|drafter| match input {
            Input::Tokens(_) | Input::Rows(_) => !drafter.layer.on_return,
            Input::HeadRows(_) => false,
            Input::Returned { .. } => true,
        })
    }

    fn accepted(&self, rejected: usize) -> u32 {
        self.journaled.saturating_sub(rejected) as u32
    }

    /// A checkpoint holds no journal, so `batch` has none to replay after a copy of the state.
    fn copies(&self, commands: &mut Commands, step: Step<'_>, batch: &mut Batch) {
        if let Some(first) = step.state_copies.first() {
            let replayed = std::mem::take(&mut batch.replayed);
            if replayed > 0 && matches!(first.direction, Direction::Save) {
                self.settle(replayed);
            }
        }
        for &copy in step.copies {
            self.slots.as_ref().expect("the stage checked its slots").copy(commands, copy);
        }
        for &copy in step.state_copies {
            let checkpoints = self.checkpoints.as_ref().expect("the stage checked its checkpoints");
            checkpoints.copy(commands, self.buffers.recurrent_state(), copy);
        }
    }

    /// Submits a batch of no rows, which stores the state with its accepted drafts.
    fn settle(&self, replayed: u32) {
        let batch = Batch { rows: 0, replayed, ..Batch::new(1, 1, 1) };
        let mut commands = Commands::new(&self.gpu);
        self.buffers.drafter.iter().for_each(|drafter| drafter.settle(&mut commands, replayed));
        self.encode(commands, &Vec::from_iter(&self.plan.settling), batch).submit();
    }

    /// Writes the input, and returns the dispatches that take it to the output.
    fn enter(&self, commands: &mut Commands, input: Input<'_>, batch: Batch) -> Vec<&Dispatch> {
        let Self { gpu, graph, buffers, .. } = self;
        match input {
            Input::Tokens(tokens) => {
                gpu.write(&buffers.tokens, 0, tokens);
                self.through_layers(commands, Some(tokens), batch)
            }
            Input::Rows(values) => {
                gpu.write(&buffers.tensors[graph.input.0], 0, values);
                self.trunk(batch).iter().collect()
            }
            Input::HeadRows(values) => {
                gpu.write(&buffers.tensors[graph.output.0], 0, values);
                Vec::new()
            }
            Input::Returned { rows, tokens } => {
                gpu.write(&buffers.tensors[graph.output.0], 0, rows);
                gpu.write(&buffers.tokens, 0, tokens);
                buffers.attentions.write_angles(gpu, batch.pos as usize, tokens.len());
                buffers.drafter.iter().for_each(|drafter| drafter.follow_trunk(commands, 0));
                self.to_draft_cache(Some(tokens), batch).collect()
            }
        }
    }

    /// The embedding, the trunk, and the draft layer's share unless that waits for the rows.
    fn through_layers(
        &self,
        commands: &mut Commands,
        tokens: Option<&[u32]>,
        batch: Batch,
    ) -> Vec<&Dispatch> {
        let mut dispatches: Vec<_> = self.plan.embedding.dispatches(tokens).collect();
        dispatches.extend(self.trunk(batch));
        match &self.buffers.drafter {
            Some(drafter) if drafter.layer.on_return => drafter.settle(commands, batch.replayed),
            Some(drafter) => {
                drafter.follow_trunk(commands, batch.replayed);
                dispatches.extend(self.to_draft_cache(tokens, batch));
            }
            None => {}
        }
        dispatches
    }

    /// The draft layer, from the trunk's output as far as its cache.
    fn to_draft_cache(
        &self,
        tokens: Option<&[u32]>,
        batch: Batch,
    ) -> impl Iterator<Item = &Dispatch> {
        let draft = &self.plan.draft;
        let joined = draft.embedding.dispatches(tokens).chain(&draft.joins[..1]);
        joined.chain(draft.opening.of(batch.rows)).chain(&draft.cache_write)
    }

    fn trunk(&self, Batch { pos, rows, .. }: Batch) -> &[Dispatch] {
        self.buffers.attentions.write_angles(&self.gpu, pos as usize, rows as usize);
        self.plan.trunk.of(rows)
    }

    fn sampling(&self, picks: &[Pick]) -> &[Dispatch] {
        let (all, is_plain) = (&self.plan.sampling, picks.iter().all(|p| p.logprobs.is_none()));
        &all[..all.len() - usize::from(is_plain)]
    }

    fn encode<'g>(&self, commands: Commands<'g>, all: &[&Dispatch], batch: Batch) -> Commands<'g> {
        self.pace.run(commands, all, (&self.buffers.batch, batch))
    }

    /// Encodes the dispatches and then the sampling. Where the picks have more nudges than fit
    /// together, each takes a submit.
    fn encode_picks<'g>(
        &'g self,
        mut commands: Commands<'g>,
        mut dispatches: Vec<&'g Dispatch>,
        picks: &[Pick],
        batch: Batch,
    ) -> Commands<'g> {
        let (gpu, sampler, sampling) = (&self.gpu, self.buffers.sampler(), self.sampling(picks));
        if sampler.holds(picks) {
            sampler.write(gpu, picks, 0..picks.len(), sampler.tokens);
            dispatches.extend(sampling);
            return self.encode(commands, &dispatches, batch);
        }
        commands = self.encode(commands, &dispatches, batch);
        for row in 0..picks.len() {
            commands.submit();
            sampler.write(gpu, picks, row..row + 1, sampler.tokens);
            commands =
                self.encode(Commands::new(gpu), &Vec::from_iter(sampling), Batch::new(0, 1, 1));
        }
        commands
    }

    /// A software adapter works on the cores that would encode the next step, and so gains nothing.
    fn goes_ahead(&self, step: Step<'_>) -> bool {
        matches!(step.want, Wanted::Tokens { picks: [_], ahead: true })
            && matches!(step.input, Input::Tokens(_))
            && step.drafts == 0
            && !self.gpu.is_software()
    }

    /// Submits the step of the token that is being picked, as far as its logits. Its row is a
    /// draft, which is rejected unless the next step turns out to be this one.
    fn start(&self, batch: Batch) {
        let mut commands = Commands::new(&self.gpu);
        self.feed_picked(&mut commands);
        let mut dispatches = self.through_layers(&mut commands, None, batch);
        dispatches.extend(self.plan.head.of(1));
        commands = self.encode(commands, &dispatches, batch);
        self.buffers.drafter.iter().for_each(|drafter| drafter.keep(&mut commands, batch));
        commands.submit();
    }

    fn feed_picked(&self, commands: &mut Commands) {
        commands.copy((&self.buffers.sampler().picked, 0), (&self.buffers.tokens, 0), 4);
    }

    /// `next` is a step to start before the wait.
    async fn collect(
        &self,
        commands: Commands<'_>,
        batch: Batch,
        want: Wanted<'_>,
        next: Option<Batch>,
    ) -> Result<Output, Problem> {
        let Buffers { tensors, readback, .. } = &self.buffers;
        Ok(match want {
            Wanted::Nothing => commands.finish(readback).await.map(|()| Output::Nothing)?,
            Wanted::Rows => {
                let output = self.graph.output.0;
                let count = batch.rows as usize * self.graph.tensors[output];
                Output::Values(commands.read(&tensors[output], count, readback).await?)
            }
            Wanted::Logits => {
                let sampler = self.buffers.sampler();
                let logits: Vec<f32> =
                    commands.read(&sampler.logits, sampler.tokens, readback).await?;
                if !crate::graph::all_finite(&logits) {
                    return Err(crate::graph::bad_logits());
                }
                Output::Values(logits)
            }
            Wanted::Tokens { picks, .. } => {
                let sampler = self.buffers.sampler();
                let count = sampler.picked_words(picks);
                let meanwhile = || next.into_iter().for_each(|next| self.start(next));
                let words =
                    commands.read_while(&sampler.picked, count, readback, meanwhile).await?;
                Output::Tokens(sampler.read_picked(picks, &words)?)
            }
        })
    }
}

/// Whether the step does nothing but pick after this token at this position.
fn is_only(step: Step<'_>, (pos, token): (usize, u32)) -> bool {
    matches!(step.input, Input::Tokens(tokens) if tokens == [token])
        && matches!(step.want, Wanted::Tokens { .. })
        && step.pos == pos
        && step.copies.is_empty()
        && step.state_copies.is_empty()
}
