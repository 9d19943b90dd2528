//! A style sheet's `url()`, `@import` and `image-set()`.

use std::ops::Range;

use cssparser::{ParseError, Parser, Token};

use super::source::{Source, scheme};

pub fn rewrite(source: &mut Source) {
    let mut found = Vec::new();
    find(&mut Parser::new(source.text), false, &mut found);
    for (range, reference) in found {
        let written = &source.text[range.clone()];
        source.cut(range);
        let is_own = reference.starts_with('#') || scheme(&reference) == Some("data");
        if is_own || reference.is_empty() {
            source.write(written);
        } else {
            source.write("url(\"");
            source.write_reference(&reference);
            source.write("\")");
        }
    }
}

/// The parser bounds the depth.
fn find(parser: &mut Parser, strings_refer: bool, found: &mut Vec<(Range<usize>, String)>) {
    let mut after_import = false;
    loop {
        parser.skip_whitespace();
        let start = parser.position().byte_index();
        let Ok(token) = parser.next().cloned() else { return };
        let reference = match &token {
            Token::UnquotedUrl(url) => Some(url.to_string()),
            Token::QuotedString(url) if strings_refer || after_import => Some(url.to_string()),
            Token::Function(name) if name.eq_ignore_ascii_case("url") => {
                let url = parser.parse_nested_block(|inner| Ok(inner.expect_string()?.to_string()));
                url.map_err(|_: ParseError<()>| ()).ok()
            }
            Token::AtKeyword(name) if name.eq_ignore_ascii_case("namespace") => {
                while parser.next().is_ok_and(|token| *token != Token::Semicolon) {}
                None
            }
            Token::Function(_) | Token::CurlyBracketBlock | Token::ParenthesisBlock => {
                let is_set = matches!(&token, Token::Function(name) if name.ends_with("image-set"));
                _ = parser.parse_nested_block(|inner| {
                    find(inner, is_set, found);
                    Ok::<_, ParseError<()>>(())
                });
                None
            }
            _ => None,
        };
        found.extend(reference.map(|url| (start..parser.position().byte_index(), url)));
        after_import =
            matches!(token, Token::AtKeyword(name) if name.eq_ignore_ascii_case("import"));
    }
}
