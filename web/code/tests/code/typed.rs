//! The editor's text on its way into a project.

use pooled_code::project::Project;
use pooled_code::typed::Typed;

use crate::desk::files;

fn typed_over(old: &str) -> (Project, Typed) {
    let (project, mut typed) = (Project::new("Test", files(&[("a", old)])), Typed::default());
    typed.set(&project, "a", "mine\n".into());
    (project, typed)
}

#[test]
fn text_replaces_only_what_it_was_typed_over_until_the_user_chooses() {
    for newer in [files(&[("a", "theirs")]), files(&[])] {
        let (mut project, mut typed) = typed_over("old");
        project.mirror(newer);
        typed.set(&project, "a", "more".into());
        assert!(typed.is_stale(&project, "a") && typed.content(&project, "a").is_none());
        assert_eq!(typed.text(&project, "a").unwrap(), "more");
        typed.rebase(&project, "a");
        assert_eq!(*typed.content(&project, "a").unwrap(), *b"more");
    }
}

#[test]
fn keys_typed_during_a_save_follow_it_even_into_a_copy() {
    let (mut project, mut typed) = typed_over("old\r\n");
    let original = project.clone();
    let first = typed.content(&project, "a");
    typed.set(&project, "a", "mine\ntoo".into());
    typed.fork(&mut project);
    project.put("a", first);
    typed.rebase(&project, "a");
    let second = typed.content(&project, "a");
    assert_eq!(second.as_deref(), Some(&b"mine\r\ntoo"[..]));
    project.put("a", second);
    typed.rebase(&project, "a");
    assert!(typed.paths(&project).is_empty() && typed.paths(&original).is_empty());
}
