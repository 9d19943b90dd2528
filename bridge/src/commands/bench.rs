//! `pooled bench`

use anyhow::Result;
use pooled_protocol::tab::{BenchReport, BenchSizes};
use pooled_room::loading::measure;
use serde_json::{Map, Value, json};

use crate::cli::BenchArgs;
use crate::console::Console;
use crate::native::Computer;

pub async fn run(args: BenchArgs, console: &Console) -> Result<()> {
    let sizes = BenchSizes { prompt: args.prompt, decode: args.decode, depth: args.depth };
    let options = args.model.options();
    let BenchReport { adapter, prefill_tok_s, decode_tok_s, gpu } =
        measure(&Computer, &options, sizes, &|now| console.progress(now)).await?;
    let speeds = json!({"prefill_tok_s": prefill_tok_s, "decode_tok_s": decode_tok_s});
    let parts = [
        json!({"model": options.model.id(), "adapter": adapter}),
        json!(sizes),
        speeds,
        json!(gpu),
    ];
    let figures: Map<_, _> =
        parts.iter().filter_map(Value::as_object).flat_map(Map::clone).collect();
    let text = if args.json { json!(figures).to_string() } else { table(&figures) };
    console.conclude(json!(figures), &text);
    Ok(())
}

fn table(figures: &Map<String, Value>) -> String {
    let row = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name:<26}{text}"),
        Value::Number(number) if number.is_f64() => {
            format!("{name:<26}{:.2}", number.as_f64().unwrap_or_default())
        }
        _ => format!("{name:<26}{value}"),
    };
    figures.iter().map(row).collect::<Vec<_>>().join("\n")
}
