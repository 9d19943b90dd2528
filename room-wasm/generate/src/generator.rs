//! Drives the stages through a job.

use std::time::Duration;

use pooled_protocol::event::{Ending, Event, Usage};
use pooled_protocol::pass::{Outcome, Picked, Stage, Want};
use pooled_protocol::problem::{Code, Problem};
use web_time::Instant;

use crate::answer::Answer;
use crate::guide::Grammars;
use crate::job::Job;
use crate::prefix::Prefixes;
use crate::ring::Ring;
use crate::sampler::Sampler;
use crate::vocabulary::Vocabulary;

/// Runs one job at a time, and keeps what the next may reuse.
pub struct Generator<S: Stage> {
    ring: Ring<S>,
    prefixes: Prefixes,
    vocabulary: Vocabulary,
    grammars: Grammars,
    context: u32,
}

/// Whoever waits for a job.
pub trait Listener {
    fn emit(&mut self, event: Event);

    /// Awaited before every pass.
    async fn is_cancelled(&mut self) -> bool;
}

impl<S: Stage> Generator<S> {
    pub fn new(ring: Ring<S>, vocabulary: Vocabulary, context: u32) -> Self {
        Self {
            prefixes: Prefixes::new(ring.slots(), ring.checkpoints()),
            ring,
            vocabulary,
            grammars: Grammars::default(),
            context,
        }
    }

    /// Emits `Prefill` progress, each choice's pieces and `Finished`, and last `Done` or `Failed`.
    pub async fn generate(&mut self, job: Job, listener: &mut impl Listener) {
        let run = Run {
            ring: &mut self.ring,
            prefixes: &mut self.prefixes,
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
    ring: &'a mut Ring<S>,
    prefixes: &'a mut Prefixes,
    vocabulary: &'a Vocabulary,
    grammars: &'a Grammars,
    context: u32,
    job: &'a Job,
    listener: &'a mut L,
    totals: Totals,
}

/// One of a job's answers.
struct Choice<'a> {
    answer: Answer<'a>,
    sampler: Sampler<'a>,
    /// What the stages must read before the next pick.
    unread: Vec<u32>,
    ending: Option<Ending>,
}

/// Over all choices.
#[derive(Default)]
struct Totals {
    generated: u32,
    reasoning: u32,
    /// Tokens that follow a choice's first pick, whose time belongs to the prefill.
    decoded: u32,
    decoding: Duration,
}

impl<S: Stage, L: Listener> Run<'_, S, L> {
    async fn complete(mut self) -> Result<Usage, Problem> {
        let job = self.job;
        let cached = self.prefixes.resume(&job.owner, job.tokens(), self.vocabulary);
        self.report_prefill(cached);
        self.answer(0, cached).await?;
        for choice in 1..job.choices {
            let cached = self.prefixes.resume(&job.owner, job.tokens(), self.vocabulary);
            self.answer(choice, cached).await?;
        }
        let Totals { generated, reasoning, decoded, decoding } = self.totals;
        let speed = decoded as f32 / decoding.as_secs_f32();
        Ok(Usage {
            prompt: Some(job.prompt.visible()),
            cached: Some(job.prompt.visible_of(cached)),
            generated: Some(generated),
            reasoning: Some(reasoning),
            tokens_per_second: Some(speed).filter(|speed| speed.is_normal()),
        })
    }

