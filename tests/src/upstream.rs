//! A stand-in for an OpenAI-compatible server, with the routes, fields and habits of each kind.
//! A token is a word.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub struct MockUpstream {
    pub origin: String,
    shared: Arc<Shared>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flavour {
    Llama,
    Vllm,
    Sglang,
    /// Only `/v1`, with no context.
    Plain,
}

pub struct Setup {
    pub flavour: Flavour,
    pub models: Vec<&'static str>,
    pub key: Option<&'static str>,
    /// Whether it has a template or a parser for tools.
    pub knows_tools: bool,
    pub is_down: bool,
    /// What the counting routes answer in place of a count.
    pub nonsense: Option<Value>,
    /// For the next streams. After them it says "Hello there".
    pub replies: VecDeque<Reply>,
    /// Of the streams that were asked for.
    pub bodies: Vec<Value>,
}

pub enum Reply {
    /// Each is one token. The text is the `finish_reason`, and "" breaks off.
    Deltas(Vec<Value>, &'static str),
    /// Says "Hello", and the rest once it is released.
    Held,
    Error(u16, Vec<(&'static str, String)>, Value),
}

struct Shared {
    setup: Mutex<Setup>,
    releases: Arc<Semaphore>,
}

impl MockUpstream {
    pub const CONTEXT: u32 = 4_096;
    /// Tokens of every prompt that it reports as cached.
    pub const CACHED: u32 = 2;

    pub async fn start(flavour: Flavour) -> Self {
        let (models, replies, bodies) = (vec!["/srv/models/mock.gguf"], [].into(), Vec::new());
        let setup = Setup {
            flavour,
            models,
            key: None,
            knows_tools: true,
            is_down: false,
            nonsense: None,
            replies,
            bodies,
        };
        let shared = Arc::new(Shared { setup: setup.into(), releases: Semaphore::new(0).into() });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(serve).with_state(shared.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { origin, shared }
    }

    pub fn setup(&self) -> MutexGuard<'_, Setup> {
        self.shared.setup.lock().unwrap()
    }

    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) {
        self.setup().replies.extend(replies);
    }

    pub fn take_bodies(&self) -> Vec<Value> {
        std::mem::take(&mut self.setup().bodies)
    }

    /// Held streams whose connections are open.
    pub fn held(&self) -> usize {
        Arc::strong_count(&self.shared.releases) - 1
    }

    pub fn release(&self, streams: usize) {
        self.shared.releases.add_permits(streams);
    }
}

impl Reply {
    pub fn saying(pieces: &[&str], finish: &'static str) -> Self {
        Self::Deltas(pieces.iter().map(|piece| json!({"content": piece})).collect(), finish)
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::Error(status, Vec::new(), json!({"error": {"message": message, "code": status}}))
    }

    pub fn busy(header: &'static str, value: &str) -> Self {
        Self::Error(429, vec![(header, value.into())], json!({"error": {"message": "Slow down."}}))
    }
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    use Flavour::*;
    let mut setup = shared.setup.lock().unwrap();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let given = headers.get("authorization").and_then(|key| key.to_str().ok());
    let context = MockUpstream::CONTEXT;
    let reply = match (uri.path(), setup.flavour) {
        _ if setup.is_down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ if setup.key.is_some_and(|key| given != Some(&format!("Bearer {key}"))) => {
            return (StatusCode::UNAUTHORIZED, format!("Wrong key: {given:?}")).into_response();
        }
        ("/v1/models", flavour) => {
            let card = |id| match flavour {
                Llama => {
                    json!({"id": id, "owned_by": "llamacpp", "meta": {"n_ctx_train": 1 << 17}})
                }
                Vllm => json!({"id": id, "owned_by": "vllm", "max_model_len": context}),
                Sglang => json!({"id": id, "owned_by": "sglang", "max_model_len": context}),
                Plain => json!({"id": id, "owned_by": "someone"}),
            };
            json!({"object": "list", "data": Value::from_iter(setup.models.iter().map(card))})
        }
        ("/props", Llama) => {
            json!({"default_generation_settings": {"n_ctx": context}, "total_slots": 2, "eos_token": "</s>"})
        }
        ("/model_info", Sglang) => json!({"tool_call_parser": setup.knows_tools.then_some("qwen")}),
        ("/apply-template" | "/tokenize", _) if setup.nonsense.is_some() => json!(setup.nonsense),
        ("/apply-template", Llama) => json!({"prompt": "word ".repeat(setup.count(&body))}),
        ("/tokenize", Llama) => {
            json!({"tokens": vec![7; body["content"].as_str().unwrap().split_whitespace().count()]})
        }
        ("/tokenize", Vllm | Sglang) => {
            json!({"count": setup.count(&body), "max_model_len": context})
        }
        ("/v1/chat/completions", _) if body["stream"] == true => {
            return setup.stream(body, &shared.releases);
        }
        ("/v1/chat/completions", Vllm) if body["tools"].is_array() && !setup.knows_tools => {
            let message = "\"auto\" tool choice requires --enable-auto-tool-choice";
            return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": message}})))
                .into_response();
        }
        ("/v1/chat/completions", _) => json!({"choices": [{"message": {"content": "Hi"}}]}),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    Json(reply).into_response()
}

impl Setup {
    fn count(&self, body: &Value) -> usize {
        let texts = body["messages"].as_array().unwrap().iter().map(|it| it["content"].as_str());
        let words: usize = texts.map(|text| 1 + text.unwrap().split_whitespace().count()).sum();
        let shows_tools = self.knows_tools || self.flavour != Flavour::Llama;
        words + body["tools"].as_array().filter(|_| shows_tools).map_or(0, Vec::len)
    }

    fn stream(&mut self, body: Value, releases: &Arc<Semaphore>) -> Response {
        let hello = || vec![json!({"content": "Hello"}), json!({"content": " there"})];
        self.bodies.push(body.clone());
        let (deltas, finish, gate) = match self.replies.pop_front() {
            None => (hello(), "stop", None),
            Some(Reply::Deltas(deltas, finish)) => (deltas, finish, None),
            Some(Reply::Held) => (hello(), "stop", Some(releases.clone())),
            Some(Reply::Error(status, headers, error)) => {
                let status = StatusCode::from_u16(status).unwrap();
                return (status, AppendHeaders(headers), Json(error)).into_response();
            }
        };
        let mut events = self.events(&body, deltas, finish);
        let rest = events.split_off(1.min(events.len()));
        let released = stream::once(async move {
            if let Some(gate) = gate {
                gate.acquire().await.unwrap().forget();
            }
            stream::iter(rest)
        });
        // A line may arrive in pieces that end within a character.
        let pieces = stream::iter(events).chain(released.flatten()).flat_map(|event| {
            let bytes = format!(": ping\r\n\r\ndata: {event}\r\n\r\n").into_bytes();
            stream::iter(Vec::from_iter(
                bytes.chunks(61).map(|it| Ok::<_, Infallible>(it.to_vec())),
            ))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(pieces)).into_response()
    }

    fn events(&self, body: &Value, deltas: Vec<Value>, finish: &str) -> Vec<String> {
        let (prompt, cached) = (self.count(body), MockUpstream::CACHED as usize);
        let usage = |tokens| {
            let details = json!({"cached_tokens": cached});
            json!({"prompt_tokens": prompt, "completion_tokens": tokens, "prompt_tokens_details": details})
        };
        let all = deltas.len();
        let chunks = deltas.into_iter().zip(1usize..).map(|(mut delta, tokens)| {
            let mut take = |key| delta.as_object_mut().unwrap().remove(key);
            if let Some(error) = take("error") {
                return json!({"error": error});
            }
            let (logprobs, thought) = (take("logprobs"), take("thought"));
            let key = if self.flavour == Flavour::Vllm { "reasoning" } else { "reasoning_content" };
            delta[key] = json!(thought);
            let choice =
                json!({"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": null});
            let mut chunk = json!({"choices": [choice]});
            match self.flavour {
                Flavour::Llama if body["timings_per_token"] == true => {
                    let read = prompt.saturating_sub(cached);
                    chunk["timings"] =
                        json!({"cache_n": cached, "prompt_n": read, "predicted_n": tokens});
                }
                Flavour::Vllm | Flavour::Sglang
                    if body["stream_options"]["continuous_usage_stats"] == true =>
                {
                    chunk["usage"] = usage(tokens);
                }
                _ => {}
            }
            chunk
        });
        let mut events: Vec<_> = chunks.map(|chunk| chunk.to_string()).collect();
        if !finish.is_empty() {
            events.push(json!({"choices": [{"delta": {}, "finish_reason": finish}]}).to_string());
            if self.flavour != Flavour::Plain {
                events.push(json!({"choices": [], "usage": usage(all)}).to_string());
            }
            events.push("[DONE]".into());
        }
        events
    }
}
