//! The project's files, and a plain editor that saves as one types.

use std::collections::BTreeMap;
use std::sync::Arc;

use leptos::ev::SubmitEvent;
use leptos::prelude::*;

use super::App;
use super::parts::wary_button;
use super::storage::Keeper;
use crate::{paths, text, tools};

/// A larger file is shown plain, since it is highlighted anew at each key.
const HIGHLIGHTED_BYTES: usize = 60_000;

/// What has been typed and is not in the project yet, by project and path.
type Typed = RwSignal<BTreeMap<(String, String), String>>;

/// `controls` stand under the list.
pub fn view(app: App, controls: AnyView) -> AnyView {
    let paths = Memo::new(move |_| app.files().into_keys().collect::<Vec<_>>());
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
    let (typed, id) = (Typed::default(), app.select(|project| project.id.clone()));
    let sheet = move || match open.get() {
        Some(path) => sheet(app, typed, (id.get(), path)),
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

fn sheet(app: App, typed: Typed, place: (String, String)) -> AnyView {
    let path = place.1.clone();
    let place = StoredValue::new(place);
    let shown = Memo::new(move |_| {
        let (place, files) = (place.read_value(), app.files());
        let kept = || Some(text::of(files.get(&place.1)?)?.replace("\r\n", "\n"));
        typed.read().get(&*place).cloned().or_else(kept)
    });
    let is_text = Memo::new(move |_| shown.read().is_some());
    let delete = move || {
        let path = place.get_value().1;
        app.keep(async move |keeper| keeper.put_by_hand(&path, None).await);
    };
    let body = move || match is_text.get() {
        true => field(app, typed, place, shown),
        false => view! { <p class="nothing muted">"This is not a text file."</p> }.into_any(),
    };
    let sheet = view! {
        <div class="heading"><code>{path}</code> {wary_button("Delete", "Delete this file", delete)}</div>
        {body}
    };
    sheet.into_any()
}

/// A transparent field over a highlighted copy of its text.
fn field(
    app: App,
    typed: Typed,
    place: StoredValue<(String, String)>,
    shown: Memo<Option<String>>,
) -> AnyView {
    let text = move || shown.get().unwrap_or_default();
    let copy = move || {
        let (text, path) = (text(), place.get_value().1);
        let language = if text.len() > HIGHLIGHTED_BYTES { "" } else { paths::extension(&path) };
        // Without the last break, an empty last line would have no height.
        app.page.highlight(&text, language) + "\n"
    };
    let input = move |event| {
        let place = place.get_value();
        typed.write().insert(place.clone(), event_target_value(&event));
        app.keep(async move |keeper| flush(app, keeper, typed, place).await);
    };
    let field = view! {
        <div class="editor">
            <pre aria-hidden="true"><code inner_html=copy /></pre>
            <textarea
                id="editor"
                aria-label=format!("The text of {}", place.get_value().1)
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

/// Text that cannot be written stays in the editor.
async fn flush(
    app: App,
    keeper: &mut Keeper,
    typed: Typed,
    place: (String, String),
) -> tools::Outcome<()> {
    let (id, path) = &place;
    let text = typed.read_untracked().get(&place).cloned();
    let Some(text) = text.filter(|_| app.project.read_untracked().id == *id) else { return Ok(()) };
    let files = untrack(|| app.files());
    let had_returns = files.get(path).is_some_and(|old| old.windows(2).any(|pair| pair == b"\r\n"));
    let content = if had_returns { text.replace('\n', "\r\n") } else { text.clone() };
    tools::admit(&files, path, content.len())?;
    keeper.put_by_hand(path, Some(content.as_bytes().into())).await?;
    typed.write().retain(|other, latest| (other, &*latest) != (&place, &text));
    Ok(())
}
