//! The room's limits, each with its reason.

use crate::Millis;

/// Questions that may wait behind the running one.
pub const MAX_WAITING: usize = 10;
/// Of those, how many one member may hold, so that nobody fills the queue alone.
pub const MAX_WAITING_PER_MEMBER: usize = 2;
/// Newcomers that may wait for the host's word.
pub const LOBBY_PLACES: usize = 8;
/// Links that a host keeps, the lobby's included.
pub const MAX_LINKS: usize = 64;
/// Exchanges of the chat that a latecomer is sent.
pub const HISTORY_FOR_LATECOMERS: usize = 20;
/// What a link through the relay is sent of the chat when it opens: half of its backlog.
pub const MAX_REPLAY_BYTES: usize = MAX_BACKLOG_BYTES / 2;
/// The text of the whole chat. Beyond it the host must begin a new one, so none is lost unasked.
pub const MAX_CHAT_BYTES: usize = 64 * 1024 * 1024;
/// The host's own system prompt for the chat.
pub const MAX_STYLE_CHARS: usize = 4_000;
pub const MAX_NAME_CHARS: usize = 40;
/// A question in the chat, which goes to every member's screen.
pub const MAX_QUESTION_CHARS: usize = 100_000;
/// How much of an API request's last message, and of its answer, the host is shown.
pub const API_EXCERPT_CHARS: usize = 2_000;
/// Projects' cards that a room lists.
pub const MAX_CARDS: usize = 3;
pub const MAX_POST_BYTES: usize = 512 * 1024;
/// Posts that one member is sent at once. They must not fill its backlog, which would end its link.
pub const POST_BURST_BYTES: usize = 10 * 1024 * 1024;
/// And from then on.
pub const POST_BYTES_A_SECOND: usize = 512 * 1024;

/// A context is a multiple of this.
pub const CONTEXT_STEP: u32 = 256;
pub const MIN_CONTEXT: u32 = 2_048;
/// The context of a model outside the catalogue, unless its own maximum is less.
pub const DEFAULT_CONTEXT: u32 = 16_384;
/// A prompt must leave this many tokens of the context for the answer.
pub const MIN_ANSWER_TOKENS: u32 = 32;
/// No tokenizer in the catalogue averages more, so longer text is refused uncounted.
pub const MAX_CHARS_PER_TOKEN: usize = 8;
pub const DEFAULT_ANSWER_TOKENS: u32 = 16_384;
pub const MAX_ANSWER_TOKENS: u32 = 65_536;
pub const CHAT_ANSWER_TOKENS: u32 = 1_200;

/// One encoded frame: 3.5 MB.
pub const MAX_FRAME_BYTES: usize = 3_670_016;
pub const MAX_REQUEST_CHARS: usize = 1_500_000;
pub const MAX_MESSAGES: usize = 1_000;
/// Tool calls in a history. Each is rendered apart, so their number bounds the time to count.
pub const MAX_PAST_CALLS: usize = 16_000;
pub const MAX_STOPS: usize = 4;
pub const MAX_STOP_CHARS: usize = 64;
pub const MAX_TOOLS: usize = 1_024;
pub const MAX_SCHEMA_CHARS: usize = 32_000;
/// Tool calls in one answer, after which the turn ends.
pub const MAX_CALLS: u8 = 16;
pub const MAX_CHOICES: u8 = 4;
pub const MAX_TOP_LOGPROBS: u8 = 20;
/// How far back `repeat_penalty` looks.
pub const REPEAT_WINDOW: usize = 64;

/// Frames travel in pieces of at most this, which every WebRTC data channel accepts too.
pub const CHUNK_BYTES: usize = 16 * 1024;
/// Unacknowledged bytes of one link. It bounds what a large frame puts in front of others.
pub const WINDOW_BYTES: usize = 256 * 1024;
/// Bytes that may wait for a peer that does not read; beyond it the link is closed.
pub const MAX_BACKLOG_BYTES: usize = 16 * 1024 * 1024;
pub const HEARTBEAT: Millis = 2_500;
/// After this much silence a transport is taken for dead and replaced.
pub const SILENCE: Millis = 10_000;
/// How long a link outlives its transport.
pub const RESUME_WITHIN: Millis = 30_000;
/// Lost devices that one answer survives.
pub const MAX_LOSSES: u32 = 3;
/// How long turns wait while the pledges do not hold the model.
pub const WAIT_FOR_PLEDGES: Millis = 60_000;
pub const RETRY_EVERY: Millis = 1_000;
