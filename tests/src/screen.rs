//! A command in a real terminal.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::{Home, patiently};

pub struct Screen {
    terminal: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Screen {
    /// `rest` follows `pooled` on a shell's line.
    pub fn of(home: &Home, rest: &str) -> Self {
        let terminal = home.in_terminal(rest).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut terminal = terminal.expect("`script` is installed");
        Self { lines: BufReader::new(terminal.stdout.take().unwrap()).lines(), terminal }
    }

    /// The next one that has these words.
    pub async fn line_with(&mut self, words: &str) -> String {
        loop {
            let line = patiently(words, self.lines.next_line()).await.unwrap().expect("it runs");
            if line.contains(words) {
                return line.trim().into();
            }
        }
    }

    pub async fn enter(&mut self, line: &str) {
        let keys = self.terminal.stdin.as_mut().unwrap();
        keys.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }
}
