//! Code mode's place in the page. Its module is loaded on demand, and shares the page's link.

use std::cell::OnceCell;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use js_sys::{Function, Uint8Array};
use leptos::html::Div;
use leptos::prelude::*;
use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::sharing::PostedCard;
use pooled_protocol::tab::ToCode;
use pooled_protocol::view::MemberId;
use pooled_protocol::{decode, encode};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::Element;

use super::state::FIRST_CODE_REQUEST;
use super::{Room, busy};
use crate::session::Standing;
use crate::ui::parts::{button, live, problem};
use crate::{markdown, wording};

#[wasm_bindgen(raw_module = "./page.js")]
extern "C" {
    type Bundle;

    #[wasm_bindgen(catch, js_name = loadCode)]
    async fn load_code() -> Result<JsValue, JsValue>;

    /// Returns the function that takes each encoded `ToCode`.
    #[wasm_bindgen(method)]
    fn mount(
        this: &Bundle,
        root: &Element,
        send: JsValue,
        markdown: JsValue,
        highlight: JsValue,
    ) -> Function;
}

/// It outlives the room's screen, which is drawn anew after a stay in the lobby.
struct Module {
    root: Element,
    /// Its messages wait here while it loads.
    inbox: UnboundedSender<Vec<u8>>,
    has_failed: ArcRwSignal<bool>,
}

#[derive(Clone, PartialEq)]
enum Offer {
    Project(MemberId),
    Card(PostedCard),
}

thread_local! {
    static MODULE: OnceCell<&'static Module> = const { OnceCell::new() };
}

/// Fills `#code`, which is on screen while `room.coding` is set.
pub fn view(room: Room) -> AnyView {
    let place = NodeRef::<Div>::new();
    let has_failed = RwSignal::new(false);
    Effect::new(move || {
        let shown = room.coding.get();
        if let (Some(place), true) = (place.get(), shown || MODULE.with(|it| it.get().is_some())) {
            let module = tell(room, &ToCode::Shown(shown));
            has_failed.set(module.has_failed.get());
            // Moving it would restart its previews.
            if !module.root.is_connected() {
                _ = place.prepend_with_node_1(&module.root);
            }
        }
    });
    let message = "Code mode could not be loaded: check that `pooled` runs, and reload.";
    let wait = move || match has_failed.get() {
        true => problem(&Problem::new(Code::RelayUnreachable, message), None),
        false => busy("Loading Code mode"),
    };
    view! { <div class="code-place" node_ref=place>{live(wait)}</div> }.into_any()
}

/// The panel's `section` of shared projects.
pub fn cards(room: Room) -> AnyView {
    let rows = Memo::new(move |_| {
        let session = room.session.read();
        let view = session.room.as_ref()?;
        let others = view.members.iter().filter(|member| Some(member.id) != session.you());
        let shown = others.filter_map(|it| {
            Some((
                it.showcase.clone()?.title,
                format!("{} is building it", it.name),
                Offer::Project(it.id),
            ))
        });
        let posted = view.cards.iter().rev().map(|it| {
            let about = format!("{} · {}", it.from_name, wording::count(it.card.files, "file"));
            (it.card.title.clone(), about, Offer::Card(it.clone()))
        });
        Some(shown.chain(posted).collect::<Vec<_>>()).filter(|rows| !rows.is_empty())
    });
    let section = move || {
        let list = |rows: Vec<_>| {
            rows.into_iter()
                .map(|(title, about, offer)| row(room, title, about, offer))
                .collect_view()
        };
        rows.get()
            .map(|rows| view! { <section id="cards"><h2>"Projects"</h2> {list(rows)}</section> })
            .into_any()
    };
    live(section)
}

fn row(room: Room, title: String, about: String, offer: Offer) -> AnyView {
    let action = |class, label, message: ToCode| {
        let message = StoredValue::new(message);
        button(class, label, move |_| {
            tell(room, &message.read_value());
            // Code mode fetches a card, and says there how that goes.
            room.coding.set(true);
        })
    };
    let actions = match offer {
        Offer::Card(card) => vec![
            action("small open", "Open", ToCode::OpenCard(card.clone())),
            action("small download", "Download", ToCode::DownloadCard(card)),
        ],
        Offer::Project(owner) => vec![action("small watch", "Watch", ToCode::Watch(owner))],
    };
    view! { <div class="member project"><p><b>{title}</b> <span class="hint">{about}</span></p> {actions}</div> }.into_any()
}

/// The first message starts loading it.
fn tell(room: Room, message: &ToCode) -> &'static Module {
    let module = MODULE.with(|module| *module.get_or_init(|| load(room)));
    _ = module.inbox.unbounded_send(encode(message));
    module
}

fn load(room: Room) -> &'static Module {
    let root = document().create_element("div").expect("a div is an element");
    root.set_class_name("code-mode");
    let (inbox, mut messages) = unbounded();
    let module: &Module =
        Box::leak(Box::new(Module { root, inbox, has_failed: ArcRwSignal::new(false) }));
    let pass_on = |event| _ = module.inbox.unbounded_send(encode(&ToCode::Link(event)));
    let session = room.session.read_untracked();
    if let Standing::Admitted { you, role } = session.standing {
        pass_on(LinkEvent::Frame(ToMember::Admitted { you, role }));
    }
    session
        .room
        .clone()
        .into_iter()
        .for_each(|view| pass_on(LinkEvent::Frame(ToMember::Room(view.into()))));
    room.tap(Box::new(move |event| match event.clone() {
        LinkEvent::Frame(ToMember::Reply { id, event }) => {
            pass_on(LinkEvent::Frame(ToMember::Reply { id: id - FIRST_CODE_REQUEST, event }));
        }
        LinkEvent::Frame(ToMember::Save(_) | ToMember::ApiRequest(_)) => {}
        event => pass_on(event),
    }));
    spawn_local(async move {
        let Ok(bundle) = load_code().await else { return module.has_failed.set(true) };
        let hear = bundle.unchecked_into::<Bundle>().mount(
            &module.root,
            Closure::<dyn Fn(Vec<u8>)>::new(move |frame: Vec<u8>| send(room, &frame))
                .into_js_value(),
            Closure::<dyn Fn(String) -> String>::new(|text: String| markdown::html(&text))
                .into_js_value(),
            Closure::<dyn Fn(String, String) -> String>::new(|code: String, language: String| {
                markdown::highlighted(&code, &language)
            })
            .into_js_value(),
        );
        while let Some(message) = messages.next().await {
            _ = hear.call1(&JsValue::NULL, &Uint8Array::from(&message[..]));
        }
    });
    module
}

fn send(room: Room, frame: &[u8]) {
    let Ok(mut frame) = decode(frame) else { return };
    if let ToHost::Ask { id, .. } | ToHost::Count { id, .. } | ToHost::Cancel { id } = &mut frame {
        *id += FIRST_CODE_REQUEST;
    }
    room.send(frame);
}
