//! Times loading, preparing and the generator's own work on a token.
//!
//! `POOLED_TEST_MODEL` names a folder with `tokenizer.json` and `tokenizer_config.json`.

mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use pooled_generate::{Generator, Prompter};
use pooled_protocol::options::Speculate;
use pooled_protocol::pass::{Outcome, Pass, Picked, Stage, Want};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::Request;

use self::support::{ASKER, Deaf, ask, assets};

const RUNS: usize = 3;
const SIZES: [usize; 3] = [1_000, 400_000, 1_500_000];

fn main() {
    let assets = assets();
    let load = || Prompter::new(&assets, Default::default(), u32::MAX).unwrap();
    println!("check_assets {:.1?}", best(|| Prompter::check_assets(&assets).unwrap()));
    println!("new          {:.1?}", best(load));
    let prompter = load();
    time_prepare(&prompter);
    time_generate(&prompter);
}

fn time_prepare(prompter: &Prompter) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut drawn = |from: std::ops::RangeInclusive<char>| -> String {
        (0..SIZES[2]).map(|_| random.char(from.clone())).collect()
    };
    let texts = [
        ("code", include_str!("../src/generator.rs").into()),
        ("one letter", "a".into()),
        ("spaces", " ".into()),
        ("digits", "1".into()),
        ("markers", "<|im_end|>".into()),
        ("combining marks", "\u{301}\u{323}".into()),
        ("random letters", drawn('a'..='z')),
        ("random Chinese", drawn('一'..='龥')),
    ];
    println!("prepare, for {SIZES:?} characters");
    for (name, text) in texts {
        let times = SIZES.map(|size| {
            // Each run has its own length, or the tokenizer would remember a text that is one word.
            let cut = |run| ask(text.chars().cycle().take(size - run).collect());
            let requests: Vec<_> = (0..RUNS).map(cut).collect();
            let mut requests = requests.iter();
            best(|| prompter.prepare(requests.next().unwrap(), ASKER).unwrap())
        });
        println!("  {name:16}{times:.1?}");
    }
}

fn time_generate(prompter: &Prompter) {
    let mut demanding = ask("hi".into());
    demanding.stops = vec!["\nUser:".into(), "</answer>".into()];
    demanding.sampling.presence_penalty = Some(1.5);
    println!("generate, a token, over 1000 and 16000 tokens");
    for (name, request) in [("defaults", ask("hi".into())), ("stops, penalty", demanding)] {
        let mut generator =
            Generator::new(Instantly, prompter.vocabulary(), u32::MAX, Speculate::Off);
        let times = [1_000, 16_000].map(|max_tokens| {
            let job = prompter.prepare(&Request { max_tokens, ..request.clone() }, ASKER).unwrap();
            best(|| futures::executor::block_on(generator.generate(job.clone(), &mut Deaf)))
                / max_tokens
        });
        println!("  {name:16}{times:.1?}");
    }
}

fn best<T>(mut work: impl FnMut() -> T) -> Duration {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    (0..RUNS).map(once).min().unwrap()
}

/// A stage that takes no time, and picks among 2000 ordinary tokens.
struct Instantly;

impl Stage for Instantly {
    fn max_rows(&self) -> u32 {
        512
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let Want::Tokens { picks, .. } = black_box(pass).want else { return Ok(Outcome::Cached) };
        let token = 300 + (picks[0].random % 2000) as u32;
        Ok(Outcome::Tokens(vec![Picked { token, logprobs: None }]))
    }
}
