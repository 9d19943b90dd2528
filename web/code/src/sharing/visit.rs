//! A look at another member's project, or at a card.

use std::collections::BTreeMap;

use pooled_protocol::view::MemberId;
use pooled_protocol::{Millis, random};

use super::fetch::Fetch;
use super::message::{Message, News, Scene, Stamp};
use super::parcel::Blobs;
use super::{BadParcel, Hash, Parcel, Posts};
use crate::text;
use crate::timeline::{MAX_ITEMS, Timeline};

/// Between news and the next question, which bounds what a streaming answer costs its owner.
const PACE: Millis = 150;
const ASK_AGAIN_AFTER: Millis = 4_000;
const VERDICT_WITHIN: Millis = 10_000;

pub struct Visit {
    /// The owner first.
    sources: Vec<MemberId>,
    /// When to ask for news; `None` for a card.
    ask_at: Option<Millis>,
    stamp: Stamp,
    pub scene: Scene,
    pub timeline: Timeline,
    pub progress: Progress,
    /// The newest revision that is whole.
    pub parcel: Option<Parcel>,
    fetch: Option<Fetch>,
    /// The id and the deadline of a request that has had no verdict.
    request: Option<(u64, Millis)>,
    /// On the last request, for the taking.
    pub verdict: Option<Result<(), String>>,
}

/// Of the files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// Nothing is fetched, and so nothing runs, before the visitor says so.
    Unwanted,
    Percent(u8),
    Current,
    Failed(BadParcel),
}

impl Visit {
    pub fn watch(owner: MemberId) -> Self {
        Self { ask_at: Some(0), ..Self::new(vec![owner], None) }
    }

    /// `holders` are those who may have it, the likeliest first.
    pub fn card(revision: Hash, holders: Vec<MemberId>, kept: Option<Parcel>) -> Self {
        let mut visit = Self { parcel: kept, ..Self::new(holders, Some(revision)) };
        visit.want_files();
        visit
    }

    fn new(sources: Vec<MemberId>, revision: Option<Hash>) -> Self {
        Self {
            sources,
            ask_at: None,
            stamp: 0,
            scene: Scene { revision, ..Scene::default() },
            timeline: Timeline::default(),
            progress: Progress::Unwanted,
            parcel: None,
            fetch: None,
            request: None,
            verdict: None,
        }
    }

    pub fn has_news(&self) -> bool {
        self.stamp != 0
    }

    /// Of this revision and of those that follow.
    pub fn want_files(&mut self) {
        let known = self.parcel.iter().flat_map(|parcel| parcel.blobs.clone());
        let blobs: Blobs =
            known.chain(self.fetch.take().into_iter().flat_map(|it| it.blobs)).collect();
        let has = |revision: &Hash| self.parcel.as_ref().is_some_and(|it| it.revision == *revision);
        let wanted = self.scene.revision.filter(|revision| !has(revision));
        self.fetch = wanted.map(|revision| Fetch::new(revision, self.sources.clone(), blobs));
        self.progress = wanted.map_or(Progress::Current, |_| Progress::Percent(0));
    }

    pub fn request(&mut self, now: Millis, text: String) -> Posts {
        let id = u64::from_le_bytes(random());
        self.request = Some((id, now + VERDICT_WITHIN));
        self.sources
            .first()
            .map(|owner| (*owner, Message::Request { id, text }))
            .into_iter()
            .collect()
    }

    pub fn hear(&mut self, now: Millis, from: MemberId, message: &Message) {
        let is_owner = self.ask_at.is_some() && self.sources.first() == Some(&from);
        match message {
            Message::News(news) if is_owner && news.since == self.stamp => {
                self.ask_at = Some(now + PACE);
                self.learn(news);
            }
            Message::Verdict { id, refusal }
                if is_owner && self.request.is_some_and(|it| it.0 == *id) =>
            {
                self.request = None;
                self.verdict =
                    Some(refusal.as_ref().map_or(Ok(()), |why| Err(text::start(why, 200))));
            }
            Message::Pieces(pieces) => {
                let Some(fetch) = &mut self.fetch else { return };
                match fetch.hear(from, pieces) {
                    Ok(None) => self.progress = Progress::Percent(fetch.percent()),
                    Ok(parcel) => {
                        (self.parcel, self.fetch, self.progress) = (parcel, None, Progress::Current)
                    }
                    Err(bad) => self.fail(bad),
                }
            }
            _ => {}
        }
    }

    /// The questions that are due. Call it after any change, and now and then.
    pub fn questions(&mut self, now: Millis) -> Posts {
        let mut posts = Posts::new();
        if self.ask_at.is_some_and(|at| at <= now) {
            self.ask_at = Some(now + ASK_AGAIN_AFTER);
            posts.push((self.sources[0], Message::Watch { since: self.stamp }));
        }
        if let Some(Err(bad)) = self.fetch.as_mut().map(|fetch| fetch.tick(now, &mut posts)) {
            self.fail(bad);
        }
        if self.request.take_if(|(_, deadline)| *deadline <= now).is_some() {
            self.verdict = Some(Err(
                "The owner's tab has not answered: the request may not have arrived.".into(),
            ));
        }
        posts
    }

    fn learn(&mut self, news: &News) {
        let known = self.timeline.items().iter().chain(&news.changed);
        let mut items: BTreeMap<_, _> = known.map(|item| (item.id, item.clone())).collect();
        let ids = &news.ids[..news.ids.len().min(MAX_ITEMS)];
        items.retain(|id, _| ids.contains(id));
        self.timeline = items.into_values().collect();
        let is_revised = news.scene.revision != self.scene.revision;
        (self.stamp, self.scene) = (news.stamp, news.scene.clone());
        if is_revised && self.progress != Progress::Unwanted {
            self.want_files();
        }
    }

    fn fail(&mut self, bad: BadParcel) {
        (self.fetch, self.progress) = (None, Progress::Failed(bad));
    }
}
