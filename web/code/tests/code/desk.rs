//! A model that follows a script, and a desk in memory.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use futures::channel::oneshot;
use futures::{FutureExt, Stream, StreamExt, stream};
use pooled_code::agent::{self, Activity, Desk, Model, Proposal, Verdict};
use pooled_code::files::Files;
use pooled_code::preview::Served;
use pooled_code::project::Project;
use pooled_code::timeline::{CallState, Entry, Summary};
use pooled_code::tools::Outcome;
use pooled_protocol::Millis;
use pooled_protocol::event::{Count, Ending, Event, Piece, Usage};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Message, Request};
use serde_json::{Value, json};

/// An answer that has no last event is where the owner presses Stop.
pub type Answer = Vec<Event>;

#[derive(Default)]
pub struct Bench {
    pub project: RefCell<Project>,
    pub context: Option<u32>,
    pub cannot_count: bool,
    pub asked: RefCell<Vec<Request>>,
    pub shown: RefCell<Vec<Activity>>,
    pub waits: RefCell<Vec<Millis>>,
    pub proposals: RefCell<Vec<Proposal>>,
    pub verdicts: RefCell<VecDeque<Verdict>>,
    pub saves: RefCell<Vec<Project>>,
    /// What the owner does to the project while the model writes its next answer.
    pub meddling: Cell<Option<fn(&mut Project)>>,
    /// The same while an approval waits.
    pub meanwhile: Cell<Option<fn(&mut Project)>>,
    answers: RefCell<VecDeque<Answer>>,
    is_serving: Cell<bool>,
    leash: Cell<Option<oneshot::Sender<()>>>,
}

pub fn files(texts: &[(&str, &str)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect()
}

pub fn pieces(pieces: impl IntoIterator<Item = Piece>) -> Answer {
    pieces.into_iter().map(|piece| Event::Piece { choice: 0, piece }).collect()
}

pub fn ended(mut answer: Answer, ending: Ending) -> Answer {
    let usage = Usage { generated: Some(10), ..Usage::default() };
    answer.extend([Event::Finished { choice: 0, ending }, Event::Done(usage)]);
    answer
}

pub fn says(text: &str) -> Answer {
    ended(pieces([Piece::Text { text: text.into(), logprobs: Vec::new() }]), Ending::EndOfTurn)
}

pub fn begins(tool: &str, arguments: &str) -> Answer {
    pieces([Piece::CallStart { name: tool.into() }, Piece::CallArguments(arguments.into())])
}

pub fn calls(tool: &str, arguments: Value) -> Answer {
    ended([begins(tool, &arguments.to_string()), pieces([Piece::CallEnd])].concat(), Ending::Calls)
}

pub fn writes(path: &str, content: &str) -> Answer {
    calls("write_file", json!({"path": path, "content": content}))
}

pub fn fails(code: Code) -> Answer {
    vec![Event::Failed(Problem::new(code, "The room says no."))]
}

pub fn tokens(request: &Request) -> u32 {
    request.characters() as u32 / 4
}

impl Bench {
    pub fn with(texts: &[(&str, &str)]) -> Self {
        Self { project: Project::new("Test", files(texts)).into(), ..Self::default() }
    }

    pub fn run(&self, request: &str, answers: impl IntoIterator<Item = Answer>) -> Summary {
        self.answers.replace(answers.into_iter().collect());
        let (leash, stop) = oneshot::channel();
        self.leash.set(Some(leash));
        futures::executor::block_on(agent::run(self, self, None, request, stop))
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8(self.project.borrow().files().get(path)?.to_vec()).unwrap())
    }

    /// The last message of the request with this number, from 0.
    pub fn told(&self, step: usize) -> String {
        match self.asked.borrow()[step].messages.last().unwrap() {
            Message::User(text) | Message::ToolResult { text, .. } => text.clone(),
            Message::Assistant { .. } => panic!("the model would go on with its own message"),
        }
    }

    pub fn call_states(&self) -> Vec<CallState> {
        let project = self.project.borrow();
        let states = project.timeline.items().iter().filter_map(|item| match &item.entry {
            Entry::Call(call) => Some(call.state),
            _ => None,
        });
        states.collect()
    }
}

impl Model for Bench {
    fn context(&self) -> Option<u32> {
        self.context
    }

    fn count(&self, request: Request) -> impl Stream<Item = Event> {
        let prompt = Some(tokens(&request)).filter(|_| !self.cannot_count);
        stream::iter([Event::Counted(Count { prompt, hidden: 0 })])
    }

    fn ask(&self, request: Request) -> impl Stream<Item = Event> {
        request.check().unwrap();
        self.asked.borrow_mut().push(request);
        self.meddling.take().inspect(|meddle| self.project(meddle));
        let answer = self.answers.borrow_mut().pop_front().expect("the script has another answer");
        let stop = async { drop(self.leash.take()) };
        stream::iter(answer).chain(stop.map(|()| stream::pending()).flatten_stream())
    }

    async fn wait_for_place(&self, least: Millis) {
        self.waits.borrow_mut().push(least);
    }

    fn now(&self) -> Millis {
        100 * self.asked.borrow().len() as Millis
    }
}

impl Desk for Bench {
    fn project<T>(&self, work: impl FnOnce(&mut Project) -> T) -> T {
        work(&mut self.project.borrow_mut())
    }

    fn show(&self, activity: Activity) {
        self.shown.borrow_mut().push(activity);
    }

    async fn save(&self) {
        self.saves.borrow_mut().push(self.project.borrow().clone());
    }

    async fn refresh(&self) -> Outcome<()> {
        Ok(())
    }

    async fn approve(&self, proposal: Proposal) -> Verdict {
        self.proposals.borrow_mut().push(proposal);
        self.meanwhile.take().inspect(|meddle| self.project(meddle));
        self.verdicts.borrow_mut().pop_front().expect("the owner expects to be asked")
    }

    async fn put(&self, path: &str, content: Arc<[u8]>) -> Outcome<()> {
        self.project.borrow_mut().put(path, Some(content));
        Ok(())
    }

    async fn serve(&self, folder: &str, port: u16) -> Outcome<Served> {
        self.is_serving.set(true);
        let errors = self.page_errors().await.unwrap();
        Ok(Served { report: format!("Serving {folder:?} on {port}: {errors:?}"), errors })
    }

    /// Each line of `app.js` that says `bug` is one.
    async fn page_errors(&self) -> Option<Vec<String>> {
        let script = self.text("app.js").unwrap_or_default();
        let bugs = (1..).zip(script.lines()).filter(|(_, line)| *line == "bug");
        self.is_serving.get().then(|| {
            bugs.map(|(line, _): (u32, _)| format!("app.js:{line}: bug is not defined")).collect()
        })
    }

    async fn logs(&self, since: u64) -> Outcome {
        Ok(format!("Nothing since {since}."))
    }

    async fn run_js(&self, code: &str) -> Outcome {
        Ok(code.repeat(1_000))
    }
}
