//! What it costs to return to a conversation: reading it again, against a swap through the slots.

use std::time::{Duration, Instant};

use anyhow::Context;
use futures::executor::block_on;
use pooled_engine::fixtures::Files;
use pooled_engine::{Device, LoadedStage, Model, StagePlan};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::{CacheOp, PAGE, Pass, Rows, Stage, Want};

const TOKENS: u32 = 4000;
const PAGES: u32 = TOKENS.div_ceil(PAGE);

fn main() -> anyhow::Result<()> {
    let folder = std::env::var("POOLED_TEST_MODEL").context("set POOLED_TEST_MODEL")?;
    let files = Files::copy_of(folder.as_ref())?;
    let model = block_on(Model::open(&files, Quant::Q8_0))?;
    let plan = StagePlan::whole(&model, PAGES * PAGE);
    let mut stage = block_on(LoadedStage::load(&model, &files, &plan, &Device::Cpu, |_, _| {}))?;
    block_on(stage.allocate_slots(2 * PAGES))?;

    let mut reading = Duration::ZERO;
    for pos in (0..TOKENS).step_by(stage.max_rows() as usize) {
        let rows = stage.max_rows().min(TOKENS - pos);
        reading += time(&mut stage, Vec::new(), pos, rows)?;
    }
    println!("Reading {TOKENS} tokens: {reading:.1?}");

    let saves = (0..PAGES).map(|page| CacheOp::Save { page, slot: page }).collect();
    println!(
        "A token after saving to untouched slots: {:.1?}",
        time(&mut stage, saves, TOKENS, 1)?
    );
    let swap = (0..PAGES).flat_map(|page| {
        [CacheOp::Save { page, slot: PAGES + page }, CacheOp::Restore { page, slot: page }]
    });
    for (what, ops) in [("after a swap", swap.collect()), ("alone", Vec::new())] {
        let times = (0..5).map(|_| time(&mut stage, ops.clone(), TOKENS, 1));
        let best = times.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or_default();
        println!("A token {what}, best of five: {best:.1?}");
    }
    Ok(())
}

fn time(
    stage: &mut LoadedStage,
    mut ops: Vec<CacheOp>,
    pos: u32,
    rows: u32,
) -> anyhow::Result<Duration> {
    ops.push(CacheOp::RollBack(pos));
    let rows = Rows::Tokens((pos..pos + rows).collect());
    let start = Instant::now();
    block_on(stage.run(Pass { pos, ops, rows, want: Want::Nothing }))?;
    Ok(start.elapsed())
}
