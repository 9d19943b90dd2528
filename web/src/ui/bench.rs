//! `/bench`: how fast this device runs a model.

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::catalogue::DEFAULT_MODEL;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{BenchReport, BenchSizes, FromWorker, Site, ToWorker};
use pooled_protocol::view::{Phase, Progress};

use super::form::Form;
use super::host;
use super::parts::{copy_button, focused, meter, notices, problem, sheet};
use crate::browser::address;
use crate::browser::worker::Worker;
use crate::query::Choices;
use crate::wording;

const MODEL_HINT: &str = "A model on Hugging Face, or `synthetic:qwen3-1.7b` for a catalogue \
                          model's shapes with no download.";
const NO_DOWNLOADS: &str = "`pooled up` serves real models only to its host: for those, open the \
                            link that it printed with `/bench` in place of `/room`.";

type Rows = Vec<(&'static str, String)>;

/// The latest run.
#[derive(Clone, Copy)]
struct Bench {
    /// `Some` while it runs.
    progress: RwSignal<Option<Progress>>,
    outcome: RwSignal<Option<Result<Rows, Problem>>>,
    abort: StoredValue<Option<AbortHandle>>,
}

pub fn page(site: Site) -> AnyView {
    let secret = host::secret(&site);
    let (mut query, mut remarks) = address::query();
    if secret.is_none() {
        remarks.push(NO_DOWNLOADS.into());
        if query.get("model").is_none() {
            query.set("model", format!("synthetic:{DEFAULT_MODEL}"));
        }
    }
    let at_once = query.choices().is_ok_and(|choices| choices.runs_unasked(site.mode));
    let form = Form::new(query);
    let bench = Bench::new();
    let start = move || {
        let Some(choices) = form.submit() else { return };
        let (options, sizes) = (choices.options.clone(), choices.sizes);
        bench.start(
            ToWorker::Bench { site: site.clone(), secret: secret.clone(), options, sizes },
            choices,
        );
    };
    if at_once {
        start();
    }
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        start();
    };
    let content = view! {
        <h1>"Measure this device"</h1>
        <p class="muted">"How fast a model reads a prompt and writes an answer in this browser."</p>
        {notices(RwSignal::new(remarks))}
        <form class="card stack" on:submit=submit>{fields(form, bench)}</form>
        {bench.running()}
        {move || bench.outcome.get().map(outcome)}
    };
    sheet("bench", content.into_any())
}

fn fields(form: Form, bench: Bench) -> AnyView {
    let BenchSizes { prompt, decode, depth } = BenchSizes::default();
    let fields = view! {
        {form.models(MODEL_HINT, None)}
        <div class="fields">
            {form.number("prompt", "Prompt tokens", prompt.to_string())}
            {form.number("decode", "Decoded tokens", decode.to_string())}
            {form.number("depth", "Tokens cached first", depth.to_string())}
            {form.executor()}
        </div>
        {form.mistake()}
        <button id="start" class="primary large" disabled=move || bench.progress.read().is_some()>
            "Run"
        </button>
    };
    fields.into_any()
}

impl Bench {
    fn new() -> Self {
        let (progress, outcome) = (RwSignal::new(None), RwSignal::new(None));
        Self { progress, outcome, abort: StoredValue::new(None) }
    }

    fn start(self, order: ToWorker, choices: Choices) {
        self.outcome.set(None);
        self.progress.set(Some(Progress { phase: Phase::Finding, done: 0, total: 0 }));
        let (run, abort) = abortable(self.measure(order));
        self.abort.set_value(Some(abort));
        leptos::task::spawn_local(async move {
            let outcome = run.await.ok().flatten();
            self.progress.set(None);
            self.outcome.set(outcome.map(|outcome| Ok(rows(&choices, &outcome?))));
        });
    }

    /// Each run has its own Worker, which gives the device's memory back when it ends.
    async fn measure(self, order: ToWorker) -> Option<Result<BenchReport, Problem>> {
        let (worker, mut messages) = Worker::start();
        worker.post(&order);
        loop {
            match messages.next().await? {
                Ok(FromWorker::BenchProgress(progress)) => self.progress.set(Some(progress)),
                Ok(FromWorker::Bench(outcome)) => return Some(outcome),
                Ok(_) => {}
                Err(problem) => return Some(Err(problem)),
            }
        }
    }

    fn running(self) -> AnyView {
        let title = Memo::new(move |_| {
            let progress = self.progress.get()?;
            Some(if is_loaded(&progress) { "Measuring" } else { wording::phase(progress.phase) })
        });
        let loading = Memo::new(move |_| self.progress.get().filter(|now| !is_loaded(now)));
        let running = Memo::new(move |_| title.read().is_some());
        let cancel = move |_| self.abort.read_value().iter().for_each(AbortHandle::abort);
        let card = move || {
            view! {
                <section class="card stack" tabindex="-1" node_ref=focused()>
                    <div class="heading">
                        <h2 aria-live="polite">{title}</h2>
                        <button on:click=cancel>"Cancel"</button>
                    </div>
                    {meter(loading)}
                </section>
            }
        };
        (move || running.get().then(card)).into_any()
    }
}

fn is_loaded(progress: &Progress) -> bool {
    progress.phase == Phase::Loading && progress.total > 0 && progress.done >= progress.total
}

fn rows(Choices { options, sizes, .. }: &Choices, report: &BenchReport) -> Rows {
    let BenchSizes { prompt, decode, depth } = sizes;
    let tokens = format!("{prompt} prompt, {decode} decoded, {depth} cached first");
    [vec![("Model", options.model.to_string()), ("Tokens", tokens)], wording::report(report)]
        .concat()
}

fn outcome(outcome: Result<Rows, Problem>) -> AnyView {
    let content = outcome.map_or_else(|failure| problem(&failure, None), report);
    view! { <section tabindex="-1" node_ref=focused()>{content}</section> }.into_any()
}

fn report(rows: Rows) -> AnyView {
    let table = NodeRef::<leptos::html::Table>::new();
    let select = move || {
        if let (Ok(Some(selection)), Some(table)) =
            (window().get_selection(), table.get_untracked())
        {
            _ = selection.select_all_children(&table);
        }
    };
    let copy = copy_button(wording::markdown_table(&rows), select);
    let row = |(label, value)| view! { <tr><th scope="row">{label}</th><td>{value}</td></tr> };
    let card = view! {
        <div class="card stack">
            <div class="heading"><h2>"Report"</h2> {copy}</div>
            <table id="bench-report" node_ref=table>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    };
    card.into_any()
}
