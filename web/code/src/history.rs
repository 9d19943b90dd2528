//! What the model is told of earlier work. It only grows at its end, so that each step's prompt
//! begins with the last one's, until it must shrink.

use pooled_protocol::request::{Call, Message};
use serde::{Deserialize, Serialize};

use crate::text;

/// Steps whose results a compaction keeps whole.
const FRESH_STEPS: usize = 2;
const STUB: &str = "(Old result left out.)";
const FOLDED_CHARS: usize = 160;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// A line for each request before those in `tasks`.
    folded: Vec<String>,
    tasks: Vec<Task>,
    /// What has happened to the files behind the model's back, until it is told.
    news: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Task {
    /// The project as the request found it.
    setting: String,
    request: String,
    /// Steps before those in `steps`.
    dropped: u32,
    steps: Vec<Step>,
    changed: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Step {
    text: String,
    calls: Vec<Answered>,
    /// Said in the user's place after a step with no call.
    remark: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answered {
    pub tool: String,
    pub arguments: String,
    pub result: String,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn begin(&mut self, setting: String, request: String) {
        self.tasks.push(Task {
            setting,
            request,
            dropped: 0,
            steps: Vec::new(),
            changed: Vec::new(),
        });
    }

    pub fn add_step(&mut self, text: String) {
        if let Some(task) = self.tasks.last_mut() {
            task.steps.push(Step { text, ..Step::default() });
        }
    }

    /// A call enters only with its result, so a run may be cut off at any point.
    pub fn add_call(&mut self, call: Answered) {
        if let Some(step) = self.tasks.last_mut().and_then(|task| task.steps.last_mut()) {
            step.calls.push(call);
        }
    }

    pub fn add_change(&mut self, path: &str) {
        if let Some(task) = self.tasks.last_mut().filter(|it| it.changed.iter().all(|p| p != path))
        {
            task.changed.push(path.into());
        }
    }

    /// Adds to the last message, which the model must not have read yet.
    pub fn remark(&mut self, remark: &str) {
        let Some(task) = self.tasks.last_mut() else { return };
        let last = match task.steps.last_mut() {
            Some(step) => step.calls.last_mut().map_or(&mut step.remark, |call| &mut call.result),
            None => &mut task.setting,
        };
        *last = if last.is_empty() { remark.into() } else { format!("{last}\n{remark}") };
    }

    pub fn add_news(&mut self, news: String) {
        if !self.is_empty() && !self.news.contains(&news) {
            self.news.push(news);
        }
    }

    pub fn tell_news(&mut self) {
        std::mem::take(&mut self.news).iter().for_each(|news| self.remark(news));
    }

    pub fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        for task in &self.tasks {
            // Some servers insist that the roles alternate.
            if matches!(messages.last(), Some(Message::User(_) | Message::ToolResult { .. })) {
                messages.push(assistant("(The task ended here.)", Vec::new()));
            }
            let earlier = if messages.is_empty() { &self.folded[..] } else { &[] };
            messages.push(Message::User(task.opening(earlier)));
            task.steps.iter().for_each(|step| step.append_to(&mut messages));
        }
        messages
    }

    /// Gives up the least useful detail that is left, and says whether there was any.
    pub fn shrink(&mut self) -> bool {
        self.stub_old_results() || self.fold_oldest_task() || self.drop_oldest()
    }

    fn stub_old_results(&mut self) -> bool {
        let steps = self.tasks.iter_mut().flat_map(|task| &mut task.steps).rev().skip(FRESH_STEPS);
        let long =
            steps.flat_map(|step| &mut step.calls).filter(|it| it.result.len() > 3 * STUB.len());
        long.map(|call| call.result = STUB.into()).count() > 0
    }

    fn fold_oldest_task(&mut self) -> bool {
        let has_finished = self.tasks.len() > 1;
        if has_finished {
            self.folded.push(self.tasks.remove(0).line());
        }
        has_finished
    }

    fn drop_oldest(&mut self) -> bool {
        match self.tasks.last_mut() {
            _ if !self.folded.is_empty() => _ = self.folded.remove(0),
            // Without its last step the model would only take that step again.
            Some(task) if task.steps.len() > 1 => {
                task.steps.remove(0);
                task.dropped += 1;
            }
            _ => return false,
        }
        true
    }
}

impl Task {
    fn opening(&self, earlier: &[String]) -> String {
        let mut lines: Vec<_> =
            earlier.iter().map(|line| format!("Earlier request: {line}")).collect();
        lines.extend([self.setting.clone(), String::new(), self.request.clone()]);
        if self.dropped > 0 {
            // It names no files, since their list would change the prompt's start at each write.
            lines.push(format!(
                "\n(Left out: your first {}.)",
                text::counted(self.dropped as usize, "step")
            ));
        }
        lines.join("\n")
    }

    fn line(&self) -> String {
        let request = self.request.split_whitespace().collect::<Vec<_>>().join(" ");
        let changed =
            if self.changed.is_empty() { "nothing".into() } else { self.changed.join(", ") };
        format!(
            "{} (changed {})",
            text::start(&request, FOLDED_CHARS),
            text::start(&changed, FOLDED_CHARS)
        )
    }
}

impl Step {
    fn append_to(&self, messages: &mut Vec<Message>) {
        let first = messages.len() + 1;
        let numbered = || (first..).map(|place| format!("call_{place}")).zip(&self.calls);
        let calls = numbered().map(|(id, call)| Call {
            id,
            name: call.tool.clone(),
            arguments: call.arguments.clone(),
        });
        messages.push(assistant(&self.text, calls.collect()));
        messages.extend(
            numbered()
                .map(|(call_id, call)| Message::ToolResult { call_id, text: call.result.clone() }),
        );
        messages.extend((!self.remark.is_empty()).then(|| Message::User(self.remark.clone())));
    }
}

fn assistant(text: &str, calls: Vec<Call>) -> Message {
    Message::Assistant { reasoning: None, text: text.into(), calls }
}
