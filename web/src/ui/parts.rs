//! Small parts that several screens use.

use std::time::Duration;

use leptos::ev::MouseEvent;
use leptos::html::ElementType;
use leptos::prelude::*;
use pooled_protocol::link::{BrowserNetwork, Network};
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::CachedModel;
use pooled_protocol::view::Progress;
use wasm_bindgen::JsCast;
use web_sys::Element;

use crate::browser::clipboard;
use crate::pace::Pace;
use crate::wording;

/// How long a button says that it has copied.
const COPIED: Duration = Duration::from_secs(2);

pub type Dismiss = Box<dyn Fn() + Send>;

/// A view that is drawn again when a signal that it reads changes.
///
/// This and the next two box their closures, since each closure's type in a `view!` costs a
/// guest's download another copy of the code around it.
pub fn live(view: impl FnMut() -> AnyView + Send + 'static) -> AnyView {
    (Box::new(view) as Box<dyn FnMut() -> AnyView + Send>).into_any()
}

pub fn button(
    class: &'static str,
    label: &'static str,
    click: impl FnMut(MouseEvent) + 'static,
) -> AnyView {
    let click: Box<dyn FnMut(MouseEvent)> = Box::new(click);
    view! { <button type="button" class=class on:click=click>{label}</button> }.into_any()
}

/// A row of buttons, each an id and a label, of which one is pressed.
pub fn segments(
    label: &'static str,
    choices: &[(&'static str, &'static str)],
    chosen: Signal<usize>,
    choose: impl Fn(usize) + Copy + 'static,
) -> AnyView {
    let choice = |(index, &(id, label)): (usize, &(&'static str, &'static str))| {
        segment(id, label, chosen, index, Box::new(move |_| choose(index)))
    };
    let choices: Vec<_> = choices.iter().enumerate().map(choice).collect();
    view! { <div class="segments" role="group" aria-label=label>{choices}</div> }.into_any()
}

fn segment(
    id: &'static str,
    label: &'static str,
    chosen: Signal<usize>,
    index: usize,
    click: Box<dyn FnMut(MouseEvent)>,
) -> AnyView {
    let pressed = move || (chosen.get() == index).to_string();
    view! { <button type="button" id=id aria-pressed=pressed on:click=click>{label}</button> }
        .into_any()
}

/// A screen outside a room.
pub fn sheet(class: &'static str, content: AnyView) -> AnyView {
    let screen = view! {
        <div class="sheet">
            <header><a class="brand" href="/">{brand()}</a></header>
            <main class=class>{content}</main>
        </div>
    };
    screen.into_any()
}

/// A screen with one thing to say or ask.
pub fn gate(title: &'static str, content: AnyView) -> AnyView {
    sheet("gate card", view! { <h1>{title}</h1> {content} }.into_any())
}

pub fn brand() -> AnyView {
    view! { <img src="/assets/favicon.svg" alt="" width="24" height="24" /> <span>"Pooled"</span> }
        .into_any()
}

pub fn problem(problem: &Problem, dismiss: Option<Dismiss>) -> AnyView {
    let code = problem.code.name();
    let alert = view! {
        <div class="problem" role="alert" data-code=code>
            <p>{prose(&problem.message)} " " <span class="code">{code}</span></p>
            {dismiss.map(dismiss_button)}
        </div>
    };
    alert.into_any()
}

pub fn notice(text: &str, dismiss: Option<Dismiss>) -> AnyView {
    view! { <div class="notice"><p>{prose(text)}</p> {dismiss.map(dismiss_button)}</div> }
        .into_any()
}

pub fn hint(text: &str) -> AnyView {
    view! { <p class="hint">{prose(text)}</p> }.into_any()
}

/// Of a dialog's section.
pub fn heading(text: &'static str) -> AnyView {
    view! { <h3>{text}</h3> }.into_any()
}

pub fn busy(doing: &'static str) -> AnyView {
    view! { <p class="busy" role="status">{doing}</p> }.into_any()
}

