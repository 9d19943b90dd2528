//! Why the chosen model fits the room, or what would make it fit.

use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::options::ExecutorChoice;
use pooled_protocol::tab::{Appraisal, SiteMode};

use super::Hosting;
use crate::browser::gpu;
use crate::fit::{Fit, Remedies, hosts_share};
use crate::wording::{at_least, bytes, count};

/// `start` starts the model, whether it fits or not.
pub fn view(
    hosting: Hosting,
    judged: Memo<Option<(Appraisal, Fit)>>,
    start: impl Fn() + Copy + Send + Sync + 'static,
) -> AnyView {
    let Hosting { form, mode, .. } = hosting;
    let has_gpu = RwSignal::new(true);
    spawn_local(async move { _ = has_gpu.try_set(gpu::check().await.is_ok()) });
    let text = move || {
        let (appraisal, fit) = judged.get()?;
        let why = why(&appraisal, fit, form.to_survey().gb.is_some());
        let is_largest = form.is_suggested() && matches!(fit, Fit::Alone | Fit::Pooled);
        Some(if is_largest { format!("This is the largest model that fits. {why}") } else { why })
    };
    let set = move |id, label: String, key, value: String| {
        let click = move |_| form.revise(key, value.clone());
        view! { <button id=id type="button" class="small" on:click=click>{label}</button> }
    };
    let offers = move || {
        let (appraisal, fit) = judged.get().filter(|(_, fit)| fit.is_short())?;
        let is_on_cpu = match form.to_survey().executor {
            ExecutorChoice::Auto => !has_gpu.get(),
            choice => choice == ExecutorChoice::Cpu,
        };
        let is_in_wasm = is_on_cpu && mode != SiteMode::BinaryHosts;
        let Remedies { gb, context } = Remedies::of(&appraisal, fit, is_in_wasm);
        let shorten = |tokens| {
            set(
                "less-context",
                format!("Try {}", count(tokens, "token")),
                "ctx",
                tokens.to_string(),
            )
        };
        let invite = move |_| {
            hosting.showing_qr.set(true);
            start();
        };
        Some(view! {
            <div class="actions">
                {gb.map(|gb| set("more-memory", format!("Allow {gb} GB"), "gb", gb))}
                {context.map(shorten)}
                <button id="invite-lenders" type="button" class="small" hidden=!matches!(fit, Fit::Missing(_)) on:click=invite>
                    "Invite lenders and wait"
                </button>
            </div>
        })
    };
    view! { <p id="advice" class="hint" role="status">{text}</p> {offers} }.into_any()
}

fn why(appraisal: &Appraisal, fit: Fit, has_gb: bool) -> String {
    let (need, allowed) =
        (bytes(appraisal.least_memory), bytes(hosts_share(appraisal).unwrap_or(0)));
    let has = match has_gb {
        true => format!("you allow {allowed}"),
        false => format!("this device should have {allowed} to spare"),
    };
    match fit {
        Fit::Unknown => format!(
            "It needs {need}. How much this device has free is not known: type it under Memory, \
             or try."
        ),
        Fit::Alone => format!("It needs {need}, and {has}."),
        Fit::Pooled => format!("It needs {need}: {has}, and lenders hold the rest."),
        Fit::Missing(missing) => format!("The room is {} short: {has}.", at_least(missing)),
        Fit::BeyondHost(ends) => format!(
            "The embedding and the output head stay on the host and take {}, but {has}.",
            at_least(ends)
        ),
    }
}
