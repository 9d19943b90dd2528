//! Connects the machines of `sharing` to the link, the clock and the open project.

mod controls;
mod visit;

use gloo_timers::callback::Interval;
use leptos::prelude::*;
use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::sharing::{PostedCard, Showcase};
use pooled_protocol::tab::ToCode;
use pooled_protocol::view::{MemberId, MemberView, Role};
use pooled_protocol::{Millis, decode, encode};

use super::transfer::{download_zip, served_folder};
use super::{App, Wish};
use crate::agent::Model;
use crate::sharing::message::Message;
use crate::sharing::{Access, Parcel, Posts, Progress, Stall, Visit};
use crate::tools::Outcome;

const TICK_MILLIS: u32 = 200;

#[derive(Clone, Copy)]
struct Sharing {
    app: App,
    stall: StoredValue<Stall>,
    access: RwSignal<Access>,
    /// What the dialog shows, while `is_visiting`.
    visit: RwSignal<Option<(Place, Visit)>>,
    is_visiting: RwSignal<bool>,
    /// Cards that are saved once their files have come.
    downloads: RwSignal<Vec<(PostedCard, Visit)>>,
}

#[derive(Clone, PartialEq)]
enum Place {
    Project(MemberId),
    Card(PostedCard),
}

/// What the room is shown of this project, and others' projects.
pub fn view(app: App) -> AnyView {
    let sharing = Sharing {
        app,
        stall: StoredValue::default(),
        access: RwSignal::default(),
        visit: RwSignal::default(),
        is_visiting: RwSignal::default(),
        downloads: RwSignal::default(),
    };
    sharing.show_project();
    app.listen(move |message| match message {
        ToCode::Link(LinkEvent::Frame(ToMember::Post { from, bytes })) => {
            decode(bytes).into_iter().for_each(|message| sharing.hear(*from, &message));
        }
        ToCode::Watch(owner) => sharing.go(Place::Project(*owner)),
        ToCode::OpenCard(card) => sharing.go(Place::Card(card.clone())),
        ToCode::DownloadCard(card) => sharing.download(card),
        _ => {}
    });
    Interval::new(TICK_MILLIS, move || sharing.advance()).forget();
    (controls::view(sharing), visit::dialog(sharing)).into_any()
}

impl Sharing {
    fn show_project(self) {
        let Self { app, access, .. } = self;
        let (id, title) = (app.select(|it| it.id.clone()), app.select(|it| it.title.clone()));
        Effect::watch(move || id.track(), move |_, _, _| self.allow(Access::Private), false);
        Effect::new(move |was_listed: Option<bool>| {
            let is_listed = app.link.you.get().is_some() && access.get() != Access::Private;
            let showcase = is_listed
                .then(|| Showcase { title: title.get(), may_drive: access.get() == Access::Drive });
            if is_listed || was_listed == Some(true) {
                app.link.send(ToHost::Showcase(showcase));
            }
            is_listed
        });
        // Leave to watch is for one project, and these may run before it has been withdrawn.
        let allowed =
            Memo::new(move |_| (access.get() != Access::Private).then(|| id.get_untracked()));
        let is_shown = Memo::new(move |_| allowed.get() == Some(id.get()));
        Effect::new(move || {
            if is_shown.get() {
                self.show_work();
                self.advance();
            }
        });
        Effect::new(move || {
            if is_shown.get() {
                let folder = app.previews.revision().and_then(|revision| revision.folder.ok());
                self.stall.write_value().show_folder(folder);
            }
        });
        Effect::new(move || {
            let is_here =
                |asker| app.link.room.read().as_ref().is_none_or(|_| self.member(asker).is_some());
            let may_wait = |wish: &Wish| {
                wish.from
                    .as_ref()
                    .is_none_or(|(asker, _)| access.get() == Access::Drive && is_here(*asker))
            };
            if !app.waiting.read().iter().all(may_wait) {
                app.waiting.write().retain(may_wait);
            }
        });
    }

    fn show_work(self) {
        let Self { app, .. } = self;
        let waiting = app.waiting.read().iter().map(|wish| Some(wish.from.as_ref()?.0)).collect();
        self.stall.write_value().show_work(
            &app.project.read().timeline,
            app.running.get(),
            waiting,
        );
    }

