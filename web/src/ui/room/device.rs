//! "This device": its theme, what it lends and stores, and what it can tell others of the room.

use futures::StreamExt;
use leptos::ev::MouseEvent;
use leptos::html::Canvas;
use leptos::prelude::*;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{CachedModel, FromWorker, Site, SiteMode, ToWorker};

use super::{Room, Side};
use crate::browser::theme::{self, THEMES};
use crate::browser::worker::Worker;
use crate::browser::{self, files, picture};
use crate::ui::dialog::menu_item;
use crate::ui::parts::{
    busy, button, cached_models, copy_from, heading, hint, live, problem, segments,
};
use crate::{report, wording};

const NOTHING_PRIVATE: &str = "The picture and the diagnostics hold no names, prompts or secrets.";

type Stored = Option<Result<Vec<CachedModel>, Problem>>;

pub fn item(room: Room, side: Side) -> AnyView {
    menu_item("open-device", "This device", ().into_any(), Box::new(move || content(room, side)))
}

fn content(room: Room, side: Side) -> AnyView {
    let chosen = RwSignal::new(theme::chosen());
    let choose = move |index| {
        theme::choose(index);
        chosen.set(index);
    };
    let pledge = room.select(|session| {
        let devices = &session.room.as_ref()?.pool.devices;
        let own = devices.iter().filter(|device| Some(device.member) == session.you());
        own.filter_map(|device| device.pledge).reduce(u64::saturating_add)
    });
    let unpledged = if side.host().is_some() { "No limit" } else { "Nothing" };
    let is_upstream = room.view(|room| room.upstream.is_some());
    let content = view! {
        <section>
            <div class="heading">{heading("Theme")} {segments("Theme", &THEMES, chosen.into(), choose)}</div>
            <div class="heading" hidden=move || is_upstream.get()>
                {heading("Memory pledged")}
                <span id="pledge">{move || pledge.get().map_or(unpledged.into(), wording::bytes)}</span>
            </div>
        </section>
        <section id="stored">{heading("Weights stored in this browser")} {stored()}</section>
        {sharing(room)}
    };
    content.into_any()
}

/// Only the Worker can read the store. A guest fetches it for that only if something is there.
fn stored() -> AnyView {
    let (stored, remove) = (RwSignal::<Stored>::new(None), RwSignal::new(None::<ModelName>));
    Effect::new(move || {
        let remove = remove.get();
        stored.set(None);
        leptos::task::spawn_local(async move { _ = stored.try_set(Some(survey(remove).await)) });
    });
    live(move || match stored.get() {
        None => busy("Looking"),
        Some(Err(why)) => problem(&why, Some(Box::new(move || remove.set(None)))),
        Some(Ok(models)) if models.is_empty() => hint("None."),
        Some(Ok(models)) => cached_models(&models, move |name| remove.set(Some(name))),
    })
}

async fn survey(remove: Option<ModelName>) -> Result<Vec<CachedModel>, Problem> {
    if !files::are_stored().await {
        return Ok(Vec::new());
    }
    // In this mode, with no secret, the Worker appraises nothing and asks no server.
    let site =
        Site { mode: SiteMode::BinaryHosts, hub: String::new(), invite_origin: None, api: None };
    let options = ModelOptions::new(ModelName::default());
    let (worker, mut messages) = Worker::start();
    let (has_touch, has_model) = (browser::has_touch(), true);
    worker.post(&ToWorker::Survey { site, secret: None, options, remove, has_touch, has_model });
    while let Some(message) = messages.next().await {
        match message? {
            FromWorker::Survey(survey) => return Ok(survey.cached),
            FromWorker::NotRemoved(why) => return Err(why),
            _ => {}
        }
    }
    Ok(Vec::new())
}

fn sharing(room: Room) -> AnyView {
    let canvas = NodeRef::<Canvas>::new();
    let picture = room.view_with(move |view| report::picture(view, &room.chat.read()));
    Effect::new(move || {
        if let (Some(canvas), Some(picture)) = (canvas.get(), picture.get()) {
            picture::draw(&canvas, &picture);
        }
    });
    let save = move |_| {
        let url = canvas.get_untracked().and_then(|canvas| canvas.to_data_url().ok());
        url.inspect(|url| files::save_url("pooled-room.png", url));
    };
    let diagnose = move |click: MouseEvent| {
        let text = report::diagnostics(&room.session.read_untracked(), &browser::description());
        copy_from(event_target(&click), text);
    };
    let is_blank = move || picture.read().is_none();
    let label = move || picture.get().map(|it| format!("{}: {}", it.model, it.summary));
    let section = view! {
        <section>
            {heading("Share")}
            <canvas node_ref=canvas role="img" aria-label=label hidden=is_blank />
            <div class="actions">
                <button id="save-picture" hidden=is_blank on:click=save>"Save the picture"</button>
                {button("diagnostics", "Copy diagnostics", diagnose)}
            </div>
            {hint(NOTHING_PRIVATE)}
        </section>
    };
    section.into_any()
}
