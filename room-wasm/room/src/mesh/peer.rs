//! The link to one other device: two lanes, on the better of two paths.

use pooled_protocol::direct::{Call, DirectCommand, DirectEvent};
use pooled_protocol::pool::{DeviceId, PeerFrame};
use pooled_protocol::view::{LinkKind, LinkView};
use pooled_protocol::{Malformed, Millis, decode, encode};
use serde::{Deserialize, Serialize};

use super::dialler::{Dialler, Signal};
use super::lane::{Lane, Piece};
use super::path::Path;
use super::{Output, PULSE};

/// Bytes in flight. Weights get little, since a lap has to wait for those that are under way.
const LAP_WINDOW: usize = 4 << 20;
const DIRECT_BULK_WINDOW: usize = 1 << 20;
const RELAYED_BULK_WINDOW: usize = 256 << 10;
/// A device that asks for weights and takes none gets no more. A sound one has 8 MiB outstanding,
/// and asks again for what does not come.
const MOST_WEIGHTS_BACKLOG: usize = 32 << 20;
/// While laps go round, a direct path is never silent for longer, or Wi-Fi would doze between them.
const KEEP_AWAKE: Millis = 10;
const AWAKE_AFTER_LAP: Millis = 2_000;

pub struct Peer {
    id: DeviceId,
    /// Whether this side takes direct calls, and whether the other has said that it does.
    takes_calls: [bool; 2],
    /// For all but weights, and for weights.
    lanes: [Lane; 2],
    relayed: Path,
    direct: Path,
    dialler: Dialler,
    /// The lanes' path: a call, or else the relay.
    route: Option<Call>,
    next_pulse: Millis,
    awake_until: Millis,
    last_sent: Millis,
}

/// One message of either path.
#[derive(Serialize, Deserialize)]
enum Parcel {
    Awake,
    Piece {
        is_bulk: bool,
        piece: Piece,
    },
    Received([u64; 2]),
    /// Answered with `Echo` on the same path.
    Pulse {
        sent_at: Millis,
        takes_calls: bool,
    },
    Echo(Millis),
}

/// One message of a lane.
#[derive(Serialize, Deserialize)]
enum Message {
    Frame(PeerFrame),
    Signal(Signal),
}

impl Peer {
    pub fn new(me: DeviceId, id: DeviceId, takes_calls: bool) -> Self {
        let (lanes, relayed, direct, route, next_pulse, awake_until, last_sent) =
            Default::default();
        let (takes_calls, dialler) = ([takes_calls, false], Dialler::new(me, id));
        Self {
            id,
            takes_calls,
            lanes,
            relayed,
            direct,
            dialler,
            route,
            next_pulse,
            awake_until,
            last_sent,
        }
    }

    pub fn send(&mut self, now: Millis, frame: PeerFrame) {
        self.stay_awake(now, &frame);
        let is_bulk = matches!(&frame, PeerFrame::Weights(weights) if weights.is_bulk());
        let lane = &mut self.lanes[usize::from(is_bulk)];
        if !matches!(frame, PeerFrame::Weights(_)) || lane.backlog() < MOST_WEIGHTS_BACKLOG {
            lane.push(&encode(&Message::Frame(frame)));
        }
    }

    /// A parcel that came on a call, or else through the relay.
    pub fn receive(
        &mut self,
        now: Millis,
        path: Option<Call>,
        bytes: &[u8],
        out: &mut Vec<Output>,
    ) -> Result<(), Malformed> {
        self.path(path).last_heard = Some(now);
        match decode(bytes)? {
            Parcel::Awake => {}
            Parcel::Piece { is_bulk, piece } => {
                if let Some(message) = self.lanes[usize::from(is_bulk)].receive(piece)? {
                    self.on_message(now, decode(&message)?, out);
                }
            }
            Parcel::Received(counts) => {
                self.lanes.iter_mut().zip(counts).try_for_each(|(lane, n)| lane.acknowledge(n))?;
            }
            Parcel::Pulse { sent_at, takes_calls } => {
                self.takes_calls[1] = takes_calls;
                self.post(path, &Parcel::Echo(sent_at), out);
            }
            Parcel::Echo(sent_at) => self.path(path).measure(now.saturating_sub(sent_at)),
        }
        Ok(())
    }

    pub fn on_direct(
        &mut self,
        now: Millis,
        event: DirectEvent,
        out: &mut Vec<Output>,
    ) -> Result<(), Malformed> {
        match event {
            DirectEvent::Described(Call { number, .. }, description) => {
                self.lanes[0].push(&encode(&Message::Signal(Signal { number, description })));
            }
            DirectEvent::Opened(call) => {
                self.dialler.opened(now, call);
                self.next_pulse = now;
            }
            DirectEvent::Message(call, bytes) => self.receive(now, Some(call), &bytes, out)?,
            DirectEvent::Closed(_) => self.hang_up(now, out),
        }
        Ok(())
    }

