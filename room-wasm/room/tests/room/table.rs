//! A room with members around it and a runner that does only what the test says.

use std::collections::BTreeMap;

use pooled_generate::{Job, fixtures};
use pooled_protocol::Millis;
use pooled_protocol::chat::{Exchange, Transcript, Wish};
use pooled_protocol::event::{Ending, Event, Piece, Usage};
use pooled_protocol::frame::{Introduction, Kind, ToHost, ToMember};
use pooled_protocol::invite::{DeviceKey, HostSecret, InviteSecret, PublicKey};
use pooled_protocol::link::{HostCommand, HostEvent, LinkId};
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::pool::{DeviceId, Needs, PeerFrame, Pledge, Shape};
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Message, Request};
use pooled_protocol::saved::{Save, SavedRoom};
use pooled_protocol::settings::Settings;
use pooled_protocol::view::{MemberId, ModelView, RoomView};
use pooled_protocol::weights::Manifest;
use pooled_room::runner::{LoadNews, Opened, Order, Report, RingOrder};
use pooled_room::{Action, Hosting, Input, Room};

pub const HOST: LinkId = LinkId::LOCAL;
pub const CONTEXT: u32 = 2_048;
/// What the fixture's template adds to one user message, whose every byte is a token.
pub const TEMPLATE_TOKENS: u32 = 19;

pub struct Table {
    pub secret: HostSecret,
    pub orders: Vec<Order>,
    pub now: Millis,
    room: Room,
    /// What the room was opened with.
    stored: Option<SavedRoom>,
    heard: BTreeMap<LinkId, Vec<ToMember>>,
    last_id: u64,
}

impl Table {
    pub fn new(open_door: bool) -> Self {
        Self::open(HostSecret::generate(), open_door, None)
    }

    /// With its model running again.
    pub fn restored(secret: HostSecret, saved: SavedRoom) -> Self {
        Self::open(secret, false, Some(saved)).with_model()
    }

    pub fn reloaded(self) -> Self {
        Self::restored(self.secret.clone(), self.saved())
    }

    fn open(secret: HostSecret, open_door: bool, stored: Option<SavedRoom>) -> Self {
        let (origin, name) = (String::new(), "Host".into());
        let hosting = Hosting {
            secret: secret.clone(),
            origin,
            name,
            open_door,
            open_lending: false,
            takes_calls: false,
            saved: stored.clone().map(Box::new),
        };
        let (room, owner) = (Room::new(&hosting), secret.owner_key().public());
        let mut table = Self {
            secret,
            orders: Vec::new(),
            now: 0,
            room,
            stored,
            heard: BTreeMap::new(),
            last_id: 0,
        };
        table.join_as(owner, "Host", Kind::Person);
        table
    }

    /// With an open door and a model.
    pub fn ready() -> Self {
        Self::new(true).with_model()
    }

    fn with_model(mut self) -> Self {
        self.start_model();
        self.finish_loading(1);
        self.orders.clear();
        self
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.view(HOST).settings;
        change(&mut settings);
        self.send(HOST, ToHost::Configure(settings));
    }

    pub fn start_model(&mut self) {
        self.send(HOST, ToHost::StartModel(ModelOptions::new(ModelName::default())));
    }

    pub fn finish_loading(&mut self, load: u32) {
        let view = ModelView {
            id: "m".into(),
            context: Some(CONTEXT),
            device: "CPU".into(),
            notices: vec![],
        };
        let model = Box::new(Opened {
            context: CONTEXT,
            needs: Needs { host: 10, lender: 1, layers: vec![10; 4], read_per_layer: 10 },
            out_of_memory: None,
            comforts: Vec::new(),
            manifest: Manifest::default(),
            pledge: Pledge { bytes: u64::MAX, adapter: "CPU".into(), is_slow: true },
            held: 0..4,
        });
        for news in [LoadNews::Text(Box::new(fixtures::assets())), LoadNews::Opened { view, model }]
        {
            self.report(Report::Load { load, news });
        }
    }

    pub fn person(&mut self) -> LinkId {
        self.join_as(DeviceKey::generate().public(), "Guest", Kind::Person)
    }

    pub fn bridge(&mut self) -> LinkId {
        self.join_as(DeviceKey::generate().public(), "Bridge", Kind::Bridge)
    }

    pub fn join_as(&mut self, key: PublicKey, name: &str, kind: Kind) -> LinkId {
        self.join_with(key, self.secret.ticket().secret, Introduction::new(name, kind))
    }

    pub fn join_with(
        &mut self,
        key: PublicKey,
        secret: InviteSecret,
        introduction: Introduction,
    ) -> LinkId {
        let link = LinkId(self.heard.len() as u64);
        self.heard.insert(link, Vec::new());
        self.handle(Input::Link(HostEvent::Joined { link, key, secret, introduction }));
        link
    }

    pub fn leave(&mut self, link: LinkId) {
        self.handle(Input::Link(HostEvent::Left(link)));
    }

    pub fn send(&mut self, link: LinkId, frame: ToHost) {
        self.handle(Input::Link(HostEvent::Frame(link, frame)));
    }

    pub fn ask(&mut self, link: LinkId, text: &str) -> u64 {
        self.request(link, |id| ToHost::Ask { id, client: "curl".into(), request: request(text) })
    }

    pub fn count(&mut self, link: LinkId, text: &str) -> u64 {
        self.request(link, |id| ToHost::Count { id, request: request(text) })
    }

