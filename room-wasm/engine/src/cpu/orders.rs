//! How a team's leader has the other members repeat each call that is made of it.

use std::borrow::Cow;

use pooled_protocol::pass::Pick;
use pooled_protocol::problem::Problem;
use pooled_protocol::{decode, encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::CpuExecutor;
use super::team::{Board, Team};
use crate::graph::{
    Capacity, DraftStep, Executor, Graph, Input, Matrix, PageCopy, StateCopy, Step, Vector, Wanted,
};

#[derive(Serialize, Deserialize)]
pub enum Order<'a> {
    Rows(Matrix, usize, #[serde(with = "serde_bytes")] &'a [u8]),
    Vector(Vector, Cow<'a, [f32]>),
    Slots(usize),
    Checkpoints(usize),
    Step(StepOrder<'a>),
    Draft { pos: usize, rejected: usize, token: u32, picks: Cow<'a, [Pick]> },
}

/// A [`Step`] that can own its lists.
#[derive(Serialize, Deserialize)]
pub struct StepOrder<'a> {
    pos: usize,
    rejected: usize,
    drafts: usize,
    copies: Cow<'a, [PageCopy]>,
    state_copies: Cow<'a, [StateCopy]>,
    input: InputOrder<'a>,
    want: WantOrder<'a>,
}

#[derive(Serialize, Deserialize)]
enum InputOrder<'a> {
    Tokens(Cow<'a, [u32]>),
    Rows(Cow<'a, [f32]>),
    HeadRows(Cow<'a, [f32]>),
    Returned(Cow<'a, [f32]>, Cow<'a, [u32]>),
}

#[derive(Serialize, Deserialize)]
enum WantOrder<'a> {
    Nothing,
    Logits,
    Tokens(Cow<'a, [Pick]>),
}

/// The life of a member that does not lead. It ends with the team.
pub async fn follow(board: Box<dyn Board>) -> Result<(), Problem> {
    let team = Team::new(board);
    let (graph, capacity): (Graph, Capacity) = read(&team.hear()?);
    let mut executor = team.agree(CpuExecutor::member(&graph, capacity, &team))?;
    loop {
        let letter = team.hear()?;
        // The leader meets the same problems, and reports them.
        _ = match decode(&letter).expect("members are of one build") {
            Order::Rows(matrix, first, bytes) => executor.write_rows(matrix, first, bytes).await,
            Order::Vector(vector, values) => {
                executor.write_vector(vector, &values);
                Ok(())
            }
            Order::Slots(count) => executor.allocate_slots(count).await,
            Order::Checkpoints(count) => executor.allocate_checkpoints(count).await,
            Order::Step(order) => executor.step(order.step()).await.map(drop),
            Order::Draft { pos, rejected, token, picks } => {
                executor.draft(DraftStep { pos, rejected, token, picks: &picks }).await.map(drop)
            }
        };
    }
}

impl Team {
    /// Does nothing in a member that does not lead. A failure shows in [`Self::health`].
    pub fn tell(&self, order: &impl Serialize) {
        if self.index() == 0 && self.members() > 1 {
            _ = self.exchange(|letter| *letter = encode(order), |_| ());
        }
    }

    fn hear(&self) -> Result<Vec<u8>, Problem> {
        self.exchange(|_| (), |mail| mail[0].clone())
    }

    /// Fails in every member if it has failed in one.
    pub fn agree<T>(&self, result: Result<T, Problem>) -> Result<T, Problem> {
        if self.members() > 1 {
            let write = |letter: &mut Vec<u8>| *letter = encode(&result.as_ref().err());
            let first = |mail: &[Vec<u8>]| mail.iter().find_map(|letter| read(letter));
            self.exchange(write, first)?.map_or(Ok(()), Err::<(), Problem>)?;
        }
        result
    }
}

fn read<T: DeserializeOwned>(letter: &[u8]) -> T {
    decode(letter).expect("members are of one build")
}

impl<'a> From<Step<'a>> for Order<'a> {
    fn from(Step { pos, rejected, drafts, copies, state_copies, input, want }: Step<'a>) -> Self {
        let input = match input {
            Input::Tokens(tokens) => InputOrder::Tokens(tokens.into()),
            Input::Rows(values) => InputOrder::Rows(values.into()),
            Input::HeadRows(values) => InputOrder::HeadRows(values.into()),
            Input::Returned { rows, tokens } => InputOrder::Returned(rows.into(), tokens.into()),
        };
        let want = match want {
            Wanted::Nothing | Wanted::Rows => WantOrder::Nothing,
            Wanted::Logits => WantOrder::Logits,
            Wanted::Tokens { picks, .. } => WantOrder::Tokens(picks.into()),
        };
        let (copies, state_copies) = (copies.into(), state_copies.into());
        Self::Step(StepOrder { pos, rejected, drafts, copies, state_copies, input, want })
    }
}

impl<'a> From<DraftStep<'a>> for Order<'a> {
    fn from(DraftStep { pos, rejected, token, picks }: DraftStep<'a>) -> Self {
        Self::Draft { pos, rejected, token, picks: picks.into() }
    }
}

impl StepOrder<'_> {
    fn step(&self) -> Step<'_> {
        let input = match &self.input {
            InputOrder::Tokens(tokens) => Input::Tokens(tokens),
            InputOrder::Rows(values) => Input::Rows(values),
            InputOrder::HeadRows(values) => Input::HeadRows(values),
            InputOrder::Returned(rows, tokens) => Input::Returned { rows, tokens },
        };
        let want = match &self.want {
            WantOrder::Nothing => Wanted::Nothing,
            WantOrder::Logits => Wanted::Logits,
            WantOrder::Tokens(picks) => Wanted::Tokens { picks, ahead: false },
        };
        let Self { pos, rejected, drafts, ref copies, ref state_copies, .. } = *self;
        Step { pos, rejected, drafts, copies, state_copies, input, want }
    }
}
