//! What the commands print: lines for a person, or with `--json-log` objects for a program.

use std::io::Write;
use std::sync::{Arc, Mutex};

use indicatif::{ProgressBar, ProgressStyle};
use pooled_protocol::problem::Problem;
use pooled_protocol::view::{Phase, Progress};
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use serde_json::{Value, json};
use tracing::Level;

use crate::cli::OutputArgs;

#[derive(Clone)]
pub struct Console {
    json: bool,
    quiet: bool,
    bar: Arc<Mutex<Option<LastLine>>>,
}

/// The line that is drawn over and over: a phase's progress, or with none a status.
type LastLine = (Option<Phase>, ProgressBar);

impl Console {
    pub fn start(args: &OutputArgs) -> Self {
        let level = if args.quiet { Level::ERROR } else { Level::INFO };
        let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
        if args.json_log {
            log.json().flatten_event(true).init();
        } else {
            log.without_time().with_writer(std::io::stderr).init();
        }
        Self { json: args.json_log, quiet: args.quiet, bar: Arc::default() }
    }

    /// One piece of news in both its forms. `event` is an object with an `event` field.
    pub fn tell(&self, event: Value, text: &str) {
        if self.json {
            self.print(event);
        } else {
            self.say(text);
        }
    }

    /// For a program only.
    pub fn log(&self, event: Value) {
        if self.json {
            self.print(event);
        }
    }

    /// For a person only. It may hold a peer's words, so it cannot steer the terminal.
    pub fn say(&self, text: &str) {
        if !self.json && !self.quiet {
            self.print(plain(text));
        }
    }

    /// For a question or for trouble, which `--quiet` does not silence.
    pub fn alert(&self, text: &str) {
        self.clear();
        eprintln!("{}", plain(text));
    }

    /// What the command was run for, which `--quiet` does not silence.
    pub fn conclude(&self, event: Value, text: &str) {
        if self.json { self.print(event) } else { self.print(text) }
    }

    fn print(&self, line: impl ToString) {
        self.clear();
        // A reader that has gone is no reason to stop serving.
        _ = writeln!(std::io::stdout(), "{}", line.to_string());
    }

    pub fn problem(&self, problem: &Problem) {
        let event =
            json!({"event": "problem", "code": problem.code.name(), "message": problem.message});
        if self.json { self.print(event) } else { self.alert(&problem.message) }
    }

    pub fn lobby(&self, digits: u32) {
        let text = format!("Waiting to be let in. The host sees the digits {digits:06}.");
        self.tell(json!({"event": "lobby", "digits": digits}), &text);
    }

    pub fn resumed(&self) {
        self.tell(json!({"event": "resumed"}), "The connection is back.");
    }

    pub fn fail(&self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        if self.json {
            let code = error.downcast_ref::<Problem>().map(|problem| problem.code.name());
            self.print(json!({"event": "error", "code": code, "message": message}));
        }
        self.alert(&format!("error: {message}"));
    }

    pub fn qr_code(&self, link: &str) {
        if let Ok(code) = QrCode::with_error_correction_level(link, qrcode::EcLevel::L) {
            // Terminals are mostly dark, so the ink is what stays unlit.
            let mut drawing = code.render::<Dense1x2>();
            self.say(&drawing.dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build());
        }
    }

    pub fn progress(&self, Progress { phase, done, total }: Progress) {
        if total > 0 {
            self.draw(Some(phase), || bar(phase, done, total), |bar| bar.set_position(done));
        }
    }

    /// Takes the place of the last one, and is shown only in a terminal.
    pub fn status(&self, text: &str) {
        let style = || ProgressStyle::with_template("{wide_msg}").expect("the layout is valid");
        let line = || ProgressBar::no_length().with_style(style());
        self.draw(None, line, |line| line.set_message(plain(text)));
    }

    fn draw(
        &self,
        phase: Option<Phase>,
        make: impl FnOnce() -> ProgressBar,
        update: impl FnOnce(&ProgressBar),
    ) {
        if self.json || self.quiet {
            return;
        }
        let mut shown = self.bar.lock().expect("drawing does not panic");
        if let Some((_, old)) = shown.take_if(|(its_phase, _)| *its_phase != phase) {
            old.finish_and_clear();
        }
        update(&shown.get_or_insert_with(|| (phase, make())).1);
    }

    /// Wipes the progress or the status.
    pub fn clear(&self) {
        if let Some((_, bar)) = self.bar.lock().expect("drawing does not panic").take() {
            bar.finish_and_clear();
        }
    }
}

fn bar(phase: Phase, done: u64, total: u64) -> ProgressBar {
    let layout = "{prefix} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, \
                  {decimal_bytes_per_sec}, {eta} left";
    let style = ProgressStyle::with_template(layout).expect("the layout is valid");
    let bar = ProgressBar::new(total).with_style(style).with_prefix(format!("{phase:?}"));
    // What a resumed download starts with did not come at any rate.
    bar.set_position(done);
    bar.reset_eta();
    bar
}

pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
