//! From a secret to the room's screen: the link, what was saved, and the model that starts unasked.

use leptos::prelude::*;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::tab::{Site, SiteMode, ToWorker};
use pooled_protocol::view::ModelState;

use super::keeper::{Keeper, Recalled};
use super::{Hosting, SavedRooms, invite};
use crate::browser::{address, link};
use crate::query::Choices;
use crate::ui::form::Form;
use crate::ui::room::{self, Room, Side};
use crate::wording;

pub const DEFAULT_NAME: &str = "Host";
const WARY: &str = "Whom this room has shut out cannot be read, so its door is shut, and its \
                    earlier invites may not work.";

#[derive(Clone)]
pub struct Opening {
    pub secret: HostSecret,
    /// As typed in the form.
    pub name: Option<String>,
    /// `None` where the binary hosts, and so keeps the room.
    pub recalled: Option<Recalled>,
}

pub fn screen(site: Site, opening: Opening, saved: SavedRooms) -> AnyView {
    let Opening { secret, name, recalled } = opening;
    let stored = recalled.as_ref().and_then(Recalled::stored);
    let (mut query, mut notices) = address::query();
    if let Some(gaps @ 1..) = stored.map(|stored| stored.gaps() as u32) {
        let gaps = wording::count(gaps, "exchange");
        notices.push(format!("{gaps} of the saved chat cannot be read. The rest is restored."));
    }
    notices.extend(recalled.as_ref().is_some_and(Recalled::is_wary).then(|| WARY.into()));
    let resumed = query.resume(stored.and_then(|it| it.record.charter.model.as_ref()), site.mode);
    let choices = query.choices().expect("a URL's bad values are left out");
    let name = name.or(choices.name).or_else(|| Some(stored?.record.host_name.clone()));
    let name = name.unwrap_or_else(|| DEFAULT_NAME.into());
    let origin = location().origin().unwrap_or_default();
    let hosting = Hosting {
        invite: StoredValue::new(secret.invite(site.invite_origin.as_ref().unwrap_or(&origin))),
        site: StoredValue::new((site.clone(), secret.clone())),
        mode: site.mode,
        worker: StoredValue::new_local(None),
        keeper: Keeper::default(),
        saved,
        kicking: Default::default(),
        showing_qr: RwSignal::new(false),
        form: Form::new(query),
        changing: RwSignal::new(false),
        starting: RwSignal::new(false),
        awaited: RwSignal::new(None),
        notices: RwSignal::new(notices),
    };
    let room = match recalled {
        None => {
            let (invite, key) = (secret.invite(&origin), secret.owner_key());
            Room::connect(|hear| link::through_relay(invite, key, name, None, hear))
        }
        Some(recalled) => {
            let saved = recalled.room().map(Box::new);
            let kept_secret = (site.mode == SiteMode::Public).then_some(&secret);
            hosting.keeper.start(recalled, kept_secret, name.clone());
            let Choices { open_door, open_lending, direct, .. } = choices;
            let host =
                ToWorker::Host { site, secret, name, open_door, open_lending, direct, saved };
            Room::connect(|hear| {
                let (frames, worker) = link::to_worker(host, hosting.keeper.listen(hear));
                hosting.worker.set_value(Some(worker));
                frames
            })
        }
    };
    match resumed {
        // A page loses its hold on a file with each reload.
        Some(ModelOptions { model: ModelName::Picked(name), .. }) => {
            hosting.form.choose_local();
            hosting.awaited.set(Some(name));
        }
        Some(options) => start_once_open(room, hosting, options),
        None => {}
    }
    let screen = room::screen(room, Side::Host(Box::leak(Box::new(hosting))));
    (screen, invite::qr_dialog(room, hosting), hosting.kicking.dialog(room)).into_any()
}

fn start_once_open(room: Room, hosting: Hosting, options: ModelOptions) {
    hosting.starting.set(true);
    let mut unsent = Some(options);
    Effect::new(move || {
        if hosting.starting.get_untracked() {
            match room.model.get() {
                None => {}
                Some(ModelState::Absent) => {
                    unsent.take().into_iter().for_each(|it| hosting.start_model(room, it));
                }
                Some(_) => hosting.starting.set(false),
            }
        }
    });
}
