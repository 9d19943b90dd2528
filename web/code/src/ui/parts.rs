//! Small parts that several panes use, in the page's own styles.

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::html::Dialog;
use leptos::prelude::*;

/// `content` exists only while it is open.
pub fn dialog(
    open: RwSignal<bool>,
    title: &'static str,
    content: impl Fn() -> AnyView + Send + 'static,
) -> AnyView {
    let node = NodeRef::<Dialog>::new();
    Effect::new(move || match (node.get(), open.get()) {
        (Some(dialog), true) => _ = dialog.show_modal(),
        (Some(dialog), false) => dialog.close(),
        (None, _) => {}
    });
    let close = move || _ = open.try_set(false);
    // The event comes a frame late, when the dialog may have been opened again.
    let closed = move |_: web_sys::Event| {
        if node.get_untracked().is_some_and(|dialog| !dialog.open()) {
            close();
        }
    };
    let dialog = view! {
        <dialog node_ref=node aria-label=title on:close=closed>
            <div class="heading"><h2>{title}</h2> {cross("Close", close)}</div>
            <div class="stack">{move || open.get().then(|| untrack(&content))}</div>
        </dialog>
    };
    dialog.attr("closedby", "any").into_any()
}

pub fn button(
    class: &'static str,
    label: &'static str,
    act: impl Fn() + Send + 'static,
) -> AnyView {
    boxed_button(class, label, None, Box::new(act))
}

pub fn cross(meaning: &'static str, act: impl Fn() + Send + 'static) -> AnyView {
    boxed_button("dismiss", "×", Some(meaning), Box::new(act))
}

/// Not generic, so that the module holds it once.
fn boxed_button(
    class: &'static str,
    label: &'static str,
    meaning: Option<&'static str>,
    act: Box<dyn Fn() + Send>,
) -> AnyView {
    view! { <button type="button" class=class aria-label=meaning on:click=single(act) on:keydown=ignore_held_enter>{label}</button> }.into_any()
}

/// The rest of a double click would fall on whatever the first click has put under the pointer.
fn single(act: impl Fn()) -> impl Fn(MouseEvent) {
    move |click| {
        if click.detail() < 2 {
            act();
        }
    }
}

/// The same for the keyboard.
pub fn ignore_held_enter(event: KeyboardEvent) {
    if event.repeat() && event.key() == "Enter" {
        event.prevent_default();
    }
}

/// It acts on the second click, for what cannot be undone.
pub fn wary_button(
    label: &'static str,
    warning: &'static str,
    act: impl Fn() + Send + 'static,
) -> AnyView {
    let is_armed = RwSignal::new(false);
    let click = move || {
        is_armed.update(|is_armed| *is_armed = !*is_armed);
        if !is_armed.get_untracked() {
            act();
        }
    };
    let button = view! {
        <button
            type="button"
            class=move || if is_armed.get() { "delete small danger" } else { "delete quiet" }
            aria-live="polite"
            on:click=single(click)
            on:keydown=ignore_held_enter
            on:blur=move |_| _ = is_armed.try_set(false)
        >
            {move || if is_armed.get() { warning } else { label }}
        </button>
    };
    button.into_any()
}
