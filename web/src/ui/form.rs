//! The fields of the model picker and the benchmark. Each edits one of the URL's options.

use leptos::prelude::*;
use pooled_protocol::catalogue::{self, CATALOGUE, DEFAULT_MODEL, Entry};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::Survey;

use super::parts::{problem, prose};
use crate::browser::address;
use crate::fit::Fit;
use crate::query::{Choices, Query};
use crate::wording;

#[derive(Clone, Copy)]
pub struct Form {
    query: RwSignal<Query>,
    /// Whether the model is typed, rather than one of the catalogue's.
    typed: RwSignal<bool>,
    /// Whether the host has asked what the typed model takes, which fetches its header.
    checked: RwSignal<bool>,
    mistake: RwSignal<Option<Problem>>,
}

/// What the picker knows of each model, and of the room that it is to fit.
#[derive(Clone, Copy)]
pub struct Figures {
    pub survey: RwSignal<Survey>,
    pub pledges: Memo<Vec<u64>>,
}

impl Form {
    pub fn new(mut query: Query) -> Self {
        let model = query.get("model").unwrap_or(DEFAULT_MODEL).trim().to_owned();
        let typed = RwSignal::new(catalogue::find(&model).is_none());
        query.set("model", model);
        let (checked, mistake) = (RwSignal::new(false), RwSignal::new(None));
        Self { query: RwSignal::new(query), typed, checked, mistake }
    }

    /// The choices, which also go to the address bar; or none, and the form shows why.
    pub fn submit(self) -> Option<Choices> {
        let query = self.query.get_untracked();
        let choices = query.choices();
        self.mistake.set(choices.clone().err());
        choices.ok().inspect(|_| address::show_query(&query))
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
        options
    }

    /// Of the model that is chosen.
    pub fn fit(self, Figures { survey, pledges }: Figures) -> Option<Fit> {
        let (chosen, survey) = (self.get("model").parse::<ModelName>().ok()?, survey.read());
        let (_, appraisal) = survey.models.iter().find(|(known, _)| *known == chosen)?;
        Some(Fit::of(appraisal.as_ref().ok()?, &pledges.read()))
    }

    /// `hint` says what can be typed.
    pub fn models(self, hint: &'static str, survey: Option<Figures>) -> AnyView {
        let choose_typed = move |_| {
            self.typed.set(true);
            self.set("model", String::new());
        };
        let typed_model = move || self.typed.get().then(|| self.typed_model(hint, survey));
        let fieldset = view! {
            <fieldset class="models">
                <legend class="unseen">"Model"</legend>
                {CATALOGUE.iter().map(|entry| self.catalogue_row(entry, survey)).collect_view()}
                <label>
                    <input type="radio" name="model" prop:checked=self.typed on:change=choose_typed />
                    <span>"Another model"</span>
                </label>
                {typed_model}
            </fieldset>
        };
        fieldset.into_any()
    }

    fn catalogue_row(self, entry: &'static Entry, survey: Option<Figures>) -> AnyView {
        let chosen =
            move || !self.typed.get() && catalogue::find(&self.get("model")) == Some(entry);
        let choose = move |_| {
            self.typed.set(false);
            self.set("model", entry.id.into());
        };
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
        let figures = move || {
            let survey = survey.filter(|_| self.checked.get())?;
            Some(match self.get("model").parse() {
                Ok(name) => {
                    appraisal(survey, &name).unwrap_or_else(|| prose("Reading its header…"))
                }
                Err(mistake) => problem(&mistake, None),
            })
        };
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
fn appraisal(Figures { survey, pledges }: Figures, name: &ModelName) -> Option<AnyView> {
    let survey = survey.read();
    let appraisal = match &survey.models.iter().find(|(known, _)| known == name)?.1 {
        Ok(appraisal) => appraisal,
        Err(why) => return Some(problem(why, None)),
    };
    let fit = Fit::of(appraisal, &pledges.read());
    let class =
        if wording::is_short(appraisal, fit) { "figures needs short" } else { "figures needs" };
    let figures = view! {
        <span class="figures">{wording::download(appraisal)}</span>
        <span class=class>{wording::needs(appraisal, fit)}</span>
    };
    Some(figures.into_any())
}
