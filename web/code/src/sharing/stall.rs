//! What this device offers the room: its open project, as far as allowed, and the cards it keeps.

use std::collections::VecDeque;
use std::sync::Arc;

use pooled_protocol::limits::{MAX_CARDS, POST_BURST_BYTES, POST_BYTES_A_SECOND};
use pooled_protocol::view::MemberId;
use pooled_protocol::{Millis, encode, random};

use super::message::{BATCH_BYTES, Message, News, Piece, Scene, Stamp};
use super::{Hash, Parcel, Posts};
use crate::preview::Folder;
use crate::preview::folder::MAX_FILES;
use crate::timeline::{Entry, Item, Timeline};

const MAX_DRIVEN: usize = 6;
const MAX_DRIVEN_PER_MEMBER: usize = 2;
/// Questions of one member that are kept: two for each of two tabs.
const MAX_OPEN_PER_MEMBER: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Private,
    Watch,
    Drive,
}

#[derive(Default)]
pub struct Stall {
    access: Access,
    /// The stamps of this showing, which begin anywhere, so that an earlier one's are not among them.
    first: Stamp,
    stamp: Stamp,
    scene: Scene,
    items: Vec<(Stamp, Arc<Item>)>,
    shown: Option<Parcel>,
    cards: VecDeque<Parcel>,
    /// `Watch` and `Want`, in the order of their answers.
    open: VecDeque<(MemberId, Message)>,
    /// When what has been sent will have left, at the room's rate. It must not fill our own link.
    drained_at: Millis,
}

impl Stall {
    /// A folder on disk cannot be driven. Returns what now holds.
    pub fn allow(&mut self, access: Access, is_on_disk: bool) -> Access {
        if self.access == Access::Private {
            self.first = u64::from(u32::from_le_bytes(random())) << 32 | 1;
            (self.stamp, self.scene, self.shown) = (self.first, Scene::default(), None);
            self.items.clear();
        }
        self.access = if is_on_disk && access == Access::Drive { Access::Watch } else { access };
        self.access
    }

    pub fn show_work(
        &mut self,
        timeline: &Timeline,
        is_running: bool,
        waiting: Vec<Option<MemberId>>,
    ) {
        let old = std::mem::take(&mut self.items);
        for item in timeline.items() {
            let place = old.binary_search_by_key(&item.id, |(_, old)| old.id).ok();
            let same = place.map(|place| &old[place]).filter(|(_, old)| old == item);
            self.stamp += Stamp::from(same.is_none());
            self.items.push((same.map_or(self.stamp, |(stamp, _)| *stamp), item.clone()));
        }
        self.set_scene(Scene { is_running, waiting, ..self.scene });
    }

    pub fn show_folder(&mut self, folder: Option<Folder>) {
        self.shown = folder.map(Parcel::of);
        let revision = self.shown.as_ref().map(|parcel| parcel.revision);
        self.set_scene(Scene { revision, ..self.scene.clone() });
    }

    /// Anyone in the room may have a card's files.
    pub fn keep_card(&mut self, parcel: Parcel) {
        self.cards.retain(|kept| kept.revision != parcel.revision);
        self.cards.push_front(parcel);
        self.cards.truncate(MAX_CARDS);
    }

    pub fn card(&self, revision: &Hash) -> Option<&Parcel> {
        self.cards.iter().find(|parcel| parcel.revision == *revision)
    }

    /// `enqueue` is given a request that may be made, and can still refuse its text.
    pub fn hear(
        &mut self,
        from: MemberId,
        message: &Message,
        enqueue: impl FnOnce(&str) -> Result<(), String>,
    ) {
        let question = match message {
            Message::Watch { .. } => message.clone(),
            Message::Want { blobs, .. } if blobs.len() <= MAX_FILES => message.clone(),
            Message::Request { id, text } if self.access != Access::Private => {
                let verdict = self.check_request(from).and_then(|()| enqueue(text));
                if verdict.is_ok() {
                    self.scene.waiting.push(Some(from));
                    self.stamp += 1;
                }
                Message::Verdict { id: *id, refusal: verdict.err() }
            }
            _ => return,
        };
        self.open.retain(|(asker, open)| *asker != from || *open != question);
        if self.open.iter().filter(|(asker, _)| *asker == from).count() == MAX_OPEN_PER_MEMBER {
            self.open.remove(self.open.iter().position(|(asker, _)| *asker == from).unwrap_or(0));
        }
        self.open.push_back((from, question));
    }

