//! `/room`: the host, whose room runs in this tab's Worker or in the `pooled` binary.

use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Site, SiteMode};

use super::hosting::{self, Opening, Recalled, SavedRooms, Secret};
use super::parts::{gate, problem};
use crate::browser::{address, stored};
use crate::query::Query;

#[derive(Clone)]
enum Step {
    /// The browser's storage is being read.
    Looking,
    Choosing,
    Hosting(Box<Opening>),
}

pub fn page(site: Site) -> AnyView {
    let kept = stored::host_secret().map(|secret| secret.to_text());
    let (secret, mode) = (secret(), site.mode);
    if secret.is_none() && mode != SiteMode::Public {
        let message = "This server belongs to `pooled up`: to host, open the whole link that it \
                       printed, with the part after `#`. To join, ask the host for an invite.";
        let forbidden = Problem::new(Code::Forbidden, message);
        return gate("This page needs the host's link", problem(&forbidden, None));
    }
    let (step, saved) = (RwSignal::new_local(Step::Looking), SavedRooms::new(mode));
    let host = async move |secret: HostSecret, source, name| {
        let recalled = match mode {
            SiteMode::BinaryHosts => None,
            _ => Some(Recalled::of(&secret, source).await),
        };
        // To open a deleted room anew would make its first invite valid again.
        let is_absent = recalled.as_ref().is_some_and(Recalled::is_absent);
        if is_absent && source == Secret::Kept && mode == SiteMode::Public {
            stored::forget_host_secret();
            saved.refresh().await;
            return step.set(Step::Choosing);
        }
        stored::keep_host_secret(&secret);
        step.set(Step::Hosting(Box::new(Opening { secret, name, recalled })));
    };
    let open = move |secret, source, name| {
        // A second click must not start a second room.
        if matches!(*step.read_untracked(), Step::Choosing) {
            step.set(Step::Looking);
            spawn_local(async move { host(secret, source, name).await });
        }
    };
    spawn_local(async move {
        if let Some(secret) = secret {
            let source = if kept == Some(secret.to_text()) { Secret::Kept } else { Secret::Linked };
            return host(secret, source, None).await;
        }
        saved.refresh().await;
        match is_eager(&address::query().0) && !saved.can_reopen_any() {
            true => host(HostSecret::generate(), Secret::Generated, None).await,
            false => step.set(Step::Choosing),
        }
    });
    let screen = move || match step.get() {
        Step::Looking => {
            view! { <p class="loading">"Reading this browser's saved rooms"</p> }.into_any()
        }
        Step::Choosing => hosting::start(saved, open),
        Step::Hosting(opening) => untrack(|| hosting::screen(site.clone(), *opening, saved)),
    };
    screen.into_any()
}

/// Taken out of the address bar, where it would be mistaken for the invite.
pub fn secret() -> Option<HostSecret> {
    let given = address::take_fragment("host").and_then(|text| HostSecret::from_text(&text));
    given.inspect(stored::keep_host_secret).or_else(stored::host_secret)
}

/// Whether the link has made the first choice already.
fn is_eager(query: &Query) -> bool {
    query.get("name").or(query.get("model")).is_some()
}
