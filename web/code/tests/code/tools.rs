//! The tools that need only the files.

use pooled_code::diff::{Diff, Line};
use pooled_code::files::Files;
use pooled_code::tools::{self, Action, edit_file, list_dir, read_file, search, write_file};
use pooled_protocol::request::ToolInput;
use serde_json::{Value, json};

use crate::desk::files;

fn edit(text: &str, old: &str, new: &str) -> Result<String, String> {
    edit_file(&files(&[("a.js", text)]), "a.js", old, new).map(|it| it.content)
}

#[test]
fn what_a_schema_allows_can_be_read() {
    for tool in tools::declarations() {
        let ToolInput::Json(schema) = tool.input else { panic!() };
        let schema: Value = serde_json::from_str(&schema.json).unwrap();
        let properties = schema["properties"].as_object().unwrap();
        let read = |wanted: &dyn Fn(&String) -> bool| {
            let arguments =
                properties.iter().filter(|(key, _)| wanted(key)).map(|(key, it)| match it["type"]
                    .as_str()
                {
                    Some("string") => (key.clone(), json!("a")),
                    Some("boolean") => (key.clone(), json!(true)),
                    _ => (key.clone(), it["maximum"].clone()),
                });
            Action::read(&tool.name, &Value::from_iter(arguments).to_string()).unwrap()
        };
        read(&|key| schema["required"].as_array().unwrap().contains(&json!(key)));
        assert!(!format!("{:?}", read(&|_| true)).contains("None"), "{}", tool.name);
    }
}