    pub fn chat(&mut self, link: LinkId, question: &str) -> u64 {
        self.wish(link, Wish::Ask(question.into()))
    }

    pub fn wish(&mut self, link: LinkId, wish: Wish) -> u64 {
        self.request(link, |id| ToHost::Chat { id, wish })
    }

    pub fn exchange(&mut self, link: LinkId, question: &str, answer: &str) {
        self.chat(link, question);
        self.generate(answer);
        self.finish();
    }

    pub fn report(&mut self, report: Report) {
        self.handle(Input::Runner(report));
    }

    pub fn generate(&mut self, text: &str) {
        let piece = Piece::Text { text: text.into(), logprobs: Vec::new() };
        self.report(Report::Event(Event::Piece { choice: 0, piece }));
    }

    pub fn finish(&mut self) {
        self.report(Report::Event(Event::Finished { choice: 0, ending: Ending::EndOfTurn }));
        self.report(Report::Event(Event::Done(Usage::default())));
    }

    pub fn heard(&self, link: LinkId) -> &[ToMember] {
        &self.heard[&link]
    }

    pub fn has_heard(&self, link: LinkId, text: &str) -> bool {
        format!("{:?}", self.heard(link)).contains(text)
    }

    pub fn id_of(&self, link: LinkId) -> MemberId {
        let id = self.heard(link).iter().find_map(|frame| match frame {
            ToMember::Admitted { you, .. } => Some(*you),
            _ => None,
        });
        id.expect("it has been admitted")
    }

    /// The chat as a page would put it together.
    pub fn screen(&self, link: LinkId) -> Vec<Exchange> {
        let mut transcript = Transcript::default();
        for frame in self.heard(link) {
            if let ToMember::Chat(update) = frame {
                transcript.apply(update);
            }
        }
        transcript.exchanges().into()
    }

    /// The room as the host's page would have stored it.
    pub fn saved(&self) -> SavedRoom {
        let (mut charter, exchanges) =
            self.stored.clone().map(|it| (it.charter, it.exchanges)).unzip();
        let mut exchanges =
            BTreeMap::from_iter(exchanges.into_iter().flatten().map(|it| (it.id, it)));
        for frame in self.heard(HOST) {
            match frame {
                ToMember::Save(Save::Charter(new)) => charter = Some(*new.clone()),
                ToMember::Save(Save::Exchange(new)) => _ = exchanges.insert(new.id, *new.clone()),
                ToMember::Save(Save::Remove(ids)) => exchanges.retain(|id, _| !ids.contains(id)),
                _ => {}
            }
        }
        SavedRoom {
            charter: charter.expect("a charter"),
            exchanges: exchanges.into_values().collect(),
        }
    }

    pub fn replies(&self, link: LinkId, to: u64) -> Vec<Event> {
        let replies = self.heard(link).iter().filter_map(|frame| match frame {
            ToMember::Reply { id, event } if *id == to => Some(event.clone()),
            _ => None,
        });
        replies.collect()
    }

    /// The code of the last refusal of any kind that `link` got.
    pub fn refusal(&self, link: LinkId) -> Option<Code> {
        self.heard(link).iter().rev().find_map(|frame| match frame {
            ToMember::Reply { event: Event::Failed(problem), .. }
            | ToMember::Refused(problem)
            | ToMember::Dismissed(problem) => Some(problem.code),
            _ => None,
        })
    }

    pub fn view(&self, link: LinkId) -> RoomView {
        let view = self.heard(link).iter().rev().find_map(|frame| match frame {
            ToMember::Room(view) => Some(*view.clone()),
            _ => None,
        });
        view.expect("an admitted member has a view")
    }

    pub fn jobs(&self) -> Vec<&Job> {
        let jobs = self.orders.iter().filter_map(|order| match order {
            Order::Generate(job) => Some(&**job),
            _ => None,
        });
        jobs.collect()
    }

    /// The last prompt that the runner was given, without its control tokens.
    pub fn prompt(&self) -> String {
        let tokens = self.jobs().last().expect("a job").tokens().iter();
        String::from_utf8(tokens.filter_map(|&token| u8::try_from(token).ok()).collect()).unwrap()
    }

    fn request(&mut self, link: LinkId, frame: impl FnOnce(u64) -> ToHost) -> u64 {
        self.last_id += 1;
        self.send(link, frame(self.last_id));
        self.last_id
    }

    fn handle(&mut self, input: Input) {
        let mut loaded = None;
        for action in self.room.handle(self.now, input) {
            let (link, frame) = match action {
                Action::Link(HostCommand::Send(link, frame)) => (link, frame),
                Action::Link(HostCommand::Dismiss(link, why)) => (link, ToMember::Dismissed(why)),
                Action::Runner(Order::Ring(RingOrder::Assign(assignment))) => {
                    loaded = Some(PeerFrame::Loaded {
                        epoch: assignment.epoch,
                        shape: Shape::default(),
                    });
                    continue;
                }
                Action::Runner(Order::Ring(_)) | Action::Direct(_) => continue,
                Action::Runner(order) => {
                    self.orders.push(order);
                    continue;
                }
            };
            self.heard.get_mut(&link).expect("a link that has joined").push(frame);
        }
        loaded.into_iter().for_each(|loaded| self.report(Report::Frame(DeviceId::HOST, loaded)));
    }
}

fn request(text: &str) -> Box<Request> {
    Box::new(Request::new(vec![Message::User(text.into())]))
}
