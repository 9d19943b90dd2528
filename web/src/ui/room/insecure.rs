//! What a guest on plain http is told about lending.

use leptos::prelude::*;
use pooled_protocol::invite::Invite;
use pooled_protocol::problem::Code;
use wasm_bindgen::JsCast;
use web_sys::Response;

use super::Room;
use crate::ui::parts::{coded_hint, hint, live};

const LIMIT: &str = "On plain http a browser lends only its CPU, on one thread.";
const REMEDY: &str =
    "To lend a GPU, open the invite over https or on localhost, or run `pooled join` with it.";
const CERTIFICATE: &str = "The browser will warn of the host's self-made certificate, and the \
                           host lets you in once more.";

/// With the invite's https form, where the server has one.
pub fn advice(room: Room, invite: Invite) -> AnyView {
    if window().is_secure_context() {
        return ().into_any();
    }
    let origin = RwSignal::new(None);
    wasm_bindgen_futures::spawn_local(async move { _ = origin.try_set(secure_origin().await) });
    let remedy = live(move || {
        let Some(origin) = origin.get() else { return hint(REMEDY) };
        let secret = room.session.read().room.as_ref().and_then(|room| room.invite);
        let invite =
            Invite { origin, ..invite.with_secret(secret.unwrap_or(invite.ticket.secret)) };
        let link = view! { <a id="secure" href=invite.to_string()>"Lend its GPU over https"</a> };
        vec![link.into_any(), hint(CERTIFICATE)].into_any()
    });
    vec![coded_hint(Code::InsecureContext, LIMIT), remedy].into_any()
}

async fn secure_origin() -> Option<String> {
    let response: Response = window().fetch_with_str("/secure-origin").await.ok()?.unchecked_into();
    response.text().ok()?.await.ok()?.as_string().filter(|text| text.starts_with("https://"))
}
