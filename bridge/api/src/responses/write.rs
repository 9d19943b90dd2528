//! From the neutral events to a response, whole or as numbered events.

use pooled_protocol::event::{Event, Usage};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::items::Items;
use super::store::{Item, Shelf, Stored};
use crate::error::ApiError;
use crate::pipeline::{Answer, Cursor, Sse, Writer, is_cut};
use crate::text::{new_id, without_nulls};

pub struct ResponsesWriter {
    id: String,
    settings: Value,
    items: Items,
    /// Where to store the response, and the input that goes with it.
    keeping: Option<(Shelf, Vec<Item>)>,
    cursor: Cursor,
    sequence: Sequence,
}

#[derive(Serialize)]
struct Response<'a> {
    id: &'a str,
    object: &'static str,
    created_at: u64,
    status: &'static str,
    model: &'a str,
    output: &'a [Value],
    usage: Option<Value>,
    error: Option<Value>,
    incomplete_details: Option<Value>,
    #[serde(flatten)]
    settings: &'a Value,
}

/// Numbers the events.
#[derive(Default)]
struct Sequence(u64);

impl Writer for ResponsesWriter {
    const LIMIT_FIELDS: &[&str] = &["max_output_tokens"];
    /// Codex knows an overflow by nothing else.
    const KEEPS_OVERFLOW_CODE: bool = true;

    fn whole(&mut self, answer: &Answer) -> Result<Vec<u8>, ApiError> {
        Ok(self.conclude(answer, None).get().into())
    }

    fn open(&mut self, answer: &Answer, out: &mut Sse) {
        let response = self.response(answer, &[], None);
        self.sequence.send_response("created", &response, out);
        self.sequence.send_response("in_progress", &response, out);
    }

    fn event(&mut self, event: &Event, answer: &Answer, out: &mut Sse) {
        self.catch_up(answer, out);
        if let Event::Done(_) = event {
            let response = self.conclude(answer, None);
            self.sequence.send_response(status(answer), &response, out);
        }
    }

    /// Codex ignores comments, and the SDK takes this event's output for all that there is.
    fn keep_alive(&mut self, answer: &Answer, out: &mut Sse) {
        let response = self.response(answer, &self.items.output(answer.only()), None);
        self.sequence.send_response("in_progress", &response, out);
    }

    fn fail(&mut self, error: &ApiError, answer: &Answer, out: &mut Sse) {
        self.catch_up(answer, out);
        let response = self.conclude(answer, Some(error));
        self.sequence.send_response("failed", &response, out);
    }
}

impl ResponsesWriter {
    pub(super) fn new(settings: Value, items: Items, keeping: Option<(Shelf, Vec<Item>)>) -> Self {
        let (id, cursor) = (new_id("resp_"), Cursor::skipping_blank_text());
        Self { id, settings, items, keeping, cursor, sequence: Sequence::default() }
    }

    fn catch_up(&mut self, answer: &Answer, out: &mut Sse) {
        while let Some((step, block, index)) = self.cursor.next(answer.only()) {
            self.items
                .events(step, block, index, |kind, event| self.sequence.send(kind, event, out));
        }
    }

    /// The final response. It is stored by the time that a client can read it.
    fn conclude(&mut self, answer: &Answer, error: Option<&ApiError>) -> Box<RawValue> {
        let output = self.items.output(answer.only());
        let response = self.response(answer, &output, error);
        if let Some((shelf, input)) = self.keeping.take() {
            let (reply, output) = (response.get().into(), output.iter().map(Item::new).collect());
            shelf.put(Stored { id: self.id.clone(), reply, input, output });
        }
        response
    }

    fn response(
        &self,
        answer: &Answer,
        output: &[Value],
        error: Option<&ApiError>,
    ) -> Box<RawValue> {
        let status = if error.is_some() { "failed" } else { status(answer) };
        let response = Response {
            id: &self.id,
            object: "response",
            created_at: answer.created,
            status,
            model: &answer.model,
            output,
            usage: answer.usage.as_ref().and_then(usage),
            error: error.map(failure),
            incomplete_details: (status == "incomplete")
                .then(|| json!({"reason": "max_output_tokens"})),
            settings: &self.settings,
        };
        serde_json::value::to_raw_value(&response).expect("a response has string keys")
    }
}

impl Sequence {
    fn send(&mut self, kind: &str, fields: impl Serialize, out: &mut Sse) {
        #[derive(Serialize)]
        struct Numbered<T> {
            sequence_number: u64,
            #[serde(flatten)]
            fields: T,
        }
        out.event(&format!("response.{kind}"), &Numbered { sequence_number: self.0, fields });
        self.0 += 1;
    }

    fn send_response(&mut self, kind: &str, response: &RawValue, out: &mut Sse) {
        #[derive(Serialize)]
        struct Whole<'a> {
            response: &'a RawValue,
        }
        self.send(kind, Whole { response }, out);
    }
}

fn status(answer: &Answer) -> &'static str {
    match &answer.only().ending {
        _ if answer.usage.is_none() => "in_progress",
        Some(ending) if is_cut(ending) => "incomplete",
        _ => "completed",
    }
}

/// A failed response always has a code.
fn failure(error: &ApiError) -> Value {
    let error = &error.openai_body()["error"];
    json!({"code": error["code"].as_str().unwrap_or("invalid_prompt"), "message": error["message"]})
}

/// None where the generator cannot count: agents compact by these figures, so none is made up.
fn usage(usage: &Usage) -> Option<Value> {
    let (prompt, generated) = (usage.prompt?, usage.generated?);
    let details = |cached| json!({"cached_tokens": cached, "cache_write_tokens": 0});
    Some(without_nulls(json!({
        "input_tokens": prompt,
        "output_tokens": generated,
        "total_tokens": u64::from(prompt) + u64::from(generated),
        "input_tokens_details": usage.cached.map(details),
        "output_tokens_details": usage.reasoning.map(|it| json!({"reasoning_tokens": it})),
    })))
}
