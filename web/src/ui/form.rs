//! The fields of the model picker and the benchmark. Each edits one of the URL's options.

use leptos::prelude::*;
use pooled_protocol::catalogue::{self, CATALOGUE, DEFAULT_MODEL, Entry};
use pooled_protocol::options::ExecutorChoice;
use pooled_protocol::problem::Problem;

use super::parts::{problem, prose};
use crate::browser::address;
use crate::query::{Choices, Query};
use crate::wording;

#[derive(Clone, Copy)]
pub struct Form {
    query: RwSignal<Query>,
    /// Whether the model is typed, rather than one of the catalogue's.
    typed: RwSignal<bool>,
    mistake: RwSignal<Option<Problem>>,
}

impl Form {
    pub fn new(mut query: Query) -> Self {
        let model = query.get("model").unwrap_or(DEFAULT_MODEL).trim().to_owned();
        let typed = RwSignal::new(catalogue::find(&model).is_none());
        query.set("model", model);
        Self { query: RwSignal::new(query), typed, mistake: RwSignal::new(None) }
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
        let (mut shown, _) = address::query();
        shown.set(key, value.into());
        address::show_query(&shown);
    }

    pub fn mistake(self) -> AnyView {
        (move || self.mistake.read().as_ref().map(|mistake| problem(mistake, None))).into_any()
    }

    /// `hint` says what can be typed.
    pub fn models(self, hint: &'static str) -> AnyView {
        let choose_typed = move |_| {
            self.typed.set(true);
            self.set("model", String::new());
        };
        let typed_model = move || self.typed.get().then(|| self.typed_model(hint));
        let fieldset = view! {
            <fieldset class="models">
                <legend class="unseen">"Model"</legend>
                {CATALOGUE.iter().map(|entry| self.catalogue_row(entry)).collect_view()}
                <label>
                    <input type="radio" name="model" prop:checked=self.typed on:change=choose_typed />
                    <span>"Another model"</span>
                </label>
                {typed_model}
            </fieldset>
        };
        fieldset.into_any()
    }

    fn catalogue_row(self, entry: &'static Entry) -> AnyView {
        let chosen =
            move || !self.typed.get() && catalogue::find(&self.get("model")) == Some(entry);
        let choose = move |_| {
            self.typed.set(false);
            self.set("model", entry.id.into());
        };
        let row = view! {
            <label>
                <input type="radio" name="model" value=entry.id prop:checked=chosen on:change=choose />
                <span>{entry.title}</span>
                <span class="figures">{wording::bytes(entry.bytes)}</span>
            </label>
        };
        row.into_any()
    }

    fn typed_model(self, hint: &'static str) -> AnyView {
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
                <p id="model-hint" class="hint">{prose(hint)}</p>
            </div>
        };
        field.into_any()
    }

    /// A number of tokens. `default` shows while it is left empty.
    pub fn tokens(self, key: &'static str, label: &'static str, default: String) -> AnyView {
        let field = view! {
            <label class="field">
                {label}
                <input
                    id=key
                    inputmode="numeric"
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
        self.query.write().set(key, value);
    }
}
