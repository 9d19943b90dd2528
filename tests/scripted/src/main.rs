//! `pooled`, but the model says what `POOLED_SCRIPT` has it say: a JSON object of cues and answers.
//! The cue that stands last in a prompt decides. All else is real: template, grammar, engine, cache.
//!
//! With no script the engine is left out and every token is `a`, which shows what the rest costs.

mod stage;

use std::process::ExitCode;

use pooled::Computer;
use pooled_generate::Vocabulary;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pass::Stage;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::Progress;
use pooled_room::budget::Limit;
use pooled_room::loading::Machine;

use crate::stage::{Script, ScriptedStage};

struct Scripted(Option<Script>);

fn main() -> ExitCode {
    let script = std::env::var("POOLED_SCRIPT").ok();
    pooled::main(Scripted(script.map(|json| serde_json::from_str(&json).expect("a script"))))
}

impl Machine for Scripted {
    type Files = <Computer as Machine>::Files;

    async fn obtain(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(Self::Files, Option<String>), Problem> {
        Computer.obtain(options, limit, progress).await
    }

    fn cpu_gb(&self) -> f32 {
        Computer.cpu_gb()
    }

    async fn breathe(&self) {}

    fn stage(&self, ring: impl Stage, vocabulary: Vocabulary) -> impl Stage {
        ScriptedStage::new(ring, vocabulary, self.0.clone())
    }
}