    /// The answers that are due. Call it after any change, and now and then.
    pub fn answers(&mut self, now: Millis) -> Posts {
        // Half of the room's burst, since a receiver may hear from others too.
        let ahead = (1_000 * (POST_BURST_BYTES / 2 / POST_BYTES_A_SECOND)) as Millis;
        let mut posts = Posts::new();
        for (asker, question) in std::mem::take(&mut self.open) {
            let is_current = matches!(question, Message::Watch { since } if since == self.stamp);
            if is_current || self.drained_at > now + ahead {
                self.open.push_back((asker, question));
            } else if let Some(answer) = self.answer(question) {
                let millis = 1_000 * encode(&answer).len() as u64 / POST_BYTES_A_SECOND as u64;
                self.drained_at = self.drained_at.max(now) + millis + 1;
                posts.push((asker, answer));
            }
        }
        posts
    }

    fn answer(&self, question: Message) -> Option<Message> {
        let is_shown = self.access != Access::Private;
        match question {
            Message::Watch { since } => is_shown.then(|| Message::News(self.news(since))),
            Message::Want { revision, blobs } => {
                let shown = self.shown.as_ref().filter(|it| is_shown && it.revision == revision);
                Some(Message::Pieces(pieces(shown.or(self.card(&revision))?, &blobs)))
            }
            verdict => Some(verdict),
        }
    }

    /// The oldest changes first, as many as one post takes.
    fn news(&self, since: Stamp) -> News {
        let seen = if (self.first..=self.stamp).contains(&since) { since } else { 0 };
        let mut unseen: Vec<_> = self.items.iter().filter(|(stamp, _)| *stamp > seen).collect();
        unseen.sort_by_key(|(stamp, _)| *stamp);
        let ids = self.items.iter().map(|(_, item)| item.id).collect();
        let mut news =
            News { since, stamp: self.stamp, scene: self.scene.clone(), ids, changed: Vec::new() };
        let mut bytes = 0;
        for (stamp, item) in unseen {
            if bytes >= BATCH_BYTES {
                news.stamp = stamp - 1;
                break;
            }
            let size = encode(item).len();
            let stand_in = || Item { id: item.id, entry: Entry::Note("Too long to show.".into()) };
            news.changed.push(if size > 2 * BATCH_BYTES {
                stand_in().into()
            } else {
                item.clone()
            });
            bytes += size;
        }
        news
    }

    fn check_request(&self, from: MemberId) -> Result<(), String> {
        let driven = || self.scene.waiting.iter().flatten();
        if self.access != Access::Drive {
            Err("The owner lets the room watch this project, but not drive it.".into())
        } else if driven().filter(|asker| **asker == from).count() >= MAX_DRIVEN_PER_MEMBER {
            Err(format!(
                "{MAX_DRIVEN_PER_MEMBER} of your requests wait already: send it when one has begun."
            ))
        } else if driven().count() >= MAX_DRIVEN {
            Err(format!("{MAX_DRIVEN} requests wait already: send it when one has begun."))
        } else {
            Ok(())
        }
    }

    fn set_scene(&mut self, scene: Scene) {
        self.stamp += Stamp::from(scene != self.scene);
        self.scene = scene;
    }
}

fn pieces(parcel: &Parcel, wanted: &[(Hash, u32)]) -> Vec<Piece> {
    let mut room = BATCH_BYTES;
    let piece = |&(blob, offset): &(Hash, u32)| {
        let rest = parcel.blobs.get(&blob)?.get(offset as usize..).filter(|_| room > 0)?;
        let bytes = &rest[..rest.len().min(room)];
        room -= bytes.len();
        Some(Piece {
            blob,
            offset,
            bytes: bytes.to_vec().into(),
            is_last: bytes.len() == rest.len(),
        })
    };
    wanted.iter().filter_map(piece).collect()
}
