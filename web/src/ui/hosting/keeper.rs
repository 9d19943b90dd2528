//! Stores what the room says to save, in order, and says when it cannot.

use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use leptos::prelude::*;
use pooled_protocol::Millis;
use pooled_protocol::frame::ToMember;
use pooled_protocol::invite::{HostSecret, InviteSecret};
use pooled_protocol::link::{BrowserNetwork, LinkEvent, Network};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::{Save, SavedRoom};
use wasm_bindgen_futures::spawn_local;

use super::warning;
use crate::browser::rooms::{self, Failure, Rooms};
use crate::saved::{self, Ledger, Stored};
use crate::ui::parts::{button, notice, prose};

const FULL: &str = "This browser's storage is full, so the latest of the chat is not saved: \
                    remove a cached model or a saved room, and saving catches up with the next \
                    message.";

/// Storage can fail for a moment, as just after a browser has started.
const READS_FOR: Millis = 500;
const READS_EVERY: Millis = 150;

/// How this tab came by the host's secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Secret {
    Generated,
    /// From the host's link, which this tab has not opened before.
    Linked,
    /// From a room that has been open.
    Kept,
}

/// What the browser has of a room that is about to open.
#[derive(Clone)]
pub struct Recalled {
    id: String,
    stored: Result<Option<Rc<Stored>>, Failure>,
    /// The invite of a room that may have a past, and cannot read whom that has shut out.
    wary_invite: Option<InviteSecret>,
}

/// It does nothing until it is started.
#[derive(Clone, Copy, Default)]
pub struct Keeper {
    tasks: StoredValue<Option<UnboundedSender<Task>>>,
    pending: RwSignal<u32>,
    /// Of the last write.
    failure: RwSignal<Option<Failure>>,
    /// Whether the browser holds the room, be it as it once was.
    has_copy: StoredValue<bool>,
}

pub enum Task {
    Store(Save),
    /// Writes what an earlier write has failed to.
    CatchUp,
    /// Takes in the chat of the saved room with this id.
    Carry(String),
    /// Notes that another tab hosts the room.
    Yield,
    /// Deletes the saved room, and saves no more.
    Erase,
}

/// It opens the database for each task, so that saving resumes after the site's data was cleared.
struct Writer {
    id: String,
    ledger: Ledger,
    /// Why the room's stored copy could not be read. While that copy is there, nothing is written.
    unread: Option<Failure>,
    /// Whether the secret outlives the room, as under `pooled up`, and so opens it again.
    is_secret_fixed: bool,
    is_erased: bool,
}

impl Recalled {
    pub async fn of(secret: &HostSecret, source: Secret) -> Self {
        let (ticket, deadline) = (secret.ticket(), BrowserNetwork.now() + READS_FOR);
        let id = ticket.room.to_string();
        let mut stored = read(&id).await;
        while matches!(stored, Err(Failure::Unavailable(_))) && BrowserNetwork.now() < deadline {
            BrowserNetwork.sleep(READS_EVERY).await;
            stored = read(&id).await;
        }
        let wary_invite = match (&stored, source) {
            (Ok(_), _) | (_, Secret::Generated) => None,
            // Where storage is off, the invite that `pooled up` has printed must still work.
            (Err(Failure::Unavailable(_)), Secret::Linked) => Some(ticket.secret),
            (Err(_), _) => Some(InviteSecret::generate()),
        };
        Self { id, stored: stored.map(|stored| stored.map(Rc::new)), wary_invite }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.stored, Ok(None))
    }

    pub fn is_wary(&self) -> bool {
        self.wary_invite.is_some()
    }

    /// What the room opens with.
    pub fn room(&self) -> Option<SavedRoom> {
        self.stored().map(Stored::room).or(self.wary_invite.map(saved::shut_room))
    }

    pub fn stored(&self) -> Option<&Stored> {
        self.stored.as_ref().ok()?.as_deref()
    }
}

