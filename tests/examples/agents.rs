//! Drives Claude Code, Codex and opencode against a room whose model follows a script.
//!
//! The arguments are the folder of `run.sh`, which runs one agent once, and a small model with one of
//! Qwen's real tokenizers and templates. A third names one agent.

use std::{env, fs};

use pooled_tests::Home;
use serde_json::Value;
use tokio::process::Command;

const TASK: &str = "Mend the greeting in hello.txt.";
const DONE: &str = "The greeting is mended.";

struct Agent {
    name: &'static str,
    /// Its tool that runs a command, and that tool's argument.
    shell: [&'static str; 2],
    /// Its tools to read and edit, and their arguments: the path, the old text and the new.
    files: Option<[&'static str; 5]>,
    /// What it prints once it knows that the context is full.
    on_overflow: &'static str,
}

const AGENTS: [Agent; 3] = [
    Agent {
        name: "claude",
        shell: ["Bash", "command"],
        files: Some(["Read", "Edit", "file_path", "old_string", "new_string"]),
        on_overflow: "rompt is too long",
    },
    Agent {
        name: "codex",
        shell: ["exec_command", "cmd"],
        files: None,
        on_overflow: "ran out of room",
    },
    Agent {
        name: "opencode",
        shell: ["bash", "command"],
        files: Some(["read", "edit", "filePath", "oldString", "newString"]),
        on_overflow: "ContextOverflowError",
    },
];

#[tokio::main]
async fn main() {
    let args: Vec<_> = env::args().skip(1).collect();
    let [clients, model, only @ ..] = &args[..] else { panic!("usage: agents CLIENTS MODEL") };
    for agent in AGENTS.iter().filter(|agent| only.iter().all(|name| name == agent.name)) {
        let run = agent.run(clients, model, "32768").await;
        assert!(run.output.contains(DONE), "{} did not finish:\n{}", agent.name, run.output);
        assert_eq!(run.file, "Hello, world\n", "{}", run.output);
        let (seen, cached) = reuse(&run.turns);
        let share = 100.0 * cached as f64 / seen as f64;
        println!("{}: prompts and cached tokens {:?}, {share:.1}% reused", agent.name, run.turns);
        assert!(run.turns.len() >= 5 && share >= 95.0);

        let run = agent.run(clients, model, "4096").await;
        assert!(run.output.contains(agent.on_overflow), "{}:\n{}", agent.name, run.output);
        println!("{}: recognises an overflow", agent.name);
    }
}

struct Run {
    output: String,
    file: String,
    /// Prompt and cached tokens, without side requests such as a title.
    turns: Vec<(u64, u64)>,
}

impl Agent {
    /// Whatever `ctx` the room has, the agent is told 32768.
    async fn run(&self, clients: &str, model: &str, ctx: &str) -> Run {
        let work = tempfile::tempdir().unwrap();
        let file = work.path().join("hello.txt");
        fs::write(&file, "Helo, world\n").unwrap();
        let in_xml = String::from_utf8_lossy(&fs::read(model).unwrap()).contains("<function=");
        let home = Home::scripted(Some(self.script(file.to_str().unwrap(), in_xml)));
        let mut pooled = home.up("native", &["--model", model, "--ctx", ctx]).await;
        let api = pooled.api().when_reachable().await;

        let mut agent = Command::new(format!("{clients}/run.sh"));
        agent.args([self.name, &api.origin, TASK]).env("POOLED_WORKDIR", work.path());
        if ctx != "32768" {
            // An agent whose own prompt does not fit may compact without end.
            agent.env("POOLED_TIMEOUT", "45");
        }
        let output = agent.args(self.flags()).output().await.unwrap();
        let turn = |line: &Value| Some((line["prompt"].as_u64()?, line["cached"].as_u64()?));
        let mut turns: Vec<_> = pooled.drain().iter().filter_map(turn).collect();
        turns.retain(|(prompt, _)| *prompt > 2_000);
        let output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        Run { output, file: fs::read_to_string(file).unwrap(), turns }
    }

    fn flags(&self) -> &[&str] {
        if self.name == "opencode" { &["--format", "json"] } else { &[] }
    }

    /// Each answer holds the cue of the next.
    fn script(&self, file: &str, in_xml: bool) -> Value {
        let call = |name, arguments: &[(&str, &str)]| call(name, arguments, in_xml);
        let [shell, key] = self.shell;
        let run = |command| call(shell, &[(key, command)]);
        let (read, edit) = match self.files {
            Some([read, edit, path, old, new]) => (
                call(read, &[(path, file)]),
                call(edit, &[(path, file), (old, "Helo"), (new, "Hello")]),
            ),
            None => (run("cat hello.txt"), run("sed -i s/Helo/Hello/ hello.txt")),
        };
        let answers = [
            (
                TASK,
                format!(
                    "I will look around.{}{}",
                    run("ls"),
                    run("echo cue-one").replacen("\n\n", "\n", 1)
                ),
            ),
            ("cue-one", format!("Reading it, cue-two.{read}")),
            ("cue-two", format!("Editing it, cue-three.{edit}")),
            ("cue-three", format!("Checking it.{}", run("echo cue-four"))),
            ("cue-four", DONE.into()),
        ];
        let reasoning = if self.name == "claude" { "<think>\nOne step.\n</think>\n\n" } else { "" };
        answers.into_iter().map(|(cue, answer)| (cue, format!("{reasoning}{answer}"))).collect()
    }
}

/// As it follows text, in Qwen3.6's form or in Qwen3's.
fn call(name: &str, arguments: &[(&str, &str)], in_xml: bool) -> String {
    let arguments = arguments.iter();
    if in_xml {
        let parameters =
            arguments.map(|(key, value)| format!("<parameter={key}>\n{value}\n</parameter>\n"));
        let parameters: String = parameters.collect();
        format!("\n\n<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>")
    } else {
        let pairs: Vec<_> = arguments.map(|(key, value)| format!("{key:?}: {value:?}")).collect();
        let pairs = pairs.join(", ");
        format!("\n<tool_call>\n{{\"name\": {name:?}, \"arguments\": {{{pairs}}}}}\n</tool_call>")
    }
}

/// Of the prompt tokens that the room had seen before, how many came from its cache.
fn reuse(turns: &[(u64, u64)]) -> (u64, u64) {
    let pairs = turns.windows(2).map(|pair| (pair[0].0, pair[1].1.min(pair[0].0)));
    pairs.fold((0, 0), |sum, (seen, cached)| (sum.0 + seen, sum.1 + cached))
}
