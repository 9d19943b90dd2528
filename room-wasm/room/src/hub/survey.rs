//! What each of the picker's models takes, judged before any download.

use pooled_engine::{Device, Model, Source};
use pooled_protocol::catalogue::{CATALOGUE, Entry};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions, Quant};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{Appraisal, CachedModel};

use super::{Found, Http, Listing, RemoteFiles, Shelf};
use crate::budget::{self, Limit};
use crate::loading::vet;

pub type Appraisals = Vec<(ModelName, Result<Appraisal, Problem>)>;

/// Remembers the last header, so that another `ctx` or `gb` costs no request.
#[derive(Default)]
pub struct Surveyor {
    last: Option<Inspected>,
    /// Whether `executor=auto` takes the CPU here, once that has been asked.
    lacks_gpu: Option<bool>,
}

/// A model outside the catalogue, whose header has been read.
pub struct Inspected {
    key: (ModelName, Quant),
    model: Model,
    bytes: u64,
    /// `None` where the files are all there.
    listing: Option<Listing>,
}

impl Inspected {
    pub async fn local(files: &impl Source, options: &ModelOptions) -> Result<Self, Problem> {
        let model = vet(files, options, Limit::default()).await?.model;
        let bytes = files.files().iter().fold(0u64, |sum, file| sum.saturating_add(file.size));
        Ok(Self { key: (options.model.clone(), options.quant), model, bytes, listing: None })
    }

    pub async fn found(
        http: &impl Http,
        found: Found<impl Source>,
        options: &ModelOptions,
    ) -> Result<Self, Problem> {
        match found {
            Found::Kept(files) => Self::local(&files, options).await,
            Found::Listed(listing) => {
                let inspected = Self::local(&RemoteFiles::new(http, &listing), options).await?;
                Ok(Self { listing: Some(listing), ..inspected })
            }
        }
    }
}

impl Surveyor {
    /// The limit of a model that runs on this side, whose CPU can have `cpu_gb`.
    pub async fn limit(&mut self, options: &ModelOptions, cpu_gb: f32) -> Limit {
        let on_cpu = match (options.executor, self.lacks_gpu) {
            (ExecutorChoice::Auto, Some(known)) => known,
            (ExecutorChoice::Auto, None) => {
                let chosen = Device::choose(ExecutorChoice::Auto).await;
                *self.lacks_gpu.insert(chosen.is_ok_and(|(device, _)| device.is_cpu()))
            }
            (choice, _) => choice == ExecutorChoice::Cpu,
        };
        Limit { gb: options.gb, cpu_gb: on_cpu.then_some(cpu_gb), lent: 0 }
    }

    /// The catalogue, from its shapes and with no network; then `options.model` if it is another,
    /// for which `inspect` may be awaited.
    pub async fn survey(
        &mut self,
        shelf: Option<&impl Shelf>,
        options: &ModelOptions,
        limit: Limit,
        inspect: impl Future<Output = Result<Inspected, Problem>>,
    ) -> Appraisals {
        let cached = match shelf {
            Some(shelf) => shelf.models().await,
            None => Vec::new(),
        };
        let of_entry = |entry: &Entry| {
            (ModelName::Catalogue(entry.id.into()), appraise_entry(entry, &cached, options, limit))
        };
        let mut models: Appraisals = CATALOGUE.iter().map(of_entry).collect();
        if options.model.entry().is_none() {
            models.push((options.model.clone(), self.other(shelf, options, limit, inspect).await));
        }
        let rest = |appraisal: &Appraisal| appraisal.download - appraisal.cached;
        let most = models.iter().filter_map(|(_, known)| known.as_ref().ok()).map(rest).max();
        if let Some(free) = async { shelf?.free_if_under(most?).await }.await {
            for appraisal in models.iter_mut().filter_map(|(_, known)| known.as_mut().ok()) {
                appraisal.storage_missing = rest(appraisal).saturating_sub(free);
            }
        }
        models
    }

    async fn other(
        &mut self,
        shelf: Option<&impl Shelf>,
        options: &ModelOptions,
        limit: Limit,
        inspect: impl Future<Output = Result<Inspected, Problem>>,
    ) -> Result<Appraisal, Problem> {
        self.last.take_if(|last| last.key != (options.model.clone(), options.quant));
        let Inspected { model, bytes, listing, .. } = match &self.last {
            Some(last) => last,
            None => self.last.insert(inspect.await?),
        };
        let cached = match (listing, shelf) {
            (None, _) => *bytes,
            (Some(listing), Some(shelf)) => shelf.extent(listing).await.bytes,
            (Some(_), None) => 0,
        };
        Ok(Appraisal { download: *bytes, cached, ..budget::appraise(model, None, options, limit) })
    }
}

fn appraise_entry(
    entry: &Entry,
    cached: &[CachedModel],
    options: &ModelOptions,
    limit: Limit,
) -> Result<Appraisal, Problem> {
    let model = Model::synthetic(entry.id, entry.stored_as.unwrap_or(options.quant))?;
    let cached = match cached.iter().find(|model| model.name.entry() == Some(entry)) {
        Some(model) => entry.bytes.saturating_sub(model.missing),
        None => 0,
    };
    Ok(Appraisal {
        download: entry.bytes,
        cached,
        ..budget::appraise(&model, Some(entry.context), options, limit)
    })
}
