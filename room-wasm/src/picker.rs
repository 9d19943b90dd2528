//! Answers the model picker, in a Worker that lives while the picker is open.

use std::pin::pin;

use futures::future::select;
use futures::{Stream, StreamExt};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{FromWorker, Site, SiteMode, Survey, ToWorker};
use pooled_room::budget::Limit;
use pooled_room::hub::{Inspected, Shelf, Surveyor};
use pooled_room::weights::{is_lent, lent_models, remove_lent};

use crate::binary::Binary;
use crate::fetch::Fetch;
use crate::machine::{CPU_GB, find};
use crate::opfs::Opfs;
use crate::port::Parent;
use crate::supplies::LentFolder;

pub async fn serve(messages: impl Stream<Item = ToWorker>) {
    let (shelf, mut surveyor) = (Opfs::open().await.ok(), Surveyor::default());
    let mut messages = pin!(messages.peekable());
    while let Some(ToWorker::Survey { site, secret, options, remove }) = messages.next().await {
        if let Some(name) = remove {
            surveyor = Surveyor::default();
            if let Some(Err(problem)) = remove_cached(shelf.as_ref(), &name).await {
                Parent::post(&FromWorker::NotRemoved(problem));
            }
        }
        let answer = async {
            let survey = survey(&mut surveyor, shelf.as_ref(), &site, secret, &options).await;
            Parent::post(&FromWorker::Survey(survey));
        };
        select(messages.as_mut().peek(), pin!(answer)).await;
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
    let models = if site.mode == SiteMode::Public {
        let inspect = async {
            Inspected::found(&Fetch, find(site, shelf, &options.model).await?, options).await
        };
        surveyor.survey(shelf, options, limit, inspect).await
    } else {
        let answer = async { Binary::new(secret.as_ref())?.survey(options, limit).await };
        answer.await.unwrap_or_else(|problem| vec![(options.model.clone(), Err(problem))])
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
