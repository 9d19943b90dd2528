//! The room for people outside it: a picture to share, and diagnostics for a bug report.
//! Neither holds a name, a prompt or a secret.

use pooled_protocol::chat::{Conclusion, Transcript};
use pooled_protocol::view::{ModelState, RoomView};

use crate::pool::{self, DeviceRow};
use crate::session::Session;
use crate::wording::{self, count, dotted};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Picture {
    pub model: String,
    /// Such as "31.4 tok/s · 3 devices · 16,384 tokens of context".
    pub summary: String,
    /// What each device runs, and how many layers that is.
    pub devices: Vec<(String, u32)>,
}

/// `None` while no model runs. The speed is that of the last answer that has one.
pub fn picture(room: &RoomView, transcript: &Transcript) -> Option<Picture> {
    let ModelState::Ready(model) = &room.model else { return None };
    let mut devices: Vec<_> = pool::ring(&room.pool)
        .filter_map(|device| {
            let DeviceRow { work, memory, .. } = pool::row(room, device.id)?;
            Some((dotted([Some(work), memory]), device.layers.len() as u32))
        })
        .collect();
    if devices.is_empty() {
        devices.push((model.device.clone(), 1));
    }
    let speed = transcript.exchanges().iter().rev().find_map(|it| match &it.conclusion {
        Some(Conclusion::Answered { usage, .. }) => usage.tokens_per_second,
        _ => None,
    });
    let summary = dotted([
        speed.map(wording::speed),
        Some(count(devices.len() as u32, "device")),
        model.context.map(|tokens| format!("{} of context", count(tokens, "token"))),
    ]);
    Some(Picture { model: model.id.clone(), summary, devices })
}

/// `browser` is lines on the platform. Of a problem only the code is given: a message may name a
/// member or a file.
pub fn diagnostics(session: &Session, browser: &str) -> String {
    let (version, protocol) = (env!("CARGO_PKG_VERSION"), pooled_protocol::VERSION);
    let role = if session.is_host() { "host" } else { "guest" };
    let mut lines = vec![format!("Pooled {version}, protocol {protocol}, {role}"), browser.into()];
    let link = session.trouble.as_ref().map_or("up", |trouble| trouble.problem.code.name());
    lines.push(format!("Link: {link}"));
    if let Some(room) = &session.room {
        let (members, turns) = (room.members.len() as u32, room.turns.len() as u32);
        let upstream = room.upstream.map(|_| "upstream".into());
        lines.push(dotted([Some(count(members, "member")), Some(count(turns, "turn")), upstream]));
        lines.push(format!("Model: {}", model(&room.model)));
        lines.extend(room.pool.devices.iter().filter_map(|device| {
            let DeviceRow { state, work, memory, reason, .. } = pool::row(room, device.id)?;
            let time =
                device.micros.map(|micros| format!("{} a token", wording::millis(micros.into())));
            let link = device.link.map(|link| pool::link(link, "the next"));
            let reason = reason.map(|reason| reason.code.name().into());
            Some(format!(
                "Device: {}",
                dotted([Some(state.0.into()), Some(work), memory, time, link, reason])
            ))
        }));
    }
    lines.join("\n")
}

fn model(model: &ModelState) -> String {
    let detail = match model {
        ModelState::Ready(model) => model.context.map(|tokens| count(tokens, "token")),
        ModelState::Short { problem, .. } | ModelState::Failed(problem) => {
            Some(problem.code.name().into())
        }
        ModelState::Absent | ModelState::Preparing { .. } => None,
    };
    dotted([Some(wording::model_state(model).1), detail])
}
