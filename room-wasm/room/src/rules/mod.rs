//! The room's rules, as a state machine with no I/O.

mod audience;
mod chat;
mod delivery;
mod door;
mod memory;
mod model;
mod pool;
mod queue;
mod ready;
mod requests;
mod roster;
mod saving;
mod settings;
mod sharing;
mod turns;
mod views;

use pooled_protocol::Millis;
use pooled_protocol::chat::{ExchangeId, Transcript};
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::invite::InviteSecret;
use pooled_protocol::link::{HostCommand, HostEvent, LinkId};
use pooled_protocol::options::Split;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::{Charter, SavedRoom};
use pooled_protocol::settings::Settings;
use pooled_protocol::sharing::PostedCard;
use pooled_protocol::view::{MemberId, Role, TurnId};

use self::chat::Chat;
use self::model::ModelSlot;
use self::pool::Pool;
use self::queue::Queue;
use self::requests::Counting;
use self::roster::Roster;
use crate::Hosting;
use crate::dealer::Goal;
use crate::runner::{Order, Report, UpstreamReport};

pub struct Room {
    invite_secret: InviteSecret,
    open_door: bool,
    settings: Settings,
    roster: Roster,
    model: ModelSlot,
    pool: Pool,
    queue: Queue,
    counting: Counting,
    chat: Chat,
    cards: Vec<PostedCard>,
    saved_charter: Option<Charter>,
    now: Millis,
    /// Whether members are owed a new view.
    changed: bool,
    actions: Vec<Action>,
}

pub enum Input {
    Link(HostEvent),
    Runner(Report),
    Direct(DirectEvent),
    /// Only the time has moved.
    Tick,
}

#[derive(Debug)]
pub enum Action {
    Link(HostCommand),
    Runner(Order),
    Direct(DirectCommand),
}

impl Room {
    pub fn new(hosting: &Hosting) -> Self {
        let &Hosting { ref secret, open_door, open_lending, takes_calls, .. } = hosting;
        let cache_owner = secret.host_key().public();
        let mut room = Self {
            invite_secret: secret.ticket().secret,
            open_door,
            settings: Settings::default(),
            roster: Roster::new(secret),
            model: ModelSlot::default(),
            pool: Pool::new(open_lending, takes_calls),
            queue: Queue::new(TurnId(0)),
            counting: Counting::default(),
            chat: Chat { transcript: Transcript::default(), next_id: ExchangeId(0), cache_owner },
            cards: Vec::new(),
            saved_charter: None,
            now: 0,
            changed: false,
            actions: Vec::new(),
        };
        hosting.saved.iter().for_each(|saved| room.restore(SavedRoom::clone(saved)));
        room
    }

    /// When it is next owed an [`Input::Tick`].
    pub fn deadline(&self) -> Option<Millis> {
        self.pool.deadline()
    }

