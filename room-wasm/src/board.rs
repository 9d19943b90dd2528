//! Where the Workers of a CPU team swap letters: a `SharedArrayBuffer`.
//!
//! Each member counts the rounds that it has posted, and has two boxes, which it fills in turn. It
//! comes back to a box only after everyone has posted the round in between, and so has read it.

use std::sync::OnceLock;
use std::time::Duration;

use js_sys::{Atomics, Int32Array, SharedArrayBuffer, Uint8Array};
use pooled_protocol::problem::{Code, Problem};
use pooled_room::cpu::Board;
use web_time::Instant;

use crate::port::Child;

/// A longer letter takes several rounds.
const BOX_BYTES: u32 = 512 << 10;
/// A member's round, and the bytes that were left of the letter in each box, apart from the other
/// members' in the processor's cache.
const HEADER_WORDS: u32 = 32;
/// In place of those bytes, once a member has left.
const GONE: i32 = -1;
/// For the leader to give a member up. They are counted, so a machine's sleep is at most one.
const SILENT_SECONDS: u32 = 60;

/// The longest that a member spins before it sleeps. Waking takes longer than most waits.
const SPIN: Duration = Duration::from_millis(1);
/// A spin in vain runs up a debt of this much time, and with [`MOST_DEBT`] there is no spinning. So
/// where cores are busy and the awaited Worker is not running, a tenth of the time is lost at most.
const FINE: Duration = SPIN.saturating_mul(10);
const MOST_DEBT: Duration = FINE.saturating_mul(20);

const SHARED: &str = "a Worker may use shared memory";

pub struct SharedBoard {
    words: Int32Array,
    bytes: Uint8Array,
    index: u32,
    members: u32,
    round: i32,
    debt_ends: Instant,
    /// The leader's. They end when they are dropped.
    followers: Vec<Child>,
}

/// This Worker's header, for its last act.
static OWN_HEADER: OnceLock<Int32Array> = OnceLock::new();

impl SharedBoard {
    pub fn memory(members: u32) -> SharedArrayBuffer {
        SharedArrayBuffer::new(members * (4 * HEADER_WORDS + 2 * BOX_BYTES))
    }

    pub fn leading(memory: &SharedArrayBuffer, followers: Vec<Child>) -> Self {
        let members = followers.len() as u32 + 1;
        let mut board = Self::new(memory, 0, members);
        board.followers = followers;
        board
    }

    pub fn following(memory: &SharedArrayBuffer, index: u32, members: u32) -> Self {
        let board = Self::new(memory, index, members);
        OWN_HEADER.get_or_init(|| board.header());
        board
    }

    fn new(memory: &SharedArrayBuffer, index: u32, members: u32) -> Self {
        let (words, bytes) = (Int32Array::new(memory), Uint8Array::new(memory));
        Self {
            words,
            bytes,
            index,
            members,
            round: 0,
            debt_ends: Instant::now(),
            followers: Vec::new(),
        }
    }

    /// Tells the others not to wait for this follower.
    pub fn crash() {
        OWN_HEADER.get().into_iter().for_each(leave);
    }

    fn header(&self) -> Int32Array {
        self.words.subarray(self.index * HEADER_WORDS, (self.index + 1) * HEADER_WORDS)
    }

    fn post(&mut self, left: &[u8]) {
        self.round = self.round.wrapping_add(1);
        let piece = &left[..left.len().min(BOX_BYTES as usize)];
        self.in_box(self.index, piece.len()).copy_from(piece);
        let round = self.index * HEADER_WORDS;
        Atomics::store(&self.words, self.length_word(self.index), left.len() as i32).expect(SHARED);
        Atomics::store(&self.words, round, self.round).expect(SHARED);
        Atomics::notify(&self.words, round).expect(SHARED);
    }

    /// Appends the member's piece of this round. Returns whether more is to come.
    fn collect(&mut self, member: u32, letter: &mut Vec<u8>) -> Option<bool> {
        self.wait_for(member)?;
        let left = u32::try_from(self.load(self.length_word(member))).ok()?;
        let start = letter.len();
        letter.resize(start + left.min(BOX_BYTES) as usize, 0);
        self.in_box(member, letter.len() - start).copy_to(&mut letter[start..]);
        Some(left > BOX_BYTES)
    }

    fn wait_for(&mut self, member: u32) -> Option<()> {
        let (word, behind) = (member * HEADER_WORDS, self.round.wrapping_sub(1));
        if self.load(word) != behind || self.spin(word, behind) {
            return Some(());
        }
        // Followers wait for orders as long as it takes, and the leader ends them.
        let (patience, seconds) = match self.index {
            0 => (1000.0, SILENT_SECONDS),
            _ => (f64::INFINITY, u32::MAX),
        };
        let woken = |_| {
            Atomics::wait_with_timeout(&self.words, word, behind, patience).expect(SHARED);
            self.load(word) != behind
        };
        (0..seconds).any(woken).then_some(())
    }

    /// Whether the word has moved on.
    fn spin(&mut self, word: u32, behind: i32) -> bool {
        let start = Instant::now();
        if self.debt_ends > start + MOST_DEBT {
            return false;
        }
        while start.elapsed() < SPIN {
            if (0..64).any(|_| self.load(word) != behind) {
                return true;
            }
        }
        self.debt_ends = self.debt_ends.max(start) + FINE;
        false
    }

    fn load(&self, word: u32) -> i32 {
        Atomics::load(&self.words, word).expect(SHARED)
    }

    fn length_word(&self, member: u32) -> u32 {
        member * HEADER_WORDS + 1 + self.side()
    }

    fn in_box(&self, member: u32, length: usize) -> Uint8Array {
        let start = 4 * HEADER_WORDS * self.members + (2 * member + self.side()) * BOX_BYTES;
        self.bytes.subarray(start, start + length as u32)
    }

    fn side(&self) -> u32 {
        self.round.cast_unsigned() % 2
    }
}

/// A browser takes seconds to end a Worker that is waiting, and its memory is held till then.
impl Drop for SharedBoard {
    fn drop(&mut self) {
        leave(&self.header());
    }
}

fn leave(header: &Int32Array) {
    _ = (Atomics::store(header, 1, GONE), Atomics::store(header, 2, GONE));
    _ = (Atomics::add(header, 0, 1), Atomics::notify(header, 0));
}

impl Board for SharedBoard {
    fn index(&self) -> usize {
        self.index as usize
    }

    fn members(&self) -> usize {
        self.members as usize
    }

    fn exchange(&mut self, mail: &mut [Vec<u8>]) -> Result<(), Problem> {
        let own = self.index;
        let others = (0..self.members).filter(move |&member| member != own);
        others.clone().for_each(|member| mail[member as usize].clear());
        for sent in (0..).step_by(BOX_BYTES as usize) {
            let left = mail[own as usize].get(sent..).unwrap_or_default();
            let mut more = left.len() > BOX_BYTES as usize;
            self.post(left);
            for member in others.clone() {
                let Some(theirs) = self.collect(member, &mut mail[member as usize]) else {
                    self.followers.clear();
                    let message = "One of the Workers that run the model has stopped: \
                                   reload this tab, with a lower `threads` if it happens again.";
                    return Err(Problem::new(Code::Internal, message));
                };
                more |= theirs;
            }
            if !more {
                break;
            }
        }
        Ok(())
    }
}
