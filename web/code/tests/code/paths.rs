//! Paths as models and people write them.

use pooled_code::paths::{self, BadPath};

#[test]
fn untidy_paths_are_the_tidy_ones() {
    for path in ["js/app.js", "./js/app.js", " js//app.js\n", r"js\app.js", "js/./app.js"] {
        assert_eq!(paths::file(path).unwrap(), "js/app.js");
    }
    assert_eq!(
        ["", ".", "/", "./", "js/"].map(|it| paths::folder(it).unwrap()),
        ["", "", "", "", "js"]
    );
    for path in ["build.js", "keys.js", "build", "my secrets.txt", "é/<b>.html"] {
        assert_eq!(paths::file(path).unwrap(), path);
    }
}

#[test]
fn each_refusal_names_its_cause() {
    let check = |refusal: fn(String) -> BadPath, paths: &[&str]| {
        for path in paths {
            assert_eq!(paths::file(path), Err(refusal(path.replace('\\', "/"))));
        }
    };
    check(BadPath::Absolute, &["/index.html", r"C:\a.js", "~/a.js"]);
    check(BadPath::Climbs, &["../a.js", "js/../a.js", r"..\a.js"]);
    check(
        BadPath::Unwritable,
        &["a\nb.js", "a.key.", "dist /a.js", "a.js:stream", "a\u{202e}sj.sh"],
    );
    check(
        BadPath::Hidden,
        &[
            ".env",
            "a/.git/config",
            "tls.PEM",
            "a.key",
            "ssh/id_rsa",
            "credentials.json",
            "secrets.yml",
        ],
    );
    check(BadPath::Hidden, &["node_modules/a.js", "a/Dist/b.js", "build/a", "target/a"]);
    assert_eq!(paths::file(" "), Err(BadPath::Empty));
    assert_eq!(paths::file(&"a".repeat(241)), Err(BadPath::TooLong));
    assert_eq!(paths::folder("dist/"), Err(BadPath::Hidden("dist".into())));
}
