//! Carrying out a step's calls. They hold no turn of the queue.

use serde::de::IgnoredAny;

use super::step::Call;
use super::{Desk, Model, Proposal, Run, Verdict};
use crate::diff::Diff;
use crate::history::Answered;
use crate::preview::DEFAULT_PORT;
use crate::timeline::{CallState, CallView, Entry, ItemId};
use crate::tools::{self, Action, Outcome, Rewrite};
use crate::{paths, text};

/// What the timeline keeps of a result.
const SHOWN_CHARS: usize = 1_500;
const SHOWN_ERRORS: usize = 3;

impl<M: Model, D: Desk> Run<'_, M, D> {
    pub(super) async fn perform(&mut self, call: &Call) {
        let outcome = self.act(call).await;
        self.referee.note_call(call, outcome.is_ok());
        let state = if outcome.is_ok() { CallState::Done } else { CallState::Failed };
        let result =
            text::both_ends(outcome.unwrap_or_else(|failure| failure), self.result_chars());
        self.show(call.item, |view| {
            if view.state.is_open() {
                view.state = state;
            }
            if view.diff.is_none() || state == CallState::Failed {
                view.detail = text::both_ends(result.clone(), SHOWN_CHARS);
            }
        });
        // Arguments that are no object would have every later request refused.
        let is_object = call.arguments.trim_start().starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        let arguments = if is_object { call.arguments.clone() } else { "{}".into() };
        let answered = Answered { tool: call.tool.clone(), arguments, result };
        self.desk.project(|project| project.history.add_call(answered));
        self.desk.save().await;
    }

    /// After edits to a served page, what the model should know of its errors.
    pub(super) async fn look_at_page(&mut self) -> Option<String> {
        if !self.referee.has_unseen_edits() {
            return None;
        }
        let errors = self.desk.page_errors().await?;
        self.referee.note_page(&errors);
        let first = errors.iter().take(SHOWN_ERRORS).map(|error| text::start(error, 300));
        let report =
            format!("The preview now has errors:\n{}", first.collect::<Vec<_>>().join("\n"));
        errors.first()?;
        self.desk.project(|project| project.timeline.push(Entry::Note(report.clone())));
        Some(report)
    }

    async fn act(&mut self, call: &Call) -> Outcome {
        let files = self.desk.project(|project| project.files().clone());
        match Action::read(&call.tool, &call.arguments)? {
            Action::ListDir { path } => tools::list_dir(&files, &path.unwrap_or_default()),
            Action::ReadFile { path, from_line } => {
                tools::read_file(&files, &path, from_line.unwrap_or(1), self.result_chars())
            }
            Action::Search { pattern, path } => {
                tools::search(&files, &pattern, &path.unwrap_or_default())
            }
            Action::WriteFile { path, content, append } => {
                self.apply(
                    call.item,
                    tools::write_file(&files, &path, &content, append == Some(true))?,
                )
                .await
            }
            Action::EditFile { path, old, new } => {
                self.apply(call.item, tools::edit_file(&files, &path, &old, &new)?).await
            }
            Action::Serve { path, port } => {
                let path = paths::folder(&path.unwrap_or_default())?;
                // Models often name the page in place of its folder.
                let folder = path.strip_suffix("index.html").filter(|_| files.contains_key(&path));
                let folder = folder.map_or(&path[..], |folder| folder.trim_end_matches('/'));
                let served = self.desk.serve(folder, port.unwrap_or(DEFAULT_PORT)).await?;
                self.referee.note_serve(&served.errors);
                if !served.errors.is_empty() {
                    self.show(call.item, |view| view.state = CallState::Failed);
                }
                Ok(served.report)
            }
            Action::PreviewLogs { since } => {
                let logs = self.desk.logs(since.unwrap_or(0)).await?;
                if let Some(errors) = self.desk.page_errors().await {
                    self.referee.note_serve(&errors);
                }
                Ok(logs)
            }
            Action::RunJs { code } => self.desk.run_js(&code).await,
        }
    }

    async fn apply(&mut self, item: ItemId, Rewrite { path, content }: Rewrite) -> Outcome {
        let desk = self.desk;
        let before =
            desk.project(|it| it.check_known(&path).map(|()| it.files().get(&path).cloned()))?;
        let old = before.as_deref().unwrap_or_default();
        if before.is_some() && old == content.as_bytes() {
            self.referee.note_no_change();
            return Ok(format!("Unchanged: {path} already has exactly this content."));
        }
        let diff = Diff::between(&String::from_utf8_lossy(old), &content);
        self.show(item, |view| (view.subject, view.diff) = (path.clone(), Some(diff.abridged())));
        let (on_disk, asks) = desk.project(|project| (project.on_disk, project.asks));
        let runs_commands =
            on_disk && [old, content.as_bytes()].iter().any(|it| paths::runs_commands(&path, it));
        if runs_commands || (on_disk || asks) && !self.is_allowed {
            self.ask_owner(
                item,
                Proposal { path: path.clone(), is_new: before.is_none(), diff, runs_commands },
            )
            .await?;
            desk.project(|project| project.check_known(&path))?;
        }
        desk.put(&path, content.as_bytes().into()).await?;
        desk.project(|project| project.history.add_change(&path));
        self.referee.note_edit();
        let verb = if before.is_some() { "Updated" } else { "Created" };
        Ok(format!("{verb} {path} ({}).", text::counted(content.lines().count(), "line")))
    }

    async fn ask_owner(&mut self, item: ItemId, proposal: Proposal) -> Outcome<()> {
        self.show(item, |view| view.state = CallState::Asking);
        let verdict = self.desk.approve(proposal).await;
        self.is_allowed |= verdict == Verdict::AllowForTask;
        let Verdict::Reject(reason) = verdict else { return Ok(()) };
        self.show(item, |view| view.state = CallState::Rejected);
        Err(match reason.trim() {
            "" => "The user rejected this change: do not repeat it.".into(),
            reason => format!("The user rejected this change: {reason}"),
        })
    }

    fn show(&self, item: ItemId, change: impl FnOnce(&mut CallView)) {
        self.desk.project(|project| project.timeline.change_call(item, change));
    }
}
