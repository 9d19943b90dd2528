//! Stores what the room says to save, in order, and says when it cannot.

use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use leptos::prelude::*;
use pooled_protocol::frame::ToMember;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::Save;
use wasm_bindgen_futures::spawn_local;

use super::warning;
use crate::browser::rooms::{self, Failure, Rooms};
use crate::saved::{self, Ledger, Stored};
use crate::ui::parts::{notice, prose};

const FULL: &str = "This browser's storage is full, so the latest of the chat is not saved: \
                    remove a cached model or a saved room, and saving catches up with the next \
                    message.";

/// What the browser has of a room that is about to open.
#[derive(Clone)]
pub struct Recalled {
    id: String,
    stored: Result<Option<Rc<Stored>>, Failure>,
}

/// It does nothing until it is started.
#[derive(Clone, Copy, Default)]
pub struct Keeper {
    tasks: StoredValue<Option<UnboundedSender<Task>>>,
    pending: RwSignal<u32>,
    /// Of the last write.
    failure: RwSignal<Option<Failure>>,
}

pub enum Task {
    Store(Save),
    /// Writes what an earlier write has failed to.
    CatchUp,
    /// Takes in the chat of the saved room with this id.
    Carry(String),
    Erase,
}

/// It opens the database for each task, so that saving resumes after the site's data was cleared.
struct Writer {
    id: String,
    ledger: Ledger,
    /// Why the room's stored copy could not be read. While that copy is there, nothing is written.
    unread: Option<Failure>,
}

impl Recalled {
    pub async fn of(secret: &HostSecret) -> Self {
        let id = secret.ticket().room.to_string();
        let stored = async { Ok(Rooms::open().await?.read(&id).await?.map(Rc::new)) }.await;
        Self { id, stored }
    }

    pub fn stored(&self) -> Option<&Stored> {
        self.stored.as_ref().ok()?.as_deref()
    }
}

impl Keeper {
    /// With `secret`, a new tab can reopen the room.
    pub fn start(self, recalled: Recalled, secret: Option<&HostSecret>, host_name: String) {
        let ledger = Ledger::new(secret, host_name, recalled.stored().cloned());
        let Recalled { id, stored } = recalled;
        self.failure.set(stored.clone().err());
        let mut writer = Writer { id, ledger, unread: stored.err() };
        let (sender, mut tasks) = unbounded();
        self.tasks.set_value(Some(sender));
        spawn_local(async move {
            let mut has_asked = false;
            while let Some(task) = tasks.next().await {
                // Firefox asks the person, so this waits until there is a chat to lose.
                if matches!(task, Task::Store(Save::Exchange(_))) && !has_asked {
                    has_asked = true;
                    spawn_local(rooms::ask_to_persist());
                }
                match writer.perform(task).await {
                    // The room must start over from what is stored.
                    Err(Failure::Overtaken) => return location().reload().unwrap_or_default(),
                    outcome => self.failure.set(outcome.err()),
                }
                self.pending.update(|pending| *pending -= 1);
            }
        });
    }

    /// Takes the saves out of what the room's Worker says.
    pub fn listen(self, mut hear: impl FnMut(LinkEvent)) -> impl FnMut(LinkEvent) {
        move |event| match event {
            LinkEvent::Frame(ToMember::Save(save)) => self.order(Task::Store(save)),
            event => hear(event),
        }
    }

    pub fn order(self, task: Task) {
        if self.tasks.read_value().as_ref().is_some_and(|tasks| tasks.unbounded_send(task).is_ok())
        {
            self.pending.update(|pending| *pending += 1);
        }
    }

    pub fn is_saving(self) -> bool {
        self.tasks.read_value().is_some() && self.failure.read().is_none()
    }

    pub fn is_busy(self) -> bool {
        self.pending.get() > 0
    }

    pub fn status(self) -> AnyView {
        let state = move || match self.is_saving() {
            true if self.is_busy() => "saving",
            true => "saved",
            false => "unsaved",
        };
        let text = move || match (self.is_saving(), self.failure.read().is_some()) {
            (true, _) => "Saved in this browser: a reload restores it.",
            (false, true) => "Not saved: a reload loses what is new.",
            (false, false) => "It runs in `pooled`, and ends with that command.",
        };
        let text = Memo::new(move |_| text());
        view! { <p id="saved" class="hint" data-state=state>{move || prose(text.get())}</p> }
            .into_any()
    }

    pub fn alert(self) -> AnyView {
        let failure = Memo::new(move |_| self.failure.get());
        (move || failure.get().map(|failure| explain(&failure))).into_any()
    }
}

impl Writer {
    async fn perform(&mut self, task: Task) -> Result<(), Failure> {
        match task {
            Task::Store(save) => self.ledger.apply(save),
            Task::CatchUp => {}
            Task::Carry(earlier) => return self.carry(&earlier).await,
            Task::Erase => return Rooms::open().await?.delete(&self.id).await,
        }
        match (Rooms::open().await?.write(&self.id, &mut self.ledger, None).await, &self.unread) {
            (Err(Failure::Overtaken), Some(unread)) => Err(unread.clone()),
            (outcome, _) => outcome.inspect(|()| self.unread = None),
        }
    }

    async fn carry(&mut self, id: &str) -> Result<(), Failure> {
        self.unread.clone().map_or(Ok(()), Err)?;
        let rooms = Rooms::open().await?;
        let (Some(today), Some(earlier)) = (self.ledger.room(), rooms.read(id).await?) else {
            return Ok(());
        };
        let mut ledger = self.ledger.clone();
        saved::carry(today, earlier.room()).into_iter().for_each(|save| ledger.apply(save));
        // What could not be read cannot be carried, and so stays.
        rooms.write(&self.id, &mut ledger, Some(id).filter(|_| earlier.gaps() == 0)).await?;
        // The room in the Worker is now behind its stored copy.
        Err(Failure::Overtaken)
    }
}

pub fn explain(failure: &Failure) -> AnyView {
    let text = match failure {
        Failure::Full => return warning(&Problem::new(Code::StorageFull, FULL)),
        Failure::Unavailable(cause) => format!(
            "This browser's storage cannot be used ({cause}), so the room is not saved: allow \
             site data, or export the chat before a reload."
        ),
        Failure::Unreadable(why) => format!(
            "What this browser has stored {}, and is left as it is. The room works, but is not \
             saved: export the chat before a reload.",
            why.cause()
        ),
        Failure::Overtaken => "Another tab has changed this room: reload the page.".into(),
    };
    view! { <div id="unsaved" role="status">{notice(&text, None)}</div> }.into_any()
}
