//! Times checking schemas, and the generator's own work on a token under a grammar.
//!
//! `POOLED_TEST_MODEL` names a folder with `tokenizer.json` and `tokenizer_config.json`. Each
//! argument that ends in `.json` is the body of a request to any of the APIs, whose tools are timed.

mod support;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pooled_generate::{Generator, Prompter};
use pooled_protocol::options::Speculate;
use pooled_protocol::pass::{Outcome, Pass, Picked, Rows, Stage};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{
    Call, Format, Grammar, Message, Request, Schema, Tool, ToolChoice, ToolInput,
};
use serde_json::{Value, json};

use self::support::{ASKER, Deaf, ask, assets};

const CODE: &str = include_str!("../src/generator.rs");
const PATCH_GRAMMAR: &str = r#"start: "*** Begin" LF line+ "*** End" LF?
line: ("+" | "-") /(.*)/ LF
%import common.LF"#;

struct Bench {
    prompter: Prompter,
    generator: Generator<Reciter>,
    script: Rc<RefCell<Script>>,
}

fn main() {
    let prompter = Prompter::new(&assets(), Default::default(), u32::MAX).unwrap();
    println!("{} tokens", prompter.vocabulary().size());
    let script = Rc::<RefCell<Script>>::default();
    let ring = Reciter(script.clone());
    let generator = Generator::new(ring, prompter.vocabulary(), u32::MAX, Speculate::Off);
    let mut bench = Bench { prompter, generator, script };

    println!("{:26}{:>8}{:>8}{:>10}{:>10}", "", "tokens", "picks", "mean", "worst");
    bench.time_call("the first grammar", tool("t", &json!({"properties": {}})), json!({}));
    bench.time_answers();
    let schema =
        |n| json!({"properties": {format!("p{n}"): {"type": "string"}, "n": {"type": "integer"}}});
    bench.time_tools(
        "1024 small tools",
        (0..1_024).map(|n| tool(&format!("t{n}"), &schema(n))).collect(),
    );
    for path in std::env::args().filter(|argument| argument.ends_with(".json")) {
        let body: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        bench.time_tools(&path, tools_of(&body));
    }
}

impl Bench {
    fn time_answers(&mut self) {
        let string = json!({"type": "string"});
        let row = json!({"type": "object", "properties": {
            "name": string,
            "lines": {"type": "integer", "minimum": 0, "maximum": 9_007_199_254_740_991_u64},
            "kind": {"enum": ["short", "long"]},
            "day": {"type": "string", "format": "date"},
        }});
        let table =
            json!({"type": "object", "properties": {"rows": {"type": "array", "items": row}}});
        let rows = CODE.lines().take(60).map(|line| {
            json!({"name": line.trim(), "lines": line.len(), "kind": "long", "day": "2027-01-04"})
        });
        let rows = json!({"rows": rows.collect::<Vec<_>>()});
        self.time_value("JSON, by a schema", Format::JsonSchema(lenient(&table)), &rows);
        self.time_value("JSON, any object", Format::JsonObject, &rows);
        self.time_call("call, nested", tool("t", &table), rows);

        let edit = json!({"properties": {"path": string, "old": string, "new": string, "all": {"type": "boolean"}}});
        let edited =
            json!({"path": "src/lib.rs", "old": "let a = 1;", "new": "let a = 2;", "all": true});
        self.time_call("call, short", tool("t", &edit), edited);
        for (name, text) in [
            ("call, long string", string.clone()),
            ("  maxLength 524288", json!({"type": "string", "maxLength": 524_288})),
            ("  maxLength 200000", json!({"type": "string", "maxLength": 200_000})),
            ("  pattern \\S", json!({"type": "string", "pattern": "\\S"})),
        ] {
            self.time_call(
                name,
                tool("t", &json!({"properties": {"text": text}})),
                json!({"text": CODE.repeat(5)}),
            );
        }
        let lines: String = CODE.lines().map(|line| format!("+{line}\n")).collect();
        let input = ToolInput::Text(Some(Grammar::Lark(PATCH_GRAMMAR.into())));
        let patch = json!({"input": format!("*** Begin\n{lines}*** End")});
        self.time_call("call, Lark grammar", Tool { input, ..tool("t", &json!({})) }, patch);
    }

    fn time_value(&mut self, name: &str, format: Format, value: &Value) {
        // A schema's spacing; no string here holds these.
        let text =
            value.to_string().replace("\":", "\": ").replace(",\"", ", \"").replace("},{", "}, {");
        let answer = Message::Assistant { reasoning: None, text, calls: Vec::new() };
        self.time(name, Request { format, ..ask("?".into()) }, answer);
    }

    fn time_call(&mut self, name: &str, tool: Tool, arguments: Value) {
        let call =
            Call { id: "1".into(), name: tool.name.clone(), arguments: arguments.to_string() };
        let answer = Message::Assistant { reasoning: None, text: String::new(), calls: vec![call] };
        self.time(name, Request { tools: vec![tool], ..ask("?".into()) }, answer);
    }

