//! The room's state as signals. Each part of the screen watches only the slice that it draws.

use leptos::html::Textarea;
use leptos::prelude::*;
use pooled_protocol::chat::{ChatUpdate, Exchange, ExchangeId, Transcript};
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::view::{ModelState, RoomView};

use crate::browser::link::Frames;
use crate::browser::stored;
use crate::chat;
use crate::draft::Draft;
use crate::session::Session;

/// The chat numbers its requests from 1, and leaves those from here on to Code mode.
pub const FIRST_CODE_REQUEST: RequestId = 1 << 32;

pub type Tap = Box<dyn FnMut(&LinkEvent)>;

#[derive(Clone, Copy)]
pub struct Room {
    pub session: RwSignal<Session>,
    pub draft: RwSignal<Draft>,
    /// Where the draft is typed.
    pub question: NodeRef<Textarea>,
    /// `None` while the room has not said.
    pub model: Memo<Option<ModelState>>,
    /// Whether the transcript keeps its end in view.
    pub following: StoredValue<bool>,
    /// Whether Code mode is on screen in the chat's place.
    pub coding: RwSignal<bool>,
    tap: StoredValue<Option<Tap>, LocalStorage>,
    chat: StoredValue<Transcript>,
    reshaped: Trigger,
    grown: Trigger,
    frame_requested: StoredValue<bool>,
    frames: StoredValue<Option<Frames>>,
}

impl Room {
    /// `link` is given the room's ear, and returns where to send frames.
    pub fn connect(link: impl FnOnce(Box<dyn FnMut(LinkEvent)>) -> Frames) -> Self {
        let session = RwSignal::new(Session::default());
        let room = Self {
            session,
            draft: RwSignal::new(Draft::new(stored::draft().unwrap_or_default())),
            question: NodeRef::new(),
            model: Memo::new(move |_| Some(session.read().room.as_ref()?.model.clone())),
            following: StoredValue::new(true),
            coding: RwSignal::new(false),
            tap: StoredValue::new_local(None),
            chat: StoredValue::default(),
            reshaped: Trigger::new(),
            grown: Trigger::new(),
            frame_requested: StoredValue::new(false),
            frames: StoredValue::new(None),
        };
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
    #[allow(dead_code)]
    pub fn tap(self, tap: Tap) {
        self.tap.set_value(Some(tap));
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

    pub fn exchanges(self) -> Vec<ExchangeId> {
        self.reshaped.track();
        self.chat.read_value().exchanges().iter().map(|it| it.id).collect()
    }

    /// Reads an exchange, and whether it streams. One that is over never wakes its reader again.
    pub fn exchange<T: Default>(
        self,
        number: ExchangeId,
        read: impl Fn(&Exchange, bool) -> T,
    ) -> T {
        let chat = self.chat.read_value();
        let streaming = chat.get(number).is_some_and(|it| it.conclusion.is_none());
        if streaming {
            self.reshaped.track();
            self.grown.track();
        }
        chat.get(number).map(|exchange| read(exchange, streaming)).unwrap_or_default()
    }

    fn hear(self, event: LinkEvent) {
        let is_chats = match &event {
            LinkEvent::Frame(ToMember::Reply { id, .. }) => *id < FIRST_CODE_REQUEST,
            event => matches!(event, LinkEvent::Frame(ToMember::Chat(_))),
        };
        if !is_chats && let Some(tap) = &mut *self.tap.write_value() {
            tap(&event);
        }
        let you = self.session.read_untracked().you();
        match (&event, you) {
            (LinkEvent::Frame(ToMember::Room(room)), Some(you)) => {
                self.draft.write().hear_room(room, you);
            }
            (LinkEvent::Frame(ToMember::Chat(ChatUpdate::Exchange(begun))), Some(you))
                if begun.asker == you =>
            {
                self.draft.write().hear_begun(&begun.question);
            }
            _ => {}
        }
        match event {
            LinkEvent::Frame(ToMember::Chat(update)) => self.hear_chat(update),
            LinkEvent::Frame(ToMember::Reply { id, event }) if is_chats => {
                self.draft.write().hear_reply(id, event);
            }
            LinkEvent::Lost(_) | LinkEvent::Ended(_) => {
                self.draft.write().recall();
                let ends = chat::interruptions(&self.chat.read_value());
                ends.into_iter().for_each(|end| self.hear_chat(end));
                self.session.write().hear(event);
            }
            event => self.session.write().hear(event),
        }
    }

    /// Text is drawn at most once a frame. A hidden tab has no frames, so all else is drawn at once.
    fn hear_chat(self, update: ChatUpdate) {
        self.chat.write_value().apply(&update);
        match matches!(update, ChatUpdate::Text(..) | ChatUpdate::Reasoning(..)) {
            false => self.reshaped.notify(),
            true if self.frame_requested.get_value() => {}
            true => {
                self.frame_requested.set_value(true);
                request_animation_frame(move || {
                    self.frame_requested.set_value(false);
                    self.grown.notify();
                });
            }
        }
    }
}
