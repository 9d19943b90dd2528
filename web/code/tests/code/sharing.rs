//! An owner and a visitor, with the room between them and a clock that jumps.

use pooled_code::files::Files;
use pooled_code::preview::Folder;
use pooled_code::sharing::message::{Message, Piece};
use pooled_code::sharing::{Access, BadParcel, Hash, Parcel, Progress, Stall, Visit};
use pooled_code::timeline::{Entry, Timeline};
use pooled_protocol::limits::{MAX_POST_BYTES, POST_BURST_BYTES, POST_BYTES_A_SECOND};
use pooled_protocol::view::MemberId;
use pooled_protocol::{Millis, decode, encode};
use sha2::{Digest, Sha256};

use crate::bundle::files;

const OWNER: MemberId = MemberId(1);
const GUEST: MemberId = MemberId(2);

struct Pair {
    stall: Stall,
    visit: Visit,
    now: Millis,
    /// By the owner, in bytes.
    sent: usize,
    /// What the room does to the owner's posts. False drops one.
    meddle: Box<dyn FnMut(&mut Message) -> bool>,
}

impl Pair {
    fn new(access: Access) -> Self {
        let mut stall = Stall::default();
        stall.allow(access, false);
        Self { stall, visit: Visit::watch(OWNER), now: 0, sent: 0, meddle: Box::new(|_| true) }
    }

    fn run(&mut self, millis: Millis) {
        for _ in 0..millis / 50 {
            self.now += 50;
            for (_, question) in self.visit.questions(self.now).iter().filter(|it| it.0 == OWNER) {
                self.stall.hear(GUEST, question, |_| Ok(()));
            }
            for (to, answer) in self.stall.answers(self.now) {
                let bytes = encode(&answer);
                assert!(to == GUEST && bytes.len() <= MAX_POST_BYTES);
                self.sent += bytes.len();
                let mut answer = decode(&bytes).unwrap();
                if (self.meddle)(&mut answer) {
                    self.visit.hear(self.now, OWNER, &answer);
                }
            }
        }
    }

    fn show(&mut self, files: &Files) {
        self.stall.show_folder(Some(folder(files)));
    }

    fn received(&self) -> Option<&Files> {
        self.visit.parcel.as_ref().map(|parcel| parcel.folder.files())
    }
}

fn folder(files: &Files) -> Folder {
    Folder::of(files, "").unwrap()
}

fn largest_project() -> Files {
    (0..4).map(|n| (format!("{n}.bin"), vec![n; 2_000_000].into())).collect()
}

#[test]
fn a_watcher_catches_up_over_lost_posts_and_then_gets_only_changes() {
    let (mut pair, mut timeline, mut posts) = (Pair::new(Access::Watch), Timeline::default(), 0);
    (0..200).for_each(|n| _ = timeline.push(Entry::Text(format!("{n:10000}"))));
    pair.stall.show_work(&timeline, true, vec![]);
    pair.meddle = Box::new(move |_| {
        posts += 1;
        posts > 20 || posts % 3 != 0
    });
    pair.run(60_000);
    assert!(pair.visit.timeline == timeline && pair.visit.scene.is_running);

    pair.sent = 0;
    timeline.change(7, |entry| *entry = Entry::Note("changed".into()));
    timeline.push(Entry::Note("new".into()));
    pair.stall.show_work(&timeline, false, vec![None]);
    pair.run(20_000);
    assert!(pair.visit.timeline == timeline && pair.visit.scene.waiting == [None]);
    assert!(pair.sent < 500, "{}", pair.sent);
}

#[test]
fn files_come_only_when_wanted_and_then_only_changed_ones() {
    let (mut pair, mut project) = (Pair::new(Access::Watch), largest_project());
    pair.show(&project);
    pair.run(1_000);
    assert!(pair.visit.progress == Progress::Unwanted && pair.sent < 200);
    pair.visit.want_files();
    pair.run(10_000);
    assert!(pair.received() == Some(&project));

    pair.sent = 0;
    project.remove("0.bin");
    project.extend(files(&[("a.js", "same"), ("b.js", "same"), ("empty", "")]));
    pair.show(&project);
    pair.run(2_000);
    assert!(pair.received() == Some(&project) && pair.sent < 1_000, "{}", pair.sent);
}

