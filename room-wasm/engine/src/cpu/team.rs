//! Executors that share no memory and run one graph together, as a tab's Workers must.
//!
//! Every member takes every step, and holds all the step's activations. Of the weights, the caches
//! and the recurrent state each holds a share. An operation fills the parts of its result that come
//! from that share, and the members then swap their parts. No sum is split between members in a way
//! that depends on their number, so neither does any result.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use futures::future::LocalBoxFuture;
use pooled_protocol::problem::Problem;

use super::window::Window;

/// One member's way to the others. Member 0 leads, and dropping its board ends the others.
pub trait Board: Send {
    fn index(&self) -> usize;

    fn members(&self) -> usize;

    /// `mail` has a letter for each member. Sends this member's, and fills in the others' once they
    /// have sent theirs. Fails if a member has stopped.
    fn exchange(&mut self, mail: &mut [Vec<u8>]) -> Result<(), Problem>;
}

/// Starts a team of up to so many, whose other members call [`super::follow`].
pub type Recruit = fn(usize) -> LocalBoxFuture<'static, Box<dyn Board>>;

#[derive(Clone)]
pub struct Team {
    index: usize,
    members: usize,
    post: Option<Arc<Mutex<Post>>>,
}

struct Post {
    board: Box<dyn Board>,
    mail: Vec<Vec<u8>>,
    /// After a failure nothing more is exchanged, and results mean nothing.
    health: Result<(), Problem>,
}

impl Team {
    pub const ALONE: Self = Self { index: 0, members: 1, post: None };

    pub fn new(board: Box<dyn Board>) -> Self {
        let (index, members) = (board.index(), board.members());
        let post = Post { board, mail: vec![Vec::new(); members], health: Ok(()) };
        Self { index, members, post: Some(Arc::new(Mutex::new(post))) }
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn members(&self) -> usize {
        self.members
    }

    /// How many ways a KV head's segments are dealt out. It shapes a sum, so it is the same in a
    /// tab with any number of Workers.
    pub fn stripes(&self) -> usize {
        if cfg!(target_arch = "wasm32") || self.post.is_some() { 4 } else { 1 }
    }

    /// This member's run of `count` things.
    pub fn share(&self, count: usize) -> Range<usize> {
        let first = |member: usize| (member * count).div_ceil(self.members);
        first(self.index)..first(self.index + 1)
    }

    /// Whose [`Self::share`] holds the thing.
    pub fn owner(&self, thing: usize, count: usize) -> usize {
        thing * self.members / count
    }

    /// Sends what `write` appends, and gives `read` every member's letter.
    pub fn exchange<T>(
        &self,
        write: impl FnOnce(&mut Vec<u8>),
        read: impl FnOnce(&[Vec<u8>]) -> T,
    ) -> Result<T, Problem> {
        let Post { board, mail, health } = &mut *self.post().expect("a team has a board");
        health.clone()?;
        mail[self.index].clear();
        write(&mut mail[self.index]);
        *health = board.exchange(mail);
        health.clone().map(|()| read(mail))
    }

    pub fn health(&self) -> Result<(), Problem> {
        self.post().map_or(Ok(()), |post| post.health.clone())
    }

    /// Like [`Window::in_parallel`], with each part filled by its `owner` alone.
    pub fn fill<T: Pod + Send>(
        &self,
        mut window: Window<T>,
        part: [usize; 2],
        owner: impl Fn([usize; 2]) -> usize + Sync,
        fill: impl Fn([usize; 2], Window<T>) + Sync,
    ) {
        window.band(0..window.rows()).in_parallel(part, |at, part| {
            if self.members == 1 || owner(at) == self.index {
                fill(at, part);
            }
        });
        self.gather(window, part, owner);
    }

    /// Brings in the other members' parts of `window`, which are `[rows, columns]` large and named
    /// by their first row and column.
    pub fn gather<T: Pod + Send>(
        &self,
        window: Window<T>,
        [rows, columns]: [usize; 2],
        owner: impl Fn([usize; 2]) -> usize,
    ) {
        if self.members == 1 || window.rows() == 0 {
            return;
        }
        let mut runs: Vec<Run> = Vec::new();
        for row in (0..window.rows()).step_by(rows) {
            for column in (0..window.columns()).step_by(columns) {
                let (owner, end) = (owner([row, column]), window.columns().min(column + columns));
                match runs.last_mut() {
                    Some(last) if column > 0 && last.owner == owner => last.columns.end = end,
                    _ => {
                        let rows = row..window.rows().min(row + rows);
                        runs.push(Run { owner, rows, columns: column..end });
                    }
                }
            }
        }
        self.swap(window, &runs);
    }

    fn swap<T: Pod + Send>(&self, window: Window<T>, runs: &[Run]) {
        let window = std::cell::RefCell::new(window);
        let visit = |member: usize, visit: &mut dyn FnMut(&mut [T])| {
            for Run { rows, columns, .. } in runs.iter().filter(|run| run.owner == member) {
                rows.clone()
                    .for_each(|row| visit(&mut window.borrow_mut().row(row)[columns.clone()]));
            }
        };
        let write = |letter: &mut Vec<u8>| {
            visit(self.index, &mut |items| letter.extend_from_slice(cast_slice(items)));
        };
        let read = |mail: &[Vec<u8>]| {
            for member in (0..self.members).filter(|&member| member != self.index) {
                let mut letter = &mail[member][..];
                visit(member, &mut |items| {
                    let bytes =
                        letter.split_off(..size_of_val(items)).expect("members keep in step");
                    cast_slice_mut(items).copy_from_slice(bytes);
                });
            }
        };
        // The step reports a failure when it ends.
        _ = self.exchange(write, read);
    }

    fn post(&self) -> Option<MutexGuard<'_, Post>> {
        self.post.as_ref().map(|post| post.lock().expect("no exchange has panicked"))
    }
}

/// Neighbouring parts that have one owner.
struct Run {
    owner: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}
