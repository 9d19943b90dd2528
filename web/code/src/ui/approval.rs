//! An edit that waits for the owner's word, with its whole diff.

use leptos::ev::SubmitEvent;
use leptos::html::Textarea;
use leptos::prelude::*;

use super::conversation::focus;
use super::parts::button;
use super::{App, timeline};
use crate::agent::{Proposal, Verdict};

pub fn view(app: App, field: NodeRef<Textarea>) -> AnyView {
    let decide = move |verdict| {
        app.runner.decide(verdict);
        focus(field);
    };
    let card = move |Proposal { path, is_new, diff, runs_commands }| {
        let reason = RwSignal::new(String::new());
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
                <div class="actions">
                    {button("primary approve", "Approve", move || decide(Verdict::Approve))}
                    {(!runs_commands).then(|| button("allow", "Allow for this task", move || decide(Verdict::AllowForTask)))}
                </div>
                <form on:submit=reject>
                    <input
                        id="rejection"
                        maxlength="1000"
                        aria-label="Why not, for the model"
                        placeholder="Why not (optional)"
                        autocomplete="off"
                        prop:value=reason
                        on:input=move |event| reason.set(event_target_value(&event))
                    />
                    <button class="reject">"Reject"</button>
                </form>
            </div>
        }
    };
    (move || app.runner.proposal.get().map(card)).into_any()
}
