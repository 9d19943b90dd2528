//! Where the bridge stands with its room.

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ModelState, ModelView, UpstreamView};

use crate::error::{ApiError, Cause};
use crate::pool::Pool;
use crate::text::{MAX_HOST_CHARS, printable};

/// Its text is safe to print, but for the pool's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    /// Stays true while a broken link may still resume.
    pub admitted: bool,
    pub connected: bool,
    /// What the host sees too, while the bridge waits to be let in.
    pub lobby_digits: Option<u32>,
    /// Only once it can answer.
    pub model: Option<ModelView>,
    /// Why the host's model did not start.
    pub model_problem: Option<Problem>,
    /// While a member lends or offers to, or the model waits for one.
    pub pool: Option<Pool>,
    /// Where another server runs the model.
    pub upstream: Option<UpstreamView>,
    /// Whether the host has turned API clients off, which leaves its own bridge in the room.
    pub is_api_off: bool,
    /// Why the bridge is not connected.
    pub problem: Option<Problem>,
    /// Why it will not connect again.
    pub closed: Option<Problem>,
}

impl Status {
    /// Whether a request sent now would be answered without waiting for the room.
    pub fn is_reachable(&self) -> bool {
        self.connected && !self.is_api_off && self.ready_model().is_ok()
    }

    pub(crate) fn context(&self) -> Option<u32> {
        self.model.as_ref()?.context
    }

    /// How many requests the room can run at once.
    pub(crate) fn parallel(&self) -> usize {
        self.upstream.map_or(1, |upstream| upstream.parallel.max(1) as usize)
    }

    /// The model that takes requests, or why there is none.
    pub(crate) fn ready_model(&self) -> Result<&ModelView, ApiError> {
        let reason = match self {
            Self { closed: Some(problem), .. } => {
                let message = format!("This bridge is no longer in the room. {problem}");
                return Err(ApiError::new(Cause::Stopped, message));
            }
            Self { admitted: true, model: Some(model), .. } => return Ok(model),
            Self { problem: Some(problem), .. } => format!("The room is out of reach. {problem}"),
            Self { lobby_digits: Some(digits), .. } => {
                format!("Waiting for the host to let this bridge in: its code is {digits:06}.")
            }
            Self { admitted: false, .. } => "Still joining the room: try again shortly.".into(),
            Self {
                model_problem: Some(Problem { code: Code::PledgesShort { .. }, message }),
                ..
            } => {
                format!("The room's model waits for lenders. {message}")
            }
            Self { model_problem: Some(problem), .. } => {
                format!("The host's model did not start. {problem}")
            }
            _ => "The room's model is not ready: wait for the host to load it.".into(),
        };
        Err(ApiError::new(Cause::Unavailable, reason))
    }

    pub(crate) fn after(&self, event: LinkEvent) -> Self {
        let now = self.clone();
        match event {
            _ if self.closed.is_some() => now,
            LinkEvent::Opened => Self { connected: true, ..Self::default() },
            LinkEvent::Resumed => Self { connected: true, problem: None, ..now },
            LinkEvent::Interrupted(why) => Self { connected: false, problem: clean(why), ..now },
            LinkEvent::Lost(why) => Self { problem: clean(why), ..Self::default() },
            LinkEvent::Ended(why) | LinkEvent::Frame(ToMember::Dismissed(why)) => {
                Self { closed: clean(why), ..Self::default() }
            }
            LinkEvent::Frame(ToMember::Lobby { digits }) => {
                Self { lobby_digits: Some(digits), ..now }
            }
            LinkEvent::Frame(ToMember::Admitted { .. }) => {
                Self { admitted: true, lobby_digits: None, ..now }
            }
            LinkEvent::Frame(ToMember::Room(room)) => {
                let is_short = matches!(room.model, ModelState::Short { .. });
                let mut pool = Pool::of(&room);
                // A model that is not yet downloaded has no deal to be short of.
                if let ModelState::Short {
                    problem: Problem { code: Code::PledgesShort { missing }, .. },
                    ..
                } = room.model
                {
                    pool.view.missing = missing;
                }
                let pool = Some(pool).filter(|pool| is_short || pool.lenders().next().is_some());
                let is_api_off = !room.settings.api_clients;
                Self { pool, upstream: room.upstream, is_api_off, ..now }.with_model(room.model)
            }
            LinkEvent::Frame(_) => now,
        }
    }

    fn with_model(self, state: ModelState) -> Self {
        let (model, model_problem) = match state {
            ModelState::Ready(mut model) => {
                for text in model.notices.iter_mut().chain([&mut model.id, &mut model.device]) {
                    *text = printable(text, MAX_HOST_CHARS);
                }
                (Some(model), None)
            }
            ModelState::Failed(why) | ModelState::Short { problem: why, .. } => (None, clean(why)),
            ModelState::Absent | ModelState::Preparing { .. } => (None, None),
        };
        Self { model, model_problem, ..self }
    }
}

fn clean(problem: Problem) -> Option<Problem> {
    Some(Problem::new(problem.code, printable(&problem.message, MAX_HOST_CHARS)))
}
