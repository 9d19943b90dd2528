//! Export and import.

use js_sys::{Array, Date, Uint8Array};
use leptos::html::Input;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, File, HtmlAnchorElement, Url};

use super::App;
use super::parts::button;
use crate::archive::{self, BadZip, MAX_ZIP_BYTES, Unzipped};
use crate::files::Files;
use crate::preview::Folder;
use crate::text::counted;
use crate::tools::Outcome;

/// Until the browser has surely begun to read a download.
const KEEP_DOWNLOAD: std::time::Duration = std::time::Duration::from_secs(60);

pub fn controls(app: App) -> AnyView {
    let (id, is_empty) = (app.select(|it| it.id.clone()), app.select(|it| it.files().is_empty()));
    // With the project that it speaks of.
    let note = RwSignal::new((String::new(), String::new()));
    let tell = move |text: String| note.set((app.project.read_untracked().id.clone(), text));
    let export_zip = move || {
        app.keep(async move |keeper| {
            keeper.refresh().await?;
            let project = app.project.read_untracked();
            let left_out =
                [keeper.left_out(), &download_zip(&project.title, project.files())].concat();
            tell(summary("Exported", project.files().len(), &left_out));
            Ok(())
        });
    };
    let export_page = move || app.report(download_page(app).map(tell));
    let picker = NodeRef::<Input>::new();
    let import = move |_| {
        let Some(picker) = picker.get_untracked() else { return };
        let Some(file) = picker.files().and_then(|files| files.get(0)) else { return };
        picker.set_value("");
        app.switch(async move |keeper| {
            let Unzipped { files, left_out, guessed } = read_zip(&file).await?;
            let (name, count) = (file.name(), files.len());
            keeper.create(name.rsplit_once('.').map_or(&name, |(stem, _)| stem), files).await?;
            let guessed = archive::guessed_notice(&guessed);
            tell(
                Vec::from_iter([summary("Imported", count, &left_out)].into_iter().chain(guessed))
                    .join(" "),
            );
            Ok(())
        });
    };
    let controls = view! {
        <div class="transfer">
            <div class="actions">
                <Show when=move || !is_empty.get()>
                    {button("small export-zip", "Export .zip", export_zip)}
                    {button("small export-page", "Export .html", export_page)}
                </Show>
                {button("small", "Import .zip", move || _ = picker.get_untracked().map(|it| it.click()))}
            </div>
            <input id="import" type="file" accept=".zip,application/zip" hidden node_ref=picker on:change=import />
            <p class="hint" role="status">{move || note.with(|(about, text)| (*about == id.get()).then(|| text.clone()))}</p>
        </div>
    };
    controls.into_any()
}

/// Returns what it has left out.
pub fn download_zip(title: &str, files: &Files) -> Vec<String> {
    let zipped = archive::zip(files, (Date::now() / 1000.0) as i64);
    download(&archive::file_name(title, "zip"), &zipped.bytes);
    zipped.left_out
}

/// Of the folder that is served, or else of the project.
pub fn served_folder(app: App) -> Outcome<Folder> {
    let path =
        untrack(|| app.previews.revision().and_then(|it| app.previews.ports().remove(&it.port)));
    let folder = Folder::of(app.project.read_untracked().files(), &path.unwrap_or_default());
    folder
        .and_then(|folder| folder.first_page().map(drop).map(|()| folder))
        .map_err(|cause| cause.to_string())
}

fn download_page(app: App) -> Outcome {
    let (title, folder) = (app.project.read_untracked().title.clone(), served_folder(app)?);
    let page = archive::single_page(&title, &folder).map_err(|cause| cause.to_string())?;
    download(&archive::file_name(&title, "html"), page.as_bytes());
    Ok(format!(
        "Exported {} as one page, which has no network.",
        counted(folder.files().len(), "file")
    ))
}

async fn read_zip(file: &File) -> Outcome<Unzipped> {
    if file.size() > MAX_ZIP_BYTES as f64 {
        return Err(BadZip::TooLong.to_string());
    }
    let bytes = JsFuture::from(file.array_buffer()).await;
    let bytes = bytes.map_err(|_| format!("{} cannot be read: choose it again.", file.name()))?;
    archive::unzip(&Uint8Array::new(&bytes).to_vec()).map_err(|cause| cause.to_string())
}

fn summary(verb: &str, files: usize, left_out: &[String]) -> String {
    let left_out = archive::left_out_notice(left_out).unwrap_or("Nothing was left out.".into());
    format!("{verb} {}. {left_out}", counted(files, "file"))
}

/// The blob is typed as bytes, so that no app can run from its address, which is of our origin.
fn download(name: &str, bytes: &[u8]) {
    let options = web_sys::BlobPropertyBag::new();
    options.set_type("application/octet-stream");
    let parts = Array::of1(&Uint8Array::from(bytes));
    let blob = Blob::new_with_u8_array_sequence_and_options(&parts, &options).unwrap_throw();
    let address = Url::create_object_url_with_blob(&blob).unwrap_throw();
    let link: HtmlAnchorElement = document().create_element("a").unwrap_throw().unchecked_into();
    link.set_href(&address);
    link.set_download(name);
    link.click();
    set_timeout(move || _ = Url::revoke_object_url(&address), KEEP_DOWNLOAD);
}
