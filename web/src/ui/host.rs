//! `/room`: the host, whose room runs in this tab's Worker or in the `pooled` binary.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Site, SiteMode, ToWorker};
use pooled_protocol::view::ModelState;

use super::hosting::Hosting;
use super::parts::{gate, problem};
use super::room::{self, Room, Side};
use crate::browser::awake::Awake;
use crate::browser::{address, link, stored};
use crate::query::Choices;

pub fn page(site: Site) -> AnyView {
    let Some(secret) = secret(&site) else {
        let message = "This server belongs to `pooled up`: to host, open the whole link that it \
                       printed, with the part after `#`. To join, ask the host for an invite.";
        let forbidden = Problem::new(Code::Forbidden, message);
        return gate("This page needs the host's link", problem(&forbidden, None));
    };
    let (query, notices) = address::query();
    let choices = query.choices().expect("a URL's bad values are left out");
    // On a public site anyone can make such a link, and none may start a download unasked.
    let starts = site.mode == SiteMode::TabHosts && query.get("model").is_some();
    let options = choices.options.clone();
    let room = connect(site.clone(), secret.clone(), choices);
    let hosting = Box::new(Hosting::new(site, secret, query, notices));
    if starts {
        start_once_open(room, options, hosting.starting);
    }
    room::screen(room, Side::Host(Box::leak(hosting)))
}

/// Taken out of the address bar, where it would be mistaken for the invite.
pub fn secret(site: &Site) -> Option<HostSecret> {
    let given = address::take_fragment("host").and_then(|text| HostSecret::from_text(&text));
    let made = || (site.mode == SiteMode::Public).then(HostSecret::generate);
    given.or_else(stored::host_secret).or_else(made).inspect(stored::keep_host_secret)
}

fn connect(site: Site, secret: HostSecret, choices: Choices) -> Room {
    let name = choices.name.unwrap_or_else(|| "Host".into());
    if site.mode == SiteMode::BinaryHosts {
        let origin = location().origin().unwrap_or_default();
        let (invite, key) = (secret.invite(&origin), secret.owner_key());
        return Room::connect(|hear| link::through_relay(invite, key, name, hear));
    }
    // For as long as the tab is open.
    std::mem::forget(Awake::new());
    let Choices { open_door, open_lending, direct, .. } = choices;
    let opening = ToWorker::Host { site, secret, name, open_door, open_lending, direct, saved: None };
    Room::connect(|hear| link::to_worker(opening, hear))
}

fn start_once_open(room: Room, options: ModelOptions, starting: RwSignal<bool>) {
    starting.set(true);
    let mut unsent = Some(options);
    Effect::new(move || {
        if starting.get_untracked() {
            match room.model.get() {
                None => {}
                Some(ModelState::Absent) => {
                    unsent.take().into_iter().for_each(|it| room.send(ToHost::StartModel(it)));
                }
                Some(_) => starting.set(false),
            }
        }
    });
}