    pub fn advance(&mut self, now: Millis, out: &mut Vec<Output>) {
        if self.takes_calls == [true; 2] {
            let command = self.dialler.advance(now, self.direct.last_heard);
            self.dial(command, out);
        }
        let route = self.dialler.open_call().filter(|_| self.direct.beats(&self.relayed, now));
        if std::mem::replace(&mut self.route, route) != route {
            self.lanes.iter_mut().for_each(Lane::change_path);
        }
        let pulses = now >= self.next_pulse;
        if pulses {
            self.next_pulse = now + PULSE;
            let pulse = Parcel::Pulse { sent_at: now, takes_calls: self.takes_calls[0] };
            for path in [None].into_iter().chain(self.dialler.open_call().map(Some)) {
                self.post(path, &pulse, out);
            }
        }
        let posted = out.len();
        self.flush(out);
        if pulses || self.lanes.iter().any(Lane::owes_report) {
            let counts = self.lanes.each_mut().map(Lane::report);
            self.post(route, &Parcel::Received(counts), out);
        }
        if out.len() == posted && self.next_wake().is_some_and(|due| now >= due) {
            self.post(route, &Parcel::Awake, out);
        }
        if out.len() > posted {
            self.last_sent = now;
        }
    }

    pub fn deadline(&self) -> Millis {
        self.next_wake().map_or(self.next_pulse, |due| due.min(self.next_pulse))
    }

    pub fn hang_up(&mut self, now: Millis, out: &mut Vec<Output>) {
        let command = self.dialler.hang_up(now);
        self.dial(command, out);
    }

    pub fn overhear(&mut self, now: Millis) {
        self.relayed.last_heard = Some(now);
    }

    pub fn is_on(&self, call: Call) -> bool {
        self.dialler.call() == Some(call)
    }

    /// On either path.
    pub fn last_heard(&self) -> Option<Millis> {
        self.relayed.last_heard.max(self.direct.last_heard)
    }

    /// Once the path in use has been timed.
    pub fn view(&self) -> Option<LinkView> {
        let (kind, path) = match self.route {
            Some(_) => (LinkKind::Direct, &self.direct),
            None => (LinkKind::Relayed, &self.relayed),
        };
        Some(LinkView { kind, round_trip: path.round_trip()? })
    }

    fn on_message(&mut self, now: Millis, message: Message, out: &mut Vec<Output>) {
        match message {
            Message::Frame(frame) => {
                self.stay_awake(now, &frame);
                out.push(Output::Frame(self.id, frame));
            }
            Message::Signal(signal) if self.takes_calls[0] => {
                let commands = self.dialler.signal(now, signal);
                self.dial(commands, out);
            }
            Message::Signal(_) => {}
        }
    }

    fn dial(&mut self, commands: impl IntoIterator<Item = DirectCommand>, out: &mut Vec<Output>) {
        for command in commands {
            if matches!(command, DirectCommand::Close(_)) {
                self.direct = Path::default();
            }
            out.push(Output::Direct(command));
        }
    }

    fn flush(&mut self, out: &mut Vec<Output>) {
        let bulk = if self.route.is_some() { DIRECT_BULK_WINDOW } else { RELAYED_BULK_WINDOW };
        for (is_bulk, window) in [(false, LAP_WINDOW), (true, bulk)] {
            while let Some(piece) = self.lanes[usize::from(is_bulk)].poll(window) {
                self.post(self.route, &Parcel::Piece { is_bulk, piece }, out);
            }
        }
    }

    fn post(&self, path: Option<Call>, parcel: &Parcel, out: &mut Vec<Output>) {
        out.push(match path {
            Some(call) => Output::Direct(DirectCommand::Send(call, encode(parcel))),
            None => Output::Tunnel(self.id, encode(parcel)),
        });
    }

    fn path(&mut self, call: Option<Call>) -> &mut Path {
        if call.is_some() { &mut self.direct } else { &mut self.relayed }
    }

    fn stay_awake(&mut self, now: Millis, frame: &PeerFrame) {
        if matches!(frame, PeerFrame::Lap(_)) {
            self.awake_until = now + AWAKE_AFTER_LAP;
        }
    }

    fn next_wake(&self) -> Option<Millis> {
        let due = self.last_sent + KEEP_AWAKE;
        (self.route.is_some() && due < self.awake_until).then_some(due)
    }
}
