//! What connects a program to the room, and the requests that programs have made.

use pooled_protocol::agents::{Agents, ApiAddress, Recipe};
use pooled_protocol::chat::Conclusion;
use pooled_protocol::invite::Invite;
use pooled_protocol::view::ApiRequestView;

use crate::wording::{self, count, dotted};

/// Requests that stay listed after their end.
const ENDED_KEPT: usize = 5;

/// Where `pooled serve` listens unless told otherwise.
pub fn own_bridge() -> ApiAddress {
    ApiAddress { origin: "http://127.0.0.1:8080".into(), needs_token: false }
}

/// The variable keeps the invite out of the list of processes.
pub fn serve_command(invite: &Invite) -> String {
    format!("POOLED_INVITE='{}' pooled serve", invite.to_string().replace('\'', r"'\''"))
}

/// The coding agents first, then curl and the SDKs.
pub fn recipes(api: ApiAddress, context: u32) -> Vec<Recipe> {
    let origin = &api.origin;
    let (header, key, import) = match api.needs_token {
        true => (
            " \\\n  -H \"Authorization: Bearer $POOLED_TOKEN\"",
            "os.environ[\"POOLED_TOKEN\"]",
            "import os\n",
        ),
        false => ("", "\"any\"", ""),
    };
    let messages = r#"[{"role": "user", "content": "Hello"}]"#;
    let curl = format!(
        "curl {origin}/v1/chat/completions{header} \\\n  -H 'Content-Type: application/json' \\\n  \
         -d '{{\"model\": \"pooled\", \"messages\": {messages}}}'\n"
    );
    let openai = format!(
        "{import}from openai import OpenAI\n\n\
         client = OpenAI(base_url=\"{origin}/v1\", api_key={key})\n\
         reply = client.chat.completions.create(\n    model=\"pooled\", messages={messages})\n\
         print(reply.choices[0].message.content)\n"
    );
    let anthropic = format!(
        "{import}from anthropic import Anthropic\n\n\
         client = Anthropic(base_url=\"{origin}\", api_key={key})\n\
         reply = client.messages.create(\n    model=\"pooled\", max_tokens=512,\n    \
         messages={messages})\nprint(reply.content[-1].text)\n"
    );
    let python = || Some("run this in Python".into());
    let plain = [
        ("curl", None, curl),
        ("OpenAI SDK", python(), openai),
        ("Anthropic SDK", python(), anthropic),
    ];
    let plain = plain.map(|(client, place, text)| Recipe { client, place, warning: None, text });
    Agents { api, context }.recipes().into_iter().chain(plain).collect()
}

/// Those that run and the last few, the newest first.
#[derive(Debug, Default)]
pub struct ApiRequests(Vec<ApiRequestView>);

impl ApiRequests {
    pub fn hear(&mut self, request: ApiRequestView) {
        match self.0.iter_mut().find(|known| known.turn == request.turn) {
            Some(known) => *known = request,
            None => self.0.insert(0, request),
        }
        let mut ended = 0;
        self.0.retain(|request| {
            ended += usize::from(request.conclusion.is_some());
            request.conclusion.is_none() || ended <= ENDED_KEPT
        });
    }

    pub fn all(&self) -> &[ApiRequestView] {
        &self.0
    }
}

/// The value of `data-state`, and a line such as "212 tokens · 31.4 tok/s · prompt of 90 tokens".
pub fn progress(request: &ApiRequestView) -> (&'static str, String) {
    let prompt = request.prompt.map(|tokens| format!("prompt of {}", count(tokens, "token")));
    let (state, words) = match &request.conclusion {
        None => ("running", "Running".into()),
        Some(Conclusion::Answered { usage, .. }) => ("done", wording::usage(usage)),
        Some(Conclusion::Failed(problem)) => ("failed", problem.code.name().into()),
    };
    (state, dotted([Some(words).filter(|words| !words.is_empty()), prompt]))
}