    /// The model writes the tokens that `answer` has in the next prompt.
    fn time(&mut self, name: &str, request: Request, answer: Message) {
        let mut next = request.clone();
        next.messages.extend([answer, Message::User("?".into())]);
        let job = self.prompter.prepare(&request, ASKER).unwrap();
        assert_eq!(job.warnings(), [""; 0]);
        let next = self.prompter.prepare(&next, ASKER).unwrap();
        let shared = job.tokens().iter().zip(next.tokens()).take_while(|(a, b)| a == b).count();
        let tokens = [job.tokens(), &next.tokens()[shared..]].concat();
        let prompt = job.tokens().len();
        let waits = self.run(job, Script { tokens, ..Script::default() });
        let (tokens, picks) = (self.script.borrow().read + 1 - prompt, waits.len() - 1);
        let mean = waits.iter().sum::<Duration>() / tokens as u32;
        println!("{name:26}{tokens:8}{picks:8}{mean:>10.0?}{:>10.1?}", waits.iter().max().unwrap());
    }

    fn time_tools(&mut self, name: &str, tools: Vec<Tool>) {
        let count = tools.len();
        let request = Request { tools, ..ask("?".into()) };
        let [first, again] = [(); 2].map(|()| {
            let start = Instant::now();
            self.prompter.prepare(&request, ASKER).unwrap();
            start.elapsed()
        });
        let job = self.prompter.prepare(&request, ASKER).unwrap();
        let openings = request.tools.iter().take(32).map(|tool| {
            let tool_choice = ToolChoice::Required(vec![tool.name.clone()]);
            let forced = Request { tool_choice, max_tokens: 200, ..request.clone() };
            let job = self.prompter.prepare(&forced, ASKER).unwrap();
            self.run(job, Script::default())[0]
        });
        println!("{name}: {count} tools, {} tokens", job.tokens().len());
        job.warnings().iter().for_each(|warning| println!("  {warning}"));
        let opening = openings.collect::<Vec<_>>().into_iter().max().unwrap_or_default();
        println!(
            "  prepare {first:.1?}, again {again:.1?}; the slowest call to open {opening:.1?}"
        );
    }

    /// The generator's time before each pick, and after the last.
    fn run(&mut self, job: pooled_generate::Job, script: Script) -> Vec<Duration> {
        self.script.replace(Script { since: Some(Instant::now()), ..script });
        let must_finish = !self.script.borrow().tokens.is_empty();
        let mut listener = Deaf;
        let generation = self.generator.generate(job, &mut listener);
        assert!(futures::FutureExt::now_or_never(generation).is_some() || !must_finish);
        let mut script = self.script.borrow_mut();
        script.lap();
        std::mem::take(&mut script.waits)
    }
}

fn lenient(schema: &Value) -> Schema {
    Schema { json: schema.to_string(), strict: false }
}

fn tool(name: &str, schema: &Value) -> Tool {
    let input = ToolInput::Json(lenient(schema));
    Tool { name: name.into(), description: String::new(), input, deferred: false }
}

fn tools_of(holder: &Value) -> Vec<Tool> {
    let entries = holder["tools"].as_array().into_iter().flatten();
    let of_entry = |entry: &Value| {
        let entry = entry.get("function").unwrap_or(entry);
        let Some(schema) = entry.get("parameters").or(entry.get("input_schema")) else {
            return tools_of(entry);
        };
        let description = entry["description"].as_str().unwrap_or_default().into();
        vec![Tool { description, ..tool(entry["name"].as_str().unwrap(), schema) }]
    };
    entries.flat_map(of_entry).collect()
}

#[derive(Default)]
struct Script {
    /// The prompt and the answer. Without any, the first pick never returns.
    tokens: Vec<u32>,
    read: usize,
    since: Option<Instant>,
    waits: Vec<Duration>,
}

impl Script {
    fn lap(&mut self) {
        self.waits.extend(self.since.take().map(|since| since.elapsed()));
    }
}

/// A stage that takes no time, and fails where the grammar departs from its script.
struct Reciter(Rc<RefCell<Script>>);

impl Stage for Reciter {
    fn max_rows(&self) -> u32 {
        u32::MAX
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let (Rows::Tokens(rows), [pick]) = (pass.rows, pass.want.picks()) else {
            return Ok(Outcome::Cached);
        };
        self.0.borrow_mut().lap();
        if self.0.borrow().tokens.is_empty() {
            return std::future::pending().await;
        }
        let mut script = self.0.borrow_mut();
        script.read = pass.pos as usize + rows.len();
        assert_eq!(rows, script.tokens[pass.pos as usize..script.read], "other tokens were forced");
        let token = script.tokens[script.read];
        assert!(
            pick.mask
                .as_ref()
                .is_none_or(|mask| mask[token as usize / 32] >> (token % 32) & 1 == 1)
        );
        script.since = Some(Instant::now());
        Ok(Outcome::Tokens(vec![Picked { token, logprobs: None }]))
    }
}
