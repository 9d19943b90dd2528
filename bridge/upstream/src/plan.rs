//! A neutral request as the body of a streamed chat completion.

use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Request, Sampling};
use serde_json::{Value, json};

use crate::conversation::conversation;
use crate::listing::Kind;
use crate::server::Server;
use crate::tools::{Calling, Toolkit};
use crate::{extend, shield};

/// Of reasoning before a format or a required call, unless the request sets its own.
const DEFAULT_BUDGET: u32 = 4_096;

pub struct Plan<'a> {
    pub request: &'a Request,
    pub server: &'a Server,
    pub kit: Toolkit<'a>,
    pub conversation: Value,
    /// The rest of the body, but for what differs between choices and attempts.
    settings: Value,
    /// Whether some text of the prompt is spelled differently.
    pub is_shielded: bool,
    /// What the server is not sent.
    pub warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(request: &'a Request, server: &'a Server) -> Result<Self, Problem> {
        request.check()?;
        let mut warnings = Vec::new();
        let kit = Toolkit::new(request, server, &mut warnings)?;
        let conversation = conversation(request, request.hidden_prefix.as_deref(), &kit, server)?;
        let is_shielded = shield::has_hidden(&conversation.to_string());
        let settings = json!({"stream": true, "stream_options": {"include_usage": true}});
        let mut plan = Self { request, server, kit, conversation, settings, is_shielded, warnings };
        if is_shielded {
            let warning = "Text that spells a control token reaches the upstream's model with an \
                           invisible character in it.";
            plan.warnings.push(warning.into());
        }
        plan.set_sampling();
        plan.set_output();
        plan.set_reasoning();
        plan.set_watching();
        Ok(plan)
    }

    /// Choices are asked for in turn, so that `--parallel` holds and the prompt is cached.
    pub fn body(&self, choice: u8, max_tokens: Option<u32>, salt: &str) -> Value {
        let mut body = self.conversation.clone();
        extend(&mut body, self.settings.clone());
        let seed = self.request.sampling.seed.map(|seed| seed.wrapping_add(choice.into()));
        let rest = json!({
            // Some servers refuse 0.
            "max_tokens": max_tokens.map(|tokens| tokens.max(1)),
            // -1 asks for a random one, and `llama-server` keeps 32 bits.
            "seed": seed.map(|seed| seed % u64::from(u32::MAX)),
            "cache_salt": self.server.salts_its_cache().then_some(salt),
        });
        extend(&mut body, rest);
        body
    }

    /// Whether the limit on the answer alone is ours to apply, by the server's running count.
    pub fn cuts_the_answer(&self) -> bool {
        self.wants_extra_reasoning() && self.server.kind() != Kind::Other
    }

    fn wants_extra_reasoning(&self) -> bool {
        let request = self.request;
        request.reasoning_is_extra && request.reasoning.is_some() && request.max_tokens > 0
    }

    fn set_sampling(&mut self) {
        let sampling = &self.request.sampling;
        let Sampling { temperature, top_k, top_p, min_p, repeat_penalty, .. } = *sampling;
        let bias = sampling.logit_bias.iter().map(|(token, bias)| (token.to_string(), *bias));
        let standard = json!({
            "temperature": decimal(temperature),
            // vLLM and SGLang refuse 0, which means the likeliest token alone.
            "top_p": decimal(top_p.map(|share| share.max(1e-6))),
            "presence_penalty": decimal(sampling.presence_penalty),
            "frequency_penalty": decimal(sampling.frequency_penalty),
            "logit_bias": (bias.len() > 0).then(|| bias.collect::<Value>()),
        });
        extend(&mut self.settings, standard);
        let (off, penalty) = match self.server.kind() {
            Kind::Llama => (0, "repeat_penalty"),
            Kind::Vllm | Kind::Sglang => (-1, "repetition_penalty"),
            Kind::Other => {
                let asked = [
                    ("`top_k`", top_k.is_some()),
                    ("`min_p`", min_p.is_some()),
                    ("`repeat_penalty`", repeat_penalty.is_some()),
                ];
                return asked.into_iter().filter(|it| it.1).for_each(|it| self.leave_out(it.0));
            }
        };
        let top_k = top_k.map(|k| if k == 0 { off } else { i32::try_from(k).unwrap_or(off) });
        let more =
            json!({"top_k": top_k, "min_p": decimal(min_p), penalty: decimal(repeat_penalty)});
        extend(&mut self.settings, more);
    }

    fn set_output(&mut self) {
        if let Some(schema) = &self.kit.format {
            let format = json!({"name": "answer", "schema": schema});
            self.settings["response_format"] =
                json!({"type": "json_schema", "json_schema": format});
        }
        let has_tools = self.conversation.get("tools").is_some();
        if has_tools {
            let choice = if self.kit.is_required { "required" } else { "auto" };
            let is_parallel = self.request.max_calls > 1;
            extend(
                &mut self.settings,
                json!({"tool_choice": choice, "parallel_tool_calls": is_parallel}),
            );
        }
        let Some(top) = self.request.logprobs else { return };
        if self.kit.calling == Calling::Json || (has_tools && self.server.kind() == Kind::Llama) {
            return self.leave_out("`logprobs` beside tools");
        }
        // With 0, `llama-server` gives none at all.
        extend(&mut self.settings, json!({"logprobs": true, "top_logprobs": top.max(1)}));
    }

    fn set_reasoning(&mut self) {
        let Some(reasoning) = self.request.reasoning else { return };
        let must_answer = self.kit.is_required || self.kit.format.is_some();
        let default = must_answer.then(|| DEFAULT_BUDGET.min(self.request.max_tokens / 2));
        match self.server.budget_field {
            Some(field) => extend(&mut self.settings, json!({field: reasoning.budget.or(default)})),
            None if reasoning.budget.is_some() => self.leave_out("a reasoning budget"),
            None => {}
        }
        if self.wants_extra_reasoning() && !self.cuts_the_answer() {
            self.leave_out("a token limit that spares reasoning");
        }
    }

    /// Stop strings are matched here, since a server would also match them in reasoning and calls,
    /// and may not say which it met. The usage of an answer that we end is the last running count.
    fn set_watching(&mut self) {
        let may_end_early = !self.request.stops.is_empty() || self.cuts_the_answer();
        match self.server.kind() {
            Kind::Llama => {
                let flags = json!({"return_progress": true, "timings_per_token": may_end_early});
                extend(&mut self.settings, flags);
            }
            _ if !may_end_early => {}
            Kind::Vllm | Kind::Sglang => {
                self.settings["stream_options"]["continuous_usage_stats"] = json!(true);
            }
            Kind::Other => {
                self.settings["stop"] = json!(self.request.stops);
                let warning =
                    "This upstream server does not say which stop string ended an answer.";
                self.warnings.push(warning.into());
            }
        }
    }

    fn leave_out(&mut self, what: &str) {
        self.warnings.push(format!("The upstream server does not take {what}, so it is left out."));
    }
}

/// As it was typed: 0.7, not 0.699999988079071.
fn decimal(value: Option<f32>) -> Option<f64> {
    value?.to_string().parse().ok()
}
