//! The room's model, from the host's choice to ready or failed.

use pooled_generate::Prompter;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ModelState, ModelView, Phase, Progress, UpstreamView};

use super::Room;
use super::ready::Ready;
use crate::runner::{LoadNews, Order};

const LENDERS_SEE: &str =
    "Lenders run part of the model, and can recover much of the text from what they compute.";

#[derive(Default)]
pub struct ModelSlot {
    pub state: ModelState,
    pub upstream: Option<UpstreamView>,
    /// The one to start after a reload. One that has never run may be what crashed the tab.
    pub has_run: Option<ModelOptions>,
    options: Option<ModelOptions>,
    /// Built while the weights load.
    prompter: Option<Prompter>,
    open: Option<(Ready, ModelView)>,
    load: u32,
    /// The pledges that the last load was told of.
    lent: u64,
    /// With the runner gone, no model can start again.
    crashed: bool,
}

impl ModelSlot {
    pub fn ready(&self) -> Result<&Ready, Problem> {
        let message = match (&self.state, &self.open) {
            (ModelState::Ready(_), Some((ready, _))) => return Ok(ready),
            (ModelState::Short { problem, .. }, _) => return Err(problem.clone()),
            (ModelState::Preparing { .. }, _) => "The room's model is still loading: wait for it.",
            _ if self.upstream.is_some() => "The server behind this room is away: tell the host.",
            _ => "The room has no model running: the host must start one.",
        };
        Err(Problem::new(Code::NotReady, message))
    }

    pub fn distrust_estimate(&mut self, limit: u32) {
        self.open.iter_mut().for_each(|(ready, _)| ready.distrust_estimate(limit));
    }

    fn id(&self) -> String {
        self.options.as_ref().map(|options| options.model.id()).unwrap_or_default()
    }
}

impl Room {
    pub(super) fn start_model(&mut self, options: ModelOptions) {
        if self.model.crashed {
            return;
        }
        self.model.has_run.take_if(|has_run| *has_run != options);
        let progress = Progress { phase: Phase::Finding, done: 0, total: 0 };
        let state = ModelState::Preparing { id: options.model.id(), progress };
        self.unload(state, "The host is changing the model: ask again when it is ready.");
        let ModelSlot { load, lent, options: kept, .. } = &mut self.model;
        (*load, *lent, *kept) = (*load + 1, self.pool.lent(), Some(options.clone()));
        let order = Order::Load { load: *load, options, lent: *lent };
        self.order(order);
    }

    /// A model that the pledges did not hold was not downloaded, and waits for others.
    pub(super) fn retry_model(&mut self) {
        if matches!(self.model.state, ModelState::Short { .. })
            && self.model.lent != self.pool.lent()
            && let Some(options) = self.model.options.clone()
        {
            self.start_model(options);
        }
    }

    pub(super) fn cancel_model(&mut self) {
        if matches!(self.model.state, ModelState::Preparing { .. } | ModelState::Short { .. }) {
            self.model.has_run = None;
            self.unload(ModelState::Absent, "The host has given up the model.");
            self.order(Order::Unload);
        }
    }

    pub(super) fn on_load_news(&mut self, load: u32, news: LoadNews) {
        let ModelState::Preparing { progress, .. } = &mut self.model.state else { return };
        let Some(options) = self.model.options.clone().filter(|_| load == self.model.load) else {
            return;
        };
        let sampling = options.model.entry().map(|entry| entry.sampling).unwrap_or_default();
        match news {
            LoadNews::Progress(now) => *progress = now,
            LoadNews::Failed(problem @ Problem { code: Code::PledgesShort { .. }, .. }) => {
                self.fall_short(problem);
            }
            LoadNews::Failed(problem) => self.fail_model(problem),
            // The context is known once the weights have found their memory.
            LoadNews::Text(text) => match Prompter::new(&text, sampling, 0) {
                Ok(prompter) => self.model.prompter = Some(prompter),
                Err(problem) => {
                    self.fail_model(problem);
                    self.order(Order::Unload);
                }
            },
            LoadNews::Opened { view, model } => {
                let prompter = self.model.prompter.take().expect("the text comes first");
                let prompter = prompter.with_context(model.context);
                self.order(Order::Begin(prompter.vocabulary()));
                let ready =
                    Ready::Own { prompter: Box::new(prompter), context: model.context, sampling };
                self.model.open = Some((ready, view));
                self.open_table(*model, options);
            }
        }
        self.changed = true;
    }

    /// The layers of a deal are loading. A model that has run stays ready, and its turns wait.
    pub(super) fn prepare_model(&mut self, progress: Option<Progress>) {
        self.changed = true;
        if !matches!(self.model.state, ModelState::Ready(_)) {
            let progress =
                progress.unwrap_or(Progress { phase: Phase::Loading, done: 0, total: 0 });
            self.model.state = ModelState::Preparing { id: self.model.id(), progress };
        }
    }

    /// On so many devices.
    pub(super) fn run_model(&mut self, devices: usize) {
        let mut view = self.model.open.as_ref().expect("only an open model is dealt").1.clone();
        if devices > 1 {
            view.device = format!("{devices} devices");
            view.notices.push(LENDERS_SEE.into());
        }
        self.model.state = ModelState::Ready(view);
        self.model.has_run.clone_from(&self.model.options);
        self.changed = true;
    }

    pub(super) fn on_upstream(
        &mut self,
        upstream: UpstreamView,
        model: Result<ModelView, Problem>,
    ) {
        (self.model.upstream, self.queue.places) = (Some(upstream), upstream.parallel as usize);
        match model {
            Ok(view) => {
                self.model.open = Some((Ready::upstream(view.context), view.clone()));
                self.model.state = ModelState::Ready(view);
                self.changed = true;
            }
            Err(problem) => self.fail_model(problem),
        }
    }

    pub(super) fn fall_short(&mut self, problem: Problem) {
        self.end_turns(|_| true, &problem);
        let state = ModelState::Short { id: self.model.id(), problem };
        self.changed |= self.model.state != state;
        self.model.state = state;
    }

    pub(super) fn on_crash(&mut self, problem: Problem) {
        self.fail_model(problem);
        self.queue.running.clear();
        self.model.crashed = true;
    }

    pub(super) fn fail_model(&mut self, problem: Problem) {
        self.unload(ModelState::Failed(problem), "The room's model has failed: tell the host.");
    }

    /// Waiting jobs hold the old model's tokens, so they go with it.
    fn unload(&mut self, state: ModelState, why: &str) {
        let problem = Problem::new(Code::NotReady, why);
        self.end_turns(|_| true, &problem);
        self.end_counts(|_| true, &problem);
        self.close_table();
        (self.model.prompter, self.model.open) = (None, None);
        self.model.state = state;
        self.changed = true;
    }
}
