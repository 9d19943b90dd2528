//! The fields of the model picker and the benchmark. Each edits one of the URL's options.

use leptos::prelude::*;
use pooled_protocol::catalogue::{self, CATALOGUE, DEFAULT_MODEL, Entry};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{Appraisal, Survey};
use web_sys::File;

use super::parts::{hint, problem, prose};
use crate::browser::address;
use crate::fit::Fit;
use crate::query::{Choices, Query};
use crate::wording;

#[derive(Clone, Copy)]
pub struct Form {
    query: RwSignal<Query>,
    source: RwSignal<Source>,
    /// Whether the host has asked what the typed model takes, which fetches its header.
    checked: RwSignal<bool>,
    pub picked: RwSignal<Picked, LocalStorage>,
    mistake: RwSignal<Option<Problem>>,
}

/// Where the chosen model comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// The catalogue, for as long as nobody has chosen.
    Suggested,
    Catalogue,
    Typed,
    Local,
}

/// Files from the host's disk. The name is empty until there are some.
#[derive(Default)]
pub struct Picked {
    pub name: String,
    pub files: Vec<File>,
}

/// What the picker knows of each model, and of the room that it is to fit.
#[derive(Clone, Copy)]
pub struct Figures {
    pub survey: RwSignal<Survey>,
    pub pledges: Memo<Vec<u64>>,
    /// Whether the model would run in this tab, whose memory has been estimated.
    pub is_in_tab: bool,
}

impl Form {
    pub fn new(mut query: Query) -> Self {
        let named = query.get("model").map(|model| model.trim().to_owned());
        let source = match named.as_deref().map(catalogue::find) {
            None => Source::Suggested,
            Some(Some(_)) => Source::Catalogue,
            Some(None) => Source::Typed,
        };
        query.set("model", named.unwrap_or(DEFAULT_MODEL.into()));
        let (checked, picked, mistake) = Default::default();
        Self {
            query: RwSignal::new(query),
            source: RwSignal::new(source),
            checked,
            picked,
            mistake,
        }
    }

    /// The choices, which also go to the address bar; or none, and the form shows why.
    pub fn submit(self) -> Option<Choices> {
        let query = self.query.get_untracked();
        let choices = query.choices();
        self.mistake.set(choices.clone().err());
        let mut choices = choices.ok()?;
        address::show_query(&query);
        self.settle();
        untrack(|| self.picked_model()).into_iter().for_each(|model| choices.options.model = model);
        Some(choices)
    }

    /// Chooses `entry`, unless somebody has chosen.
    pub fn suggest(self, entry: Option<&Entry>) {
        let is_news =
            |entry: &&Entry| untrack(|| self.is_suggested() && self.get("model") != entry.id);
        entry.filter(is_news).inspect(|entry| self.set("model", entry.id.into()));
    }

    pub fn is_suggested(self) -> bool {
        self.source.get() == Source::Suggested
    }

    pub fn choose_local(self) {
        self.choose(Source::Local, "");
    }

    pub fn is_local(self) -> bool {
        self.source.get() == Source::Local
    }

    pub fn lacks_files(self) -> bool {
        self.is_local() && self.picked_model().is_none()
    }

    /// Sets a field for the sake of the chosen model, which therefore stays chosen.
    pub fn revise(self, key: &str, value: String) {
        self.settle();
        self.set(key, value);
    }

    /// Sets an option that has no field, in the address bar too, and submits no other.
    pub fn keep(self, key: &str, value: &str) {
        self.set(key, value.into());
        address::keep(key, value);
    }

    pub fn mistake(self) -> AnyView {
        (move || self.mistake.read().as_ref().map(|mistake| problem(mistake, None))).into_any()
    }

    /// The options as they stand. A value that is half typed counts as absent.
    pub fn to_survey(self) -> ModelOptions {
        let (mut options, checked) = (ModelOptions::new(ModelName::default()), self.checked.get());
        for (key, value) in self.query.read().pairs().filter(|(key, _)| checked || *key != "model")
        {
            _ = options.set(key, value);
        }
        ModelOptions { model: self.picked_model().unwrap_or(options.model), ..options }
    }

    /// The model that is chosen, once the survey has it.
    pub fn judge(self, Figures { survey, pledges, .. }: Figures) -> Option<(Appraisal, Fit)> {
        let (chosen, survey) = (self.chosen().ok()?, survey.read());
        let (_, appraisal) = survey.models.iter().find(|(known, _)| *known == chosen)?;
        appraisal.as_ref().ok().map(|it| (it.clone(), Fit::of(it, &pledges.read())))
    }

    /// What a typed or picked model takes.
    pub fn checked(self, figures: Figures) -> AnyView {
        match self.chosen() {
            Ok(name) => appraisal(figures, &name).unwrap_or_else(|| hint("Reading its header…")),
            Err(mistake) => problem(&mistake, None),
        }
    }

