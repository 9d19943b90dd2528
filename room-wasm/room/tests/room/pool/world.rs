//! A host, its lenders and one who asks, each running the product's own loops.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::LazyLock;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::executor::block_on;
use futures::future::join;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{Device, Model, WeightType};
use pooled_protocol::Millis;
use pooled_protocol::event::{Event, Piece};
use pooled_protocol::frame::{Introduction, Kind, ToHost, ToMember};
use pooled_protocol::invite::{DeviceKey, HostSecret};
use pooled_protocol::link::{self, LinkEvent, MemberEnd};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions, Quant};
use pooled_protocol::pass::Wire;
use pooled_protocol::pool::{DeviceId, Needs, PeerFrame, Pledge};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Message, Request, Sampling};
use pooled_protocol::view::{DeviceView, ModelState, Progress, RoomView};
use pooled_room::budget::Limit;
use pooled_room::lender::{self, Lending};
use pooled_room::loading::Machine;
use pooled_room::{Channel, Hosting, runner};

use super::clock::Task;
use super::net::Net;
use crate::weights::Stock;

const CONTEXT: u32 = 2_048;
/// What a pass takes on each device.
const PASS: Millis = 20;
const PATIENCE: Millis = 300_000;
pub const TOKENS: usize = 24;

/// Three layers.
pub static LLAMA: LazyLock<Tiny> = LazyLock::new(|| Tiny::new(Arch::Llama));
/// Four, with recurrent state.
pub static HYBRID: LazyLock<Tiny> = LazyLock::new(|| Tiny::new(Arch::Qwen35));
/// The same with a draft layer.
pub static DRAFTING: LazyLock<Tiny> =
    LazyLock::new(|| Tiny::of(Gguf::with_draft(Arch::Qwen35, WeightType::Q4_0, 1).to_bytes()));

pub struct Tiny {
    file: Vec<u8>,
    pub needs: Needs,
}

pub struct World {
    pub net: Net,
    pub lenders: Vec<Lender>,
    model: &'static Tiny,
    secret: HostSecret,
    tasks: Vec<Task>,
    page: UnboundedSender<ToHost>,
    asker: UnboundedSender<ToHost>,
    heard: Rc<RefCell<Heard>>,
}

#[derive(Default)]
struct Heard {
    view: RoomView,
    refusal: Option<Problem>,
    is_admitted: bool,
    request: u64,
    events: Vec<(Millis, Event)>,
}

pub struct Lender {
    pub task: Task,
    pub key: DeviceKey,
    pub knobs: Rc<Knobs>,
    pub leave: Box<dyn Fn()>,
}

#[derive(Default)]
pub struct Knobs {
    pub id: Cell<Option<DeviceId>>,
    /// It answers heartbeats, and computes no more.
    pub hangs: Cell<bool>,
    /// Changes each frame that its layers send.
    pub tamper: Cell<Option<fn(&mut PeerFrame)>>,
    /// How often it has loaded layers.
    pub loads: Cell<u32>,
    /// How often it has been dealt some.
    pub deals: Cell<u32>,
}

