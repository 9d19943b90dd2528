//! Drives the stages through a job.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use pooled_protocol::event::{Ending, Event, Usage};
use pooled_protocol::options::Speculate;
use pooled_protocol::pass::{Drafting, Outcome, Picked, Stage, Want};
use pooled_protocol::problem::{Code, Problem};
use web_time::Instant;

use crate::answer::Answer;
use crate::choice::Choice;
use crate::guide::Grammars;
use crate::job::Job;
use crate::prefix::Prefixes;
use crate::sampler::Sampler;
use crate::speculation::{Drafts, Round, Speculator};
use crate::vocabulary::Vocabulary;

/// Runs one job at a time, and keeps what the next may reuse.
pub struct Generator<S: Stage> {
    stage: S,
    prefixes: Prefixes,
    speculator: Option<Speculator>,
    vocabulary: Vocabulary,
    grammars: Grammars,
    context: u32,
}

/// Whoever waits for a job.
pub trait Listener {
    fn emit(&mut self, event: Event);

    /// Awaited before every pass.
    async fn is_cancelled(&mut self) -> bool;

    /// Returns once the job is cancelled. Awaited while the stage is being mended.
    async fn cancelled(&mut self) {
        std::future::pending().await
    }

    /// The clock that passes are timed by.
    fn now(&self) -> Instant {
        Instant::now()
    }
}

impl<S: Stage> Generator<S> {
    pub fn new(stage: S, vocabulary: Vocabulary, context: u32, speculate: Speculate) -> Self {
        Self {
            prefixes: Prefixes::new(stage.slots(), stage.checkpoints()),
            speculator: (speculate == Speculate::Auto).then(|| Speculator::new(stage.can_draft())),
            stage,
            vocabulary,
            grammars: Grammars::default(),
            context,
        }
    }

    /// Emits `Prefill` progress, each choice's pieces and `Finished`, and last `Done` or `Failed`.
    pub async fn generate(&mut self, job: Job, listener: &mut impl Listener) {
        let run = Run {
            stage: &mut self.stage,
            prefixes: &mut self.prefixes,
            speculator: &mut self.speculator,
            vocabulary: &self.vocabulary,
            grammars: &self.grammars,
            context: self.context,
            job: &job,
            listener: &mut *listener,
            totals: Totals::default(),
        };
        let last = run.complete().await.map_or_else(Event::Failed, Event::Done);
        listener.emit(last);
    }
}

/// A job under way.
struct Run<'a, S: Stage, L> {
    stage: &'a mut S,
    prefixes: &'a mut Prefixes,
    speculator: &'a mut Option<Speculator>,
    vocabulary: &'a Vocabulary,
    grammars: &'a Grammars,
    context: u32,
    job: &'a Job,
    listener: &'a mut L,
    totals: Totals,
}

/// Over all choices.
#[derive(Default)]
struct Totals {
    /// Of the prompt, for the first choice.
    cached: usize,
    generated: u32,
    reasoning: u32,
    /// Tokens that follow a choice's first pick, whose time belongs to the prefill.
    decoded: u32,
    decoding: Duration,
}

