//! Going back to before a request.

use pooled_code::project::Project;
use pooled_code::timeline::{Entry, ItemId};

use crate::desk::*;

fn last_item(project: &Project) -> ItemId {
    project.timeline.items().last().unwrap().id
}

/// Presses the button at an item.
fn undo(project: &mut Project, item: ItemId) {
    for (path, content) in project.undo(project.undo_target(item).unwrap()) {
        project.put(&path, content);
    }
}

#[test]
fn undo_goes_back_over_later_changes_and_can_be_undone() {
    let bench = Bench::with(&[("a.js", "0")]);
    let scripts = [
        vec![writes("a.js", "1"), writes("b.js", "1")],
        vec![],
        vec![writes("a.js", "2"), writes("c.js", "2")],
    ];
    let ends = scripts.map(|script| {
        bench.run("Change", script.into_iter().chain([says("Done.")]));
        last_item(&bench.project.borrow())
    });
    let mut project = bench.project.take();
    assert_eq!(project.undo_target(ends[1]), None, "that request changed nothing");
    project.put("by-hand.js", Some(b"3"[..].into()));
    let latest = project.files().clone();

    undo(&mut project, ends[0]);
    assert_eq!(*project.files(), files(&[("a.js", "0")]));
    assert_eq!(project.undo_target(ends[0]), None);
    let undone = last_item(&project);
    undo(&mut project, undone);
    assert_eq!(*project.files(), latest);
    undo(&mut project, ends[2]);
    assert_eq!(*project.files(), files(&[("a.js", "1"), ("b.js", "1")]));

    bench.project.replace(project);
    bench.run("Go on", [says("Done.")]);
    assert!(bench.told(bench.asked.borrow().len() - 1).contains("earlier version of a.js"));
}

#[test]
fn undo_leaves_alone_what_other_programs_did_to_a_folder() {
    let bench = Bench::with(&[("a.js", "0"), ("b.js", "0")]);
    bench.run(
        "Change",
        [writes("a.js", "1"), writes("c.js", "1"), writes("d.js", "1"), says("Done.")],
    );
    let mut project = bench.project.take();
    let end = last_item(&project);
    project.mirror(files(&[("a.js", "1"), ("b.js", "theirs"), ("c.js", "theirs"), ("d.js", "1")]));
    let note = "Undo will keep another program's changes to c.js.";
    assert_eq!(project.timeline.items().last().unwrap().entry, Entry::Note(note.into()));
    undo(&mut project, end);
    assert_eq!(*project.files(), files(&[("a.js", "0"), ("b.js", "theirs"), ("c.js", "theirs")]));
}
