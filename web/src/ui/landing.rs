//! `/`: what this is, and the way in.

use leptos::prelude::*;

use super::parts::sheet;

pub fn page() -> AnyView {
    let content = view! {
        <h1>"A language model in a browser tab, for everyone you invite"</h1>
        <p class="lead">
            "Open a room and this device runs the model. Friends join by link, "
            "and programs reach it through the OpenAI API."
        </p>
        <p class="actions">
            <a class="button primary large" href="/room">"Open a room"</a>
            <a class="button large" href="/bench">"Measure this device"</a>
        </p>
        <div class="points">
            <section>
                <h2>"Nothing to sign up for"</h2>
                <p>"The model is downloaded once, and runs on your GPU or CPU."</p>
            </section>
            <section>
                <h2>"Sealed end to end"</h2>
                <p>"The relay that connects you passes on bytes that it cannot read."</p>
            </section>
            <section>
                <h2>"You keep the door"</h2>
                <p>"Guests need only the link, and wait until you let them in."</p>
            </section>
        </div>
    };
    sheet("landing", content.into_any())
}
