use pooled_protocol::event::{Ending, Event, Piece, Usage};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Message, Request, Schema, Tool, ToolInput};
use pooled_tests::{Flavour, MockUpstream, Reply};
use pooled_upstream::{Settings, Upstream};
use serde_json::{Value, json};

pub const KNOWN: [Flavour; 3] = [Flavour::Llama, Flavour::Vllm, Flavour::Sglang];
pub const OWNER: PublicKey = PublicKey([1; 32]);

pub struct Rig {
    pub mock: MockUpstream,
    pub upstream: Upstream,
}

/// The events of one request.
#[derive(Debug)]
pub struct Heard(pub Vec<Event>);

pub fn connect(address: &str) -> Upstream {
    Upstream::new(Settings { address: address.into(), parallel: 1, ..Settings::default() }).unwrap()
}

/// Three tokens to a mock.
pub fn hello() -> Request {
    Request { max_tokens: 100, ..Request::new(vec![Message::User("Say hello.".into())]) }
}

pub fn tool(name: &str, schema: Value) -> Tool {
    let input = ToolInput::Json(Schema { json: schema.to_string(), strict: false });
    Tool { name: name.into(), description: "Does it.".into(), input, deferred: false }
}

pub fn lamp() -> Tool {
    tool("lamp", json!({"type": "object", "properties": {"on": {"type": "boolean"}}}))
}

impl Rig {
    pub async fn new(flavour: Flavour) -> Self {
        Self::of(MockUpstream::start(flavour).await).await
    }

    pub async fn without_tools(flavour: Flavour) -> Self {
        let mock = MockUpstream::start(flavour).await;
        mock.setup().knows_tools = false;
        Self::of(mock).await
    }

    async fn of(mock: MockUpstream) -> Self {
        let upstream = connect(&mock.origin);
        upstream.look().await.unwrap();
        Self { mock, upstream }
    }

    pub async fn ask(&self, request: &Request, replies: impl IntoIterator<Item = Reply>) -> Heard {
        self.mock.will(replies);
        self.ask_as(OWNER, request, false).await
    }

    pub async fn ask_as(&self, owner: PublicKey, request: &Request, is_patient: bool) -> Heard {
        let mut events = Vec::new();
        self.upstream.generate(owner, request, is_patient, |event| events.push(event)).await;
        assert_eq!(events.iter().position(Event::is_last), Some(events.len() - 1), "{events:?}");
        Heard(events)
    }

    /// What the server is sent for it.
    pub async fn body(&self, request: &Request) -> Value {
        self.ask(request, []).await;
        self.mock.take_bodies().pop().unwrap()
    }

    pub async fn warnings(&self, request: &Request) -> String {
        self.upstream.count(request).await.unwrap().1.join("\n")
    }
}

impl Heard {
    /// Reasoning is in parentheses, a call in brackets, and `|` ends a choice.
    pub fn told(&self) -> String {
        let tell = |event: &Event| match event {
            Event::Piece { piece, .. } => match piece {
                Piece::Reasoning(text) => format!("({text})"),
                Piece::Text { text, .. } | Piece::CallArguments(text) => text.clone(),
                Piece::CallStart { name } => format!("[{name} "),
                Piece::CallEnd => "]".into(),
            },
            Event::Finished { ending: Ending::EndOfTurn, .. } => "|".into(),
            Event::Finished { ending, .. } => format!("|{ending:?}"),
            Event::Failed(problem) => format!("!{}", problem.code.name()),
            _ => String::new(),
        };
        self.0.iter().map(tell).collect()
    }

    pub fn usage(&self) -> Usage {
        let Some(&Event::Done(usage)) = self.0.last() else { panic!("{self:?}") };
        usage
    }

    pub fn problem(&self) -> &Problem {
        let Some(Event::Failed(problem)) = self.0.last() else { panic!("{self:?}") };
        problem
    }
}
