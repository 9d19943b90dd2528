//! What a folder's references become.

use pooled_code::files::Files;
use pooled_code::preview::bundle::Bundle;
use pooled_code::preview::{Folder, Unservable};

pub fn files(texts: &[(&str, &str)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect()
}

fn bundle(path: &str, text: &str) -> Bundle {
    let others = [("a.js", ""), ("js/b.js", ""), ("a.css", ""), ("img/a b.png", "")];
    Bundle::of(&Folder::of(&files(&[&others[..], &[(path, text)]].concat()), "").unwrap())
}

/// With each address as its path between ‹ and ›.
fn shown(bundle: &Bundle, path: &str) -> String {
    let pieces = bundle.files[path].pieces.iter().enumerate();
    pieces.map(|(i, piece)| if i % 2 == 0 { piece.clone() } else { format!("‹{piece}›") }).collect()
}

fn check(path: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let bundle = bundle(path, text);
        assert_eq!(shown(&bundle, path), *expected);
        assert_eq!(bundle.files[path].problems, [""; 0], "{text}");
    }
}

#[test]
fn imports_lead_to_the_projects_files() {
    check(
        "js/main.js",
        &[
            ("import x from './b.js'", r#"import x from "project:/js/b.js""#),
            (r#"import"../a.js?v=2";"#, r#"import"project:/a.js";"#),
            ("export * from /* c */\n'/a.js'", "export * from /* c */\n\"project:/a.js\""),
            ("import(`./${n}.js`)", r#"importerFor("project:/js/main.js")(`./${n}.js`)"#),
            ("`${{a: import(x)}.a}`", r#"`${{a: importerFor("project:/js/main.js")(x)}.a}`"#),
            ("f(import.meta.url)", r#"f("project:/js/main.js")"#),
            ("a = /['`/]/; import '/a.js'", r#"a = /['`/]/; import "project:/a.js""#),
            ("a++ / 2; import '/a.js'", r#"a++ / 2; import "project:/a.js""#),
            ("x = 'open\nimport '/a.js'", "x = 'open\nimport \"project:/a.js\""),
        ],
    );
}

#[test]
fn what_only_looks_like_an_import_stays() {
    let texts = [
        "// import './no.js'",
        "/* import './no.js' */",
        r#"s = "é \" import './no.js'""#,
        "s = `import './no.js' ${1} from './no.js'`",
        "return /import './",
        "loader.import('./no.js'); Array.from('./no.js')",
        "class A { import(file) {} }",
        "s = '\\é",
    ];
    check("main.js", &texts.map(|text| (text, text)));
}

#[test]
fn style_sheets_lead_to_the_projects_files() {
    let same = "a { fill: url(#g); b: url('data:x,\"'); content: 'url(no.png)' } /* url(no.png) */";
    check(
        "css/main.css",
        &[
            ("@import '../a.css' print;", r#"@import url("‹a.css›") print;"#),
            (
                "@media x { a { b: URL(../img/a%20b.png) } }",
                r#"@media x { a { b: url("‹img/a b.png›") } }"#,
            ),
            (
                "a { b: image-set('/img/a b.png' 1x) }",
                r#"a { b: image-set(url("‹img/a b.png›") 1x) }"#,
            ),
            ("a { b: url( '/img/a b.png#c' ) }", r#"a { b: url("‹img/a b.png›#c") }"#),
            (same, same),
        ],
    );
}

#[test]
fn pages_lead_to_the_projects_files() {
    let same = "<!-- <img src=no.png> --><textarea><img src=no.png></textarea>1 < 2 &amp; é";
    check(
        "index.html",
        &[
            (
                "\u{feff}<LINK REL=Stylesheet\nHREF=./a.css>",
                r#"<link rel="stylesheet" href="‹a.css›">"#,
            ),
            (
                "<script src='a.js' integrity=x defer></script>",
                r#"<script src="‹a.js›" defer=""></script>"#,
            ),
            (
                r#"<img alt='"&amp;>' src="img\a b.png"/>"#,
                r#"<img alt="&quot;&amp;>" src="‹img/a b.png›"/>"#,
            ),
            ("<img srcset='img/a%20b.png 2x'>", r#"<img srcset="‹img/a b.png› 2x,">"#),
            ("<p style=\"b: url('a.css')\">", r#"<p style="b: url(&quot;‹a.css›&quot;)">"#),
            ("<style>@import 'a.css';</style>x", r#"<style>@import url("‹a.css›");</style>x"#),
            ("<link rel=preconnect href=//elsewhere><base href=/x/>y", "y"),
            (same, same),
        ],
    );
}

#[test]
fn an_inline_script_keeps_its_lines_and_its_import_map() {
    let map = r#"<script type=importmap>{"imports": {"lib/": "./js/"}}</script>"#;
    let bundle = bundle(
        "index.html",
        &format!("{map}\r\n<script\ntype=module>import 'lib/b.js'; '</p>'</script>"),
    );
    assert!(
        shown(&bundle, "index.html")
            .ends_with(r#"<script type="module" src="‹index.html:0›"></script>"#)
    );
    assert_eq!(shown(&bundle, "index.html:0"), "import \"project:/js/b.js\"; '</p>'");
    assert_eq!(bundle.files["index.html:0"].blank_lines, 2);
    assert_eq!(bundle.files["index.html:0"].needs, ["js/b.js"]);
}

#[test]
fn what_cannot_be_had_is_named_with_its_line() {
    let offline = "cannot be loaded: a preview has no network.";
    let cases = [
        ("p/a.html", "<p>\n<img src=../no.png>", "p/a.html:2: no.png does not exist.".into()),
        ("a.html", "\n<style>\n\na { b: url(c) }</style>", "a.html:4: c does not exist.".into()),
        ("a.html", "<script src=//cdn/x.js></script>", format!("a.html:1: //cdn/x.js {offline}")),
        ("b.css", "\n@import url(https://x/y);", format!("b.css:2: https://x/y {offline}")),
        ("js/c.js", "\n\nimport './b'", "js/c.js:3: js/b does not exist.".into()),
        ("c.js", "import 'react'", "c.js:1: \"react\" cannot be imported".into()),
    ];
    for (path, text, problem) in cases {
        let problems = &bundle(path, text).files[path].problems;
        assert!(problems.len() == 1 && problems[0].starts_with(&problem), "{problems:?}");
    }
}

#[test]
fn any_start_of_a_file_can_be_bundled() {
    let page = "<a b='é&amp;' style=c:url(é><style>é{a:url('é')}</style><script>`é${/é\\//}`; import('é')</script><!--é";
    for (end, _) in page.char_indices() {
        for path in ["x.html", "x.css", "x.js"] {
            assert_eq!(bundle(path, &page[..end]).files[path].pieces.len() % 2, 1);
        }
    }
    let deep = "a{".repeat(100_000);
    assert_eq!(shown(&bundle("x.css", &deep), "x.css"), deep);
}

#[test]
fn references_cannot_blow_a_file_up() {
    let [sheet, image] = ["a.css", "b"].map(|name| format!("{}/{name}", "d".repeat(200)));
    let text = "url(b)".repeat(10_000);
    let bundle = Bundle::of(&Folder::of(&files(&[(&sheet, &text), (&image, "")]), "").unwrap());
    assert!(shown(&bundle, &sheet).len() < 10 * text.len());
    assert!(bundle.files[&sheet].problems[0].ends_with("too many references to long paths."));
}

#[test]
fn a_folder_hides_secrets_and_keeps_to_the_limits() {
    let project =
        files(&[("site/b/index.html", ""), ("site/z.html", ""), ("site/.env", ""), ("sites", "")]);
    let folder = Folder::of(&project, "./site/").unwrap();
    assert_eq!(Vec::from_iter(folder.files().keys()), ["b/index.html", "z.html"]);
    assert_eq!(folder.first_page(), Ok("z.html"));
    assert_eq!(Folder::of(&project, "nowhere").unwrap().first_page(), Err(Unservable::NoPage));

    let refusal = |count: usize, bytes: usize| {
        Folder::of(&(0..count).map(|n| (n.to_string(), vec![0; bytes].into())).collect(), "").err()
    };
    assert_eq!([refusal(400, 1), refusal(4, 2_000_000)], [None, None]);
    assert_eq!(refusal(401, 1), Some(Unservable::TooMany(401)));
    assert_eq!(refusal(1, 2_000_001), Some(Unservable::FileTooLarge("0".into())));
    assert_eq!(refusal(5, 2_000_000), Some(Unservable::TooLarge));
}
