//! A relay and WebRTC in memory, with delays and outages.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{Sink, Stream, sink};
use pooled_protocol::direct::{Call, DirectCommand, DirectEvent};
use pooled_protocol::link::Network;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::{FromRelay, PeerId, ToRelay, version_message};
use pooled_protocol::{Millis, decode, encode};
use pooled_room::Channel;

use super::clock::Clock;

#[derive(Clone, Default)]
pub struct Net {
    pub clock: Clock,
    pub state: Rc<RefCell<State>>,
}

#[derive(Default)]
pub struct State {
    /// One way, between two devices.
    pub relay_delay: Millis,
    pub direct_delay: Millis,
    /// The bytes that a member can send in a millisecond.
    pub uplink_rate: Option<u64>,
    pub relay_is_down: bool,
    /// Calls do not open, and open ones lose all that is sent from now on.
    pub udp_is_blocked: bool,
    pub relayed_bytes: usize,
    pub calls_made: usize,
    sockets: BTreeMap<u32, UnboundedSender<Vec<u8>>>,
    last_socket: u32,
    host: Option<u32>,
    /// By number, the side that offered and the side that answered.
    calls: BTreeMap<u32, Vec<(Call, UnboundedSender<DirectEvent>)>>,
}

/// Closes when dropped.
struct Socket(Net, u32);

impl Net {
    pub fn stop_relay(&self, outage: Millis) {
        let mut state = self.state.borrow_mut();
        (state.relay_is_down, state.host) = (true, None);
        state.sockets.clear();
        let state = self.state.clone();
        self.clock.after(outage, move || state.borrow_mut().relay_is_down = false);
    }

    pub fn direct(
        &self,
    ) -> Channel<UnboundedReceiver<DirectEvent>, impl Fn(DirectCommand) + use<>> {
        let ((events, incoming), net) = (unbounded(), self.clone());
        Channel { incoming, send: move |command| net.call(command, &events) }
    }

    fn call(&self, command: DirectCommand, own: &UnboundedSender<DirectEvent>) {
        let State { calls, udp_is_blocked, direct_delay, calls_made, .. } =
            &mut *self.state.borrow_mut();
        let tell = |to: &UnboundedSender<_>, event| {
            let to = to.clone();
            self.clock.after(*direct_delay, move || _ = to.unbounded_send(event));
        };
        match command {
            DirectCommand::Offer(call) | DirectCommand::Answer(call, _) => {
                *calls_made += 1;
                calls.entry(call.number).or_default().push((call, own.clone()));
                tell(own, DirectEvent::Described(call, "candidates".into()));
            }
            // What is lost once leaves a gap that no later message gets past.
            DirectCommand::Finish(call, _) | DirectCommand::Send(call, _) if *udp_is_blocked => {
                calls.remove(&call.number);
            }
            DirectCommand::Finish(call, _) => {
                let sides = calls.get(&call.number).into_iter().flatten();
                sides.for_each(|(call, side)| tell(side, DirectEvent::Opened(*call)));
            }
            DirectCommand::Send(call, bytes) => {
                let mut sides = calls.get(&call.number).into_iter().flatten();
                if let Some((theirs, side)) = sides.find(|(side, _)| *side != call) {
                    tell(side, DirectEvent::Message(*theirs, bytes));
                }
            }
            DirectCommand::Close(call) => {
                let sides = calls.remove(&call.number).filter(|_| !*udp_is_blocked);
                sides
                    .iter()
                    .flatten()
                    .for_each(|(call, side)| tell(side, DirectEvent::Closed(*call)));
            }
        }
    }

    fn later(&self, action: impl FnOnce(&mut State) + 'static) {
        let (state, delay) = (self.state.clone(), self.state.borrow().relay_delay);
        self.clock.after(delay, move || action(&mut state.borrow_mut()));
    }
}

impl Network for Net {
    async fn dial(
        &self,
        _: &str,
    ) -> Result<(impl Sink<Vec<u8>>, impl Stream<Item = Vec<u8>>), String> {
        let mut state = self.state.borrow_mut();
        if state.relay_is_down {
            return Err("connection refused".into());
        }
        state.last_socket += 1;
        let (id, (to_peer, messages)) = (state.last_socket, unbounded());
        to_peer.unbounded_send(version_message()).unwrap();
        state.sockets.insert(id, to_peer);
        let sink = sink::unfold(Socket(self.clone(), id), async |socket, bytes: Vec<u8>| {
            if let (id, false) = (socket.1, bytes == version_message()) {
                let State { uplink_rate, host, .. } = *socket.0.state.borrow();
                if let Some(rate) = uplink_rate.filter(|_| host != Some(id)) {
                    socket.0.clock.sleep(bytes.len() as u64 / rate).await;
                }
                socket.0.later(move |state| state.relay(id, decode(&bytes).unwrap()));
            }
            Ok::<_, Infallible>(socket)
        });
        Ok((sink, messages))
    }

    fn now(&self) -> Millis {
        self.clock.now()
    }

    async fn sleep(&self, duration: Millis) {
        self.clock.sleep(duration).await;
    }
}

impl State {
    fn relay(&mut self, from: u32, message: ToRelay) {
        if !self.sockets.contains_key(&from) {
            return;
        }
        match (message, self.host) {
            (ToRelay::Claim { .. }, _) => {
                self.host = Some(from);
                self.tell(from, FromRelay::Opened);
            }
            (ToRelay::Ping, _) => self.tell(from, FromRelay::Pong),
            (_, None) => self.tell(from, FromRelay::Refused(Problem::new(Code::NoRoom, ""))),
            (ToRelay::Join, _) => self.tell(from, FromRelay::Opened),
            (ToRelay::Drop(peer), _) => _ = self.sockets.remove(&peer.0),
            (ToRelay::Send { to, bytes }, Some(host)) => {
                self.relayed_bytes += bytes.len();
                let (to, from) =
                    if from == host { (to.0, PeerId::HOST) } else { (host, PeerId(from)) };
                self.tell(to, FromRelay::Deliver { from, bytes });
            }
        }
    }

    fn tell(&self, to: u32, message: FromRelay) {
        self.sockets.get(&to).map(|socket| socket.unbounded_send(encode(&message)));
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let id = self.1;
        self.0.later(move |state| match (state.sockets.remove(&id), state.host) {
            (Some(_), Some(host)) if host == id => (state.host, state.sockets) = Default::default(),
            (Some(_), Some(host)) => state.tell(host, FromRelay::Left(PeerId(id))),
            _ => {}
        });
    }
}
