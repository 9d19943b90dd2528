//! The URL's options. The forms edit the same keys, so both are read by the same rules.

use pooled_protocol::direct::DirectOptions;
use pooled_protocol::options::{ModelName, ModelOptions, bad_option, parse_stun};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{BenchSizes, SiteMode};

/// Keys and values as typed. A blank value counts as absent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query(Vec<(String, String)>);

/// What a [`Query`] means.
#[derive(Debug, Clone, PartialEq)]
pub struct Choices {
    pub options: ModelOptions,
    pub sizes: BenchSizes,
    pub name: Option<String>,
    pub open_door: bool,
    pub open_lending: bool,
    pub direct: DirectOptions,
    /// Whether `/bench` starts at once.
    pub run: bool,
}

impl Query {
    /// Leaves out each bad value, with a notice for it. Of a repeated key the last counts.
    pub fn from_url(pairs: impl IntoIterator<Item = (String, String)>) -> (Self, Vec<String>) {
        let (mut query, mut notices) = (Self::default(), Vec::new());
        for (key, value) in pairs {
            match Choices::default().set(&key, &value) {
                Ok(()) => query.set(&key, value),
                Err(problem) => notices.push(format!("{problem} The option is ignored.")),
            }
        }
        (query, notices)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs().find_map(|(known, value)| (known == key).then_some(value))
    }

    pub fn set(&mut self, key: &str, value: String) {
        self.0.retain(|(known, _)| known != key);
        self.0.push((key.into(), value));
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        pairs.filter(|(_, value)| !value.trim().is_empty())
    }

    /// The model that a room starts as it opens, given the one that it ran when it was saved. A URL
    /// that names none gains the saved options, beside its own.
    pub fn resume(&mut self, saved: Option<&ModelOptions>, mode: SiteMode) -> Option<ModelOptions> {
        let is_named = self.get("model").is_some();
        if let Some(saved) = saved.filter(|_| !is_named) {
            let is_picked = matches!(saved.model, ModelName::Picked(_));
            for (key, value) in saved.pairs() {
                if self.get(key).is_none() && !(is_picked && key == "model") {
                    self.set(key, value);
                }
            }
        }
        let options = self.choices().ok()?.options;
        match saved {
            Some(saved) if !is_named => {
                Some(ModelOptions { model: saved.model.clone(), ..options })
            }
            // Anyone can make a link to a public site, and none may start a download there.
            Some(saved) if saved.model == options.model => Some(options),
            _ => (is_named && mode == SiteMode::TabHosts).then_some(options),
        }
    }

    pub fn choices(&self) -> Result<Choices, Problem> {
        let mut choices = Choices::default();
        self.pairs().try_for_each(|(key, value)| choices.set(key, value))?;
        Ok(choices)
    }
}

impl Choices {
    /// Anyone can make a link to a public site, and none may start a download there.
    pub fn runs_unasked(&self, mode: SiteMode) -> bool {
        let downloads = !matches!(self.options.model, ModelName::Path(_));
        self.run && !(downloads && mode == SiteMode::Public)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        let value = value.trim();
        match key {
            _ if value.is_empty() => {}
            "name" => self.name = Some(value.into()),
            "open_door" => self.open_door = switch(key, value)?,
            "open_lending" => self.open_lending = switch(key, value)?,
            "direct" => self.direct.enabled = switch(key, value)?,
            "stun" => self.direct.stun = Some(parse_stun(value)?),
            "run" => self.run = switch(key, value)?,
            "prompt" => self.sizes.prompt = tokens(key, value, 1)?,
            "decode" => self.sizes.decode = tokens(key, value, 1)?,
            "depth" => self.sizes.depth = tokens(key, value, 0)?,
            _ => self.options.set(key, value)?,
        }
        Ok(())
    }
}

impl Default for Choices {
    fn default() -> Self {
        let options = ModelOptions::new(ModelName::default());
        let (sizes, name, open_door, open_lending, direct, run) = Default::default();
        Self { options, sizes, name, open_door, open_lending, direct, run }
    }
}

fn switch(key: &str, value: &str) -> Result<bool, Problem> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(bad_option(key, value, "1 or 0")),
    }
}

fn tokens(key: &str, value: &str, least: u32) -> Result<u32, Problem> {
    let tokens = value.parse().ok().filter(|&tokens| tokens >= least);
    tokens.ok_or_else(|| bad_option(key, value, &format!("a number of tokens, {least} or more")))
}
