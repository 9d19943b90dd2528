//! The bar, and the three panes under it.

use leptos::prelude::*;

use super::parts::{button, cross};
use super::storage::Keeper;
use super::{App, Tab, conversation, editor, projects, sharing, transfer};
use crate::preview::PreviewPane;

const TABS: [(Tab, &str); 3] =
    [(Tab::Agent, "Agent"), (Tab::Preview, "Preview"), (Tab::Files, "Files")];

pub fn view(app: App) -> AnyView {
    let tab = move || TABS.iter().find(|(tab, _)| *tab == app.tab.get()).map(|(_, name)| *name);
    let screen = view! {
        <div class="code-bar">{projects::menu(app)} {sharing::view(app)} {tabs(app)}</div>
        <div class="code-alerts">{alerts(app)}</div>
        <div class="code-panes" data-tab=tab>
            <section class="code-agent" aria-label="Agent">{conversation::view(app)}</section>
            <section class="code-preview" aria-label="Preview">{preview(app)}</section>
            <section class="code-files" aria-label="Files">{editor::view(app, transfer::controls(app))}</section>
        </div>
    };
    screen.into_any()
}

fn preview(app: App) -> AnyView {
    let send = move |text: String| {
        app.draft.update(|draft| *draft = [draft.trim_end(), &text].join("\n").trim_start().into());
        app.tab.set(Tab::Agent);
    };
    view! { <PreviewPane previews=app.previews on_send=send /> }.into_any()
}

fn tabs(app: App) -> AnyView {
    let tab = move |(tab, name): (Tab, &'static str)| {
        let pressed = move || (app.tab.get() == tab).to_string();
        let calls = move || tab == Tab::Agent && app.runner.proposal.read().is_some();
        view! { <button data-tab=name aria-pressed=pressed class:calls=calls on:click=move |_| app.tab.set(tab)>{name}</button> }
    };
    view! { <div class="segments code-tabs" role="group" aria-label="Pane">{TABS.map(tab)}</div> }
        .into_any()
}

fn alerts(app: App) -> AnyView {
    let trouble = move |text| {
        view! { <div class="problem" role="alert"><p>{text}</p> {cross("Dismiss", move || app.trouble.set(None))}</div> }
    };
    let locked = move || {
        view! {
            <div class="notice">
                <p>"This project is a folder on disk, and the browser wants your leave to use it again."</p>
                {button("small primary", "Allow access", move || app.keep(Keeper::unlock))}
            </div>
        }
    };
    (move || app.trouble.get().map(trouble), move || app.shelf.is_locked.get().then(locked))
        .into_any()
}
