//! An edit that waits for the owner's word, with its whole diff.

use std::time::Duration;

use leptos::ev::SubmitEvent;
use leptos::html::Textarea;
use leptos::prelude::*;

use super::conversation::focus;
use super::parts::{button, ignore_held_enter};
use super::{App, timeline};
use crate::agent::{Proposal, Verdict};

/// A new card takes no answer for so long, since that was meant for the one before it.
const UNSEEN: Duration = Duration::from_millis(600);

pub fn view(app: App, field: NodeRef<Textarea>) -> AnyView {
    let decide = move |verdict| {
        app.runner.decide(verdict);
        focus(field);
    };
    let card = move |Proposal { path, is_new, diff, runs_commands }| {
        let (reason, is_unseen) = (RwSignal::new(String::new()), RwSignal::new(true));
        set_timeout(move || _ = is_unseen.try_set(false), UNSEEN);
        let reject = move |event: SubmitEvent| {
            event.prevent_default();
            decide(Verdict::Reject(reason.get_untracked()));
        };
        view! {
            <div class="approval" role="group" aria-label="Approval">
                <p class="heading">
                    <span>{if is_new { "Create " } else { "Change " }} <code>{path}</code> "?"</span>
                    {timeline::counts(&diff)}
                </p>
                {runs_commands.then(|| view! { <p class="notice">"This file can run commands on your computer."</p> })}
                {timeline::diff(&diff)}
                <fieldset class="actions" disabled=is_unseen>
                    {button("primary approve", "Approve", move || decide(Verdict::Approve))}
                    {(!runs_commands).then(|| button("allow", "Allow for this task", move || decide(Verdict::AllowForTask)))}
                </fieldset>
                <form on:submit=reject on:keydown=ignore_held_enter>
                    <input
                        id="rejection"
                        maxlength="1000"
                        aria-label="Why not, for the model"
                        placeholder="Why not (optional)"
                        autocomplete="off"
                        prop:value=reason
                        on:input=move |event| reason.set(event_target_value(&event))
                    />
                    <button class="reject" disabled=is_unseen>"Reject"</button>
                </form>
            </div>
        }
    };
    (move || app.runner.proposal.get().map(card)).into_any()
}
