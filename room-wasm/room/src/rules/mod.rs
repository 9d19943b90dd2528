//! The room's rules, as a state machine with no I/O.

mod chat;
mod door;
mod model;
mod pool;
mod queue;
mod roster;
mod turns;
mod views;

use pooled_protocol::Millis;
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::invite::InviteSecret;
use pooled_protocol::link::{HostCommand, HostEvent, LinkId};
use pooled_protocol::options::Split;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::Role;

use self::chat::Chat;
use self::model::ModelSlot;
use self::pool::Pool;
use self::queue::Queue;
use self::roster::Roster;
use crate::Hosting;
use crate::dealer::Goal;
use crate::runner::{Order, Report};

pub struct Room {
    invite_secret: InviteSecret,
    open_door: bool,
    roster: Roster,
    model: ModelSlot,
    pool: Pool,
    queue: Queue,
    chat: Chat,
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
        Self {
            invite_secret: secret.ticket().secret,
            open_door,
            roster: Roster::new(secret),
            model: ModelSlot::default(),
            pool: Pool::new(open_lending, takes_calls),
            queue: Queue::default(),
            chat: Chat::new(secret.host_key().public()),
            now: 0,
            changed: false,
            actions: Vec::new(),
        }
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
            Input::Runner(Report::Frame(to, frame)) => self.on_runner_frame(to, frame),
            Input::Runner(Report::Timed(timing)) => self.on_timing(timing),
            Input::Runner(Report::Load { load, news }) => self.on_load_news(load, news),
            Input::Runner(Report::Event(event)) => self.on_generated(event),
            Input::Runner(Report::Crashed(problem)) => self.on_crash(problem),
        }
        // Before the next turn, so that a new deal can come between two.
        self.tend_pool();
        self.start_next_turn();
        if std::mem::take(&mut self.changed) {
            self.publish();
        }
        std::mem::take(&mut self.actions)
    }

    fn on_frame(&mut self, link: LinkId, frame: ToHost) {
        let Some(member) = self.roster.on_link(link) else { return };
        let asker = member.id;
        let request = request_id(&frame);
        let outcome = match (frame, member.role) {
            (_, None) => Err(forbidden("The host has not let you in yet: wait for that.")),
            (ToHost::Ask { id, client, request }, _) => self.ask(link, id, &client, &request),
            (ToHost::Count { id, request }, _) => self.count(link, id, &request),
            (ToHost::Chat { id, question }, Some(Role::Member | Role::Host)) => {
                self.ask_chat(link, id, question)
            }
            (ToHost::Cancel { id }, _) => {
                self.withdraw(|turn| (turn.link, turn.request) == (link, id));
                Ok(())
            }
            (ToHost::Stop { turn }, Some(role)) => self.stop(turn, asker, role),
            (ToHost::Lend(pledge), Some(Role::Member | Role::Host)) => {
                self.lend(link, asker, pledge)
            }
            (ToHost::Tunnel { to, bytes }, _) => {
                self.on_tunnel(link, to, bytes);
                Ok(())
            }
            (frame, Some(Role::Host)) => self.on_host_frame(frame),
            _ => Err(forbidden("Your role in this room does not allow that: ask the host.")),
        };
        match (outcome, request) {
            (Ok(()), _) => {}
            (Err(problem), Some(id)) => self.reply(link, id, Event::Failed(problem)),
            (Err(problem), None) => self.send(link, ToMember::Refused(problem)),
        }
    }

    fn on_host_frame(&mut self, frame: ToHost) -> Result<(), Problem> {
        match frame {
            ToHost::Admit { member, allow } => self.judge(member, allow),
            ToHost::SetOpenDoor(open) => self.set_open_door(open),
            ToHost::StartModel(options) => self.start_model(options),
            ToHost::CancelModel => self.cancel_model(),
            ToHost::NewChat => self.new_chat(),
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

fn forbidden(message: &str) -> Problem {
    Problem::new(Code::Forbidden, message)
}
