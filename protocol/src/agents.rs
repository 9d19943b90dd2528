//! Settings to paste for each coding agent, worked out for the room's context.
//!
//! They name the model `pooled`, since any name works, and so hold no text from the host.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits::{CONTEXT_STEP, MIN_CONTEXT};

/// Claude Code keeps this many tokens free beyond its output limit, so it is told of that many more.
const CLAUDE_MARGIN: u32 = 13_000;
/// Between an agent's first prompt and its compaction: enough for a few small turns.
const ROOM_TO_WORK: u32 = 1_500;
/// From this context on, no agent needs trimming.
const AMPLE: u32 = 32_768;

pub struct Agents {
    pub api: ApiAddress,
    pub context: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiAddress {
    /// Without `/v1`.
    pub origin: String,
    pub needs_token: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recipe {
    pub client: &'static str,
    /// Where the text goes, unless that is a shell.
    pub place: Option<String>,
    /// That the context is too small, and what would do.
    pub warning: Option<String>,
    pub text: String,
}

/// As a terminal shows it: all but the text in comments.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "# {}", self.client)?;
        self.place.iter().try_for_each(|place| write!(f, ": {place}"))?;
        self.warning.iter().try_for_each(|warning| write!(f, "\n# Warning: {warning}"))?;
        write!(f, "\n{}", self.text)
    }
}

impl Agents {
    pub fn recipes(&self) -> [Recipe; 3] {
        [self.claude_code(), self.codex(), self.opencode()]
    }

    fn claude_code(&self) -> Recipe {
        let (flags, first_prompt) = match self.context {
            AMPLE.. => ("", 14_800),
            16_384.. => (" --tools Bash,Read,Edit,Write", 4_900),
            _ => (" --bare", 1_200),
        };
        let (origin, key, told) =
            (&self.api.origin, self.api.key(), self.context.saturating_add(CLAUDE_MARGIN));
        let output = output_limit(self.context);
        let text = format!(
            "ANTHROPIC_BASE_URL={origin} ANTHROPIC_API_KEY={key} \\\n\
                 ANTHROPIC_MODEL=pooled ANTHROPIC_DEFAULT_HAIKU_MODEL=pooled \\\n\
                 CLAUDE_CODE_MAX_CONTEXT_TOKENS={told} CLAUDE_CODE_MAX_OUTPUT_TOKENS={output} \\\n\
                 CLAUDE_STREAM_IDLE_TIMEOUT_MS=1800000 \
                 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \\\n\
                 claude{flags}\n"
        );
        let client = "Claude Code";
        Recipe {
            client,
            place: None,
            warning: self.warning(client, first_prompt, before_output),
            text,
        }
    }

    fn codex(&self) -> Recipe {
        let Self { api: ApiAddress { origin, .. }, context } = self;
        let place = Some(format!(
            "put this in ~/.codex/config.toml and run POOLED_KEY={} codex",
            self.api.key()
        ));
        let compaction = codex_compaction(*context);
        let text = format!(
            "model = \"pooled\"\n\
                 model_provider = \"pooled\"\n\
                 model_context_window = {context}\n\
                 model_auto_compact_token_limit = {compaction}\n\
                 [model_providers.pooled]\n\
                 name = \"Pooled\"\n\
                 base_url = \"{origin}/v1\"\n\
                 wire_api = \"responses\"\n\
                 env_key = \"POOLED_KEY\"\n"
        );
        Recipe {
            client: "Codex",
            place,
            warning: self.warning("Codex", 11_400, codex_compaction),
            text,
        }
    }

    fn opencode(&self) -> Recipe {
        let Self { api: ApiAddress { origin, needs_token }, context } = self;
        let key = if *needs_token { "{env:POOLED_TOKEN}" } else { "any" };
        let output = output_limit(*context);
        let text = format!(
            r#"{{"model": "pooled/pooled", "provider": {{"pooled": {{
  "npm": "@ai-sdk/openai-compatible",
  "options": {{"baseURL": "{origin}/v1", "apiKey": "{key}"}},
  "models": {{"pooled": {{"limit": {{"context": {context}, "output": {output}}}}}}}}}}}}}
"#
        );
        let (client, place) = ("opencode", Some("put this in opencode.json".into()));
        Recipe { client, place, warning: self.warning(client, 7_600, before_output), text }
    }

    /// `compaction` gives the usage at which the agent compacts, for any context.
    fn warning(
        &self,
        agent: &str,
        first_prompt: u32,
        compaction: fn(u32) -> u32,
    ) -> Option<String> {
        let fits = |context: &u32| first_prompt + ROOM_TO_WORK <= compaction(*context);
        (!fits(&self.context)).then(|| {
            let least =
                (MIN_CONTEXT..).step_by(CONTEXT_STEP as usize).find(fits).expect("one is ample");
            format!(
                "{agent} does not fit. Its first prompt has about {first_prompt} tokens: \
                 host with a context of {least} or more."
            )
        })
    }
}

impl ApiAddress {
    /// As a word for a shell.
    pub fn key(&self) -> &'static str {
        if self.needs_token { "\"$POOLED_TOKEN\"" } else { "any" }
    }
}

fn output_limit(context: u32) -> u32 {
    (context / 4).min(4_096)
}

fn before_output(context: u32) -> u32 {
    context - output_limit(context)
}

/// An overflow ends a Codex thread, so it compacts early where the context allows.
fn codex_compaction(context: u32) -> u32 {
    let tenths = if context >= AMPLE { 8 } else { 9 };
    (u64::from(context) * tenths / 10) as u32
}
