//! `/bench`: how fast this device runs a model.

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::catalogue::DEFAULT_MODEL;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{BenchSheet, BenchSizes, FromWorker, Site, SiteMode, Table, ToWorker};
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

/// The latest run.
#[derive(Clone, Copy)]
struct Bench {
    /// `Some` while it runs.
    progress: RwSignal<Option<Progress>>,
    outcome: RwSignal<Option<Result<BenchSheet, Problem>>>,
    abort: StoredValue<Option<AbortHandle>>,
}

pub fn page(site: Site) -> AnyView {
    let secret = host::secret();
    let (mut query, mut remarks) = address::query();
    if secret.is_none() && site.mode != SiteMode::Public {
        remarks.push(NO_DOWNLOADS.into());
        if query.get("model").is_none() {
            query.set("model", format!("synthetic:{DEFAULT_MODEL}"));
        }
    }
    let at_once = query.choices().is_ok_and(|choices| choices.runs_unasked(site.mode));
    let form = Form::new(query);
    let bench = Bench::new();
    let start = move || {
        let Some(Choices { options, sizes, .. }) = form.submit() else { return };
        bench.start(ToWorker::Bench { site: site.clone(), secret: secret.clone(), options, sizes });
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
        {form.models(MODEL_HINT, None, None)}
        <div class="fields">
            {form.number("prompt", "Prompt tokens", prompt.to_string())}
            {form.number("decode", "Decoded tokens", decode.to_string())}
            {form.number("depth", "Tokens cached first", depth.to_string())}
            {form.executor()}
            {form.number("threads", "CPU threads", "Automatic".into())}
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

    fn start(self, order: ToWorker) {
        self.outcome.set(None);
        self.progress.set(Some(Progress { phase: Phase::Finding, done: 0, total: 0 }));
        let (run, abort) = abortable(self.measure(order));
        self.abort.set_value(Some(abort));
        leptos::task::spawn_local(async move {
            let outcome = run.await.ok().flatten();
            self.progress.set(None);
            self.outcome.set(outcome);
        });
    }

    /// Each run has its own Worker, which gives the device's memory back when it ends.
    async fn measure(self, order: ToWorker) -> Option<Result<BenchSheet, Problem>> {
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

fn outcome(outcome: Result<BenchSheet, Problem>) -> AnyView {
    let content = outcome.map_or_else(|failure| problem(&failure, None), report);
    view! { <section tabindex="-1" node_ref=focused()>{content}</section> }.into_any()
}

fn report(BenchSheet { tables, markdown }: BenchSheet) -> AnyView {
    let all = NodeRef::<leptos::html::Div>::new();
    let select = move || {
        if let (Ok(Some(selection)), Some(all)) = (window().get_selection(), all.get_untracked()) {
            _ = selection.select_all_children(&all);
        }
    };
    let card = view! {
        <div class="card stack">
            <div class="heading"><h2>"Report"</h2> {copy_button(markdown, select)}</div>
            <div id="bench-report" class="stack" node_ref=all>
                {tables.into_iter().map(table).collect_view()}
            </div>
        </div>
    };
    card.into_any()
}

fn table(Table { title, columns, rows }: Table) -> AnyView {
    let heading = |text| view! { <th scope="col">{text}</th> }.into_any();
    let cell = |(column, text)| match column {
        0 => view! { <th scope="row">{text}</th> }.into_any(),
        _ => view! { <td>{text}</td> }.into_any(),
    };
    let line = |cells: Vec<AnyView>| view! { <tr>{cells}</tr> }.into_any();
    let headings = line(columns.into_iter().map(heading).collect());
    let row = |row: Vec<String>| line(row.into_iter().enumerate().map(cell).collect());
    let table = view! {
        <div class="scrolls" tabindex="0">
            <table>
                <caption>{title}</caption>
                <thead>{headings}</thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    };
    table.into_any()
}
