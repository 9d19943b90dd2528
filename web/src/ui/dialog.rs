//! Modal dialogs, which keep what is seldom needed out of sight.

use leptos::html::Dialog;
use leptos::prelude::*;

use super::parts::{button, live};

pub type Content = Box<dyn Fn() -> AnyView + Send>;

/// A row of the panel's menu that opens a dialog. `aside` stands at the row's end.
pub fn menu_item(
    id: &'static str,
    title: &'static str,
    aside: AnyView,
    content: Content,
) -> AnyView {
    let open = RwSignal::new(false);
    let item = view! {
        <button id=id class="menu-item" aria-haspopup="dialog" on:click=move |_| open.set(true)>
            <span>{title}</span> <span class="figures">{aside}</span>
        </button>
        {dialog(open, title, content)}
    };
    item.into_any()
}

/// `content` exists only while it is open. The browser holds the focus in it, and gives it back.
pub fn dialog(open: RwSignal<bool>, title: &'static str, content: Content) -> AnyView {
    let node = NodeRef::<Dialog>::new();
    Effect::new(move || match (node.get(), open.get()) {
        (Some(dialog), true) => _ = dialog.show_modal(),
        (Some(dialog), false) => dialog.close(),
        (None, _) => {}
    });
    let content = live(move || if open.get() { untrack(&content) } else { ().into_any() });
    let close = move || _ = open.try_set(false);
    let dialog = view! {
        <dialog node_ref=node aria-label=title on:close=move |_: web_sys::Event| close()>
            <div class="heading">
                <h2>{title}</h2>
                <button type="button" class="dismiss" aria-label="Close" on:click=move |_| close()>"×"</button>
            </div>
            <div class="stack">{content}</div>
        </dialog>
    };
    dialog.attr("closedby", "any").into_any()
}

/// What is asked before something that cannot be undone.
#[derive(Clone, Copy)]
pub struct Confirmation {
    pub title: &'static str,
    pub consequence: &'static str,
    /// The label of the button that goes ahead, whose class is `confirm`.
    pub verb: &'static str,
}

impl Confirmation {
    /// Shown while `open`.
    pub fn view(self, open: RwSignal<bool>, proceed: impl Fn() + Copy + Send + 'static) -> AnyView {
        let content = move || {
            let confirm = button("confirm danger", self.verb, move |_| {
                open.set(false);
                proceed();
            });
            self.choices(button("", "Cancel", move |_| open.set(false)), confirm)
        };
        dialog(open, self.title, Box::new(content))
    }

    fn choices(self, cancel: AnyView, confirm: AnyView) -> AnyView {
        view! { <p>{self.consequence}</p> <div class="actions">{cancel} {confirm}</div> }.into_any()
    }
}