struct Simulated(Net, &'static Tiny, Rc<Knobs>);

impl Tiny {
    fn new(arch: Arch) -> Self {
        Self::of(fixtures::gguf(arch, WeightType::Q4_0, 1))
    }

    fn of(file: Vec<u8>) -> Self {
        let model = block_on(Model::open(&Files::gguf(file.clone()), Quant::Q8_0)).unwrap();
        Self { file, needs: model.needs(CONTEXT) }
    }

    /// For any so many layers, and no more.
    pub fn pledge(&self, device: DeviceId, layers: u32) -> u64 {
        let starts = 0..=self.needs.all_layers().end - layers;
        starts.map(|start| self.needs.of(device, start..start + layers)).max().unwrap() + 1_000
    }
}

impl World {
    /// The host has room for so many layers.
    pub fn new(model: &'static Tiny, layers: u32) -> Self {
        Self::with(model, layers, |_, _| {})
    }

    pub fn with(
        model: &'static Tiny,
        layers: u32,
        change: impl FnOnce(&mut Hosting, &mut ModelOptions),
    ) -> Self {
        let (net, secret, heard) = (Net::default(), HostSecret::generate(), Rc::default());
        let ((page, from_page), (asker, from_asker)) = (unbounded(), unbounded());
        let (lenders, tasks) = Default::default();
        let mut world = Self { net, lenders, model, secret, tasks, page, asker, heard };
        let mut hosting = Hosting {
            secret: world.secret.clone(),
            origin: "http://relay".into(),
            name: "Host".into(),
            open_door: true,
            open_lending: true,
            takes_calls: true,
            saved: None,
        };
        let mut options = ModelOptions {
            ctx: Some(CONTEXT),
            executor: ExecutorChoice::Cpu,
            threads: Some(1),
            gb: Some(model.pledge(DeviceId::HOST, layers) as f32 / 1e9),
            wire: Wire::F32,
            ..ModelOptions::new(ModelName::Path("tiny".into()))
        };
        change(&mut hosting, &mut options);

        let (net, heard) = (world.net.clone(), Rc::clone(&world.heard));
        world.tasks.push(Task::new(async move {
            let ((orders, to_runner), (reports, from_runner)) = (unbounded(), unbounded());
            let page =
                Channel { incoming: from_page, send: |event| heard.borrow_mut().on_page(event) };
            let runner =
                Channel { incoming: from_runner, send: |order| _ = orders.unbounded_send(order) };
            let machine = Simulated(net.clone(), model, Rc::default());
            let serving =
                runner::serve(&machine, to_runner, |report| _ = reports.unbounded_send(report));
            join(pooled_room::host(hosting, &net, page, runner, net.direct()), serving).await;
        }));
        let (net, heard) = (world.net.clone(), Rc::clone(&world.heard));
        let introduction = Introduction::new("Bridge", Kind::Bridge);
        let end = MemberEnd::new(world.secret.ticket(), DeviceKey::generate(), introduction);
        world.tasks.push(Task::new(async move {
            let hear = |event| heard.borrow_mut().on_asker(net.clock.now(), event);
            link::run(end, &net, "", from_asker, hear).await;
        }));
        world.run_until(|world| world.heard.borrow().is_admitted);
        world.send(ToHost::StartModel(options));
        world
    }

    /// With the model ready on the host and these lenders, and time for direct links to open.
    pub fn running(model: &'static Tiny, host: u32, lenders: &[u32]) -> Self {
        let mut world = Self::new(model, host);
        lenders.iter().for_each(|&layers| _ = world.lend(layers));
        world.wait_until_ready();
        world.wait(2_000);
        world
    }

    /// A new device with room for so many layers. Returns its index.
    pub fn lend(&mut self, layers: u32) -> usize {
        self.lend_as(DeviceKey::generate(), layers, |_| {})
    }

    pub fn lend_as(
        &mut self,
        key: DeviceKey,
        layers: u32,
        change: impl FnOnce(&mut Lending),
    ) -> usize {
        let bytes = self.model.pledge(DeviceId(1), layers);
        let mut lending = Lending {
            invite: self.secret.invite("http://relay"),
            key: key.clone(),
            name: format!("Lender {}", self.lenders.len()),
            pledge: Pledge { bytes, adapter: "CPU".into(), is_slow: true },
            takes_calls: true,
        };
        change(&mut lending);
        let ((to_seat, messages), (frames, from_seat)) = (unbounded(), unbounded());
        let (knobs, leaving) = (Rc::<Knobs>::default(), frames.clone());
        let machine = Simulated(self.net.clone(), self.model, knobs.clone());
        let task = Task::new(async move {
            let Simulated(net, _, knobs) = &machine;
            let show = |event| {
                if let LinkEvent::Frame(ToMember::Lending(id)) = event {
                    knobs.id.set(Some(id));
                }
            };
            let send = |to, mut frame| {
                let is_last_progress = matches!(frame, PeerFrame::Loading { progress, .. } if progress.done == progress.total);
                knobs.loads.update(|loads| loads + u32::from(is_last_progress));
                knobs
                    .deals
                    .update(|deals| deals + u32::from(matches!(frame, PeerFrame::Loaded { .. })));
                knobs.tamper.get().into_iter().for_each(|tamper| tamper(&mut frame));
                _ = frames.unbounded_send((to, frame));
            };
            let seat = Channel {
                incoming: from_seat,
                send: move |message| _ = to_seat.unbounded_send(message),
            };
            let supplies = Stock::bare(&net.clock);
            let serving = lender::serve(
                &machine,
                &supplies,
                (Device::Cpu.with_threads(Some(1)), bytes),
                messages,
                send,
            );
            join(lender::lend(lending, net, show, seat, net.direct()), serving).await;
        });
        self.lenders.push(Lender {
            task,
            key,
            knobs,
            leave: Box::new(move || leaving.close_channel()),
        });
        self.lenders.len() - 1
    }

    pub fn freeze_host(&mut self, duration: Millis) {
        self.tasks[0].frozen_until = self.net.clock.now() + duration;
    }

    /// As the host's page.
    pub fn send(&self, frame: ToHost) {
        self.page.unbounded_send(frame).unwrap();
    }

    pub fn ask(&self, question: &str) {
        let mut heard = self.heard.borrow_mut();
        (heard.request, heard.events) = (heard.request + 1, Vec::new());
        // Only letters, so that each token is a piece and none ends the answer.
        let logit_bias = (b'a'..=b'z').map(|letter| (letter.into(), 50.0)).collect();
        let sampling =
            Sampling { seed: Some(1), temperature: Some(1.0), logit_bias, ..Sampling::default() };
        let messages = vec![Message::User(question.into())];
        let request =
            Box::new(Request { max_tokens: TOKENS as u32, sampling, ..Request::new(messages) });
        self.as_asker(ToHost::Ask { id: heard.request, client: "test".into(), request });
    }

    pub fn cancel(&self) {
        self.as_asker(ToHost::Cancel { id: self.heard.borrow().request });
    }

    pub fn as_asker(&self, frame: ToHost) {
        self.asker.unbounded_send(frame).unwrap();
    }

    /// The last question's so far.
    pub fn text(&self) -> String {
        self.pieces().into_iter().map(|(_, text)| text).collect()
    }

    /// The longest wait between two of its pieces.
    pub fn pause(&self) -> Millis {
        self.pieces().windows(2).map(|pair| pair[1].0 - pair[0].0).max().unwrap()
    }

    pub fn last_event(&self) -> Option<Event> {
        self.heard.borrow().events.last().map(|(_, event)| event.clone())
    }

    pub fn finish(&mut self) -> Result<String, Problem> {
        self.run_until(|world| world.last_event().is_some_and(|event| event.is_last()));
        if let Some(Event::Failed(problem)) = self.last_event() {
            Err(problem)
        } else {
            Ok(self.text())
        }
    }

    pub fn answer(&mut self, question: &str) -> String {
        self.ask(question);
        self.finish().unwrap()
    }

    /// Asks, and returns in the middle of the answer.
    pub fn begin_answer(&mut self, question: &str) {
        self.ask(question);
        self.run_until(|world| world.text().len() >= TOKENS / 3);
    }

    pub fn view(&self) -> RoomView {
        self.heard.borrow().view.clone()
    }

    pub fn refusal(&self) -> Option<Problem> {
        self.heard.borrow_mut().refusal.take()
    }

    pub fn id(&self, lender: usize) -> DeviceId {
        self.lenders[lender].knobs.id.get().unwrap()
    }

    pub fn device(&self, lender: usize) -> DeviceView {
        self.view().pool.devices.into_iter().find(|device| device.id == self.id(lender)).unwrap()
    }

    /// The lenders that have layers, in the order of the ring.
    pub fn ring(&self) -> Vec<usize> {
        let seated =
            self.view().pool.devices.into_iter().filter(|device| !device.layers.is_empty());
        let index = |id| self.lenders.iter().position(|lender| lender.knobs.id.get() == Some(id));
        seated.filter_map(|device| index(device.id)).collect()
    }

    pub fn wait_until_ready(&mut self) {
        self.run_until(|world| matches!(world.heard.borrow().view.model, ModelState::Ready(_)));
    }

    pub fn wait(&mut self, duration: Millis) {
        let end = self.net.clock.now() + duration;
        self.run_until(|world| world.net.clock.now() >= end);
    }

    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let end = self.net.clock.now() + PATIENCE;
        while !is_done(self) {
            let now = self.net.clock.now();
            assert!(now < end, "stuck after {:?} with {:#?}", self.text(), self.view());
            let lenders = self.lenders.iter_mut().map(|lender| &mut lender.task);
            if self
                .tasks
                .iter_mut()
                .chain(lenders)
                .filter_map(|task| task.run(now).then_some(()))
                .count()
                == 0
            {
                self.net.clock.advance();
            }
        }
    }

    fn pieces(&self) -> Vec<(Millis, String)> {
        let text = |(at, event): &(Millis, Event)| match event {
            Event::Piece { piece: Piece::Text { text, .. }, .. } => Some((*at, text.clone())),
            _ => None,
        };
        self.heard.borrow().events.iter().filter_map(text).collect()
    }
}

