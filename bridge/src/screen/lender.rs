//! What `pooled join` shows, and when it gives up.

use std::ops::Range;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::OptionFuture;
use pooled_api::pool::{Pool, state_name};
use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::DeviceState;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::layers;
use crate::commands::{FINDING_THE_ROOM, room_is_silent};
use crate::console::Console;

const WAITING_FOR_THE_HOST: Duration = Duration::from_secs(10 * 60);
/// A device that an earlier run left out stays so long, or the host could never allow it again.
const WAITING_FOR_PARDON: Duration = Duration::from_secs(60);
/// Between `state` events that bring only a new speed.
const SPEED_EVERY: Duration = Duration::from_secs(5);

pub struct LenderScreen<'a> {
    console: &'a Console,
    me: Option<DeviceId>,
    has_found_room: bool,
    /// While the host is out of reach: until when it is tried, and why it fails.
    trouble: Option<(Instant, Problem)>,
    /// The same while it is out from the start.
    barred: Option<(Instant, Problem)>,
    told: Option<Told>,
}

struct Told {
    standing: (&'static str, Range<u32>),
    speed: Option<f64>,
    at: Instant,
}

impl<'a> LenderScreen<'a> {
    pub fn new(console: &'a Console) -> Self {
        let trouble = Some((Instant::now() + FINDING_THE_ROOM, room_is_silent()));
        Self { console, me: None, has_found_room: false, trouble, barred: None, told: None }
    }

    /// Ends only with what ends the lending.
    pub async fn follow(mut self, events: &mut UnboundedReceiver<LinkEvent>) -> Problem {
        let crashed = || Problem::new(Code::Internal, "The lender's thread has crashed: restart.");
        loop {
            let wait = self.trouble.clone().or(self.barred.clone());
            let giving_up = wait.map(async |(at, problem)| (sleep_until(at).await, problem));
            let outcome = tokio::select! {
                biased;
                event = events.next() => event.ok_or_else(crashed).and_then(|e| self.on_event(e)),
                Some(((), problem)) = OptionFuture::from(giving_up) => Err(problem),
            };
            if let Err(problem) = outcome {
                return problem;
            }
        }
    }

    fn on_event(&mut self, event: LinkEvent) -> Result<(), Problem> {
        match event {
            LinkEvent::Opened | LinkEvent::Resumed => {
                if self.trouble.take().is_some() && self.has_found_room {
                    self.console.resumed();
                }
                self.has_found_room = true;
            }
            LinkEvent::Interrupted(problem) => self.on_trouble(problem),
            LinkEvent::Lost(problem) => {
                (self.me, self.barred, self.told) = (None, None, None);
                self.on_trouble(problem);
            }
            LinkEvent::Ended(problem) | LinkEvent::Frame(ToMember::Refused(problem)) => {
                return Err(problem);
            }
            LinkEvent::Frame(ToMember::Lobby { digits }) => self.console.lobby(digits),
            LinkEvent::Frame(ToMember::Lending(me)) => (self.me, self.barred) = (Some(me), None),
            LinkEvent::Frame(ToMember::Room(room)) => return self.on_pool(&Pool::of(&room)),
            LinkEvent::Frame(_) => {}
        }
        Ok(())
    }

    fn on_trouble(&mut self, problem: Problem) {
        if self.has_found_room {
            self.console.problem(&problem);
        }
        let until = self.trouble.take().map_or(Instant::now() + WAITING_FOR_THE_HOST, |(at, _)| at);
        self.trouble = Some((until, problem));
    }

    fn on_pool(&mut self, pool: &Pool) -> Result<(), Problem> {
        let Some(device) = self.me.and_then(|me| pool.device(me)) else { return Ok(()) };
        let share = format!("{} of {}", layers(device), pool.view.layers);
        let text = match &device.state {
            DeviceState::Asking => "Waiting for the host to let this device lend.".into(),
            DeviceState::Spare => "Standing by, with no layers.".into(),
            DeviceState::Loading(_) => format!("Loading {share}."),
            DeviceState::Running => format!("Running {share}."),
            DeviceState::Stalled | DeviceState::Lost => {
                "The host does not hear this device.".into()
            }
            DeviceState::Out(Problem { code, message }) => {
                let problem = Problem::new(*code, format!("This device is out. {message}"));
                if self.told.is_some() && self.barred.is_none() {
                    return Err(problem);
                }
                let text = format!("{problem} The host has a minute to allow it again.");
                self.barred.get_or_insert((Instant::now() + WAITING_FOR_PARDON, problem));
                text
            }
        };
        let standing = (state_name(&device.state), device.layers.clone());
        let speed = pool.tokens_per_second().filter(|_| device.state == DeviceState::Running);
        let is_new = self.told.as_ref().is_none_or(|told| told.standing != standing);
        let is_due = |told: &Told| {
            told.speed != speed && (told.speed.is_none() || told.at.elapsed() >= SPEED_EVERY)
        };
        if is_new || self.told.as_ref().is_some_and(is_due) {
            let mut event = pool.device_json(device);
            (event["event"], event["tok_s"]) = (json!("state"), json!(speed));
            if is_new {
                self.console.tell(event, &text)
            } else {
                self.console.log(event)
            }
            self.told = Some(Told { standing, speed, at: Instant::now() });
        }
        match (&device.state, speed) {
            (DeviceState::Loading(Some(progress)), _) => self.console.progress(*progress),
            (_, Some(speed)) => self.console.status(&format!("running, {share}, {speed} tok/s")),
            _ => {}
        }
        Ok(())
    }
}
