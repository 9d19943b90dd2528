//! The picker's row for a model on the host's own disk.

use leptos::html::Input;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Event, File, HtmlInputElement};

use super::Hosting;
use crate::picked;
use crate::ui::form::{Figures, Picked};

const HINT: &str = "A GGUF file or all its parts, or a safetensors folder. It is read where it \
                    lies, and goes only to the room's lenders.";

/// `start` is called once the model that ran before a reload is picked again.
pub fn row(
    hosting: Hosting,
    figures: Figures,
    start: impl Fn() + Copy + Send + Sync + 'static,
) -> AnyView {
    let Hosting { form, awaited, .. } = hosting;
    let pick = move |event: Event| {
        let Some(picked) = take(&event_target(&event)) else { return };
        let is_awaited = awaited.get_untracked().is_some_and(|name| name == picked.name);
        form.picked.set(picked);
        if is_awaited {
            start();
        }
    };
    let chooser = move |id, label, is_folder: bool| {
        let input = NodeRef::<Input>::new();
        input.on_load(move |input| input.set_webkitdirectory(is_folder));
        let browse = move |_| _ = input.get_untracked().inspect(|input| input.click());
        view! {
            <input id=id type="file" multiple hidden node_ref=input on:change=pick />
            <button type="button" on:click=browse>{label}</button>
        }
    };
    let chosen = move || {
        match (form.picked.read().name.clone(), awaited.get()) {
        (name, _) if !name.is_empty() => {
            Some(view! { <b id="picked" dir="auto">{name}</b> {form.checked(figures)} }.into_any())
        }
        (_, name) => name.map(|name| {
            let ask = view! {
                <p id="awaited">"The room ran " <b dir="auto">{name}</b> ". Choose it again, and it starts."</p>
            };
            ask.into_any()
        }),
    }
    };
    let details = move || {
        view! {
            <div class="local">
                <div class="checked" role="status">{chosen}</div>
                <div class="actions">
                    {chooser("files", "Choose files", false)} {chooser("folder", "Choose a folder", true)}
                </div>
                <p class="hint">{HINT}</p>
            </div>
        }
    };
    let is_chosen = Memo::new(move |_| form.is_local());
    let row = view! {
        <label>
            <input id="local" type="radio" name="model" prop:checked=is_chosen on:change=move |_| form.choose_local() />
            <span>"A file on this device"</span>
        </label>
        {move || is_chosen.get().then(details)}
    };
    row.into_any()
}

/// Empties the input, so that the same file can be picked again after it has changed.
fn take(input: &HtmlInputElement) -> Option<Picked> {
    let list = input.files()?;
    let all: Vec<File> = (0..list.length()).filter_map(|at| list.get(at)).collect();
    input.set_value("");
    let path = |file: &File| file.unchecked_ref::<InFolder>().path();
    let folder = path(all.first()?).split_once('/').map(|(folder, _)| folder.to_owned());
    let files: Vec<_> =
        all.into_iter().filter(|file| path(file).matches('/').count() < 2).collect();
    let name = picked::name(folder.as_deref(), &Vec::from_iter(files.iter().map(File::name)))?;
    Some(Picked { name, files })
}

// `web-sys` lacks it.
#[wasm_bindgen]
extern "C" {
    type InFolder;

    #[wasm_bindgen(method, getter, js_name = webkitRelativePath)]
    fn path(this: &InFolder) -> String;
}
