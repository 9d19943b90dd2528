use pooled_web::markdown::blocks;

const LINK: &str = r#"<a target="_blank" rel="noopener noreferrer" href="#;

#[track_caller]
fn check(markdown: &str, expected: &str) {
    let html = blocks(markdown).concat().replace('\n', "").replace(LINK, "<a ");
    assert_eq!(html, expected, "from {markdown:?}");
}

#[test]
fn ordinary_markdown_is_drawn() {
    check("**a** `b` ~~c~~", "<p><strong>a</strong> <code>b</code> <del>c</del></p>");
    check("- a\n- b", "<ul><li>a</li><li>b</li></ul>");
    check("roses\r\nviolets", "<p>roses<br />violets</p>");
    check("# a\n##### b", "<h3>a</h3><h6>b</h6>");
    check("```rust\nif a < b", "<pre><code>if a &lt; b</code></pre>");
}

#[test]
fn raw_html_shows_as_text() {
    check("a <b onclick=x>b</b>", "<p>a &lt;b onclick=x&gt;b&lt;/b&gt;</p>");
    check("<script>x()</script>", "<pre><code>&lt;script&gt;x()&lt;/script&gt;</code></pre>");
    check("<!-- a -->", "<pre><code>&lt;!-- a --&gt;</code></pre>");
    check("`<a href=x>`", "<p><code>&lt;a href=x&gt;</code></p>");
    check("```a\tproblem\nb\n```", "<pre><code>b</code></pre>");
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
        r#"<table><thead><tr><th class="right">a</th></tr></thead><tbody><tr><td class="right">1</td></tr></tbody></table>"#,
    );
}

#[test]
fn a_growing_answer_is_safe_at_every_length_and_keeps_its_earlier_blocks() {
    let answer = "Día\n\n---\n\n> [a](javascript:x) <img src=x>\n\n![b](https://a.example)\n\nend";
    let whole = blocks(answer);
    assert_eq!(whole.len(), 5);
    for (length, _) in answer.char_indices().skip(1) {
        let partial = blocks(&answer[..length]);
        let settled = partial.len() - 1;
        assert_eq!(partial[..settled], whole[..settled]);
        assert!(!partial.concat().contains("<img") && !partial.concat().contains("\"javascript"));
    }
}
