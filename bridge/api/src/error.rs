//! Why a request failed, and how each vendor's clients expect to hear it.

use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Json, Response};
use pooled_protocol::Millis;
use pooled_protocol::problem::{Code, Problem};
use serde_json::{Value, json};

use crate::admission::Refusal;

#[derive(Debug, Clone)]
pub struct ApiError {
    pub cause: Cause,
    /// Names the field or limit, and the remedy. It may quote the request, so it is never logged.
    pub message: String,
    /// The path of the field at fault.
    pub param: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    BadRequest,
    Overflow {
        tokens: u32,
        limit: u32,
    },
    /// An overflow under a plan.
    PastWindow {
        tokens: u32,
        limit: u32,
    },
    Admission(Refusal),
    /// `previous_response_id` names nothing that is stored.
    UnknownPrevious,
    BadKey,
    Forbidden,
    NotFound,
    WrongMethod {
        allow: &'static str,
    },
    TooLarge,
    QueueFull,
    /// A 429 for both vendors, like a plan's other limits.
    FullUnderPlan,
    /// The room's upstream server takes no request for this long.
    UpstreamBusy {
        wait: Millis,
    },
    UpstreamFailed,
    Internal,
    /// Worth another try.
    Unavailable,
    /// By the host's will, so not worth another try.
    Stopped,
    TooManyConnections,
    Timeout,
}

/// Whose shapes a client expects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    OpenAi,
    Anthropic,
}

impl ApiError {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), param: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(Cause::BadRequest, message)
    }

    pub fn shutting_down() -> Self {
        Self::new(Cause::Unavailable, "The bridge is shutting down: try again once it is back.")
    }

    pub fn revoked() -> Self {
        Self::new(Cause::BadKey, "This key has been revoked: ask the operator for a new one.")
    }

    pub fn broken_protocol() -> Self {
        let message =
            "The host's answer broke the protocol: try again, and report it if it recurs.";
        Self::new(Cause::Internal, message)
    }

    pub fn response(&self, vendor: Vendor, request_id: &str) -> Response {
        let (status, body) = match vendor {
            Vendor::OpenAi => (self.cause.openai().0, self.openai_body()),
            Vendor::Anthropic => (
                self.cause.anthropic().0,
                json!({"type": "error", "error": self.anthropic(), "request_id": request_id}),
            ),
        };
        let status = StatusCode::from_u16(status).expect("our statuses have three digits");
        (status, AppendHeaders(self.cause.headers()), Json(body)).into_response()
    }

    /// Agents know an overflow by its vendor's wording, and then compact their history.
    pub fn openai_body(&self) -> Value {
        let message = match self.cause {
            Cause::Overflow { tokens, limit } | Cause::PastWindow { tokens, limit } => format!(
                "This model's maximum context length is {limit} tokens. \
                 However, your messages resulted in {tokens} tokens."
            ),
            _ => self.message.clone(),
        };
        let (_, kind, code) = self.cause.openai();
        json!({"error": {"message": message, "type": kind, "param": self.param, "code": code}})
    }

    /// The `error` of a body or an event.
    pub fn anthropic(&self) -> Value {
        let message = match self.cause {
            Cause::Overflow { tokens, limit } | Cause::PastWindow { tokens, limit } => {
                format!("prompt is too long: {tokens} tokens > {limit} maximum")
            }
            _ => self.message.clone(),
        };
        let mut error = json!({"type": self.cause.anthropic().1, "message": message});
        // Anthropic's types do not tell one limit of a plan from another.
        if let Cause::Admission(_) | Cause::PastWindow { .. } = self.cause {
            error["code"] = self.cause.code().into();
        }
        error
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(Cause::Admission(refusal), refusal.to_string())
    }
}

