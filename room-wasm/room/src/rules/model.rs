//! The room's model, from the host's choice to ready or failed.

use pooled_generate::Prompter;
use pooled_protocol::model::SamplingDefaults;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ModelState, Phase, Progress};

use super::Room;
use crate::runner::{LoadNews, Order};

#[derive(Default)]
pub struct ModelSlot {
    pub state: ModelState,
    ready: Option<Ready>,
    load: u32,
    sampling: SamplingDefaults,
    /// With the runner gone, no model can start again.
    crashed: bool,
}

pub struct Ready {
    pub prompter: Prompter,
    pub context: u32,
    pub sampling: SamplingDefaults,
}

impl ModelSlot {
    pub fn ready(&self) -> Result<&Ready, Problem> {
        self.ready.as_ref().ok_or_else(|| {
            let message = match self.state {
                ModelState::Preparing { .. } => "The room's model is still loading: wait for it.",
                _ => "The room has no model running: the host must start one.",
            };
            Problem::new(Code::NotReady, message)
        })
    }
}

impl Room {
    pub(super) fn start_model(&mut self, options: ModelOptions) {
        if self.model.crashed {
            return;
        }
        let progress = Progress { phase: Phase::Finding, done: 0, total: 0 };
        let state = ModelState::Preparing { id: options.model.id(), progress };
        self.unload(state, "The host is changing the model: ask again when it is ready.");
        self.model.sampling = options.model.entry().map(|entry| entry.sampling).unwrap_or_default();
        self.model.load += 1;
        self.order(Order::Load { load: self.model.load, options });
    }

    pub(super) fn cancel_model(&mut self) {
        if matches!(self.model.state, ModelState::Preparing { .. }) {
            self.model.state = ModelState::Absent;
            self.changed = true;
            self.order(Order::Stop);
        }
    }

    pub(super) fn on_load_news(&mut self, load: u32, news: LoadNews) {
        let ModelState::Preparing { progress, .. } = &mut self.model.state else { return };
        if load != self.model.load {
            return;
        }
        match news {
            LoadNews::Progress(now) => *progress = now,
            LoadNews::Failed(problem) => self.fail_model(problem),
            LoadNews::Loaded { view, context, text } => {
                let sampling = self.model.sampling;
                match Prompter::new(&text, sampling, context) {
                    Ok(prompter) => {
                        self.order(Order::Begin(prompter.vocabulary()));
                        self.model.ready = Some(Ready { prompter, context, sampling });
                        self.model.state = ModelState::Ready(view);
                    }
                    Err(problem) => self.fail_model(problem),
                }
            }
        }
        self.changed = true;
    }

    pub(super) fn on_crash(&mut self, problem: Problem) {
        self.fail_model(problem);
        self.queue.running = None;
        self.model.crashed = true;
    }

    pub(super) fn fail_model(&mut self, problem: Problem) {
        self.unload(ModelState::Failed(problem), "The room's model has failed: tell the host.");
    }

    /// Waiting jobs hold the old model's tokens, so they go with it.
    fn unload(&mut self, state: ModelState, why: &str) {
        self.end_turns(|_| true, &Problem::new(Code::NotReady, why));
        self.model.ready = None;
        self.model.state = state;
        self.changed = true;
    }
}