/// For a problem that mends by itself.
pub fn coded_hint(code: Code, text: &str) -> AnyView {
    let code = code.name();
    view! { <p class="hint" data-code=code>{prose(text)} " " <code>{code}</code></p> }.into_any()
}

/// Each stays until dismissed.
pub fn notices(texts: RwSignal<Vec<String>>) -> AnyView {
    let one = move |(index, text): (usize, &String)| {
        notice(text, Some(Box::new(move || texts.update(|texts| _ = texts.remove(index)))))
    };
    (move || texts.read().iter().enumerate().map(one).collect_view()).into_any()
}

fn dismiss_button(dismiss: Dismiss) -> AnyView {
    let click = move |_| dismiss();
    view! { <button type="button" class="dismiss" aria-label="Dismiss" on:click=click>"×"</button> }
        .into_any()
}

/// A message, in which backticks mark what can be typed.
pub fn prose(text: &str) -> AnyView {
    let span = |(plain, code): (&str, Option<&str>)| {
        (plain.to_owned(), code.map(|code| view! { <code>{code.to_owned()}</code> }))
    };
    wording::spans(text).into_iter().map(span).collect_view().into_any()
}

pub fn cached_models(
    models: &[CachedModel],
    remove: impl Fn(ModelName) + Copy + 'static,
) -> AnyView {
    let row = |model: &CachedModel| {
        let name = model.name.clone();
        let (text, label) = (name.to_string(), format!("Remove {name}"));
        let row = view! {
            <li class="stored">
                <span>{text}</span> <span class="figures">{wording::cached_model(model)}</span>
                <button type="button" class="small" aria-label=label on:click=move |_| remove(name.clone())>"Remove"</button>
            </li>
        };
        row.into_any()
    };
    view! { <ul class="weights">{Vec::from_iter(models.iter().map(row))}</ul> }.into_any()
}

/// A bar with the bytes, the rate and the time left.
pub fn meter(progress: Memo<Option<Progress>>) -> AnyView {
    let mut pace = Pace::default();
    let figures = move || {
        let progress = progress.get()?;
        Some(wording::progress(progress, pace.measure(BrowserNetwork.now(), progress)))
    };
    view! { {move || bar(progress.get())} <p class="figures">{figures}</p> }.into_any()
}

/// It pulses while the total is unknown.
pub fn bar(progress: Option<Progress>) -> AnyView {
    let permille = progress.and_then(|it| it.done.saturating_mul(1000).checked_div(it.total));
    view! { <progress aria-label="Progress" max="1000" value=permille /> }.into_any()
}

/// Where the browser allows no copying, `select` lets the person do it.
pub fn copy_button(text: String, select: impl Fn() + Copy + Send + 'static) -> AnyView {
    button("copy", "Copy", move |click| {
        copy(event_target(&click), text.clone(), Some(Box::new(select)));
    })
}

/// Copies `text`, and has the button that was pressed say so.
pub fn copy_from(button: Element, text: String) {
    copy(button, text, None);
}

fn copy(button: Element, text: String, select: Option<Box<dyn Fn()>>) {
    let label = button.get_attribute("data-label").or_else(|| button.text_content());
    _ = button.set_attribute("data-label", label.as_deref().unwrap_or_default());
    _ = button.set_attribute("aria-live", "polite");
    leptos::task::spawn_local(async move {
        button.set_text_content(Some(match (clipboard::copy(&text).await, select) {
            (true, _) => "Copied",
            (false, None) => "Not copied",
            (false, Some(select)) => {
                select();
                "Selected"
            }
        }));
        set_timeout(move || button.set_text_content(label.as_deref()), COPIED);
    });
}

/// For an element that takes the focus when it appears.
pub fn focused<E>() -> NodeRef<E>
where
    E: ElementType + 'static,
    E::Output: JsCast + Clone + 'static,
{
    let node = NodeRef::<E>::new();
    Effect::new(move || {
        if let Some(element) = node.get() {
            _ = element.unchecked_ref::<web_sys::HtmlElement>().focus();
        }
    });
    node
}
