//! The agent's pane: the timeline, what the run is doing or asking, and the composer.

use leptos::ev::{self, KeyboardEvent, SubmitEvent};
use leptos::html::{Div, Textarea};
use leptos::prelude::*;
use pooled_protocol::view::ModelState;

use super::parts::{button, cross};
use super::storage::{DRAFT, Keeper};
use super::{App, Wish, approval, projects, timeline};
use crate::agent::Activity;
use crate::project::Project;
use crate::templates::TEMPLATES;
use crate::text;
use crate::timeline::{Entry, ItemId};

/// Safari ends a composition before it reports the Enter that ended it, and marks it by this.
const IME_KEY_CODE: u32 = 229;

pub fn view(app: App) -> AnyView {
    stop_on_escape(app);
    keep_draft(app);
    let (scroller, field) = (NodeRef::new(), NodeRef::new());
    let items = app.timeline();
    let pane = view! {
        <div class="scroller" node_ref=scroller tabindex="0" role="group" aria-label="Timeline">
            <div>
                {welcome(app, field)}
                {timeline::view(app.page, items.into(), move |item| undo_button(app, item, field))}
            </div>
        </div>
        <div class="foot">
            {approval::view(app, field)}
            {status(app, field)}
            {waiting(app)}
            {composer(app, field, scroller)}
        </div>
    };
    pane.into_any()
}

/// For a button that its own click removes. A phone would raise its keyboard, so it is spared.
pub fn focus(field: NodeRef<Textarea>) {
    let has_touch = window().navigator().max_touch_points() > 0;
    field.get_untracked().filter(|_| !has_touch).inspect(|field| _ = field.focus());
}

fn welcome(app: App, field: NodeRef<Textarea>) -> AnyView {
    let (is_new, is_blank) =
        (app.select(|it| it.timeline.items().is_empty()), app.select(Project::is_blank));
    let words = move || match is_blank.get() {
        true => (
            "What shall we build?",
            "Describe a small web app, or start from a template: small models edit better than they create.",
        ),
        false => (
            "What shall we change?",
            "The agent edits the files, previews them and mends the errors that it finds.",
        ),
    };
    let welcome = view! {
        <div class="welcome" hidden=move || !is_new.get() || !app.shelf.is_ready.get()>
            <h2>{move || words().0}</h2>
            <p class="muted">{move || words().1}</p>
            {move || is_blank.get().then(|| projects::templates(app, &TEMPLATES[1..], move || focus(field)))}
        </div>
    };
    welcome.into_any()
}

fn undo_button(app: App, item: ItemId, field: NodeRef<Textarea>) -> AnyView {
    let offer = Memo::new(move |_| {
        // Nothing is offered during a run, so that its tokens cause no comparing of files.
        let project = (!app.running.get()).then(|| app.project.read())?;
        let is_undo = project
            .timeline
            .items()
            .iter()
            .any(|it| it.id == item && matches!(it.entry, Entry::Undone { .. }));
        Some((project.undo_target(item)?, is_undo))
    });
    let show = move |(target, is_undo)| {
        let undo = move || {
            app.switch(async move |keeper| keeper.undo(target).await);
            focus(field);
        };
        if is_undo {
            button("quiet redo", "Redo", undo)
        } else {
            button("quiet undo", "Undo", undo)
        }
    };
    (move || offer.get().map(show)).into_any()
}

