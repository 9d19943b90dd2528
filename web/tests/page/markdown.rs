use pooled_web::markdown::{Block, Growing, Patch, highlighted, html};

const LINK: &str = r#"<a target="_blank" rel="noopener noreferrer" href="#;

/// A block of code is expected as `[LANGUAGE|CODE]`.
#[track_caller]
fn check(markdown: &str, expected: &str) {
    let shorter = [
        ("\n", ""),
        (LINK, "<a "),
        (r#"<div class="fence"><p><span>"#, "["),
        (r#"</span><button type="button" class="quiet copy-code">Copy</button></p>"#, "|"),
        (r#"<pre tabindex="0"><code><span>"#, ""),
        ("</span></code></pre></div>", "]"),
    ];
    let html = shorter.iter().fold(html(markdown), |html, (long, short)| html.replace(long, short));
    assert_eq!(html, expected, "from {markdown:?}");
}

#[test]
fn ordinary_markdown_is_drawn() {
    check("**a** `b` ~~c~~", "<p><strong>a</strong> <code>b</code> <del>c</del></p>");
    check("- a\n- b", "<ul><li>a</li><li>b</li></ul>");
    check("roses\r\nviolets", "<p>roses<br />violets</p>");
    check("# a\n##### b", "<h3>a</h3><h6>b</h6>");
    check("```text\nif a < b", "[text|if a &lt; b]");
    check("2. a\n   ```c\n   b", r#"<ol start="2"><li>a[c|b]</li></ol>"#);
}

#[test]
fn raw_html_shows_as_text() {
    check("a <b onclick=x>b</b>", "<p>a &lt;b onclick=x&gt;b&lt;/b&gt;</p>");
    check("<script>x()</script>", "[|&lt;script&gt;x()&lt;/script&gt;]");
    check("<!-- a -->", "[|&lt;!-- a --&gt;]");
    check("`<a href=x>`", "<p><code>&lt;a href=x&gt;</code></p>");
    check("```a\tproblem\nb\n```", "[a|b]");
}

#[test]
fn links_lead_only_to_the_web_and_to_mail() {
    check("[a](https://a.example)", r#"<p><a "https://a.example">a</a></p>"#);
    check("[a](HTTP://a.example)", r#"<p><a "HTTP://a.example">a</a></p>"#);
    check("<a@b.example>", r#"<p><a "mailto:a@b.example">a@b.example</a></p>"#);
    let refused = [
        "javascript:x()",
        "JavaScript:x()",
        "&#106;avascript:x()",
        "< javascript:x()>",
        "data:text/html,x",
        "//a.example",
        "/room",
        "http:/room",
        "#host=x",
        "é€€€",
        "",
    ];
    for url in refused {
        check(&format!("[a]({url})"), "<p>a</p>");
    }
    check("[a]\n\n[a]: javascript:x()", "<p>a</p>");
    check("<javascript:x()>", "<p>javascript:x()</p>");
}

#[test]
fn a_link_cannot_leave_its_attribute() {
    check(
        r#"[a](https://a.example/"x '"><b')"#,
        r#"<p><a "https://a.example/%22x" title="&quot;&gt;&lt;b">a</a></p>"#,
    );
}

#[test]
fn an_image_is_a_link_and_never_loads() {
    check("![a](https://a.example/a.png)", r#"<p><a "https://a.example/a.png">a</a></p>"#);
    check("![](https://a.example)", r#"<p><a "https://a.example">https://a.example</a></p>"#);
    check("![a](data:image/png;base64,AA)", "<p>a</p>");
    check(
        "[![a](https://a.example) b](https://b.example)",
        r#"<p><a "https://b.example">a b</a></p>"#,
    );
}

#[test]
fn a_table_is_aligned_without_style_attributes() {
    check(
        "|a|\n|-:|\n|1|",
        r#"<table tabindex="0"><thead><tr><th class="right">a</th></tr></thead><tbody><tr><td class="right">1</td></tr></tbody></table>"#,
    );
}

#[test]
fn a_fences_language_stays_text() {
    check("```\"><img/src=x>&lt;\nb\n```", "[\"&gt;&lt;img/src=x&gt;&lt;|b]");
    check(&format!("```{}\nb", "é".repeat(99)), &format!("[{}|b]", "é".repeat(24)));
}

#[test]
fn code_is_coloured_by_its_language_and_keeps_its_text() {
    let cases = [
        (
            "Rust",
            "fn a<'b>(c: &'b u8) { d('e', 1) } // \"f",
            "key:fn name:d string:'e' number:1 comment:// \"f",
        ),
        ("py", "if x.in: \"a\\\"#\" # it's", "key:if string:\"a\\\"#\" comment:# it's"),
        (
            "js",
            "/* <a> */ let u = `é${b}` + 'open",
            "comment:/* &lt;a&gt; */ key:let string:`é${b}`",
        ),
        ("sh", "echo $# ${#a} # b", "comment:# b"),
        ("sql", "Select 1 -- a", "key:Select number:1 comment:-- a"),
        ("html", "<a b='c'>it's, isn't</a>", "key:a name:b string:'c' key:a"),
        ("yaml", "a: true", "name:a key:true"),
        ("diff", "+a\n b\n\n-c", "string:+a key:-c"),
        ("klingon", "if 1", ""),
    ];
    for (language, code, expected) in cases {
        let html = highlighted(code, language);
        let spans = html.split("<span class=\"hl-").skip(1);
        let spans = spans.map(|it| it.split("</span>").next().unwrap().replacen("\">", ":", 1));
        assert_eq!(Vec::from_iter(spans).join(" "), expected);
        for cut in code.char_indices().map(|(at, _)| &code[..at]).chain([code]) {
            let html = highlighted(cut, language);
            let text: String = html.split(['<', '>']).step_by(2).collect();
            assert_eq!(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"), cut);
        }
    }
}

/// Does to `screen` what the page does to its elements, and gives the bytes that that draws.
fn patch(screen: &mut Vec<Block>, patch: Patch) -> usize {
    let drawn =
        patch.parts.concat().len() + patch.blocks.iter().map(|it| it.html().len()).sum::<usize>();
    screen.truncate(screen.len() - patch.drop_blocks);
    if let Some(last) = screen.last_mut() {
        last.parts.truncate(last.parts.len() - patch.drop_parts);
        last.parts.extend(patch.parts);
    }
    screen.extend(patch.blocks);
    drawn
}

#[test]
fn a_growing_answer_is_at_every_length_what_it_would_be_whole() {
    let answer = "Día\n\n---\n\n> [a](javascript:x) <img src=x>\nb\n\n1. a\n\n2. b\n   ```js\n   c\n\n   ```\n\n\
        text\n#no\n|a|\n|-|\n|1|\n\n    indented\n\n    more\n\ntitle\n===\n\n```\n\n- x\n\n```\n<div>\n\n\
        - a\r\n- b\r\n\r\n![b](https://a.example)\n\nend\n";
    for step in [1, 3, 17] {
        let (mut growing, mut screen) = (Growing::default(), Vec::new());
        for (length, _) in answer.char_indices().step_by(step) {
            patch(&mut screen, growing.grow(&answer[..length], false));
            let shown: String = screen.iter().map(Block::html).collect();
            assert_eq!(shown, html(&answer[..length]), "from {:?}", &answer[..length]);
            assert!(!shown.contains("<img") && !shown.contains("\"javascript"));
        }
    }
}

#[test]
fn no_mix_of_line_endings_draws_a_block_twice() {
    let pieces = ["a", "\r", "\n", "\n\n", "- ", "```", "    "];
    for number in 0..pieces.len().pow(6) {
        let (mut growing, mut screen, mut text) = (Growing::default(), Vec::new(), String::new());
        let chosen = (0..6).map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]);
        for piece in chosen.chain(["\n\n", "end"]) {
            text.push_str(piece);
            patch(&mut screen, growing.grow(&text, false));
        }
        assert_eq!(String::from_iter(screen.iter().map(Block::html)), html(&text), "from {text:?}");
    }
}

#[test]
fn a_link_finds_a_definition_that_comes_much_later() {
    let answer = "[a]\n\nb\n\nc\n\nd\n\n[a]: https://a.example";
    let (mut growing, mut screen) = (Growing::default(), Vec::new());
    for length in 0..=answer.len() {
        patch(&mut screen, growing.grow(&answer[..length], length == answer.len()));
    }
    assert!(screen.len() == 4 && screen[0].shell.contains(LINK), "{screen:?}");
}

#[test]
fn a_long_answer_redraws_only_its_end() {
    let long = [
        "Some prose.\n\n".repeat(200),
        "- An item\n".repeat(200),
        "```js\n".into(),
        "let a = 1;\n".repeat(200),
    ]
    .concat();
    let (mut growing, mut screen) = (Growing::default(), Vec::new());
    let steps =
        (0..long.len()).step_by(40).map(|at| patch(&mut screen, growing.grow(&long[..at], false)));
    let most = steps.max().unwrap();
    assert!(most < 3_000 && html(&long).len() > 20_000, "{most}");
}
