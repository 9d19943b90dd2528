//! One HTML file: the wrapper of a preview, which here stands in for the room's page too.

use crate::preview::bundle::Bundle;
use crate::preview::{Folder, Unservable};

const WRAPPER: &str = include_str!("../../static/preview.html");
const KEEPER: &str = include_str!("../preview/frame/keeper.js");

pub fn single_page(title: &str, folder: &Folder) -> Result<String, Unservable> {
    let arguments = serde_json::json!([Bundle::of(folder).script(), folder.first_page()?]);
    // No file's text may end the script.
    let arguments = arguments.to_string().replace('<', "\\u003c");
    let title = title.replace('&', "&amp;").replace('<', "&lt;");
    let head =
        format!("<title>{title}</title>\n<script>\n{KEEPER}keep(...{arguments});\n</script>");
    Ok(WRAPPER.replacen("<title>Preview</title>", &head, 1))
}