impl<S: Stage, L: Listener> Run<'_, S, L> {
    async fn complete(mut self) -> Result<Usage, Problem> {
        let job = self.job;
        for choice in 0..job.choices {
            self.answer(choice).await?;
        }
        let Totals { cached, generated, reasoning, decoded, decoding } = self.totals;
        let speed = decoded as f32 / decoding.as_secs_f32();
        Ok(Usage {
            prompt: Some(job.prompt.visible()),
            cached: Some(job.prompt.visible_of(cached)),
            generated: Some(generated),
            reasoning: Some(reasoning),
            tokens_per_second: Some(speed).filter(|speed| speed.is_normal()),
        })
    }

    async fn answer(&mut self, index: u8) -> Result<(), Problem> {
        let Self { job, vocabulary, grammars, context, .. } = *self;
        let sampler = Sampler::new(&job.sampling, vocabulary, job.tokens(), index);
        let mut choice = Choice::new(Answer::new(job, vocabulary, grammars, context), sampler)?;
        let ending = loop {
            match self.go_on(&mut choice, index).await {
                // The choice is whole, so it goes on where it was once the layers are dealt again.
                Err(problem) if problem.code == Code::DeviceLost => {}
                result => break result?,
            }
        };
        self.totals.generated += choice.answer.generated;
        self.totals.reasoning += choice.answer.reasoning;
        self.listener.emit(Event::Finished { choice: index, ending });
        Ok(())
    }

    /// Reads what the caches lack of the prompt and the answer so far, and writes the rest.
    async fn go_on(&mut self, choice: &mut Choice<'_>, index: u8) -> Result<Ending, Problem> {
        self.wait_for_stage().await?;
        let (job, is_new) = (self.job, choice.earlier().is_empty());
        let text = [job.tokens(), choice.earlier()].concat();
        let cached = self.prefixes.resume(&job.owner, &text, self.vocabulary);
        let progress = (index == 0 || !is_new).then_some(cached);
        progress.into_iter().for_each(|cached| self.report_prefill(cached));
        if index == 0 && is_new {
            self.totals.cached = cached;
        }
        if choice.ending.is_none() {
            self.pick_once(choice, &text[cached..], progress).await?;
        } else if index == 0 {
            // The answer ended before its first pick, and the prompt is still to be cached.
            self.read(&text[cached..], Want::Nothing, progress).await?;
        }
        self.speculator.iter_mut().for_each(Speculator::begin_answer);
        let (start, first_tokens) = (self.listener.now(), choice.answer.generated);
        loop {
            for piece in choice.answer.pieces() {
                self.listener.emit(Event::Piece { choice: index, piece });
            }
            if let Some(ending) = choice.ending.take() {
                self.totals.decoding += self.listener.now() - start;
                self.totals.decoded += choice.answer.generated - first_tokens;
                return Ok(ending);
            }
            self.decode(choice).await?;
        }
    }

    async fn wait_for_stage(&mut self) -> Result<(), Problem> {
        let has_changed =
            match select(pin!(self.stage.mend()), pin!(self.listener.cancelled())).await {
                Either::Left((has_changed, _)) => has_changed?,
                Either::Right(_) => return Err(stopped()),
            };
        if has_changed {
            *self.prefixes = Prefixes::new(self.stage.slots(), self.stage.checkpoints());
            self.speculator
                .iter_mut()
                .for_each(|old| *old = Speculator::new(self.stage.can_draft()));
        }
        Ok(())
    }

    /// Reads `prompt` and the choice's latest tokens, and picks the next.
    async fn pick_once(
        &mut self,
        choice: &mut Choice<'_>,
        prompt: &[u32],
        progress: Option<usize>,
    ) -> Result<(), Problem> {
        let picks = choice.picks(&[])?;
        let ahead = self.speculator.is_none() && choice.goes_on_plainly();
        let tokens = [prompt, choice.latest()].concat();
        let outcome = self.read(&tokens, Want::Tokens { picks, ahead }, progress).await?;
        self.accept(choice, &[], outcome).map(drop)
    }

    /// One pass, which gives one token, and one more for each draft that was right.
    async fn decode(&mut self, choice: &mut Choice<'_>) -> Result<(), Problem> {
        let (Some(speculator), &[token]) = (&mut *self.speculator, choice.latest()) else {
            return self.pick_once(choice, &[], None).await;
        };
        let room = (self.stage.max_rows().min(choice.answer.tokens_left()) - 1) as usize;
        let plan = self
            .prefixes
            .followed_by(token, |text| speculator.plan(text, room, choice.goes_on_plainly()));
        let start = self.listener.now();
        let drafts = match plan.drafts {
            Drafts::Copied(ref tokens) => tokens.clone(),
            Drafts::Guessed(count) => {
                let (pos, picks) = (self.prefixes.position(), choice.sampler.guesses(count));
                // The answer does not need them, and its own pass will report a fault of the device.
                self.stage.draft(Drafting { pos, token, picks }).await.unwrap_or_default()
            }
        };
        let drafted = self.listener.now();
        let picks = choice.picks(&drafts)?;
        let checked = &drafts[..picks.len() - 1];
        let want = Want::Tokens { picks, ahead: plan.ahead };
        let outcome = self.pass(&[&[token], checked].concat(), want).await?;
        let round = Round {
            drafted: (&drafts, drafted - start),
            checked: (checked.len(), self.listener.now() - drafted),
            picked: &self.accept(choice, checked, outcome)?,
        };
        self.speculator.iter_mut().for_each(|speculator| speculator.learn(&plan, round));
        Ok(())
    }

    /// Takes the picked tokens up to the first that differs from its draft, and returns them.
    fn accept(
        &mut self,
        choice: &mut Choice,
        drafts: &[u32],
        outcome: Outcome,
    ) -> Result<Vec<u32>, Problem> {
        let is_known = |picked: &Picked| picked.token < self.vocabulary.size();
        let picked = match outcome {
            Outcome::Tokens(all) if all.len() == drafts.len() + 1 && all.iter().all(is_known) => {
                all
            }
            _ => {
                let message = "The model gave no token of its vocabulary: start it again.";
                return Err(Problem::new(Code::Internal, message));
            }
        };
        let right = picked.iter().zip(drafts).take_while(|&(a, &b)| a.token == b).count();
        self.prefixes.reject(drafts.len() - right);
        let tokens = picked[..=right].iter().map(|picked| picked.token).collect();
        picked.into_iter().take(right + 1).try_for_each(|picked| choice.advance(picked))?;
        Ok(tokens)
    }

    /// Runs `tokens` in as few passes as the stages allow, and asks `want` of the last. `progress`
    /// is the position of the first token, where the listener is to hear how far they are read.
    async fn read(
        &mut self,
        tokens: &[u32],
        want: Want,
        mut progress: Option<usize>,
    ) -> Result<Outcome, Problem> {
        let chunks = self.prefixes.passes(tokens, self.stage.max_rows()).into_iter();
        let wants =
            std::iter::repeat_n(Want::Nothing, chunks.len().saturating_sub(1)).chain([want]);
        let mut outcome = Outcome::Cached;
        for (chunk, want) in chunks.zip(wants) {
            outcome = self.pass(chunk, want).await?;
            if let Some(done) = &mut progress {
                *done += chunk.len();
                self.report_prefill(*done);
            }
        }
        Ok(outcome)
    }

    async fn pass(&mut self, tokens: &[u32], want: Want) -> Result<Outcome, Problem> {
        if self.listener.is_cancelled().await {
            return Err(stopped());
        }
        let (pass, unconfirmed) = self.prefixes.begin(tokens, want);
        let outcome = self.stage.run(pass).await?;
        self.prefixes.confirm(unconfirmed);
        Ok(outcome)
    }

    fn report_prefill(&mut self, done: usize) {
        let total = self.job.prompt.visible();
        let done = self.job.prompt.visible_of(done).min(total);
        self.listener.emit(Event::Prefill { done, total });
    }
}

fn stopped() -> Problem {
    Problem::new(Code::Stopped, "The answer was stopped: ask again for a new one.")
}
