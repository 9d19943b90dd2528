//! The stored form of a project.

use pooled_code::project::Project;
use pooled_code::saved::{self, Blobs, Head, Ledger, Unreadable};
use pooled_code::timeline::{Entry, MAX_ITEMS, Reason};
use pooled_protocol::request::Message;

use crate::desk::*;

/// The head and the body, a line each. It holds every kind of item, and must never be edited.
const VERSION_1: &str = include_str!("fixtures/project-1.jsonl");

#[derive(Default)]
struct Store {
    ledger: Ledger,
    blobs: Blobs,
}

impl Store {
    /// Returns the project as it would open, and how many contents were written.
    fn save(&mut self, project: &Project) -> Option<(Project, usize)> {
        let save = self.ledger.plan(project, 0)?;
        let written = save.added.len();
        self.blobs.extend(save.added);
        self.blobs.retain(|id, _| !save.dropped.contains(id));
        self.ledger = save.ledger;
        let head = Head::read(&save.head.json()).unwrap();
        Some((
            saved::restore(head, self.ledger.body().into(), self.blobs.clone()).unwrap().0,
            written,
        ))
    }
}

#[test]
fn version_1_opens_and_is_written_back_the_same() {
    let (head, body) = VERSION_1.trim_end().split_once('\n').unwrap();
    let blobs = Blobs::from([(1, b"new"[..].into()), (2, b"old"[..].into())]);
    let (mut project, _) = saved::restore(Head::read(head).unwrap(), body.into(), blobs).unwrap();
    assert_eq!((&project.title[..], project.asks, &project.ports[&5173][..]), ("Stars", true, ""));
    let save = Ledger::default().plan(&project, 1_800_000_000_000).unwrap();
    assert_eq!((&save.head.json()[..], save.ledger.body()), (head, body));
    assert_eq!(*project.files(), files(&[("app.js", "new")]));
    assert_eq!(project.undo(0)["app.js"].as_deref(), Some(&b"old"[..]));
}

#[test]
fn a_newer_or_damaged_project_is_refused_by_name() {
    assert_eq!(Head::read(r#"{"version": 2, "name": []}"#), Err(Unreadable::Newer(2)));
    let (head, body) = VERSION_1.split_once('\n').unwrap();
    let damage = saved::restore(Head::read(head).unwrap(), body.into(), Blobs::new()).unwrap_err();
    assert!(damage.to_string().contains("a file is missing"));
}

#[test]
fn every_save_of_a_run_opens_closed_with_its_files_and_history_in_step() {
    let bench = Bench::with(&[]);
    bench.run("Write", [writes("a.js", "1"), writes("b.js", "2"), says("Done.")]);
    let mut store = Store::default();
    let opened: Vec<_> =
        bench.saves.take().iter().filter_map(|project| store.save(project)).collect();
    let reasons = opened.iter().map(|(project, _)| {
        let results = project
            .history
            .messages()
            .into_iter()
            .filter(|it| matches!(it, Message::ToolResult { .. }));
        assert_eq!(results.count(), project.files().len());
        let Entry::End(summary) = &project.timeline.items().last().unwrap().entry else { panic!() };
        summary.reason
    });
    assert!(reasons.eq([Reason::Stopped, Reason::Stopped, Reason::Stopped, Reason::Done]));
    assert!(opened.iter().map(|(_, written)| *written).eq([0, 1, 1, 0]));
}

#[test]
fn what_is_stored_stays_bounded() {
    let (bench, mut store) = (Bench::with(&[]), Store::default());
    for number in 0..60 {
        bench.run("Write", [writes("a.js", &number.to_string()), says("Done.")]);
        let (opened, _) = store.save(&bench.project.borrow()).unwrap();
        assert_eq!(opened.files(), bench.project.borrow().files());
    }
    assert_eq!((store.blobs.len(), bench.project.borrow().timeline.items().len()), (21, MAX_ITEMS));
}

#[test]
fn a_folder_that_changed_while_the_page_was_closed_keeps_that_change_through_undo() {
    let bench = Bench::with(&[("a.js", "0"), ("b.js", "0"), ("c.js", "0")]);
    bench.run("Write", [writes("a.js", "1"), writes("b.js", "1"), says("Done.")]);
    bench.project.borrow_mut().on_disk = true;
    let (mut opened, _) = Store::default().save(&bench.project.borrow()).unwrap();
    assert_eq!(*opened.files(), files(&[("a.js", "1"), ("b.js", "1")]));
    opened.mirror(files(&[("a.js", "1"), ("b.js", "theirs"), ("c.js", "0")]));
    assert!(opened.undo(0).keys().eq(["a.js"]));
}
