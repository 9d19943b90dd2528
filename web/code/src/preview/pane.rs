//! The preview on screen: its address, the app and its console.

use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::ResizeObserver;

use super::console::{Console, Line, MAX_ERRORS};
use super::previews::{Previews, State};
use super::pulse::Failure;
use super::sandbox::Address;
use crate::text::{self, counted};

/// Of a request's 4000.
const MAX_SENT_CHARS: usize = 3_000;

/// Fills its parent. Mount it once, and hide it with CSS: the app keeps running.
#[component]
pub fn PreviewPane(
    previews: Previews,
    #[prop(optional, into)] on_send: Option<Callback<String>>,
) -> impl IntoView {
    observe_stage(previews);
    let is_served = Memo::new(move |_| previews.revision.read().is_some());
    let state = Memo::new(move |_| previews.state.get());
    let state_name = move || match state.get() {
        State::Idle => "idle",
        State::Starting => "starting",
        State::Running => "running",
        State::Failed(Failure::Hung) => "hung",
        State::Failed(_) => "stopped",
    };
    let notice = move || {
        let (title, detail) = match state.get() {
            State::Idle if is_served.get() => ("Nothing to show", "The console says why.".into()),
            State::Idle => ("No preview yet", "The app appears here once it is served.".into()),
            State::Failed(failure @ Failure::Hung) => ("The app hung", failure.to_string()),
            State::Failed(failure) => ("The app was stopped", failure.to_string()),
            State::Starting | State::Running => return None,
        };
        Some(
            view! { <div class="placard" role="status"><b>{title}</b><p class="muted">{detail}</p></div> },
        )
    };
    view! {
        <div class="preview" data-state=state_name>
            <Show when=move || is_served.get()><AddressBar previews /></Show>
            <div class="preview-stage" node_ref=previews.stage>{notice}</div>
            <Show when=move || is_served.get()><ConsoleView console=previews.console on_send /></Show>
        </div>
    }
}

fn observe_stage(previews: Previews) {
    let callback = Closure::<dyn Fn()>::new(move || previews.stage_resized());
    let observer = ResizeObserver::new(callback.as_ref().unchecked_ref()).unwrap_throw();
    let kept = StoredValue::new_local((observer, callback));
    previews.stage.on_load(move |stage| kept.read_value().0.observe(&stage));
    on_cleanup(move || kept.read_value().0.disconnect());
}

#[component]
fn AddressBar(previews: Previews) -> impl IntoView {
    let port = move || previews.revision.read().as_ref().map(|it| it.port);
    let ports = move || {
        let option =
            |it: u16| view! { <option value=it selected=Some(it) == port()>":"{it}</option> };
        previews.ports().into_keys().map(option).collect_view()
    };
    let pages = move || {
        let (revision, address) = (previews.revision.read(), previews.address.read());
        let folder = revision.as_ref()?.folder.as_ref().ok()?;
        let option = |page: &str| {
            let (is_open, page) = (page == address.path, page.to_owned());
            view! { <option value=page.clone() prop:selected=is_open>{page.clone()}</option> }
        };
        Some(folder.pages().map(option).collect_view())
    };
    let number =
        move || previews.revision.read().as_ref().map(|it| format!("Revision {}", it.number));
    let turn = move |event| {
        event_target_value(&event).parse().into_iter().for_each(|port| previews.turn_to(port))
    };
    let go = move |event| {
        previews.go(Address { path: event_target_value(&event), ..Address::default() })
    };
    view! {
        <div class="preview-bar">
            <select aria-label="Port" class="port" on:change=turn hidden=move || previews.ports().len() < 2>{ports}</select>
            <select aria-label="Page" class="page" on:change=go>{pages}</select>
            <span class="figures revision">{number}</span>
            <button class="small restart" on:click=move |_| previews.restart()>"Reload"</button>
        </div>
    }
}

#[component]
fn ConsoleView(console: RwSignal<Console>, on_send: Option<Callback<String>>) -> impl IntoView {
    let errors = Memo::new(move |_| console.read().errors().len());
    let is_empty = Memo::new(move |_| console.read().lines().is_empty());
    // It opens at an error, until its reader has chosen.
    let choice = RwSignal::new(None);
    let is_open = Memo::new(move |_| choice.get().unwrap_or(errors.get() > 0));
    let summary = move || match errors.get() {
        0 => Some(console.read().lines().len()).filter(|it| *it > 0).map(|it| counted(it, "line")),
        MAX_ERRORS => Some(format!("{MAX_ERRORS} errors or more")),
        count => Some(counted(count, "error")),
    };
    let send = on_send.map(|on_send| {
        let send = move |_| on_send.run(request(&console.read_untracked()));
        view! { <button class="small send-console" hidden=is_empty on:click=send>"Send to agent"</button> }
    });
    view! {
        <div class="console">
            <div class="preview-bar">
                <button class="small fold" aria-expanded=move || is_open.get().to_string() on:click=move |_| choice.set(Some(!is_open.get()))>
                    "Console" <span class="figures" class:bad=move || errors.get() != 0>{summary}</span>
                </button>
                {send}
            </div>
            <Show when=move || is_open.get()><Lines console /></Show>
        </div>
    }
}

#[component]
fn Lines(console: RwSignal<Console>) -> impl IntoView {
    // A flood is drawn once a frame.
    let (lines, is_due) = (RwSignal::new(Vec::new()), StoredValue::new(false));
    Effect::new(move || {
        console.track();
        if !std::mem::replace(&mut *is_due.write_value(), true) {
            request_animation_frame(move || {
                is_due.set_value(false);
                lines.try_set(
                    console
                        .try_with_untracked(|it| it.lines().iter().cloned().collect())
                        .unwrap_or_default(),
                );
            });
        }
    });
    let row = |Line { level, text, times, .. }| {
        let times = (times > 1).then(|| view! { <span class="tag">{times}" times"</span> });
        view! { <li class=level.name()><span>{text}</span>{times}</li> }
    };
    view! {
        <div class="lines" tabindex="0" role="group" aria-label="Console">
            <ol><For each=move || lines.get() key=|line: &Line| line.id children=row /></ol>
        </div>
    }
}

fn request(console: &Console) -> String {
    let (wish, lines) = match console.errors() {
        [] => ("Look at what the preview printed:", console.since(0)),
        errors => ("Fix these errors of the preview:", errors.to_vec()),
    };
    format!("{wish}\n{}", text::both_ends(lines.join("\n"), MAX_SENT_CHARS))
}
