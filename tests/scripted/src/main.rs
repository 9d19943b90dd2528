//! `pooled`, but the model says what `POOLED_SCRIPT` has it say: a JSON object of cues and answers.
//! The cue that stands last in a prompt decides. All else is real: template, grammar, engine, cache.
//!
//! With no script the engine is left out and every token is `a`, which shows what the rest costs.
//! With `POOLED_LAYER_MICROS` a row takes that long in each layer, as on a device of that speed.

mod stage;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use pooled::Computer;
use pooled_engine::LoadedStage;
use pooled_generate::Vocabulary;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pass::{Outcome, Pass, Stage};
use pooled_protocol::problem::Problem;
use pooled_protocol::view::Progress;
use pooled_protocol::weights::Provenance;
use pooled_room::budget::Limit;
use pooled_room::loading::Machine;

use crate::stage::{Script, ScriptedStage};

struct Scripted {
    script: Option<Script>,
    layer_time: Duration,
}

fn main() -> ExitCode {
    let script = std::env::var("POOLED_SCRIPT").ok();
    let micros = std::env::var("POOLED_LAYER_MICROS").map_or(0, |it| it.parse().expect("a number"));
    pooled::main(Scripted {
        script: script.map(|json| serde_json::from_str(&json).expect("a script")),
        layer_time: Duration::from_micros(micros),
    })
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

    fn provenance(&self, files: &Self::Files) -> Provenance {
        Computer.provenance(files)
    }

    fn cpu_gb(&self) -> f32 {
        Computer.cpu_gb()
    }

    async fn breathe(&self) {}

    async fn run(&self, layers: &mut LoadedStage, pass: Pass) -> Result<Outcome, Problem> {
        let work = pass.rows.count() * layers.plan().layers.len() as u32;
        let due = Instant::now() + work * self.layer_time;
        let outcome = layers.run(pass).await;
        // It blocks its thread, as computing does.
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        outcome
    }

    fn stage(&self, ring: impl Stage, vocabulary: Vocabulary) -> impl Stage {
        ScriptedStage::new(ring, vocabulary, self.script.clone())
    }
}
