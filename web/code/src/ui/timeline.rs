//! Draws a timeline.

use std::sync::Arc;

use leptos::prelude::*;

use super::Page;
use crate::diff::{Diff, Line};
use crate::text::counted;
use crate::timeline::{CallState, CallView, Entry, Item, ItemId, Reason, Summary, Timeline};

/// As a watcher sees it.
pub fn read_only(page: Page, timeline: Signal<Timeline>) -> AnyView {
    view(page, timeline, |_| ().into_any())
}

/// `controls` gives what stands after an item.
pub fn view(
    page: Page,
    timeline: Signal<Timeline>,
    controls: impl Fn(ItemId) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView {
    let ids =
        Memo::new(move |_| timeline.read().items().iter().map(|it| it.id).collect::<Vec<_>>());
    let row = move |id: ItemId| {
        let item = Memo::new(move |_| -> Option<Arc<Item>> {
            timeline.read().items().iter().rfind(|item| item.id == id).cloned()
        });
        view! { <li>{move || item.get().map(|item| entry(page, &item.entry))} {controls(id)}</li> }
    };
    view! { <ol class="timeline"><For each=move || ids.get() key=|id| *id children=row /></ol> }
        .into_any()
}

fn entry(page: Page, entry: &Entry) -> AnyView {
    match entry {
        Entry::Request { from, text } => {
            let from = from.clone().map(|name| view! { <p class="asker"><b>{name}</b></p> });
            view! { {from} <p class="question" dir="auto">{text.clone()}</p> }.into_any()
        }
        Entry::Text(text) => {
            view! { <div class="markdown said" dir="auto" inner_html=page.markdown(text) /> }
                .into_any()
        }
        Entry::Call(view) => call(view),
        Entry::Note(note) => view! { <p class="aside">{note.clone()}</p> }.into_any(),
        Entry::Undone { paths } => {
            view! { <p class="aside undone">{format!("Put back {}", paths.join(", "))}</p> }
                .into_any()
        }
        Entry::End(summary) => end(summary),
    }
}

fn call(call: &CallView) -> AnyView {
    let (state, word) = match call.state {
        CallState::Writing => ("writing", ""),
        CallState::Running => ("running", ""),
        CallState::Asking => ("asking", "Waits for approval"),
        CallState::Done => ("done", ""),
        CallState::Failed if call.tool == "serve" => ("failed", "Has errors"),
        CallState::Failed => ("failed", "Failed"),
        CallState::Rejected => ("rejected", "Rejected"),
        CallState::NotRun => ("not-run", "Not run"),
    };
    let verb = match call.tool.as_str() {
        "list_dir" => "List",
        "read_file" => "Read",
        "search" => "Search",
        "write_file" => "Write",
        "edit_file" => "Edit",
        "serve" => "Preview",
        "preview_logs" => "Read the console",
        "run_js" => "Run JavaScript",
        other => other,
    };
    let is_applied = call.diff.is_some() && call.state == CallState::Done;
    let is_open = is_applied || matches!(call.state, CallState::Writing | CallState::Failed);
    let detail = (!call.detail.is_empty())
        .then(|| view! { <pre class="result" tabindex="0">{call.detail.clone()}</pre> });
    let row = view! {
        <details class="call" data-tool=call.tool.clone() data-state=state open=is_open>
            <summary>
                <span class="verb">{verb.to_owned()}</span>
                <code>{call.subject.clone()}</code>
                <span class="word">{word}</span>
                {call.diff.as_ref().map(counts)}
            </summary>
            {call.diff.as_ref().map(diff)}
            {detail}
        </details>
    };
    row.into_any()
}

pub fn counts(diff: &Diff) -> AnyView {
    let (added, removed) = (format!("+{}", diff.added), format!("−{}", diff.removed));
    view! { <span class="counts"><ins>{added}</ins> <del>{removed}</del></span> }.into_any()
}

pub fn diff(diff: &Diff) -> AnyView {
    let line = |line: &Line| match line {
        Line::Same(text) => view! { <span>{text.clone()}</span> }.into_any(),
        Line::Added(text) => view! { <ins>{text.clone()}</ins> }.into_any(),
        Line::Removed(text) => view! { <del>{text.clone()}</del> }.into_any(),
        Line::Skip(to) => view! { <i>{format!("Line {to}")}</i> }.into_any(),
    };
    let rest = (diff.left_out > 0)
        .then(|| view! { <i>{counted(diff.left_out as usize, "more line")}</i> });
    view! { <pre class="diff" tabindex="0">{diff.lines.iter().map(line).collect_view()} {rest}</pre> }.into_any()
}

pub fn ending(reason: Reason) -> &'static str {
    match reason {
        Reason::Done => "Done",
        Reason::Stopped => "Stopped",
        Reason::Limit => "Out of steps",
        Reason::Stuck => "Stuck",
        Reason::Context => "Out of context",
        Reason::Error => "Failed",
    }
}

fn end(Summary { reason, detail, tally }: &Summary) -> AnyView {
    let figures = (tally.steps > 0).then(|| {
        let (steps, tokens) =
            (counted(tally.steps as usize, "step"), counted(tally.generated as usize, "token"));
        format!(" · {steps} · {tokens} · {:.1} s", tally.millis as f64 / 1000.0)
    });
    let cache = format!("{} of {} prompt tokens came from the cache", tally.cached, tally.prompt);
    let summary = view! {
        <p class="summary" data-reason=reason.name()>
            <b>{ending(*reason)}</b>
            <span title=(tally.prompt > 0).then_some(cache)>{figures}</span>
            <span class="why">{detail.clone()}</span>
        </p>
    };
    summary.into_any()
}
