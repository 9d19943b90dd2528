//! One peer connection and its data channel.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use pooled_protocol::direct::{Call, DirectCommand, DirectEvent};
use str0m::change::{SdpAnswer, SdpOffer, SdpPendingOffer};
use str0m::channel::{ChannelConfig, ChannelId, Reliability};
use str0m::net::{Protocol, Receive};
use str0m::{Event, IceConnectionState, Input, Output, Rtc};

use super::sockets::{Arrival, LONGEST_DATAGRAM, Sockets};

/// Unacknowledged bytes in SCTP, and so the most that one round trip carries.
const IN_FLIGHT: usize = 1 << 20;
/// Bytes that wait for room in SCTP. Browsers allow as many, and the mesh's windows are far smaller.
const LONGEST_BACKLOG: usize = 16 << 20;

pub struct Connection {
    call: Call,
    rtc: Rtc,
    sockets: Sockets,
    events: UnboundedSender<DirectEvent>,
    /// Until it is answered.
    offer: Option<SdpPendingOffer>,
    /// Once it is open.
    channel: Option<ChannelId>,
    backlog: VecDeque<Vec<u8>>,
    backlog_bytes: usize,
}

impl Connection {
    pub fn new(call: Call, sockets: Sockets, events: UnboundedSender<DirectEvent>) -> Self {
        let config = Rtc::builder().clear_codecs().set_sctp_max_buffered_amount(IN_FLIGHT);
        let mut rtc = config.build(Instant::now());
        for candidate in sockets.candidates() {
            rtc.add_local_candidate(candidate.clone());
        }
        let (offer, channel, backlog, backlog_bytes) = Default::default();
        Self { call, rtc, sockets, events, offer, channel, backlog, backlog_bytes }
    }

    /// Answers `offer`, or else makes one, and talks until `commands` end or the peer is gone.
    pub async fn run(
        mut self,
        offer: Option<String>,
        commands: UnboundedReceiver<DirectCommand>,
    ) -> Result<()> {
        let description = match offer {
            Some(offer) => self.answer(&offer)?,
            None => self.offer()?,
        };
        self.tell(DirectEvent::Described(self.call, description));
        let outcome = self.talk(commands).await;
        // Tells the peer, which would otherwise wait out a silence.
        self.rtc.close()?;
        self.drain().await?;
        outcome
    }

    fn offer(&mut self) -> Result<String> {
        let mut changes = self.rtc.sdp_api();
        changes.add_channel_with_config(channel_config());
        let (offer, pending) = changes.apply().context("there is nothing to offer")?;
        self.offer = Some(pending);
        Ok(offer.to_sdp_string())
    }

    fn answer(&mut self, offer: &str) -> Result<String> {
        let answer = self.rtc.sdp_api().accept_offer(SdpOffer::from_sdp_string(offer)?)?;
        self.rtc.direct_api().create_data_channel(channel_config());
        Ok(answer.to_sdp_string())
    }

    async fn talk(&mut self, mut commands: UnboundedReceiver<DirectCommand>) -> Result<()> {
        let mut datagram = vec![0; LONGEST_DATAGRAM];
        let mut alarm = pin!(tokio::time::sleep_until(Instant::now().into()));
        loop {
            let deadline = self.drain().await?;
            ensure!(self.rtc.is_alive(), "the peer is gone");
            if self.write()? {
                continue;
            }
            if alarm.deadline() != deadline.into() {
                alarm.as_mut().reset(deadline.into());
            }
            tokio::select! {
                arrival = self.sockets.receive(&mut datagram) => self.receive(arrival)?,
                command = commands.next() => match command {
                    Some(command) => self.obey(command)?,
                    None => return Ok(()),
                },
                () = &mut alarm => self.rtc.handle_input(Input::Timeout(Instant::now()))?,
            }
        }
    }

    fn obey(&mut self, command: DirectCommand) -> Result<()> {
        // SCTP times its packets by the last instant that it was told.
        self.rtc.handle_input(Input::Timeout(Instant::now()))?;
        match command {
            DirectCommand::Finish(_, answer) => {
                let offer = self.offer.take().context("no answer is awaited")?;
                self.rtc.sdp_api().accept_answer(offer, SdpAnswer::from_sdp_string(&answer)?)?;
            }
            DirectCommand::Send(_, message) => {
                self.backlog_bytes += message.len();
                ensure!(message.len() <= IN_FLIGHT, "the message can never be sent");
                ensure!(self.backlog_bytes <= LONGEST_BACKLOG, "the peer does not keep up");
                self.backlog.push_back(message);
            }
            _ => {}
        }
        Ok(())
    }

    /// Anyone can send to a socket, so what is not the peer's is dropped.
    fn receive(&mut self, Arrival { from, to, bytes }: Arrival) -> Result<()> {
        if let Ok(datagram) = Receive::new(Protocol::Udp, from, to, bytes) {
            let input = Input::Receive(Instant::now(), datagram);
            if self.rtc.accepts(&input) {
                self.rtc.handle_input(input)?;
            }
        }
        Ok(())
    }

    /// Whether SCTP has taken the next message.
    fn write(&mut self) -> Result<bool> {
        let (Some(id), Some(message)) = (self.channel, self.backlog.front()) else {
            return Ok(false);
        };
        let is_taken = self.rtc.channel(id).context("the channel is gone")?.write(true, message)?;
        if is_taken {
            self.backlog_bytes -= message.len();
            self.backlog.pop_front();
        }
        Ok(is_taken)
    }

    /// Is owed after every change. Returns when the connection next needs the time.
    async fn drain(&mut self) -> Result<Instant> {
        loop {
            match self.rtc.poll_output()? {
                Output::Transmit(out) => {
                    self.sockets.send(out.source, out.destination, &out.contents).await;
                }
                Output::Event(event) => self.on_event(event),
                Output::Timeout(deadline) => return Ok(deadline),
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::ChannelOpen(id, _) if self.channel.is_none() => {
                self.channel = Some(id);
                self.tell(DirectEvent::Opened(self.call));
            }
            Event::ChannelData(message) => self.tell(DirectEvent::Message(self.call, message.data)),
            Event::ChannelClose(_) | Event::Closed => self.rtc.disconnect(),
            // Before it opens, a browser that hides its address may yet be heard from.
            Event::IceConnectionStateChange(IceConnectionState::Disconnected)
                if self.channel.is_some() =>
            {
                self.rtc.disconnect();
            }
            _ => {}
        }
    }

    fn tell(&self, event: DirectEvent) {
        _ = self.events.unbounded_send(event);
    }
}

fn channel_config() -> ChannelConfig {
    let (ordered, reliability) = (true, Reliability::Reliable);
    ChannelConfig { ordered, reliability, negotiated: Some(0), ..ChannelConfig::default() }
}