    /// `hint` says what can be typed, and `last` is a further row.
    pub fn models(
        self,
        hint: &'static str,
        survey: Option<Figures>,
        last: Option<AnyView>,
    ) -> AnyView {
        let is_typed = Memo::new(move |_| self.source.get() == Source::Typed);
        let choose_typed = move |_| self.choose(Source::Typed, "");
        let typed_model = move || is_typed.get().then(|| self.typed_model(hint, survey));
        let fieldset = view! {
            <fieldset class="models">
                <legend class="unseen">"Model"</legend>
                {CATALOGUE.iter().map(|entry| self.catalogue_row(entry, survey)).collect_view()}
                <label>
                    <input type="radio" name="model" prop:checked=is_typed on:change=choose_typed />
                    <span>"Another model, by name"</span>
                </label>
                {typed_model}
                {last}
            </fieldset>
        };
        fieldset.into_any()
    }

    fn catalogue_row(self, entry: &'static Entry, survey: Option<Figures>) -> AnyView {
        let chosen = move || {
            self.source.get() != Source::Typed && catalogue::find(&self.get("model")) == Some(entry)
        };
        let choose = move |_| self.choose(Source::Catalogue, entry.id);
        let figures = move || {
            let name = ModelName::Catalogue(entry.id.into());
            let size = || view! { <span class="figures">{wording::bytes(entry.bytes)}</span> };
            survey.and_then(|survey| appraisal(survey, &name)).unwrap_or_else(|| size().into_any())
        };
        let row = view! {
            <label data-model=entry.id>
                <input type="radio" name="model" value=entry.id prop:checked=chosen on:change=choose />
                <span>{entry.title}</span>
                {figures}
            </label>
        };
        row.into_any()
    }

    fn typed_model(self, hint: &'static str, survey: Option<Figures>) -> AnyView {
        let figures = move || Some(self.checked(survey.filter(|_| self.checked.get())?));
        let check = move |_| self.checked.set(true);
        let field = view! {
            <div class="typed">
                <input
                    id="model"
                    aria-label="Model"
                    aria-describedby="model-hint"
                    placeholder="hf:OWNER/REPO[/FILE]"
                    required
                    pattern=r".*\S.*"
                    autocapitalize="off"
                    spellcheck="false"
                    prop:value=move || self.get("model")
                    on:input=move |event| self.set("model", event_target_value(&event))
                />
                <button id="check" type="button" hidden=survey.is_none() on:click=check>"Check"</button>
                <p id="model-hint" class="hint">{prose(hint)}</p>
                <div class="checked hint" role="status">{figures}</div>
            </div>
        };
        field.into_any()
    }

    /// `default` shows while it is left empty.
    pub fn number(self, key: &'static str, label: &'static str, default: String) -> AnyView {
        let field = view! {
            <label class="field">
                {label}
                <input
                    id=key
                    list=(key == "ctx").then_some("ctx-choices")
                    inputmode="decimal"
                    autocomplete="off"
                    placeholder=default
                    prop:value=move || self.get(key)
                    on:input=move |event| self.set(key, event_target_value(&event))
                />
            </label>
        };
        field.into_any()
    }

    pub fn executor(self) -> AnyView {
        let option = move |(choice, label): (ExecutorChoice, &'static str)| {
            let chosen = move || self.get("executor").parse::<ExecutorChoice>() == Ok(choice);
            view! { <option value=choice.to_string() selected=chosen>{label}</option> }
        };
        let options = [
            (ExecutorChoice::Auto, "Automatic"),
            (ExecutorChoice::Gpu, "GPU"),
            (ExecutorChoice::Cpu, "CPU"),
        ];
        let choose = move |event| self.set("executor", event_target_value(&event));
        let field = view! {
            <label class="field">
                "Run on" <select id="executor" on:change=choose>{options.map(option)}</select>
            </label>
        };
        field.into_any()
    }

    fn choose(self, source: Source, model: &str) {
        self.source.set(source);
        self.set("model", model.into());
    }

    /// Takes a suggestion as the choice.
    fn settle(self) {
        if untrack(|| self.is_suggested()) {
            self.source.set(Source::Catalogue);
        }
    }

    fn chosen(self) -> Result<ModelName, Problem> {
        self.picked_model().map_or_else(|| self.get("model").parse(), Ok)
    }

    fn picked_model(self) -> Option<ModelName> {
        let name = self.picked.read().name.clone();
        (self.is_local() && !name.is_empty()).then_some(ModelName::Picked(name))
    }

    fn get(self, key: &str) -> String {
        self.query.read().get(key).unwrap_or_default().into()
    }

    fn set(self, key: &str, value: String) {
        if key == "model" {
            self.checked.set(false);
        }
        self.query.write().set(key, value);
    }
}

/// What a model takes, once the survey has it.
fn appraisal(Figures { survey, pledges, is_in_tab }: Figures, name: &ModelName) -> Option<AnyView> {
    let survey = survey.read();
    let appraisal = match &survey.models.iter().find(|(known, _)| known == name)?.1 {
        Ok(appraisal) => appraisal,
        Err(why) => return Some(problem(why, None)),
    };
    let fit = Fit::of(appraisal, &pledges.read());
    let size = match name {
        ModelName::Picked(_) | ModelName::Path(_) => wording::bytes(appraisal.download),
        _ => wording::download(appraisal),
    };
    let doubt = (is_in_tab && fit == Fit::Unknown).then_some(" · may not fit");
    let class =
        if wording::is_short(appraisal, fit) { "figures needs short" } else { "figures needs" };
    let figures = view! {
        <span class="figures">{size}</span>
        <span class=class>{wording::needs(appraisal, fit)} {doubt}</span>
    };
    Some(figures.into_any())
}