#[test]
fn a_subject_shows_once_it_is_whole() {
    let starts =
        [r#"{"path": "a.j"#, r#"{"path":"a\"b.js", "cont"#, r#"{"pattern": "x", "path": "js"}"#];
    assert_eq!(starts.map(tools::subject), ["", "a\"b.js", "x"]);
}

#[test]
fn a_folder_lists_its_own_entries_up_to_200() {
    let project = files(&[("a.js", "1"), ("js/b.js", "22"), ("js/lib/c.js", ""), ("json", "")]);
    assert_eq!(list_dir(&project, ".").unwrap(), "a.js (1 byte)\njs/\njson (0 bytes)");
    assert_eq!(list_dir(&project, "js/").unwrap(), "b.js (2 bytes)\nlib/");
    assert!(list_dir(&project, "a.js").unwrap_err().contains("read_file"));
    let many: Files = (0..250).map(|n| (format!("{n}.js"), [].into())).collect();
    assert_eq!(
        list_dir(&many, "").unwrap().lines().nth(200),
        Some("(50 more: use search to find one.)")
    );
}

#[test]
fn a_file_is_read_in_parts_that_leave_nothing_out() {
    let project = files(&[
        ("js/short.js", &"a\n".repeat(450)),
        ("wide.js", &format!("{}\n", "é".repeat(990)).repeat(9)),
        ("a.png", "\0"),
    ]);
    let read = |path, from| read_file(&project, path, from, 6_000);
    assert!(
        read("js/short.js", 1)
            .unwrap()
            .ends_with("200| a\n(The file has 450 lines: go on with from_line 201.)")
    );
    assert_eq!(read("js/short.js", 449).unwrap(), "449| a\n450| a");
    assert!(read("wide.js", 1).unwrap().ends_with("from_line 6.)"));
    assert_eq!(read("wide.js", 10).unwrap_err(), "wide.js has only 9 lines.");
    assert!(read("Short.js", 1).unwrap_err().ends_with("Did you mean js/short.js?"));
    assert_eq!(read("a.png", 1).unwrap_err(), "a.png is not a text file.");
}

#[test]
fn search_gives_30_hits_and_does_not_backtrack() {
    let long = format!("{}needle{}", "a".repeat(5_000), "b".repeat(5_000));
    let project = files(&[
        ("a.js", "x\n  let score = 0;"),
        ("js/b.js", &"score\n".repeat(40)),
        ("min.js", &long),
    ]);
    assert_eq!(search(&project, r"let \w+", "").unwrap(), "a.js:2: let score = 0;");
    let hits = search(&project, "score", "js").unwrap();
    assert!(
        hits.lines().count() == 31
            && hits.starts_with("js/b.js:1: score")
            && hits.ends_with("the path.)")
    );
    let hit = search(&project, "needle", "min.js").unwrap();
    assert!(hit.contains("aneedleb") && hit.len() < 200);
    assert_eq!(search(&project, "(a+)+$", "").unwrap(), "No match.");
    assert!(search(&project, "draw(", "").unwrap_err().contains(r"put \ before"));
}

#[test]
fn search_bounds_its_work_and_names_what_it_left_out() {
    let project = files(&[("min.js", &("a".repeat(1_999_990) + "needle")), ("z.js", "aab")]);
    let found = search(&project, "(a?){100}b", "").unwrap();
    assert!(found.starts_with("z.js:1: aab\n") && found.contains("not searched: min.js."));
    for pattern in ["needle", "ne+dle"] {
        assert!(search(&project, pattern, "").unwrap().ends_with("aneedle"));
    }
    assert!(search(&project, "(a?){5000}b", "").unwrap_err().contains("size limit"));
    assert!(search(&project, &"a".repeat(501), "").unwrap_err().contains("500 characters"));
}

#[test]
fn a_write_keeps_a_page_whole_and_the_project_within_its_limits() {
    let project = files(&[("index.html", "<!DOCTYPE html><p>"), ("js/a.js", "1")]);
    let write = |path, content: &str, append| {
        write_file(&project, path, content, append).map(|it| it.content)
    };
    assert!(write("index.html", "<p>Hi</p>", false).unwrap_err().contains("fragment"));
    assert_eq!(write("index.html", "Hi", true).unwrap(), "<!DOCTYPE html><p>Hi");
    assert_eq!(write("part.html", "<p>", true).unwrap(), "<p>");
    assert!(write("js/a.js", &"a".repeat(2_000_000), false).is_ok());
    assert!(write("js/a.js", &"a".repeat(2_000_000), true).unwrap_err().contains("2 MB"));
    for clash in ["js", "js/a.js/b.js"] {
        assert!(write(clash, "", false).unwrap_err().contains("cannot both be files"));
    }
    let many: Files = (0..2_000).map(|n| (format!("{n}.js"), [].into())).collect();
    assert!(tools::admit(&many, "1.js", 1).is_ok() && tools::admit(&many, "new.js", 1).is_err());
}

#[test]
fn an_edit_forgives_indentation_quotes_line_ends_and_line_numbers() {
    let cases = [
        ("a('x'); a(\"x\");", "a('x')", "b()", "b(); a(\"x\");"),
        (
            "{\n    if (é) {\n        go(\"a\");\n    }\n}\n",
            "if (é) {\n    go('a');\n}\n",
            "if (b) {\n    stop();\n}\n",
            "{\n    if (b) {\n        stop();\n    }\n}\n",
        ),
        ("\tsay(“hi”)", "  say(\"hi\")", "  one()\n  two()", "\tone()\n\ttwo()"),
        ("x = ‘a’;", "'a'", "'b'", "x = 'b';"),
        ("a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n"),
        ("a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"),
        ("a\n  b\nc", "2|   b\n3| c", "2|   d", "a\n  d"),
    ];
    for (text, old, new, edited) in cases {
        assert_eq!(edit(text, old, new).as_deref(), Ok(edited), "{old:?}");
    }
}

#[test]
fn an_edit_that_misses_says_where_to_look() {
    let text = "// Stars\n\nlet speed = 2;\nlet lives = 3;\ndraw();\ndraw();\n";
    assert!(
        edit(text, "let speed = 5;", "")
            .unwrap_err()
            .ends_with("are:\n2| \n3| let speed = 2;\n4| let lives = 3;")
    );
    assert!(edit(text, "draw();", "").unwrap_err().contains("(lines 5, 6)"));
    assert!(edit("aaa", "aa", "").unwrap_err().contains("more than once"));
    assert!(edit(text, "#####", "").unwrap_err().contains("read the file"));
    assert!(edit(text, "", "x").unwrap_err().contains("is empty"));
    assert!(edit("a", " \n", "x").unwrap_err().contains("is not in"));
}

#[test]
fn a_diff_shows_the_change_with_its_surroundings() {
    let diff = Diff::between("1\n2\n3\n4\n5\n", "1\n2\n3\n4\nfive\n");
    let lines = [
        Line::Skip(3),
        Line::Same("3".into()),
        Line::Same("4".into()),
        Line::Removed("5".into()),
        Line::Added("five".into()),
    ];
    assert_eq!(diff, Diff { added: 1, removed: 1, lines: lines.into(), left_out: 0 });
    let long = Diff::between("", &"a\n".repeat(500)).abridged();
    assert_eq!((long.added, long.lines.len(), long.left_out), (500, 120, 380));
}
