//! What went wrong, for a person to read and a program to match.

use serde::{Deserialize, Serialize};

use crate::Millis;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    /// The cause and the remedy.
    pub message: String,
}

/// `docs/errors.md` explains each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    InviteInvalid,
    RelayUnreachable,
    RelayFull,
    NoRoom,
    RoomOver,
    RoomFull,
    HostUnverified,
    Denied,
    LobbyFull,
    Forbidden,
    VersionMismatch,
    AlreadyHosting,
    LinkBroken,
    InsecureContext,
    NoGpu,
    GpuLost,
    ModelMissing,
    ModelDamaged,
    ModelUnsupported,
    HubUnreachable,
    HubBusy,
    HubRefused,
    RangeIgnored,
    HashMismatch,
    StorageFull,
    RoomShort,
    OutOfMemory,
    BadNumbers,
    BadOption,
    NotReady,
    QueueFull,
    MemberLimit,
    /// The prompt has `tokens`, and at most `limit` are allowed.
    ContextFull {
        tokens: u32,
        limit: u32,
    },
    BadRequest,
    /// The asker or the host ended the turn.
    Stopped,
    Internal,
    /// The model waits for lenders: one more would have to pledge `missing` bytes.
    PledgesShort {
        missing: u64,
    },
    DeviceLost,
    Kicked,
    ApiOff,
    /// The upstream server cannot be reached, or has failed.
    UpstreamFailed,
    /// It takes no request for this long.
    UpstreamBusy {
        wait: Millis,
    },
}

impl Problem {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn context_full(tokens: u32, limit: u32) -> Self {
        let message = format!(
            "The prompt has {tokens} tokens and this room takes at most {limit}: \
             shorten it, or ask the host for a larger `ctx`."
        );
        Self::new(Code::ContextFull { tokens, limit }, message)
    }

    pub fn pledges_short(model: &str, context: u32, missing: u64) -> Self {
        // Rounded up, so that a pledge of the figure shown is enough.
        let gb = missing.div_ceil(10_000_000) as f64 / 100.0;
        let message = format!(
            "{model} needs {gb:.2} GB more at a context of {context}: have a member lend that \
             much, raise `gb`, lower `ctx`, or pick a smaller model."
        );
        Self::new(Code::PledgesShort { missing }, message)
    }

    pub fn too_few_devices(present: usize, wanted: usize) -> Self {
        let message =
            format!("The room waits for {wanted} devices and has {present}: have a member lend.");
        Self::new(Code::PledgesShort { missing: 0 }, message)
    }

    /// `other` names the side that speaks `theirs`.
    pub fn version_mismatch(other: &str, theirs: u16) -> Self {
        let ours = crate::VERSION;
        let older = if theirs < ours { other } else { "this side" };
        let message = format!(
            "This side speaks protocol version {ours} and {other} version {theirs}: \
             update Pooled on {older}."
        );
        Self::new(Code::VersionMismatch, message)
    }
}

impl Code {
    /// The stable name that pages and logs show.
    pub fn name(self) -> &'static str {
        match self {
            Self::InviteInvalid => "invite_invalid",
            Self::RelayUnreachable => "relay_unreachable",
            Self::RelayFull => "relay_full",
            Self::NoRoom => "no_room",
            Self::RoomOver => "room_over",
            Self::RoomFull => "room_full",
            Self::HostUnverified => "host_unverified",
            Self::Denied => "denied",
            Self::LobbyFull => "lobby_full",
            Self::Forbidden => "forbidden",
            Self::VersionMismatch => "version_mismatch",
            Self::AlreadyHosting => "already_hosting",
            Self::LinkBroken => "link_broken",
            Self::InsecureContext => "insecure_context",
            Self::NoGpu => "no_gpu",
            Self::GpuLost => "gpu_lost",
            Self::ModelMissing => "model_missing",
            Self::ModelDamaged => "model_damaged",
            Self::ModelUnsupported => "model_unsupported",
            Self::HubUnreachable => "hub_unreachable",
            Self::HubBusy => "hub_busy",
            Self::HubRefused => "hub_refused",
            Self::RangeIgnored => "range_ignored",
            Self::HashMismatch => "hash_mismatch",
            Self::StorageFull => "storage_full",
            Self::RoomShort | Self::PledgesShort { .. } => "room_short",
            Self::OutOfMemory => "out_of_memory",
            Self::BadNumbers => "bad_numbers",
            Self::BadOption => "bad_option",
            Self::NotReady => "not_ready",
            Self::QueueFull => "queue_full",
            Self::MemberLimit => "member_limit",
            Self::ContextFull { .. } => "context_full",
            Self::BadRequest => "bad_request",
            Self::Stopped => "stopped",
            Self::DeviceLost => "device_lost",
            Self::Kicked => "kicked",
            Self::ApiOff => "api_off",
            Self::UpstreamFailed => "upstream_failed",
            Self::UpstreamBusy { .. } => "upstream_busy",
            Self::Internal => "internal",
        }
    }
}
