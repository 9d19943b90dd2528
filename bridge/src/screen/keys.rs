//! What the host types.

use std::io::IsTerminal;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use pooled_protocol::options::Split;
use pooled_protocol::pool::DeviceId;

pub const HELP: &str = "Type y or n for a question, `allow N` or `deny N` for lender #N, \
    `deal`, `deal speed` or `deal memory` to deal the layers again, `kick NAME` to remove a \
    member, or `rotate` for a new invite. Then Enter.";

pub enum Key {
    Answer {
        allow: bool,
    },
    Judge {
        device: DeviceId,
        allow: bool,
    },
    /// In the way last chosen, unless it names one.
    Deal(Option<Split>),
    /// With the name as typed.
    Kick(String),
    Rotate,
}

impl Key {
    pub fn read(line: &str) -> Option<Self> {
        if let Some((verb, name)) = line.trim().split_once(' ')
            && verb.eq_ignore_ascii_case("kick")
        {
            return Some(Self::Kick(name.trim().into()));
        }
        let line = line.to_lowercase();
        Some(match Vec::from_iter(line.split_whitespace())[..] {
            ["y" | "yes"] => Self::Answer { allow: true },
            ["n" | "no"] => Self::Answer { allow: false },
            [verb @ ("allow" | "deny"), number] => {
                let device = DeviceId(number.trim_start_matches('#').parse().ok()?);
                Self::Judge { device, allow: verb == "allow" }
            }
            ["d" | "deal"] => Self::Deal(None),
            ["d" | "deal", split] => Self::Deal(Some(split.parse().ok()?)),
            ["rotate"] => Self::Rotate,
            _ => return None,
        })
    }
}

pub fn typed_lines() -> UnboundedReceiver<String> {
    let (typed, lines) = unbounded();
    if std::io::stdin().is_terminal() {
        // Not tokio's stdin, whose pending read would keep the process from ending.
        std::thread::spawn(move || {
            // A background job that reads would be stopped. So its reads fail, until it is in front.
            #[cfg(unix)]
            // SAFETY: ignoring a signal installs no handler.
            unsafe {
                libc::signal(libc::SIGTTIN, libc::SIG_IGN)
            };
            for line in std::io::stdin().lines() {
                match line {
                    Ok(line) => _ = typed.unbounded_send(line),
                    Err(_) => std::thread::sleep(Duration::from_millis(200)),
                }
            }
        });
    }
    lines
}