/// What one device answers.
pub fn alone(model: &'static Tiny, question: &str) -> String {
    let text = World::running(model, model.needs.all_layers().end, &[]).answer(question);
    assert_eq!(text.len(), TOKENS);
    text
}

impl Drop for World {
    fn drop(&mut self) {
        self.tasks.clear();
        self.lenders.clear();
        self.net.clock.stop();
    }
}

impl Heard {
    fn on_page(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Frame(ToMember::Room(view)) => self.view = *view,
            LinkEvent::Frame(ToMember::Refused(problem)) => self.refusal = Some(problem),
            _ => {}
        }
    }

    fn on_asker(&mut self, now: Millis, event: LinkEvent) {
        match event {
            LinkEvent::Frame(ToMember::Admitted { .. }) => self.is_admitted = true,
            LinkEvent::Frame(ToMember::Refused(problem)) => self.refusal = Some(problem),
            LinkEvent::Frame(ToMember::Reply { id, event }) if id == self.request => {
                self.events.push((now, event));
            }
            LinkEvent::Lost(problem) => self.events.push((now, Event::Failed(problem))),
            _ => {}
        }
    }
}

impl Machine for Simulated {
    type Files = Files;

    async fn obtain(
        &self,
        _: &ModelOptions,
        _: Limit,
        _: &impl Fn(Progress),
    ) -> Result<(Files, Option<String>), Problem> {
        Ok((Files::gguf(self.1.file.clone()), None))
    }

    fn cpu_gb(&self) -> f32 {
        1.0
    }

    fn micros_since(&self, _: std::time::Instant) -> u32 {
        100
    }

    async fn breathe(&self) {
        if self.2.hangs.get() {
            std::future::pending::<()>().await;
        }
        self.0.clock.sleep(PASS).await;
    }
}
