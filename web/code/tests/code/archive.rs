//! Export, import and the templates.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use pooled_code::archive::{BadZip, Unzipped, file_name, left_out_notice, single_page, unzip, zip};
use pooled_code::files::Files;
use pooled_code::paths::BadPath;
use pooled_code::preview::Folder;
use pooled_code::preview::bundle::Bundle;
use pooled_code::templates::TEMPLATES;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::path::EntryPath;
use rawzip::{CompressionMethod, Header, ZipArchiveWriter, crc32};

use crate::bundle::files;

fn whole(files: Files) -> Unzipped {
    Unzipped { files, left_out: vec![], guessed: vec![] }
}

/// With the names as they are given.
fn packed(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, text) in entries {
        let file = archive.new_file(EntryPath::verbatim(name.as_bytes()));
        let (mut entry, config) =
            file.compression_method(CompressionMethod::DEFLATE).start().unwrap();
        let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
        writer.write_all(text.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

/// Overwrites a field of each header of the central directory.
fn patched(mut zip: Vec<u8>, offset: usize, value: &[u8]) -> Vec<u8> {
    for start in 0..zip.len() {
        if zip[start..].starts_with(b"PK\x01\x02") {
            zip[start + offset..][..value.len()].copy_from_slice(value);
        }
    }
    zip
}

#[test]
fn an_export_can_be_imported_and_names_what_it_left_out() {
    let visible = [("index.html", "<p>"), ("js/größe.js", "1"), ("empty", "")];
    let hidden = [(".env", "KEY"), ("a/node_modules/b.js", ""), ("a/node_modules/c/d.js", "")];
    let zipped = zip(&files(&[visible, hidden].concat()), 1_800_000_000);
    assert_eq!(left_out_notice(&zipped.left_out).unwrap(), "Left out: .env, a/node_modules/.");
    assert_eq!(unzip(&zipped.bytes), Ok(whole(files(&visible))));
    assert_eq!(
        [file_name("../My: Gäme!", "zip"), file_name("…", "zip")],
        ["my-gäme.zip", "project.zip"]
    );
}

#[test]
fn a_zip_as_people_make_it_gives_the_same_project() {
    let clean = files(&[("index.html", "<p>"), ("js/a.js", "1")]);
    let forms: [&[_]; 4] = [
        &[
            ("My Game/", ""),
            ("My Game/index.html", "<p>"),
            ("My Game/js/a.js", "1"),
            ("__MACOSX/My Game/._index.html", "x"),
            (".DS_Store", "x"),
        ],
        &[
            (r"game\js\", ""),
            (r"game\index.html", "<p>"),
            (r"game\js\a.js", "1"),
            (r"game\Thumbs.db", "x"),
        ],
        &[("./", ""), ("./index.html", "<p>"), ("./js/a.js", "1")],
        &[("app/dist/index.html", "<p>"), ("app/dist/js/a.js", "1")],
    ];
    for form in forms {
        assert_eq!(unzip(&packed(form)), Ok(whole(clean.clone())));
    }
    let large = "x".repeat(2_000_001);
    let unzipped = unzip(&packed(&[
        ("a.js", ""),
        (".git/HEAD", ""),
        ("id_rsa", ""),
        ("film.mp4", &large),
        ("Icon\r\r.", ""),
    ]));
    let notice = left_out_notice(&unzipped.unwrap().left_out).unwrap();
    assert_eq!(notice, r"Left out: .git/, Icon\r\r., film.mp4 (over 2 MB), id_rsa.");
}

#[test]
fn names_in_a_code_page_are_read_apart_and_a_guess_is_named() {
    let unicode =
        |of: &[u8], name: &str| [&[1][..], &crc32(of).to_le_bytes(), name.as_bytes()].concat();
    let entries: [(&[u8], _); 5] = [
        (b"\x84.js", None),
        (b"\x94.js", None),
        (b"\xef.js", Some(unicode(b"\xef.js", "я.js"))),
        (b"renamed.js", Some(unicode(b"old.js", "old.js"))),
        (b"\x95\\", None),
    ];
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, field) in entries {
        let mut file = archive.new_file(EntryPath::verbatim(name));
        if let Some(field) = field {
            file = file
                .extra_field(ExtraFieldId::INFO_ZIP_UNICODE_PATH, &field, Header::CENTRAL)
                .unwrap();
        }
        let (mut entry, config) = file.start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(b"1").unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    let unzipped = unzip(&archive.finish().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(unzipped.files.keys()), ["renamed.js", "ä.js", "ò", "ö.js", "я.js"]);
    assert_eq!(unzipped.guessed, ["ä.js", "ò", "ö.js"]);
}

#[test]
fn bad_zips_are_refused_by_their_cause() {
    let one = || packed(&[("a", &"x".repeat(100_000))]);
    let names: Vec<_> = (0..=pooled_code::tools::MAX_FILES).map(|n| n.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    let cases = [
        (b"<html>".to_vec(), BadZip::NotZip),
        (one()[..50].to_vec(), BadZip::NotZip),
        (packed(&[(".env", "")]), BadZip::Empty),
        (packed(&[(r"..\a", ""), ("../b", "")]), BadZip::Path(BadPath::Climbs("../a".into()))),
        (packed(&[("/etc/a", "")]), BadZip::Path(BadPath::Absolute("/etc/a".into()))),
        (packed(&[(r"C:\a", "")]), BadZip::Path(BadPath::Absolute("C:/a".into()))),
        (packed(&[("a", "1"), ("./a", "2")]), BadZip::Twice("a".into())),
        (packed(&[("a", ""), ("a/b", "")]), BadZip::Twice("a".into())),
        (packed(&many), BadZip::TooMany),
        // The sizes in the list decide, before anything is inflated.
        (patched(packed(&many[..17]), 24, &2_000_000u32.to_le_bytes()), BadZip::TooLarge),
        (patched(one(), 24, &10u32.to_le_bytes()), BadZip::Damaged("a".into())),
        (patched(one(), 16, b"crc!"), BadZip::Damaged("a".into())),
        (patched(one(), 8, &[1]), BadZip::Unsupported("a".into())),
        (patched(one(), 10, &[12]), BadZip::Unsupported("a".into())),
    ];
    for (bytes, refusal) in cases {
        assert_eq!(unzip(&bytes), Err(refusal));
    }
}

#[test]
fn nothing_of_a_project_is_markup_in_its_single_page() {
    let markup = "</title></script><!--<img src=x>";
    let folder = Folder::of(&files(&[("index.html", markup), ("a.js", markup)]), "").unwrap();
    let page = single_page(markup, &folder).unwrap();
    let counts =
        ["</title>", "</script>", "<img", "default-src 'none'"].map(|it| page.matches(it).count());
    assert_eq!(counts, [1, 2, 0, 1]);
}

#[test]
fn templates_are_three_short_files_that_lack_nothing() {
    assert!(TEMPLATES[0].files().is_empty());
    for template in &TEMPLATES[1..] {
        let files = template.files();
        let bundle = Bundle::of(&Folder::of(&files, "").unwrap());
        assert_eq!(bundle.files["index.html"].needs, ["style.css", "app.js"]);
        assert!(bundle.files.values().all(|file| file.problems.is_empty()));
        assert!(files.values().all(|text| text.iter().filter(|byte| **byte == b'\n').count() < 50));
    }
}
