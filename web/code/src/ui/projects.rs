//! The dialog of projects: the open one, new ones, and those that are stored.

use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_bindgen::JsValue;

use super::App;
use super::parts::{button, dialog, wary_button};
use super::storage::{Disk, Keeper};
use crate::project::{MAX_TITLE_CHARS, UNTITLED};
use crate::saved::{Head, Unreadable};
use crate::templates::{TEMPLATES, Template};

pub fn menu(app: App) -> AnyView {
    let (open, title) = (RwSignal::new(false), app.select(|project| project.title.clone()));
    let show = move |_| {
        app.keep(async |keeper| keeper.list().await);
        open.set(true);
    };
    let menu = view! {
        <button id="projects" aria-haspopup="dialog" on:click=show>
            <span class="unseen">"Projects: "</span> <b>{title}</b>
        </button>
        {dialog(open, "Projects", move || content(app, open))}
    };
    menu.into_any()
}

/// `chosen` follows a click on one.
pub fn templates(
    app: App,
    templates: &'static [Template],
    chosen: impl Fn() + Copy + 'static,
) -> AnyView {
    let choice = move |template: &'static Template| {
        let click = move |_| {
            chosen();
            app.switch(async move |keeper| {
                let files = template.files();
                keeper
                    .create(if files.is_empty() { UNTITLED } else { template.name }, files)
                    .await?;
                if app.draft.with_untracked(|it| {
                    it.is_empty() || TEMPLATES.iter().any(|t| t.suggestion == it)
                }) {
                    app.draft.set(template.suggestion.into());
                }
                Ok(())
            });
        };
        view! {
            <button data-template=template.name on:click=click>
                {template.name} <span class="hint">{template.summary}</span>
            </button>
        }
    };
    view! { <div class="templates">{templates.iter().map(choice).collect_view()}</div> }.into_any()
}

fn content(app: App, open: RwSignal<bool>) -> AnyView {
    let stored =
        move || app.shelf.heads.get().into_iter().map(|head| row(app, open, head)).collect_view();
    let content = view! {
        {settings(app)}
        <section>
            <h3>"New project"</h3>
            {templates(app, &TEMPLATES, move || open.set(false))}
            {Disk::can_pick().then(|| folder(app, open))}
        </section>
        <section hidden=move || app.shelf.heads.read().is_empty()>
            <h3>"In this browser"</h3>
            <ul class="stored">{stored}</ul>
        </section>
    };
    content.into_any()
}

fn settings(app: App) -> AnyView {
    let (title, on_disk) =
        (app.select(|project| project.title.clone()), app.select(|project| project.on_disk));
    let asks = app.select(|project| project.asks || project.on_disk);
    let save = move || {
        app.keep(async |keeper: &mut Keeper| {
            keeper.save().await?;
            keeper.list().await
        });
    };
    let rename = move |event| {
        app.project.write().rename(&event_target_value(&event));
        save();
    };
    let set_asks = move |event| {
        app.project.write().asks = event_target_checked(&event);
        save();
    };
    let settings = view! {
        <section>
            <label class="field">
                "This project's name"
                <input id="project-name" maxlength=MAX_TITLE_CHARS prop:value=title on:change=rename />
            </label>
            <label class="tick">
                <input id="project-asks" type="checkbox" disabled=on_disk prop:checked=asks on:change=set_asks />
                "Ask before each edit"
            </label>
        </section>
    };
    settings.into_any()
}

fn folder(app: App, open: RwSignal<bool>) -> AnyView {
    let pick = move || {
        spawn_local(async move {
            match Disk::pick().await {
                Ok(None) => return,
                Ok(Some(root)) => app.switch(async |keeper| keeper.adopt(root).await),
                Err(fault) => app.report(Err(fault.into())),
            }
            open.set(false);
        });
    };
    let folder = view! {
        <div class="on-disk">
            {button("pick-folder", "Open a folder on disk", pick)}
            <p class="hint">
                "What the agent reads there goes to the host and, as activations, to lenders. Each edit asks first."
            </p>
        </div>
    };
    folder.into_any()
}

fn row(app: App, open: RwSignal<bool>, head: Result<Head, Unreadable>) -> AnyView {
    let Head { id, title, on_disk, saved_at, .. } = match head {
        Ok(head) => head,
        Err(why) => return view! { <li class="hint">{why.to_string()}</li> }.into_any(),
    };
    let is_open = app.project.read_untracked().id == id;
    let id = StoredValue::new(id);
    let choose = move |_| {
        let id = id.get_value();
        open.set(false);
        if !is_open {
            app.switch(async move |keeper| keeper.open(&id).await);
        }
    };
    let delete = move || {
        let id = id.get_value();
        let delete = async move |keeper: &mut Keeper| keeper.delete(&id).await;
        if is_open { app.switch(delete) } else { app.keep(delete) }
    };
    let language = window().navigator().language().unwrap_or("en".into());
    let day = js_sys::Date::new(&(saved_at as f64).into())
        .to_locale_date_string(&language, &JsValue::UNDEFINED);
    let (verb, warning) =
        if on_disk { ("Forget", "Forget its history") } else { ("Delete", "Delete for good") };
    let row = view! {
        <li>
            <button class="choose" aria-current=is_open.then_some("true") on:click=choose>
                <b>{title}</b>
                {on_disk.then(|| view! { <span class="tag">"On disk"</span> })}
                <span class="figures">{String::from(day)}</span>
            </button>
            {wary_button(verb, warning, delete)}
        </li>
    };
    row.into_any()
}
