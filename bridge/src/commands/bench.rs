//! `pooled bench`

use anyhow::Result;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::tab::BenchSizes;
use pooled_protocol::view::{Phase, Progress};
use pooled_room::bench::sheet::markdown;
use pooled_room::bench::targets::{STAND_IN, TRIALS, Trial, verdict_table};
use pooled_room::bench::{BenchReport, Gpu, dry_run};
use pooled_room::loading::measure;
use serde_json::{Value, json};

use crate::cli::{BenchArgs, Misuse};
use crate::console::Console;
use crate::native::Computer;

pub async fn run(args: BenchArgs, console: &Console) -> Result<()> {
    let sizes = BenchSizes { prompt: args.prompt, decode: args.decode, depth: args.depth };
    let (options, output) = (args.model.options(), Output { console, json: args.json });
    let progress = |now| console.progress(now);
    if args.targets {
        targets(&chosen_trials(args.model.model.as_ref())?, &output).await?;
    } else if args.dry_run {
        let profiles = dry_run(&shapes_of(&options.model), options.quant, sizes).await?;
        let figures = of_model(&options, [json!(sizes), json!(profiles)]);
        output.print(figures, &markdown(&profiles.tables()));
    } else {
        output.report(&options, &measure(&Computer, &options, sizes, &progress).await?);
    }
    Ok(())
}

/// Where only shapes are used, `synthetic:` goes without saying.
fn shapes_of(model: &ModelName) -> String {
    model.to_string().trim_start_matches("synthetic:").into()
}

fn chosen_trials(model: Option<&ModelName>) -> Result<Vec<Trial>, Misuse> {
    let Some(name) = model.map(shapes_of) else { return Ok(TRIALS.into()) };
    let trial = TRIALS.into_iter().find(|trial| trial.model.eq_ignore_ascii_case(&name));
    trial.map(|trial| vec![trial]).ok_or_else(|| {
        let ids = TRIALS.map(|trial| trial.model).join(", ");
        Misuse(format!(
            "`--targets` has none for {name}: leave `--model` out, or use one of {ids}."
        ))
    })
}

/// Prints each trial as it ends, so that a run which is cut short loses only the rest.
async fn targets(trials: &[Trial], output: &Output<'_>) -> Result<()> {
    let is_software = Gpu::open().await?.is_software();
    if is_software {
        output.console.alert("This adapter is software, so a small model only rehearses the run.");
        output.trial(STAND_IN).await?;
    }
    let mut verdicts = Vec::new();
    for &trial in trials {
        let outcome = match is_software {
            true => Err("the adapter is software".into()),
            false => output.trial(trial).await.map_err(|error| error.to_string()),
        };
        let own = trial.verdicts(outcome.as_deref().map_err(String::as_str));
        if !is_software && trials.len() > 1 {
            output.print(json!({"targets": own}), &markdown(&[verdict_table(&own)]));
        }
        verdicts.extend(own);
    }
    output.print(json!({"targets": verdicts}), &markdown(&[verdict_table(&verdicts)]));
    Ok(())
}

struct Output<'a> {
    console: &'a Console,
    json: bool,
}

impl Output<'_> {
    /// On a device of its own, so that a model which does not fit spoils no other.
    async fn trial(&self, trial: Trial) -> Result<Vec<BenchReport>> {
        let progress =
            |done, total| self.console.progress(Progress { phase: Phase::Loading, done, total });
        let reports = trial.run(&Gpu::open().await?, progress).await?;
        let options = ModelOptions::new(ModelName::Path(format!("synthetic:{}", trial.model)));
        reports.iter().for_each(|report| self.report(&options, report));
        Ok(reports)
    }

    fn report(&self, options: &ModelOptions, report: &BenchReport) {
        self.print(of_model(options, [json!(report)]), &report.sheet(options).markdown);
    }

    fn print(&self, figures: Value, tables: &str) {
        let text = if self.json { figures.to_string() } else { tables.into() };
        self.console.conclude(figures, &text);
    }
}

/// One object with the model's name and the fields of all `parts`.
fn of_model<const N: usize>(options: &ModelOptions, parts: [Value; N]) -> Value {
    let fields = parts.iter().filter_map(Value::as_object).flat_map(Clone::clone);
    [("model".into(), json!(options.model.id()))].into_iter().chain(fields).collect()
}
