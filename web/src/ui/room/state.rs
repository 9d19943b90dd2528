//! The room's state as signals. Each part of the screen watches only the slice that it draws.

use std::ops::Deref;
use std::time::Duration;

use leptos::html::Textarea;
use leptos::prelude::*;
use pooled_protocol::chat::{ChatUpdate, Transcript};
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::link::{BrowserNetwork, LinkEvent, Network};
use pooled_protocol::view::{ModelState, RoomView};

use crate::agents::ApiRequests;
use crate::browser::link::Frames;
use crate::browser::stored;
use crate::chat;
use crate::draft::Draft;
use crate::session::Session;

/// The chat numbers its requests from 1, and leaves those from here on to Code mode.
pub const FIRST_CODE_REQUEST: RequestId = 1 << 32;

pub type Tap = Box<dyn FnMut(&LinkEvent)>;
type ChatTap = Box<dyn FnMut(&ChatUpdate)>;

/// A page has one, for as long as it is open. Nearly every closure holds it, so it is a pointer.
#[derive(Clone, Copy)]
pub struct Room(&'static State);

pub struct State {
    pub session: RwSignal<Session>,
    pub draft: RwSignal<Draft>,
    /// Where the draft is typed.
    pub question: NodeRef<Textarea>,
    /// `None` while the room has not said.
    pub model: Memo<Option<ModelState>>,
    /// Whether the transcript keeps its end in view.
    pub following: RwSignal<bool>,
    /// Whether Code mode is on screen in the chat's place.
    pub coding: RwSignal<bool>,
    pub api_requests: RwSignal<ApiRequests>,
    /// Its readers wake when an exchange comes, goes or ends, and not for each piece of text.
    pub chat: RwSignal<Transcript>,
    tap: StoredValue<Option<Tap>, LocalStorage>,
    chat_tap: StoredValue<Option<ChatTap>, LocalStorage>,
    frames: StoredValue<Option<Frames>>,
}

impl Deref for Room {
    type Target = State;

    fn deref(&self) -> &State {
        self.0
    }
}

impl Room {
    /// `link` is given the room's ear, and returns where to send frames.
    pub fn connect(link: impl FnOnce(Box<dyn FnMut(LinkEvent)>) -> Frames) -> Self {
        let session = RwSignal::new(Session::default());
        let room = Self(Box::leak(Box::new(State {
            session,
            draft: RwSignal::new(Draft::new(stored::draft().unwrap_or_default())),
            question: NodeRef::new(),
            model: Memo::new(move |_| Some(session.read().room.as_ref()?.model.clone())),
            following: RwSignal::new(true),
            coding: RwSignal::new(false),
            api_requests: RwSignal::default(),
            chat: RwSignal::default(),
            tap: StoredValue::new_local(None),
            chat_tap: StoredValue::new_local(None),
            frames: StoredValue::new(None),
        })));
        room.frames.set_value(Some(link(Box::new(move |event| room.hear(event)))));
        room
    }

    pub fn send(self, frame: ToHost) {
        if let Some(frames) = &*self.frames.read_value() {
            // A link that has ended has said so already.
            _ = frames.unbounded_send(frame);
        }
    }

    /// From now on `tap` hears the link too, but for the chat and the replies to it. What came
    /// before is in `session`.
    pub fn tap(self, tap: Tap) {
        self.tap.set_value(Some(tap));
    }

    /// From now on `tap` hears each change to `chat`, once it is made.
    pub fn tap_chat(self, tap: ChatTap) {
        self.chat_tap.set_value(Some(tap));
    }

    pub fn select<T: PartialEq + Send + Sync + 'static>(self, slice: fn(&Session) -> T) -> Memo<T> {
        Memo::new(move |_| slice(&self.session.read()))
    }

    /// A slice of the room's view, which is empty while there is none.
    pub fn view<T>(self, slice: fn(&RoomView) -> T) -> Memo<T>
    where
        T: Default + PartialEq + Send + Sync + 'static,
    {
        self.view_with(slice)
    }

    /// The same for a slice that depends on more than the view.
    pub fn view_with<T>(self, slice: impl Fn(&RoomView) -> T + Send + Sync + 'static) -> Memo<T>
    where
        T: Default + PartialEq + Send + Sync + 'static,
    {
        Memo::new(move |_| self.session.read().room.as_ref().map(&slice).unwrap_or_default())
    }

    fn hear(self, event: LinkEvent) {
        match event {
            LinkEvent::Frame(ToMember::Chat(update)) => return self.hear_chat(&update),
            LinkEvent::Frame(ToMember::Reply { id, event }) if id < FIRST_CODE_REQUEST => {
                return self.draft.write().hear_reply(id, event);
            }
            _ => self.tap.write_value().iter_mut().for_each(|tap| tap(&event)),
        }
        match event {
            LinkEvent::Frame(ToMember::Reply { .. } | ToMember::Post { .. }) => {}
            LinkEvent::Frame(ToMember::ApiRequest(it)) => self.api_requests.write().hear(*it),
            event => self.hear_session(event),
        }
    }

    fn hear_session(self, event: LinkEvent) {
        let you = self.session.read_untracked().you();
        match (&event, you) {
            (LinkEvent::Frame(ToMember::Room(room)), Some(you)) => {
                self.draft.write().hear_room(room, you);
            }
            (LinkEvent::Lost(_) | LinkEvent::Ended(_), _) => {
                self.draft.write().recall();
                self.api_requests.set(ApiRequests::default());
                let ends = chat::interruptions(&self.chat.read_untracked());
                ends.iter().for_each(|end| self.hear_chat(end));
            }
            _ => {}
        }
        let was_waiting = self.session.read_untracked().awaits_host();
        self.session.write().hear(BrowserNetwork.now(), event);
        if !was_waiting {
            self.wait_for_host();
        }
    }

    fn wait_for_host(self) {
        let tick = move || {
            self.session.write().tick(BrowserNetwork.now());
            self.wait_for_host();
        };
        if self.session.read_untracked().awaits_host() {
            set_timeout(tick, Duration::from_secs(1));
        }
    }

    fn hear_chat(self, update: &ChatUpdate) {
        self.chat.write_untracked().apply(update);
        if !matches!(update, ChatUpdate::Text(..) | ChatUpdate::Reasoning(..)) {
            self.chat.notify();
        }
        self.chat_tap.write_value().iter_mut().for_each(|tap| tap(update));
    }
}
