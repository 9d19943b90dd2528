//! One choice of an answer as a row of blocks, and a way to stream them one at a time.

use pooled_protocol::event::{Ending, Piece, TokenLogprobs};

use crate::text::new_id;

#[derive(Clone, Default)]
pub struct Choice {
    /// Only the last can be open.
    pub blocks: Vec<Block>,
    pub ending: Option<Ending>,
}

/// A stretch of reasoning, a stretch of text, or one call.
#[derive(Clone)]
pub struct Block {
    /// Random. Each API puts its own prefix in front.
    pub id: String,
    pub kind: Kind,
    /// For a call, its arguments.
    pub text: String,
    pub logprobs: Vec<TokenLogprobs>,
    pub state: State,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    Reasoning,
    Text,
    Call { name: String },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    Complete,
    /// By a limit or a failure.
    Cut,
}

impl Choice {
    /// None for a piece that cannot follow those before it.
    pub(super) fn add(&mut self, piece: &Piece) -> Option<()> {
        match piece {
            Piece::Reasoning(text) => self.write(Kind::Reasoning, text, &[]),
            Piece::Text { text, logprobs } => self.write(Kind::Text, text, logprobs),
            Piece::CallStart { .. } if self.open_call().is_some() => return None,
            Piece::CallStart { name } => self.begin(Kind::Call { name: name.clone() }),
            Piece::CallArguments(fragment) => self.open_call()?.text.push_str(fragment),
            Piece::CallEnd => self.open_call()?.state = State::Complete,
        }
        Some(())
    }

    pub(super) fn finish(&mut self, ending: &Ending) {
        self.close(if is_cut(ending) { State::Cut } else { State::Complete });
        self.ending = Some(ending.clone());
    }

    /// A call is complete only by its own end.
    pub(super) fn close(&mut self, state: State) {
        if let Some(block) = self.open_block() {
            block.state = if block.is_call() { State::Cut } else { state };
        }
    }

    fn write(&mut self, kind: Kind, text: &str, logprobs: &[TokenLogprobs]) {
        if text.is_empty() && logprobs.is_empty() {
            return;
        }
        if self.open_block().is_none_or(|block| block.kind != kind) {
            self.begin(kind);
        }
        let block = self.open_block().expect("one was just begun");
        block.text.push_str(text);
        block.logprobs.extend_from_slice(logprobs);
    }

    fn begin(&mut self, kind: Kind) {
        self.close(State::Complete);
        self.blocks.push(Block::new(new_id(""), kind));
    }

    fn open_block(&mut self) -> Option<&mut Block> {
        self.blocks.last_mut().filter(|block| block.state == State::Open)
    }

    fn open_call(&mut self) -> Option<&mut Block> {
        self.open_block().filter(|block| block.is_call())
    }
}

impl Block {
    /// What a stream says of it first.
    pub fn as_begun(&self) -> Self {
        Self::new(self.id.clone(), self.kind.clone())
    }

    fn new(id: String, kind: Kind) -> Self {
        Self { id, kind, text: String::new(), logprobs: Vec::new(), state: State::Open }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
    }

    pub fn is_cut_call(&self) -> bool {
        self.is_call() && self.state == State::Cut
    }

    pub fn is_blank_text(&self) -> bool {
        self.kind == Kind::Text && self.text.trim_start().is_empty()
    }
}

pub fn is_cut(ending: &Ending) -> bool {
    matches!(ending, Ending::TokenLimit | Ending::ContextFull)
}

/// How far a stream has come through a choice's blocks.
#[derive(Default)]
pub struct Cursor {
    /// Whether blank text is left out. Text is then held back until it says something.
    skips_blank: bool,
    at: usize,
    /// The same place, counted among the blocks that are streamed.
    index: usize,
    /// The block's bytes and logprobs that are sent, once it is opened.
    sent: Option<(usize, usize)>,
    /// The block's bytes that are known to be blank.
    blank: usize,
}

pub enum Step<'a> {
    Open,
    Grow(&'a str, &'a [TokenLogprobs]),
    Close,
}

impl Cursor {
    pub fn skipping_blank_text() -> Self {
        Self { skips_blank: true, ..Self::default() }
    }

    /// What to send next, with the block and its index in the stream.
    pub fn next<'a>(&mut self, choice: &'a Choice) -> Option<(Step<'a>, &'a Block, usize)> {
        let (block, index) = (choice.blocks.get(self.at)?, self.index);
        let (is_open, size) =
            (block.state == State::Open, (block.text.len(), block.logprobs.len()));
        let is_held = self.sent.is_none() && self.holds_back(block);
        let step = match self.sent {
            None if is_held && is_open => return None,
            None if is_held => {
                (self.at, self.blank) = (self.at + 1, 0);
                return self.next(choice);
            }
            None => {
                self.sent = Some((0, 0));
                Step::Open
            }
            Some((bytes, tokens)) if (bytes, tokens) != size => {
                self.sent = Some(size);
                Step::Grow(&block.text[bytes..], &block.logprobs[tokens..])
            }
            Some(_) if is_open => return None,
            Some(_) => {
                (self.at, self.index, self.sent, self.blank) = (self.at + 1, index + 1, None, 0);
                Step::Close
            }
        };
        Some((step, block, index))
    }

    fn holds_back(&mut self, block: &Block) -> bool {
        let unseen = &block.text[self.blank..];
        self.blank = block.text.len();
        self.skips_blank && block.kind == Kind::Text && unseen.trim_start().is_empty()
    }
}