#[test]
fn a_private_project_gives_nothing_away_but_its_cards() {
    let (mut pair, project) = (Pair::new(Access::Watch), files(&[("a.js", "secret")]));
    pair.show(&project);
    pair.stall.allow(Access::Private, false);
    pair.stall
        .hear(GUEST, &Message::Request { id: 1, text: "x".into() }, |_| panic!("it was queued"));
    pair.run(5_000);
    let parcel = Parcel::of(folder(&project));
    let ask = |pair: &mut Pair| {
        pair.visit = Visit::card(parcel.revision, vec![MemberId(9), OWNER], None);
        pair.run(20_000);
        pair.visit.progress
    };
    assert_eq!((ask(&mut pair), pair.sent), (Progress::Failed(BadParcel::Unanswered), 0));

    // The first holder has left, and another device serves the card.
    pair.stall.keep_card(parcel.clone());
    assert_eq!((ask(&mut pair), pair.received()), (Progress::Current, Some(&project)));
    for name in ["b", "c", "d"] {
        pair.stall.keep_card(Parcel::of(folder(&files(&[(name, "")]))));
    }
    assert_eq!(ask(&mut pair), Progress::Failed(BadParcel::Unanswered));
}

#[test]
fn the_owner_decides_on_each_request() {
    let is_taken = |stall: &mut Stall, from| {
        let mut is_queued = false;
        stall.hear(MemberId(from), &Message::Request { id: 1, text: "x".into() }, |_| {
            is_queued = true;
            Ok(())
        });
        let [(_, Message::Verdict { refusal, .. })] = &stall.answers(0)[..] else { panic!() };
        assert_eq!(refusal.is_none(), is_queued);
        is_queued
    };
    let mut stall = Stall::default();
    assert_eq!(stall.allow(Access::Drive, true), Access::Watch);
    assert!(!is_taken(&mut stall, 2));
    stall.allow(Access::Drive, false);
    let taken = [2, 2, 2, 3, 3, 4, 5, 6].map(|from| is_taken(&mut stall, from));
    assert_eq!(taken, [true, true, false, true, true, true, true, false]);
    stall.show_work(&Timeline::default(), true, vec![None; 9]);
    assert!(is_taken(&mut stall, 6));
}

#[test]
fn a_visitor_believes_only_the_owner() {
    let mut pair = Pair::new(Access::Drive);
    pair.stall.hear(GUEST, &Message::Watch { since: 0 }, |_| Ok(()));
    let (_, request) = pair.visit.request(0, "x".into()).remove(0);
    pair.stall.hear(GUEST, &request, |_| Err("Too long.".into()));
    let answers = pair.stall.answers(0);
    for (from, believed) in [(MemberId(3), false), (OWNER, true)] {
        answers.iter().for_each(|(_, answer)| pair.visit.hear(0, from, answer));
        assert_eq!(pair.visit.has_news(), believed);
        assert_eq!(pair.visit.verdict, believed.then(|| Err("Too long.".into())));
    }
}

#[test]
fn a_receiver_checks_hashes_paths_and_limits() {
    let mut pair = Pair::new(Access::Watch);
    pair.show(&files(&[("a.js", "good")]));
    pair.meddle = Box::new(|message| {
        if let Message::Pieces(pieces) = message {
            pieces.iter_mut().filter(|it| it.bytes == b"good").for_each(|it| it.bytes[0] = b'm');
        }
        true
    });
    pair.visit.want_files();
    pair.run(1_000);
    assert_eq!((pair.visit.progress, pair.received()), (Progress::Failed(BadParcel::Forged), None));

    let names: Vec<_> = (100..501).map(|n| n.to_string()).collect();
    let cases = [
        (vec![("../a", 1)], BadParcel::Path),
        (vec![(".git/config", 1)], BadParcel::Path),
        (vec![("a", 1), ("a", 1)], BadParcel::Path),
        (vec![("a", u32::MAX)], BadParcel::TooLarge),
        (names.iter().map(|name| (name.as_str(), 1)).collect(), BadParcel::TooLarge),
    ];
    for (list, refusal) in cases {
        let list =
            encode(&Vec::from_iter(list.iter().map(|(path, size)| (path, size, Hash::default()))));
        let blob = Sha256::digest(&list).into();
        let mut visit = Visit::card(blob, vec![OWNER], None);
        visit.hear(
            0,
            OWNER,
            &Message::Pieces(vec![Piece { blob, offset: 0, bytes: list.into(), is_last: true }]),
        );
        assert_eq!(visit.progress, Progress::Failed(refusal));
    }
}

#[test]
fn greedy_members_cannot_fill_the_owners_link() {
    let (mut stall, project) = (Stall::default(), largest_project());
    let parcel = Parcel::of(folder(&project));
    let blobs = vec![(Sha256::digest(&project["0.bin"]).into(), 0)];
    let want = Message::Want { revision: parcel.revision, blobs };
    stall.keep_card(parcel);
    let mut sent = 0;
    for now in 0..1_000 {
        stall.hear(MemberId(now as u32 % 7), &want, |_| Ok(()));
        sent += stall.answers(now).iter().map(|(_, answer)| encode(answer).len()).sum::<usize>();
    }
    assert!((POST_BYTES_A_SECOND..POST_BURST_BYTES).contains(&sent), "{sent}");
}