impl From<Problem> for ApiError {
    fn from(problem: Problem) -> Self {
        let cause = match problem.code {
            Code::BadRequest => Cause::BadRequest,
            Code::ContextFull { tokens, limit } => Cause::Overflow { tokens, limit },
            Code::QueueFull | Code::MemberLimit => Cause::QueueFull,
            Code::NotReady
            | Code::LinkBroken
            | Code::RoomOver
            | Code::RoomShort
            | Code::PledgesShort { .. }
            | Code::DeviceLost => Cause::Unavailable,
            Code::Stopped | Code::Denied | Code::Forbidden | Code::Kicked | Code::ApiOff => {
                Cause::Stopped
            }
            Code::UpstreamBusy { wait } => Cause::UpstreamBusy { wait },
            Code::UpstreamFailed => Cause::UpstreamFailed,
            _ => Cause::Internal,
        };
        Self::new(cause, problem.message)
    }
}

const INVALID: &str = "invalid_request_error";

impl Cause {
    /// OpenAI's `code`, or its `type` where that is null.
    pub fn code(self) -> &'static str {
        let (_, kind, code) = self.openai();
        code.unwrap_or(kind)
    }

    /// The status, `type` and `code`.
    fn openai(self) -> (u16, &'static str, Option<&'static str>) {
        match self {
            Self::BadRequest => (400, INVALID, None),
            Self::Overflow { .. } => (400, INVALID, Some("context_length_exceeded")),
            Self::PastWindow { .. } => (400, INVALID, Some("context_overflow")),
            Self::Admission(refusal) => (429, "rate_limit_exceeded", Some(refusal.code())),
            Self::UnknownPrevious => (400, INVALID, Some("previous_response_not_found")),
            Self::BadKey => (401, INVALID, Some("invalid_api_key")),
            Self::Forbidden => (403, "permission_error", None),
            Self::NotFound => (404, INVALID, Some("not_found")),
            Self::WrongMethod { .. } => (405, INVALID, Some("method_not_allowed")),
            Self::TooLarge => (413, INVALID, Some("request_too_large")),
            Self::QueueFull | Self::FullUnderPlan | Self::UpstreamBusy { .. } => {
                (429, "rate_limit_exceeded", Some("rate_limit_exceeded"))
            }
            Self::UpstreamFailed => (502, "server_error", Some("upstream_failed")),
            Self::Internal => (500, "server_error", Some("server_error")),
            Self::Unavailable | Self::Stopped | Self::TooManyConnections => {
                (503, "server_error", Some("service_unavailable"))
            }
            Self::Timeout => (504, "server_error", Some("timeout")),
        }
    }

    /// The status and `type`.
    fn anthropic(self) -> (u16, &'static str) {
        match self {
            Self::BadRequest | Self::UnknownPrevious => (400, INVALID),
            Self::Overflow { .. } | Self::PastWindow { .. } => (400, INVALID),
            Self::BadKey => (401, "authentication_error"),
            Self::Forbidden => (403, "permission_error"),
            Self::NotFound => (404, "not_found_error"),
            Self::WrongMethod { .. } => (405, INVALID),
            Self::TooLarge => (413, "request_too_large"),
            Self::FullUnderPlan | Self::UpstreamBusy { .. } | Self::Admission(_) => {
                (429, "rate_limit_error")
            }
            Self::UpstreamFailed => (502, "api_error"),
            Self::Internal => (500, "api_error"),
            Self::TooManyConnections => (503, "overloaded_error"),
            Self::Timeout => (504, "timeout_error"),
            Self::QueueFull | Self::Unavailable | Self::Stopped => (529, "overloaded_error"),
        }
    }

    fn headers(self) -> Vec<(&'static str, String)> {
        let retry_after = |seconds: u64| vec![("retry-after", seconds.max(1).to_string())];
        match self {
            Self::BadKey => vec![("www-authenticate", "Bearer".into())],
            Self::WrongMethod { allow } => vec![("allow", allow.into())],
            Self::Admission(refusal) => refusal.headers(),
            Self::UpstreamBusy { wait } => retry_after(wait.div_ceil(1_000)),
            // Codex gives up without it.
            Self::QueueFull
            | Self::FullUnderPlan
            | Self::Unavailable
            | Self::TooManyConnections => retry_after(5),
            _ => Vec::new(),
        }
    }
}
