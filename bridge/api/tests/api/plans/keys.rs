//! Adding and revoking keys in a file's text.

use pooled_api::policy::{Added, NewKey, Policy, Surface, add_key, revoke_key};

use super::*;

fn add(file: &[u8], name: &str, workspace: &str, plan: Option<&str>) -> Result<Added, String> {
    let key = NewKey { name, surface: Surface::Api, workspace: Some(workspace), plan };
    add_key(file, &key).map_err(|mistake| mistake.to_string())
}

#[test]
fn adding_and_revoking_leave_the_rest_byte_for_byte() {
    let plain = usual("# Für alle", "priority = 1  # first") + "# the end\n";
    for file in [plain.clone(), format!("\u{feff}{}", plain.replace('\n', "\r\n"))] {
        let added = add(file.as_bytes(), " Zoë's \"phone\". ", "lab", None).unwrap();
        let text = String::from_utf8(added.file.clone()).unwrap();
        assert!(text.starts_with(&file) && text.contains(&hash(&added.secret)), "{text}");
        assert!(!text.contains(&added.secret) && added.new_workspace_on.is_none());
        assert_eq!(text.matches("\r\n").count() == text.lines().count(), file != plain);
        assert_eq!(revoke_key(&added.file, "Zoe\u{308}'s \"phone\".").unwrap(), file.as_bytes());
    }
}

#[test]
fn a_key_is_revoked_however_it_is_written_and_comments_stay() {
    let (start, hash) = ("[plans.p]\n[workspaces.w]\nplan = 'p'\n", hash("k"));
    let forms = [
        format!("# Keys\n[keys.k]\nworkspace = 'w'\n# since May\nsha256 = '{hash}'"),
        format!("# Keys\n[keys]\nk = {{ workspace = 'w', sha256 = '{hash}' }}\n# since May\n"),
        format!("# Keys\n[keys]\nk.workspace = 'w'\n# since May\nk.sha256 = '{hash}'\n"),
    ];
    for form in forms {
        let left = revoke_key(format!("{start}{form}").as_bytes(), "k").unwrap();
        let left = String::from_utf8(left).unwrap().replace("[keys]\n", "");
        assert_eq!(left, format!("{start}# Keys\n# since May\n"));
    }
    let other = super::hash("other");
    let shared = format!(
        "keys = {{ k = {{ workspace = 'w', sha256 = '{hash}' }}, \
         o = {{ workspace = 'w', sha256 = '{other}' }} }}\n{start}"
    );
    assert!(revoke_key(shared.as_bytes(), "k").unwrap_err().cause.contains("in an editor"));
    assert!(revoke_key(shared.as_bytes(), "x").unwrap_err().cause.contains("no key \"x\""));
}

#[test]
fn a_first_key_starts_a_policy_whose_comments_show_the_defaults() {
    let added = add(b"", "laptop", "home", None).unwrap();
    assert_eq!(added.new_workspace_on.as_deref(), Some("default"));
    let text = String::from_utf8(added.file).unwrap();
    let is_default = |line: &str| line.contains(" = ") && !line.contains("by default");
    let lines = text
        .lines()
        .map(|line| if is_default(line) { line.trim_start_matches("# ") } else { line });
    let spelled_out = Vec::from_iter(lines).join("\n");
    assert!(
        spelled_out.contains("\noutput_tokens") && spelled_out.contains("\nshared_concurrency")
    );
    assert_eq!(
        Policy::parse(spelled_out.as_bytes()).unwrap(),
        Policy::parse(text.as_bytes()).unwrap()
    );
}

#[test]
fn a_new_workspace_needs_a_plan_only_where_there_is_a_choice() {
    let (one, two) = (usual("", ""), usual("", "") + "[plans.free]");
    let plan = |file: &str, plan| {
        add(file.as_bytes(), "k", "new", plan).map(|it| it.new_workspace_on.unwrap())
    };
    assert_eq!(plan(&one, None).unwrap(), "team");
    assert_eq!(plan(&two, Some("free")).unwrap(), "free");
    let refusals = [
        (plan(&two, None).err(), "[\"lab\", \"shop\"], or make it with `--plan`"),
        (plan(&one, Some("free")).err(), "no plan \"free\""),
        (add(two.as_bytes(), "k", "lab", Some("free")).err(), "on the plan \"team\""),
        (add(one.as_bytes(), "ann", "lab", None).err(), "a key \"ann\" already"),
        (add(one.as_bytes(), "a\n[b]", "lab", None).err(), "control character"),
        (add(b"\nplanz = 1", "k", "lab", None).err(), "line 2"),
    ];
    for (refusal, cause) in refusals {
        assert!(refusal.as_ref().is_some_and(|it| it.contains(cause)), "{cause}: {refusal:?}");
    }
}
