//! Before a room opens on a public relay: this device, the host's name, and the saved rooms.

use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::problem::Problem;

use super::opening::DEFAULT_NAME;
use super::{SavedRooms, Secret, warning};
use crate::browser::{address, gpu, stored};
use crate::ui::naming;
use crate::ui::parts::gate;

pub fn view(
    saved: SavedRooms,
    open: impl Fn(HostSecret, Secret, Option<String>) + Copy + Send + Sync + 'static,
) -> AnyView {
    let gpu = RwSignal::new(None);
    spawn_local(async move { _ = gpu.try_set(Some(gpu::check().await)) });
    let named = Box::new(move |typed: String| {
        let name = Some(typed).filter(|it| !it.is_empty()).inspect(|it| stored::keep_own_name(it));
        open(HostSecret::generate(), Secret::Generated, name);
    });
    let offered = address::query().0.get("name").map(String::from).or_else(stored::name);
    let content = view! {
        <p class="muted">"This tab runs the model, and guests join it by link."</p>
        <div id="device">{move || device(gpu.get())}</div>
        {naming::form(offered, Some(DEFAULT_NAME), ("open", "Open a new room"), named)}
        {saved.to_reopen(move |secret| open(secret, Secret::Kept, None))}
    };
    gate("Open a room", content.into_any())
}

fn device(gpu: Option<Result<String, Problem>>) -> AnyView {
    let name = match gpu {
        None => {
            return view! { <p class="busy" role="status">"Checking this device"</p> }.into_any();
        }
        Some(Err(why)) => return warning(&why),
        Some(Ok(name)) if name.is_empty() => name,
        Some(Ok(name)) => format!(" ({name})"),
    };
    view! { <p class="able" role="status">"This device's GPU can run a model" {name} "."</p> }
        .into_any()
}
