//! "Use from an agent": how to connect a program, and what programs have asked.

use leptos::prelude::*;
use pooled_protocol::agents::{ApiAddress, Recipe};
use pooled_protocol::limits::DEFAULT_CONTEXT;
use pooled_protocol::view::{ApiRequestView, ModelState, Role, RoomView};

use super::{Room, Side};
use crate::agents;
use crate::pool::ACTIVATIONS;
use crate::ui::dialog::menu_item;
use crate::ui::parts::{heading, hint, live, notice, segments};
use crate::wording::count;

const CLIENTS: [(&str, &str); 6] = [
    ("for-claude", "Claude Code"),
    ("for-codex", "Codex"),
    ("for-opencode", "opencode"),
    ("for-curl", "curl"),
    ("for-openai", "OpenAI SDK"),
    ("for-anthropic", "Anthropic SDK"),
];

const SERVE: &str = "Run this where the agent runs. It joins the room as a bridge, and serves the \
                     OpenAI and Anthropic APIs there. Keep it to yourself: it holds the invite.";
const ROTATED: &str = "The host has made a new invite. Ask for it, and run \
                       `POOLED_INVITE='…' pooled serve` with it where the agent runs.";
const API_OFF: &str = "The host has turned API clients off, so no bridge can join.";
const NO_CONTEXT: &str = "The room's context is not known, so these settings assume the default.";

pub fn item(room: Room, side: Side) -> AnyView {
    let aside = move || {
        let requests = room.api_requests.read();
        let running = requests.all().iter().filter(|it| it.conclusion.is_none()).count();
        if running > 0 { format!("{running} running") } else { String::new() }
    };
    let content = Box::new(move || content(room, side));
    menu_item("open-agents", "Use from an agent", aside.into_any(), content)
}

fn content(room: Room, side: Side) -> AnyView {
    let content = view! {
        <section id="agents">
            {connection(room, side)}
            {hint(&format!("The host sees every prompt. {ACTIVATIONS}"))}
        </section>
        <section id="api-requests">
            {heading("Bridges and requests")} {bridges(room)} {live(move || requests(room))}
        </section>
    };
    content.into_any()
}

fn connection(room: Room, side: Side) -> AnyView {
    // The bridge of `pooled up` listens on the host's machine.
    let (api, invite) = (side.host().and_then(|host| host.api()), side.first_invite());
    let command =
        room.view_with(move |room| Some(agents::serve_command(&invite.with_secret(room.invite?))));
    let serve = live(move || match command.get() {
        Some(command) => {
            vec![hint(SERVE), snippet("serve", "In a shell".into(), command)].into_any()
        }
        None => notice(ROTATED, None),
    });
    let way = match &api {
        None => serve,
        Some(ApiAddress { origin, .. }) => view! {
            <p>"The APIs are served at " <code id="api-origin">{origin.clone()}</code> "."</p>
            <details><summary>"From another computer"</summary> <div class="stack">{serve}</div></details>
        }
        .into_any(),
    };
    let is_off = room.view(|room| !room.settings.api_clients);
    let off = live(move || is_off.get().then(|| notice(API_OFF, None)).into_any());
    vec![off, way, recipes(room, api.unwrap_or_else(agents::own_bridge))].into_any()
}

fn recipes(room: Room, api: ApiAddress) -> AnyView {
    let chosen = RwSignal::new(0);
    let context = room.view(|room| match &room.model {
        ModelState::Ready(model) => model.context,
        _ => None,
    });
    let recipe = live(move || {
        let context = context.get();
        let Recipe { place, warning, text, .. } =
            agents::recipes(api.clone(), context.unwrap_or(DEFAULT_CONTEXT))
                .swap_remove(chosen.get());
        let warning = warning.as_deref().or(context.is_none().then_some(NO_CONTEXT));
        let place = place
            .map_or("In a shell".into(), |place| place[..1].to_ascii_uppercase() + &place[1..]);
        let mut views = Vec::from_iter(warning.map(|warning| notice(warning, None)));
        views.push(snippet("recipe", place, text));
        views.into_any()
    });
    vec![segments("Client", &CLIENTS, chosen.into(), move |client| chosen.set(client)), recipe]
        .into_any()
}

fn snippet(id: &'static str, place: String, text: String) -> AnyView {
    let snippet = view! {
        <div class="fence" id=id>
            <p><span>{place}</span> <button class="quiet copy-code">"Copy"</button></p>
            <pre tabindex="0"><code>{text}</code></pre>
        </div>
    };
    snippet.into_any()
}

fn bridges(room: Room) -> AnyView {
    let bridges = room.view(|room: &RoomView| {
        let bridges = room.members.iter().filter(|member| member.role == Role::Bridge);
        Vec::from_iter(
            bridges.map(|bridge| (bridge.name.clone(), count(bridge.requests, "request"))),
        )
    });
    live(move || match &bridges.read()[..] {
        [] => hint("No bridge is connected."),
        all => Vec::from_iter(
            all.iter().map(|(name, made)| line("bridge", name.clone(), made.clone())),
        )
        .into_any(),
    })
}

fn requests(room: Room) -> AnyView {
    let request = |request: &ApiRequestView| {
        let (state, progress) = agents::progress(request);
        let bridge =
            room.session.read_untracked().name_of(request.bridge).map(|name| format!(" · {name}"));
        let texts =
            request.text.iter().flat_map(|it| [("asked", &it.question), ("answered", &it.answer)]);
        let text = |(class, text): (&'static str, &String)| {
            view! { <p class=class dir="auto" tabindex="0">{text.clone()}</p> }.into_any()
        };
        let request = view! {
            <div class="api-request" data-state=state>
                {line("", request.client.clone() + &bridge.unwrap_or_default(), progress)}
                {Vec::from_iter(texts.filter(|(_, text)| !text.is_empty()).map(text))}
            </div>
        };
        request.into_any()
    };
    Vec::from_iter(room.api_requests.read().all().iter().map(request)).into_any()
}

fn line(class: &'static str, name: String, figures: String) -> AnyView {
    view! { <p class=class><b>{name}</b> <span class="figures">{figures}</span></p> }.into_any()
}