    pub fn handle(&mut self, now: Millis, input: Input) -> Vec<Action> {
        self.pool.on_time(std::mem::replace(&mut self.now, now), now);
        match input {
            Input::Link(HostEvent::Joined { link, key, secret, introduction }) => {
                self.on_join(link, key, secret, &introduction);
            }
            Input::Link(HostEvent::Frame(link, frame)) => self.on_frame(link, frame),
            Input::Link(HostEvent::Left(link)) => self.on_leave(link),
            Input::Link(HostEvent::Dropped(link)) => self.pool.on_dropped(now, link),
            Input::Link(HostEvent::Online) => self.pool.on_relay(now, true),
            Input::Link(HostEvent::Offline(_)) => self.pool.on_relay(now, false),
            Input::Link(HostEvent::Ended(_)) | Input::Tick => {}
            Input::Direct(event) => self.pool.on_direct(now, event),
            Input::Runner(report) => self.on_report(report),
        }
        // Before the next turn, so that a new deal can come between two.
        self.tend_pool();
        self.start_turns();
        if std::mem::take(&mut self.changed) {
            self.save_charter();
            self.publish();
        }
        std::mem::take(&mut self.actions)
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Frame(to, frame) => self.on_runner_frame(to, frame),
            Report::Timed(timing) => self.on_timing(timing),
            Report::Load { load, news } => self.on_load_news(load, news),
            Report::Event(event) => {
                if let Some(only) = self.queue.running.first() {
                    self.on_generated(only.turn.id, event);
                }
            }
            Report::Crashed(problem) => self.on_crash(problem),
            Report::Upstream(UpstreamReport::Model(upstream, model)) => {
                self.on_upstream(upstream, model);
            }
            Report::Upstream(UpstreamReport::Counted { ticket, outcome }) => {
                self.on_counted(ticket, outcome);
            }
            Report::Upstream(UpstreamReport::Event(turn, event)) => self.on_generated(turn, event),
        }
    }

    fn on_frame(&mut self, link: LinkId, frame: ToHost) {
        let Some(member) = self.roster.on_link(link) else { return };
        let asker = member.id;
        let request = request_id(&frame);
        let outcome = match member.role {
            Some(role) => self.obey(link, (asker, role), frame),
            None => Err(forbidden("The host has not let you in yet: wait for that.")),
        };
        match (outcome, request) {
            (Ok(()), _) => {}
            (Err(problem), Some(id)) => self.reply(link, id, Event::Failed(problem)),
            (Err(problem), None) => self.send(link, ToMember::Refused(problem)),
        }
    }

    fn obey(
        &mut self,
        link: LinkId,
        (member, role): (MemberId, Role),
        frame: ToHost,
    ) -> Result<(), Problem> {
        let is_person = role != Role::Bridge;
        match frame {
            ToHost::Ask { id, client, request } => {
                self.take_request((link, id), Some(client), request)?
            }
            ToHost::Count { id, request } => self.take_request((link, id), None, request)?,
            ToHost::Cancel { id } => self.cancel((link, id)),
            ToHost::Stop { turn } => self.stop(turn, member, role)?,
            ToHost::Tunnel { to, bytes } => self.on_tunnel(link, to, bytes),
            ToHost::Lend(_) | ToHost::StartModel(_) if self.model.upstream.is_some() => {
                return Err(forbidden("Another server runs this room's model, so no device can."));
            }
            ToHost::Chat { id, wish } if is_person => self.ask_chat(member, (link, id), wish)?,
            ToHost::NewChat => self.new_chat(member, role)?,
            ToHost::Lend(pledge) if is_person => self.lend(link, member, pledge)?,
            ToHost::Showcase(showcase) if is_person => self.set_showcase(link, showcase),
            ToHost::Share(card) if is_person => self.share(member, card),
            ToHost::Post { to, bytes } if is_person => self.post(member, to, &bytes)?,
            frame if role == Role::Host => self.obey_host(frame)?,
            _ => {
                return Err(forbidden("Your role in this room does not allow that: ask the host."));
            }
        }
        Ok(())
    }

    fn obey_host(&mut self, frame: ToHost) -> Result<(), Problem> {
        match frame {
            ToHost::Admit { member, allow } => self.judge(member, allow),
            ToHost::SetOpenDoor(open) => self.set_open_door(open),
            ToHost::StartModel(options) => self.start_model(options),
            ToHost::CancelModel => self.cancel_model(),
            ToHost::Kick(member) => self.kick(member)?,
            ToHost::Rotate => self.rotate(),
            ToHost::Configure(settings) => self.configure(settings)?,
            ToHost::EndRoom => self.end_room(),
            ToHost::Approve { device, allow } => self.judge_lender(device, allow),
            ToHost::SetOpenLending(open) => self.set_open_lending(open),
            ToHost::Deal(Split::Speed) => self.deal_again(Goal::Speed)?,
            ToHost::Deal(Split::Memory) => self.deal_again(Goal::Memory)?,
            ToHost::DealByHand(counts) => self.deal_again(Goal::Counts(counts))?,
            _ => unreachable!("any member may send the other frames"),
        }
        Ok(())
    }

    fn send(&mut self, link: LinkId, frame: ToMember) {
        self.actions.push(Action::Link(HostCommand::Send(link, frame)));
    }

    fn reply(&mut self, link: LinkId, id: RequestId, event: Event) {
        self.send(link, ToMember::Reply { id, event });
    }

    fn order(&mut self, order: Order) {
        self.actions.push(Action::Runner(order));
    }
}

fn request_id(frame: &ToHost) -> Option<RequestId> {
    match frame {
        ToHost::Ask { id, .. } | ToHost::Count { id, .. } | ToHost::Chat { id, .. } => Some(*id),
        _ => None,
    }
}

fn bad_request(message: impl ToString) -> Problem {
    Problem::new(Code::BadRequest, message)
}

fn forbidden(message: &str) -> Problem {
    Problem::new(Code::Forbidden, message)
}
