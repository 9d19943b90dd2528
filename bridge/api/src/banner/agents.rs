//! Settings to paste for each coding agent, worked out for the room's context.
//!
//! They name the model `pooled`, since any name works, and so hold no text from the host.

use pooled_protocol::limits::{CONTEXT_STEP, MIN_CONTEXT};

/// Claude Code keeps this many tokens free beyond its output limit, so it is told of that many more.
const CLAUDE_MARGIN: u32 = 13_000;
/// Between an agent's first prompt and its compaction: enough for a few small turns.
const ROOM_TO_WORK: u32 = 1_500;
/// From this context on, no agent needs trimming.
const AMPLE: u32 = 32_768;

pub struct Agents {
    /// Without `/v1`.
    pub origin: String,
    pub context: u32,
    pub needs_token: bool,
}

impl Agents {
    pub fn settings(&self) -> String {
        [self.claude_code(), self.codex(), self.opencode()].map(|text| format!("\n{text}")).concat()
    }

    fn claude_code(&self) -> String {
        let (flags, first_prompt) = match self.context {
            AMPLE.. => ("", 14_800),
            16_384.. => (" --tools Bash,Read,Edit,Write", 4_900),
            _ => (" --bare", 1_200),
        };
        let (origin, key, told) =
            (&self.origin, self.key(), self.context.saturating_add(CLAUDE_MARGIN));
        let output = output_limit(self.context);
        self.heading("Claude Code", "", first_prompt, before_output)
            + &format!(
                "ANTHROPIC_BASE_URL={origin} ANTHROPIC_API_KEY={key} \\\n\
                 ANTHROPIC_MODEL=pooled ANTHROPIC_DEFAULT_HAIKU_MODEL=pooled \\\n\
                 CLAUDE_CODE_MAX_CONTEXT_TOKENS={told} CLAUDE_CODE_MAX_OUTPUT_TOKENS={output} \\\n\
                 CLAUDE_STREAM_IDLE_TIMEOUT_MS=1800000 \
                 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \\\n\
                 claude{flags}\n"
            )
    }

    fn codex(&self) -> String {
        let Self { origin, context, .. } = self;
        let place =
            format!(": put this in ~/.codex/config.toml and run POOLED_KEY={} codex", self.key());
        let compaction = codex_compaction(*context);
        self.heading("Codex", &place, 11_400, codex_compaction)
            + &format!(
                "model = \"pooled\"\n\
                 model_provider = \"pooled\"\n\
                 model_context_window = {context}\n\
                 model_auto_compact_token_limit = {compaction}\n\
                 [model_providers.pooled]\n\
                 name = \"Pooled\"\n\
                 base_url = \"{origin}/v1\"\n\
                 wire_api = \"responses\"\n\
                 env_key = \"POOLED_KEY\"\n"
            )
    }

    fn opencode(&self) -> String {
        let Self { origin, context, .. } = self;
        let key = if self.needs_token { "{env:POOLED_TOKEN}" } else { "any" };
        let output = output_limit(*context);
        self.heading("opencode", ": put this in opencode.json", 7_600, before_output)
            + &format!(
                r#"{{"model": "pooled/pooled", "provider": {{"pooled": {{
  "npm": "@ai-sdk/openai-compatible",
  "options": {{"baseURL": "{origin}/v1", "apiKey": "{key}"}},
  "models": {{"pooled": {{"limit": {{"context": {context}, "output": {output}}}}}}}}}}}}}
"#
            )
    }

    /// `compaction` gives the usage at which the agent compacts, for any context.
    fn heading(
        &self,
        agent: &str,
        place: &str,
        first_prompt: u32,
        compaction: fn(u32) -> u32,
    ) -> String {
        let fits = |context: &u32| first_prompt + ROOM_TO_WORK <= compaction(*context);
        let mut heading = format!("# {agent}{place}\n");
        if !fits(&self.context) {
            let least =
                (MIN_CONTEXT..).step_by(CONTEXT_STEP as usize).find(fits).expect("one is ample");
            heading += &format!(
                "# Warning: {agent} does not fit. Its first prompt has about {first_prompt} tokens: \
                 host with a context of {least} or more.\n"
            );
        }
        heading
    }

    /// As a word for a shell.
    fn key(&self) -> &'static str {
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
