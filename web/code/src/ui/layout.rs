//! The bar, and the three panes under it.

use leptos::prelude::*;

use super::{App, Tab, timeline};
use crate::preview::PreviewPane;

pub fn view(app: App) -> AnyView {
    let screen = view! {
        <div class="code-bar">{tabs(app)} {room_controls(app)}</div>
        <section class="code-agent" aria-label="Agent">{timeline::read_only(app.page, app.timeline().into())}</section>
        <section class="code-preview" aria-label="Preview">{preview(app)}</section>
        <section class="code-files" aria-label="Files">{file_controls(app)}</section>
    };
    screen.into_any()
}

/// What the room is shown of this project, and others' projects.
fn room_controls(_app: App) -> AnyView {
    ().into_any()
}

/// Export and import, at the foot of the list of files.
fn file_controls(_app: App) -> AnyView {
    ().into_any()
}

fn preview(app: App) -> AnyView {
    view! { <PreviewPane previews=app.previews /> }.into_any()
}

fn tabs(app: App) -> AnyView {
    let tab = move |(tab, name): (Tab, &'static str)| {
        view! {
            <button aria-pressed=move || (app.tab.get() == tab).to_string() on:click=move |_| app.tab.set(tab)>{name}</button>
        }
    };
    [(Tab::Agent, "Agent"), (Tab::Preview, "Preview"), (Tab::Files, "Files")].map(tab).into_any()
}