fn status(app: App, field: NodeRef<Textarea>) -> AnyView {
    let has_model = Memo::new(move |_| {
        app.link
            .room
            .with(|room| room.as_ref().is_some_and(|it| matches!(it.model, ModelState::Ready(_))))
    });
    let words = Memo::new(move |_| match app.runner.activity.get() {
        _ if app.runner.proposal.read().is_some() => "Waiting for your approval".into(),
        None if has_model.get() => String::new(),
        None => "The room has no model running yet".into(),
        Some(Activity::QueueFull) => "Waiting for a place in the queue".into(),
        Some(Activity::Queued { ahead }) => {
            format!("Waiting behind {}", text::counted(ahead as usize, "turn"))
        }
        Some(Activity::Preparing | Activity::Reading { .. }) => "Reading".into(),
        Some(Activity::Writing) => "Writing".into(),
        Some(Activity::Working) => "Using tools".into(),
    });
    let share = move || match app.runner.activity.get()? {
        Activity::Reading { done, total } => {
            Some(format!("{}%", (u64::from(done) * 100).checked_div(total.into())?))
        }
        _ => None,
    };
    let ending = app.select(|project| match &project.timeline.items().last()?.entry {
        Entry::End(summary) => Some(timeline::ending(summary.reason)),
        _ => None,
    });
    let has_history = app.select(|project| !project.history.is_empty());
    let new_task = move |_| {
        app.switch(async move |keeper: &mut Keeper| {
            app.project.write().begin_new_task();
            keeper.save().await
        });
        focus(field);
    };
    let status = view! {
        <div class="status">
            <p role="status" class:busy=app.running>{words} <span class="unseen">{ending}</span></p>
            <span class="figures">{share}</span>
            <button
                id="new-task"
                class="quiet"
                title="The model forgets the earlier requests. The files stay."
                hidden=move || app.running.get() || !has_history.get()
                on:click=new_task
            >
                "New task"
            </button>
        </div>
    };
    status.into_any()
}

fn waiting(app: App) -> AnyView {
    let row = move |(place, wish): (usize, &Wish)| {
        view! {
            <li class="turn waiting">
                <span class="what">
                    <b>{wish.from.as_ref().map_or("You".into(), |(_, name)| name.clone())}</b>
                    {text::start(&wish.text, 200)}
                </span>
                {cross("Withdraw this request", move || _ = app.waiting.write().remove(place))}
            </li>
        }
    };
    let rows = move || app.waiting.read().iter().enumerate().map(row).collect_view();
    view! { <ol class="queue" aria-label="Waiting requests">{rows}</ol> }.into_any()
}

fn composer(app: App, field: NodeRef<Textarea>, scroller: NodeRef<Div>) -> AnyView {
    let is_empty = Memo::new(move |_| app.draft.read().trim().is_empty());
    let send = move || {
        if !is_empty.get_untracked() {
            let queued = app.enqueue(Wish { from: None, text: app.draft.get_untracked() });
            app.trouble.set(queued.map(|()| app.draft.set(String::new())).err());
            // Its column is reversed, so that 0 is its end and it stays there as it grows.
            scroller.get_untracked().inspect(|scroller| scroller.set_scroll_top(0));
        }
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        send();
        focus(field);
    };
    let keydown = move |event: KeyboardEvent| {
        let composing = event.is_composing() || event.key_code() == IME_KEY_CODE;
        if event.key() == "Enter" && !event.shift_key() && !composing {
            event.prevent_default();
            // An Enter that is still held was meant for the button that has passed the focus here.
            if !event.repeat() {
                send();
            }
        }
    };
    let stop = move |_| {
        app.runner.stop();
        focus(field);
    };
    let composer = view! {
        <form class="composer" on:submit=submit>
            <textarea
                id="wish"
                node_ref=field
                rows="1"
                dir="auto"
                aria-label="Your request"
                placeholder="Ask the agent"
                enterkeyhint="send"
                prop:value=app.draft
                on:input=move |event| app.draft.set(event_target_value(&event))
                on:keydown=keydown
            />
            <button id="stop-run" type="button" title="Esc" hidden=move || !app.running.get() on:click=stop>"Stop"</button>
            <button id="send-wish" class="primary" hidden=move || app.running.get() && is_empty.get()>"Send"</button>
        </form>
    };
    composer.into_any()
}

/// So that it outlives a reload, which also puts the owner's waiting requests back in it.
fn keep_draft(app: App) {
    app.draft.set(DRAFT.read().unwrap_or_default());
    Effect::new(move || {
        let (waiting, draft) = (app.waiting.read(), app.draft.read());
        let own = waiting.iter().filter(|wish| wish.from.is_none()).map(|wish| &wish.text[..]);
        let texts = own.chain([&draft[..]]).filter(|text| !text.is_empty());
        DRAFT.write(&Vec::from_iter(texts).join("\n\n"));
    });
}

fn stop_on_escape(app: App) {
    window_event_listener(ev::keydown, move |event| {
        let in_dialog = || document().query_selector("dialog[open]").is_ok_and(|it| it.is_some());
        if event.key() == "Escape"
            && !event.is_composing()
            && app.shown.get_untracked()
            && !in_dialog()
        {
            app.runner.stop();
        }
    });
}
