//! Answers the model picker, in a Worker that lives while the picker is open.

use std::pin::pin;

use futures::future::select;
use futures::{Stream, StreamExt};
use js_sys::Array;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{FromWorker, Site, SiteMode, Survey, ToWorker};
use pooled_room::Device;
use pooled_room::budget::{Limit, vouch};
use pooled_room::hub::{Appraisals, Inspected, Shelf, Surveyor};
use pooled_room::weights::{is_lent, lent_models, remove_lent};

use crate::binary::Binary;
use crate::fetch::Fetch;
use crate::lending;
use crate::machine::{CPU_GB, find};
use crate::opfs::Opfs;
use crate::picked::{self, PickedFiles};
use crate::port::Parent;
use crate::supplies::LentFolder;

/// What one survey leaves for the next.
#[derive(Default)]
struct Memory {
    surveyor: Surveyor,
    /// The picked files that the surveyor's header is of.
    picked: Array,
    /// What each executor should have to spare, in bytes.
    spare: Vec<(ExecutorChoice, u64)>,
}

pub async fn serve(messages: impl Stream<Item = ToWorker>) {
    let (shelf, mut memory) = (Opfs::open().await.ok(), Memory::default());
    let mut messages = pin!(messages.peekable());
    while let Some(ToWorker::Survey { site, secret, options, remove, has_touch, has_model }) =
        messages.next().await
    {
        if remove.is_some() || memory.picked != picked::latest() {
            (memory.surveyor, memory.picked) = (Surveyor::default(), picked::latest());
        }
        if let Some(name) = remove
            && let Some(Err(problem)) = remove_cached(shelf.as_ref(), &name).await
        {
            Parent::post(&FromWorker::NotRemoved(problem));
        }
        let answer = async {
            let mut survey =
                survey(&mut memory.surveyor, shelf.as_ref(), &site, secret, &options).await;
            let spare = match site.mode != SiteMode::BinaryHosts && options.gb.is_none() {
                true => memory.spare(options.executor, has_touch, has_model).await,
                false => 0,
            };
            for appraisal in survey.models.iter_mut().filter_map(|(_, it)| it.as_mut().ok()) {
                vouch(appraisal, spare);
            }
            Parent::post(&FromWorker::Survey(survey));
        };
        select(messages.as_mut().peek(), pin!(answer)).await;
    }
}

impl Memory {
    /// A browser reveals no free memory, so this is what the tab would lend unasked. Beside a model
    /// the GPU gets no trial, which could take the memory from under it.
    async fn spare(&mut self, executor: ExecutorChoice, has_touch: bool, has_model: bool) -> u64 {
        if let Some((_, bytes)) = self.spare.iter().find(|(known, _)| *known == executor) {
            return *bytes;
        }
        let Ok((device, _)) = Device::choose(executor).await else { return 0 };
        let bytes = lending::bounds(&device, has_touch, !has_model).await.0.default;
        self.spare.push((executor, bytes));
        bytes
    }
}

/// `None` where the browser stores nothing.
async fn remove_cached(shelf: Option<&Opfs>, name: &ModelName) -> Option<Result<(), Problem>> {
    Some(match is_lent(name) {
        true => remove_lent(&LentFolder::open().await?, name).await.map(drop),
        false => shelf?.remove(name).await,
    })
}

async fn survey(
    surveyor: &mut Surveyor,
    shelf: Option<&Opfs>,
    site: &Site,
    secret: Option<HostSecret>,
    options: &ModelOptions,
) -> Survey {
    let limit = match site.mode {
        // The binary knows its own CPU.
        SiteMode::BinaryHosts => Limit::of_host(options),
        _ => surveyor.limit(options, CPU_GB).await,
    };
    let inspect = async {
        match &options.model {
            ModelName::Picked(name) => Inspected::local(&PickedFiles::named(name)?, options).await,
            name => Inspected::found(&Fetch, find(site, shelf, name).await?, options).await,
        }
    };
    let models = if site.mode == SiteMode::Public {
        surveyor.survey(shelf, options, limit, inspect).await
    } else if matches!(options.model, ModelName::Picked(_)) {
        // The binary knows its cache, and only the tab can read the picked files.
        let catalogue = ModelOptions { model: ModelName::default(), ..options.clone() };
        let mut models = ask_binary(secret, &catalogue, limit).await;
        models.extend(surveyor.survey(None::<&Opfs>, options, limit, inspect).await.pop());
        models
    } else {
        ask_binary(secret, options, limit).await
    };
    let mut cached = match shelf {
        Some(shelf) => shelf.models().await,
        None => Vec::new(),
    };
    if let Some(folder) = LentFolder::open().await {
        cached.extend(lent_models(&folder).await);
    }
    Survey { models, cached }
}

async fn ask_binary(
    secret: Option<HostSecret>,
    options: &ModelOptions,
    limit: Limit,
) -> Appraisals {
    let answer = async { Binary::new(secret.as_ref())?.survey(options, limit).await };
    answer.await.unwrap_or_else(|problem| vec![(options.model.clone(), Err(problem))])
}