    async fn answer(&mut self, index: u8, cached: usize) -> Result<(), Problem> {
        let answer = Answer::new(self.job, self.vocabulary, self.grammars, self.context);
        let mut choice = Choice::new(self.job, self.vocabulary, answer, index, cached)?;
        let mut progress = (index == 0).then_some(cached);
        let mut last_pick = None;
        let ending = loop {
            if let Some(ending) = choice.ending.take() {
                break ending;
            }
            let pick = choice.sampler.pick(choice.answer.mask()?, choice.answer.forbidden());
            let want = Want::token(pick);
            let picked = self.pick(&choice.unread, want, progress.take()).await?;
            let before = choice.answer.generated;
            choice.advance(picked)?;
            self.totals.time_pick(&mut last_pick, choice.answer.generated - before);
            self.emit_pieces(index, &mut choice);
        };
        if progress.is_some() {
            // The answer ended before its first pick, and the prompt is still to be cached.
            self.read(&self.job.tokens()[cached..], Want::Nothing, progress).await?;
        }
        self.emit_pieces(index, &mut choice);
        self.totals.generated += choice.answer.generated;
        self.totals.reasoning += choice.answer.reasoning;
        self.listener.emit(Event::Finished { choice: index, ending });
        Ok(())
    }

    fn emit_pieces(&mut self, index: u8, choice: &mut Choice) {
        for piece in choice.answer.pieces() {
            self.listener.emit(Event::Piece { choice: index, piece });
        }
    }

    async fn pick(
        &mut self,
        tokens: &[u32],
        want: Want,
        progress: Option<usize>,
    ) -> Result<Picked, Problem> {
        match self.read(tokens, want, progress).await? {
            Outcome::Tokens(mut picked) if picked[0].token < self.vocabulary.size() => {
                Ok(picked.remove(0))
            }
            _ => {
                let message = "The model gave no token of its vocabulary: start it again.";
                Err(Problem::new(Code::Internal, message))
            }
        }
    }

    /// Runs `tokens` in as few passes as the stages allow, and asks `want` of the last. `progress`
    /// is the position of the first token, where the listener is to hear how far they are read.
    async fn read(
        &mut self,
        tokens: &[u32],
        want: Want,
        mut progress: Option<usize>,
    ) -> Result<Outcome, Problem> {
        let chunks = self.prefixes.passes(tokens, self.ring.max_rows()).into_iter();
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
            return Err(Problem::new(
                Code::Stopped,
                "The answer was stopped: ask again for a new one.",
            ));
        }
        let (pass, unconfirmed) = self.prefixes.begin(tokens, want);
        let outcome = self.ring.run(pass).await?;
        self.prefixes.confirm(unconfirmed);
        Ok(outcome)
    }

    fn report_prefill(&mut self, done: usize) {
        let total = self.job.prompt.visible();
        let done = self.job.prompt.visible_of(done).min(total);
        self.listener.emit(Event::Prefill { done, total });
    }
}

impl<'a> Choice<'a> {
    fn new(
        job: &'a Job,
        vocabulary: &'a Vocabulary,
        answer: Answer<'a>,
        index: u8,
        cached: usize,
    ) -> Result<Self, Problem> {
        let sampler = Sampler::new(&job.sampling, vocabulary, job.tokens(), index);
        let unread = job.tokens()[cached..].into();
        let mut choice = Self { ending: answer.limit(), answer, sampler, unread };
        choice.add_forced()?;
        Ok(choice)
    }

    fn advance(&mut self, picked: Picked) -> Result<(), Problem> {
        self.unread.clear();
        self.add(picked)?;
        self.add_forced()
    }

    /// Tokens that need no pick ride with the next pass.
    fn add_forced(&mut self) -> Result<(), Problem> {
        while self.ending.is_none()
            && let Some(token) = self.answer.forced()?
        {
            self.add(Picked { token, logprobs: None })?;
        }
        Ok(())
    }

    fn add(&mut self, Picked { token, logprobs }: Picked) -> Result<(), Problem> {
        self.sampler.observe(token);
        self.unread.push(token);
        self.ending = self.answer.push(token, logprobs)?;
        Ok(())
    }
}

impl Totals {
    fn time_pick(&mut self, last: &mut Option<Instant>, tokens: u32) {
        let now = Instant::now();
        if let Some(last) = last.replace(now) {
            self.decoded += tokens;
            self.decoding += now - last;
        }
    }
}