impl Keeper {
    /// With `secret`, a new tab can reopen the room.
    pub fn start(self, recalled: Recalled, secret: Option<&HostSecret>, host_name: String) {
        let ledger = Ledger::new(secret, host_name, recalled.stored().cloned());
        let Recalled { id, stored, .. } = recalled;
        self.has_copy.set_value(matches!(stored, Ok(Some(_)) | Err(Failure::Unreadable(_))));
        let (unread, is_secret_fixed) = (stored.err(), secret.is_none());
        self.failure.set(unread.clone());
        let mut writer = Writer { id, ledger, unread, is_secret_fixed, is_erased: false };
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
                    None => {}
                    // The room must start over from what is stored.
                    Some(Err(Failure::Overtaken)) => return reload(),
                    Some(outcome) => {
                        if let Ok(()) | Err(Failure::Unrestored | Failure::Unreadable(_)) = outcome
                        {
                            self.has_copy.set_value(true);
                        }
                        self.failure.set(outcome.err());
                    }
                }
                self.pending.update(|pending| *pending -= 1);
            }
        });
    }

    /// Takes the saves out of what the room's Worker says.
    pub fn listen(self, mut hear: impl FnMut(LinkEvent)) -> impl FnMut(LinkEvent) {
        move |event| match event {
            LinkEvent::Frame(ToMember::Save(save)) => self.order(Task::Store(save)),
            // This tab has waited for another, so what it has read is out of date.
            LinkEvent::Ended(why) if why.code == Code::AlreadyHosting => reload(),
            event => {
                match &event {
                    LinkEvent::Interrupted(why) if why.code == Code::AlreadyHosting => {
                        self.order(Task::Yield);
                    }
                    // Another tab may have hosted the room meanwhile, which a write shows.
                    LinkEvent::Resumed => self.order(Task::CatchUp),
                    _ => {}
                }
                hear(event);
            }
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

    pub fn has_copy(self) -> bool {
        self.has_copy.get_value()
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
            (true, _) => "This room is saved in this browser.",
            (false, true) => "This room is not saved: a reload loses what is new.",
            (false, false) => "This room ends when `pooled` does.",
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
    /// `None` where it has left the store alone.
    async fn perform(&mut self, task: Task) -> Option<Result<(), Failure>> {
        match task {
            _ if self.is_erased => None,
            Task::Store(save) => {
                self.ledger.apply(save);
                if self.ledger.is_worth_a_write() { Some(self.write().await) } else { None }
            }
            Task::CatchUp => Some(self.write().await),
            Task::Carry(earlier) => Some(self.carry(&earlier).await),
            Task::Yield => {
                self.ledger.displaced();
                None
            }
            Task::Erase => Some(self.erase().await.map_err(|_| Failure::Undeleted)),
        }
    }

    async fn write(&mut self) -> Result<(), Failure> {
        let write = async { Rooms::open().await?.write(&self.id, &mut self.ledger, None).await };
        let outcome = match write.await {
            // A reload would lose what has been said since, so that is for the host to choose.
            Err(Failure::Overtaken) if self.unread.is_some() => {
                read(&self.id).await.and(Err(Failure::Unrestored))
            }
            outcome => outcome,
        };
        outcome.inspect(|()| self.unread = None).inspect_err(|_| self.ledger.failed())
    }

    async fn erase(&mut self) -> Result<(), Failure> {
        self.is_erased = true;
        self.ledger.erase();
        let (rooms, id) = (Rooms::open().await?, &*self.id);
        if self.is_secret_fixed && rooms.write(id, &mut self.ledger, Some(id)).await.is_ok() {
            return Ok(());
        }
        rooms.delete(id).await?;
        if self.is_secret_fixed {
            // What has stood in the way, such as a full store or a damaged record, is gone.
            _ = rooms.write(id, &mut self.ledger, None).await;
        }
        Ok(())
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

async fn read(id: &str) -> Result<Option<Stored>, Failure> {
    Rooms::open().await?.read(id).await
}

fn reload() {
    _ = location().reload();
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
        Failure::Unrestored => "The saved room could not be read when this page opened, and now \
            can. What was said since is not saved: export it first to keep it."
            .into(),
        Failure::Undeleted => "This browser's storage has failed, so the saved room is not \
            deleted: clear this site's data in the browser's settings."
            .into(),
    };
    let restore = (*failure == Failure::Unrestored)
        .then(|| button("restore small", "Restore the saved room", |_| reload()));
    view! { <div id="unsaved" role="status">{notice(&text, None)} {restore}</div> }.into_any()
}
