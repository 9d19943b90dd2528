//! Two devices: watching, driving, cards and archives.

use pooled_code::archive::unzip;
use pooled_tests::Browser;
use serde_json::json;

use super::{console, download, files, import, member};
use crate::code_mode::{call, room, shows};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const PAGE: (&str, &str) = ("index.html", "<script src=app.js></script>");

#[tokio::test]
async fn a_member_watches_drives_and_keeps_a_card() {
    let edit = call("edit_file", &[("path", "app.js"), ("old", "first"), ("new", "second")]);
    let (home, pooled) = room(json!({"Change it": edit, "Updated app.js": "Changed."})).await;
    let browsers = tokio::join!(Browser::without_webgpu(), Browser::without_webgpu());
    let (owner, guest) = (member(&browsers.0, &pooled).await, member(&browsers.1, &pooled).await);

    owner.pick("#import", &[&home.write("notes.zip", "not an archive")]).await;
    shows(&owner, ".code-alerts .problem", "is not a .zip").await;
    owner.click(".code-alerts .dismiss").await;
    let first = [PAGE, ("app.js", "console.log('first')")];
    import(&home, &owner, &first).await;
    console(&owner, "first").await;
    let (name, zip) = download(&owner, ".export-zip").await;
    assert_eq!((&name[..], unzip(&zip).unwrap().files), ("app.zip", files(&first)));
    shows(&owner, ".transfer .hint", "Exported 2 files. Nothing was left out.").await;

    owner.click("#share").await;
    owner.click(".post-card button").await;
    guest.read("#cards .open").await;
    assert_eq!(guest.all(".sharing .watch").await, [""; 0]);
    owner.click("[value=watch]").await;
    owner.audit().await;
    guest.click(".sharing .watch").await;
    guest.read(".run-preview").await;
    guest.click("dialog[open] .dismiss").await;
    guest.read("#code:not(:has(.run-preview))").await;
    guest.click("#cards .watch").await;
    guest.read(".run-preview").await;
    assert_eq!(guest.all("iframe, #drive").await, [""; 0]);
    guest.click(".run-preview").await;
    console(&guest, "first").await;

    owner.click("[value=drive]").await;
    let wish = format!("Change it {MARKUP}");
    guest.fill("#drive", &wish).await;
    guest.click(".drive button").await;
    for tab in [&owner, &guest] {
        shows(tab, ".timeline .summary", "Done").await;
        assert_eq!(
            tab.all(".timeline :is(.asker, .question, .said, img)").await.concat().trim(),
            format!("Guest 2{wish}Changed.")
        );
        console(tab, "second").await;
    }
    guest.resize(360, 700).await;
    guest.audit().await;

    // Another project is private, whatever the last one was.
    import(&home, &owner, &[PAGE, ("app.js", "")]).await;
    guest.read(".visit-over").await;
    guest.click("dialog[open] .dismiss").await;

    // The card is still the first revision, and outlasts its owner on a device that has opened it.
    guest.click("#cards .open").await;
    assert_eq!(console(&guest, "first").await, ["first"]);
    owner.reload().await;
    owner.read("#cards .download").await;
    assert_eq!(unzip(&download(&owner, "#cards .download").await.1).unwrap().files, files(&first));
}
