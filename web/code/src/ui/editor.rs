//! The project's files, and a plain editor that saves as one types.

use std::collections::BTreeSet;
use std::sync::Arc;

use leptos::ev::SubmitEvent;
use leptos::prelude::*;

use super::App;
use super::parts::{button, wary_button};
use super::storage::Keeper;
use crate::project::Project;
use crate::typed::Typed;
use crate::{paths, text, tools};

/// A larger file is shown plain, since it is highlighted anew at each key.
const HIGHLIGHTED_BYTES: usize = 60_000;

/// `controls` stand under the list.
pub fn view(app: App, controls: AnyView) -> AnyView {
    // Typed text outlasts its file, until the user gives it up.
    let paths = Memo::new(move |_| {
        let typed = app.with_files(|project| app.typed.read().paths(project));
        app.files().into_keys().chain(typed).collect::<BTreeSet<_>>()
    });
    let chosen = RwSignal::new(String::from("index.html"));
    let open = Memo::new(move |_| {
        let paths = paths.read();
        paths.iter().find(|path| **path == *chosen.read()).or(paths.first()).cloned()
    });
    let row = move |path: String| {
        let path = StoredValue::new(path);
        let current = move || (open.read().as_ref() == Some(&*path.read_value())).then_some("true");
        view! { <li><button aria-current=current on:click=move |_| chosen.set(path.get_value())>{path.get_value()}</button></li> }
    };
    // Keys may have been typed while their project was being left.
    let id = app.select(|project| project.id.clone());
    Effect::watch(move || id.get(), move |_, _, _| flush(app), false);
    let sheet = move || match open.get() {
        Some(path) => sheet(app, StoredValue::new(path)),
        None => view! { <p class="nothing muted">"No files yet."</p> }.into_any(),
    };
    let pane = view! {
        <div class="file-list">
            <ul aria-label="Files"><For each=move || paths.get() key=String::clone children=row /></ul>
            {new_file(app, chosen)}
            {controls}
        </div>
        <div class="file">{sheet}</div>
    };
    pane.into_any()
}

fn new_file(app: App, chosen: RwSignal<String>) -> AnyView {
    let name = RwSignal::new(String::new());
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let wanted = name.get_untracked();
        app.trouble.set(None);
        app.keep(async move |keeper| {
            let (path, files) = (paths::file(&wanted)?, untrack(|| app.files()));
            if !files.contains_key(&path) {
                tools::admit(&files, &path, 0)?;
                keeper.put_by_hand(&path, Some(Arc::default())).await?;
            }
            chosen.set(path);
            name.set(String::new());
            Ok(())
        });
    };
    let form = view! {
        <form on:submit=submit>
            <input
                id="new-file"
                required
                aria-label="A new file's path"
                placeholder="New file"
                autocomplete="off"
                autocapitalize="none"
                spellcheck="false"
                prop:value=name
                on:input=move |event| name.set(event_target_value(&event))
            />
            <button class="small">"Add"</button>
        </form>
    };
    form.into_any()
}

fn sheet(app: App, path: StoredValue<String>) -> AnyView {
    let shown = Memo::new(move |_| {
        app.with_files(|project| {
            let path = path.read_value();
            let kept = || Some(text::of(project.files().get(&*path)?)?.replace("\r\n", "\n"));
            app.typed.read().text(project, &path).or_else(kept)
        })
    });
    let is_text = Memo::new(move |_| shown.read().is_some());
    let delete = move || {
        change_typed(app, &path.get_value(), Typed::discard);
        let path = path.get_value();
        if app.project.read_untracked().files().contains_key(&path) {
            app.keep(async move |keeper| keeper.put_by_hand(&path, None).await);
        }
    };
    let body = move || match is_text.get() {
        true => field(app, path, shown),
        false => view! { <p class="nothing muted">"This is not a text file."</p> }.into_any(),
    };
    let sheet = view! {
        <div class="heading"><code>{path.get_value()}</code> {wary_button("Delete", "Delete this file", delete)}</div>
        <div>{choice(app, path)}</div>
        {body}
    };
    sheet.into_any()
}

/// Between the typed text and a file that has moved on under it.
fn choice(app: App, path: StoredValue<String>) -> AnyView {
    let is_stale = Memo::new(move |_| {
        app.with_files(|project| app.typed.read().is_stale(project, &path.read_value()))
    });
    let choose = move |change: fn(&mut Typed, &Project, &str)| {
        change_typed(app, &path.get_value(), change);
        flush(app);
    };
    let notice = move || {
        view! {
            <div class="notice stale" role="alert">
                <p>"This file has changed while you typed, so your text is not saved."</p>
                {button("small keep-mine", "Keep my text", move || choose(Typed::rebase))}
                {button("small take-theirs", "Take the changed file", move || choose(Typed::discard))}
            </div>
        }
    };
    (move || is_stale.get().then(notice)).into_any()
}

/// A transparent field over a highlighted copy of its text.
fn field(app: App, path: StoredValue<String>, shown: Memo<Option<String>>) -> AnyView {
    let text = move || shown.get().unwrap_or_default();
    let copy = move || {
        let (text, path) = (text(), path.get_value());
        let language = if text.len() > HIGHLIGHTED_BYTES { "" } else { paths::extension(&path) };
        // Without the last break, an empty last line would have no height.
        app.page.highlight(&text, language) + "\n"
    };
    let input = move |event| {
        let text = event_target_value(&event);
        change_typed(app, &path.get_value(), |typed, project, path| typed.set(project, path, text));
        flush(app);
    };
    let field = view! {
        <div class="editor">
            <pre aria-hidden="true"><code inner_html=copy /></pre>
            <textarea
                id="editor"
                aria-label=format!("The text of {}", path.get_value())
                wrap="off"
                autocomplete="off"
                autocapitalize="none"
                spellcheck="false"
                prop:value=text
                on:input=input
            />
        </div>
    };
    field.into_any()
}

fn change_typed(app: App, path: &str, change: impl FnOnce(&mut Typed, &Project, &str)) {
    change(&mut app.typed.write(), &app.project.read_untracked(), path);
}

/// Text that cannot be written stays in the editor.
fn flush(app: App) {
    app.keep(async move |keeper| {
        let paths = app.typed.read_untracked().paths(&app.project.read_untracked());
        for path in paths {
            app.report(write(app, keeper, &path).await);
        }
        Ok(())
    });
}

async fn write(app: App, keeper: &mut Keeper, path: &str) -> tools::Outcome<()> {
    let content = app.typed.read_untracked().content(&app.project.read_untracked(), path);
    let Some(content) = content else { return Ok(()) };
    tools::admit(app.project.read_untracked().files(), path, content.len())?;
    match keeper.put(path, Some(content)).await {
        // The sheet says so itself.
        Err(_) if app.typed.read_untracked().is_stale(&app.project.read_untracked(), path) => {
            Ok(())
        }
        written => {
            written?;
            change_typed(app, path, Typed::rebase);
            keeper.note_hand_edit(path).await
        }
    }
}