    fn allow(self, access: Access) {
        let is_on_disk = self.app.project.read_untracked().on_disk;
        self.access.set(self.stall.write_value().allow(access, is_on_disk));
    }

    fn share(self) -> Outcome<()> {
        let parcel = Parcel::of(served_folder(self.app)?);
        let card = parcel.card(self.app.project.read_untracked().title.clone());
        self.stall.write_value().keep_card(parcel);
        self.app.link.send(ToHost::Share(card));
        Ok(())
    }

    fn go(self, place: Place) {
        let visit = match &place {
            Place::Project(owner) => Visit::watch(*owner),
            Place::Card(card) => self.fetch_card(card),
        };
        self.visit.set(Some((place, visit)));
        self.is_visiting.set(true);
        self.advance();
    }

    fn download(self, card: &PostedCard) {
        if self.downloads.read_untracked().iter().all(|(begun, _)| begun != card) {
            let visit = self.fetch_card(card);
            self.downloads.write().push((card.clone(), visit));
            self.advance();
        }
    }

    /// Whoever has opened a card keeps it, so it can outlast its owner's tab.
    fn fetch_card(self, PostedCard { card, from, .. }: &PostedCard) -> Visit {
        let room = self.app.link.room.read_untracked();
        let people =
            room.iter().flat_map(|room| &room.members).filter(|it| it.role != Role::Bridge);
        let mut holders: Vec<_> = people.map(|member| member.id).collect();
        holders.sort_by_key(|holder| holder != from);
        Visit::card(card.revision, holders, self.stall.read_value().card(&card.revision).cloned())
    }

    fn hear(self, from: MemberId, message: &Message) {
        let enqueue = |text: &str| {
            let name = untrack(|| self.member(from)).ok_or("You are not in the room.")?.name;
            self.app.enqueue(Wish { from: Some((from, name)), text: text.into() })
        };
        self.stall.write_value().hear(from, message, enqueue);
        self.each_visit(|visit| visit.hear(self.now(), from, message));
        self.advance();
    }

    /// Sends what is due, and finishes what has come.
    fn advance(self) {
        if !self.is_visiting.get_untracked() && self.visit.read_untracked().is_some() {
            self.visit.set(None);
        }
        let mut posts = self.stall.write_value().answers(self.now());
        self.each_visit(|visit| posts.extend(visit.questions(self.now())));
        self.post(posts);
        if let Some((Place::Card(_), Visit { parcel: Some(parcel), .. })) =
            &*self.visit.read_untracked()
            && self.stall.read_value().card(&parcel.revision).is_none()
        {
            self.stall.write_value().keep_card(parcel.clone());
        }
        self.downloads.maybe_update(|downloads| {
            let count = downloads.len();
            downloads.retain(|(posted, visit)| !self.finish_download(posted, visit));
            downloads.len() < count
        });
    }

    fn finish_download(self, PostedCard { card, .. }: &PostedCard, visit: &Visit) -> bool {
        match (visit.progress, &visit.parcel) {
            (Progress::Failed(cause), _) => self.app.report(Err(cause.to_string())),
            (_, Some(parcel)) => {
                download_zip(&card.title, parcel.folder.files());
                self.stall.write_value().keep_card(parcel.clone());
            }
            _ => return false,
        }
        true
    }

    fn each_visit(self, mut act: impl FnMut(&mut Visit)) {
        self.visit.maybe_update(|visit| visit.as_mut().map(|(_, visit)| act(visit)).is_some());
        self.downloads.maybe_update(|all| {
            all.iter_mut().for_each(|(_, visit)| act(visit));
            !all.is_empty()
        });
    }

    fn post(self, posts: Posts) {
        for (to, message) in
            posts.into_iter().filter(|_| self.app.link.you.get_untracked().is_some())
        {
            self.app.link.send(ToHost::Post { to, bytes: encode(&message) });
        }
    }

    /// Reactive.
    fn member(self, id: MemberId) -> Option<MemberView> {
        self.app.link.room.read().as_ref()?.members.iter().find(|member| member.id == id).cloned()
    }

    fn now(self) -> Millis {
        self.app.link.now()
    }
}
