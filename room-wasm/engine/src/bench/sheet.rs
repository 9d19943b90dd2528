//! A report as tables, the same in a terminal and in a page.

use pooled_protocol::options::ModelOptions;
use pooled_protocol::tab::{BenchSheet, BenchSizes, Table};

use super::{BenchReport, GpuFigures, KernelFigures, Profile, Profiles};

/// For a figure that is not known.
const NONE: &str = "–";

impl BenchReport {
    pub fn sheet(&self, options: &ModelOptions) -> BenchSheet {
        let BenchSizes { prompt, decode, depth } = self.sizes;
        let mut rows = vec![
            ("Model", options.model.id()),
            ("Tokens", format!("{prompt} prompt, {decode} decoded, {depth} cached first")),
            ("Adapter", self.adapter.clone()),
        ];
        rows.extend(self.threads.map(|threads| ("Threads", threads.to_string())));
        rows.push(("Prefill", format!("{:.1} tok/s", self.prefill_tok_s)));
        rows.push(("Decode", format!("{:.1} tok/s", self.decode_tok_s)));
        rows.extend(self.gpu.iter().flat_map(gpu_rows));
        let rows = rows.into_iter().map(|(label, value)| vec![label.into(), value]).collect();
        let mut tables = vec![table("Speed", &["Measure", "Value"], rows)];
        tables.extend(self.gpu.iter().flat_map(|gpu| gpu.profiles.tables()));
        BenchSheet { markdown: markdown(&tables), tables }
    }
}

fn gpu_rows(gpu: &GpuFigures) -> Vec<(&'static str, String)> {
    let share = |device: Option<f64>, wall: f64| match device {
        Some(device) => format!("{} by device time, {} by wall", percent(device), percent(wall)),
        None => format!("{} by wall time", percent(wall)),
    };
    let Profiles { decode_profile, prefill_profile } = &gpu.profiles;
    let device_time = match prefill_profile.device_tok_s().zip(decode_profile.device_tok_s()) {
        Some((prefill, decode)) => format!("prefill {prefill:.1}, decode {decode:.1} tok/s"),
        None => "unknown: this adapter has no timestamps".into(),
    };
    let f16 = gpu.f16_gflop_s.map_or(String::new(), |rate| format!(", {rate:.0} in f16"));
    vec![
        ("By device time", device_time),
        ("Read bandwidth", format!("{:.1} GB/s", gpu.read_gb_s)),
        ("Decode's share of it", share(gpu.device_bandwidth_fraction, gpu.bandwidth_fraction)),
        ("Plain FMA rate", format!("{:.0} GFLOP/s in f32{f16}", gpu.f32_gflop_s)),
        ("Prefill's share of it", share(gpu.device_fma_fraction, gpu.fma_fraction)),
        ("Dispatches a token", mean(gpu.dispatches_per_token)),
        ("Submits a token", mean(gpu.submits_per_token)),
        ("Bytes read back a token", mean(gpu.readback_bytes_per_token)),
        ("New buffers a token", mean(gpu.new_buffers_per_token)),
        ("New bind groups a token", mean(gpu.new_bind_groups_per_token)),
    ]
}

impl Profiles {
    pub fn tables(&self) -> [Table; 2] {
        let prefill = format!("Prefill of {} tokens", self.prefill_profile.tokens);
        [
            kernels("Decode of one token", &self.decode_profile),
            kernels(&prefill, &self.prefill_profile),
        ]
    }
}

/// The slowest first, or where there are no times the one that moves most.
fn kernels(title: &str, profile: &Profile) -> Table {
    let (mut kernels, total) = (profile.kernels.clone(), profile.total());
    let weight = |kernel: &KernelFigures| kernel.device_ms.or(kernel.moved_bytes).unwrap_or(0.0);
    kernels.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    let all =
        ["Kernel", "Dispatches", "Moved, MB", "Least, MB", "Ratio", "Time, ms", "GB/s", "GFLOP/s"];
    let columns = if total.device_ms.is_some() { &all[..] } else { &all[..5] };
    let row = |kernel: &KernelFigures| {
        let &KernelFigures { device_ms, moved_bytes, least_bytes, flops, .. } = kernel;
        let figures = [
            ratio(moved_bytes, Some(1e6)),
            ratio(least_bytes, Some(1e6)),
            ratio(moved_bytes, least_bytes),
            device_ms,
            ratio(least_bytes, device_ms).map(|rate| rate / 1e6),
            ratio(flops, device_ms).map(|rate| rate / 1e6),
        ];
        let figures = figures.map(|figure| figure.map_or(NONE.into(), rounded));
        let cells = [kernel.kernel.clone(), mean(kernel.dispatches)].into_iter().chain(figures);
        cells.take(columns.len()).collect()
    };
    table(title, columns, kernels.iter().chain([&total]).map(row).collect())
}

fn ratio(over: Option<f64>, under: Option<f64>) -> Option<f64> {
    Some(over? / under?).filter(|ratio| ratio.is_normal())
}

/// To three figures or the whole number, and to no more than three decimals.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

fn mean(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn table(title: &str, columns: &[&str], rows: Vec<Vec<String>>) -> Table {
    Table { title: title.into(), columns: columns.iter().map(|&name| name.into()).collect(), rows }
}

/// With the columns lined up, so that it also reads well as it is.
pub fn markdown(tables: &[Table]) -> String {
    let one = |Table { title, columns, rows }: &Table| {
        let escaped = |row: &Vec<String>| row.iter().map(|cell| cell.replace('|', r"\|")).collect();
        let mut lines: Vec<Vec<String>> = [columns].into_iter().chain(rows).map(escaped).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..columns.len()).filter_map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let line = |cells: &Vec<String>| {
            let padded =
                cells.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
            padded.collect::<String>() + "|\n"
        };
        format!("**{title}**\n\n{}", lines.iter().map(line).collect::<String>())
    };
    tables.iter().map(one).collect::<Vec<_>>().join("\n")
}
