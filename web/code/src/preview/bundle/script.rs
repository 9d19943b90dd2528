//! A script's imports. Its lines stay where they are, and a script that does not parse is left
//! for the browser to complain of, so this tells only code from comments, strings and patterns.

use std::collections::BTreeMap;
use std::ops::Range;

use super::quoted;
use super::source::{NOWHERE, Source, Target, scheme};
use crate::text;

/// After these a slash begins a pattern, though they are words.
const OPERATORS: [&str; 12] = [
    "return", "typeof", "case", "in", "of", "new", "void", "delete", "throw", "else", "yield",
    "await",
];

pub fn rewrite(source: &mut Source, aliases: &BTreeMap<String, String>) {
    let code = source.text;
    let mut before = ["", ""];
    for range in (Tokens { code, at: 0, last: "", braces: Vec::new() }) {
        let (token, rest) = (&code[range.clone()], &code[range.end..]);
        let specifier = token.strip_prefix(['"', '\'']).and_then(|it| it.strip_suffix(['"', '\'']));
        if let (Some(specifier), [first, "from" | "import"]) = (specifier, before)
            && first != "."
        {
            source.cut(range);
            let address = locate(source, specifier, aliases);
            source.write(&quoted(&address));
        } else if token == "import" && before[1] != "." {
            let own = quoted(&format!("{NOWHERE}{}", source.path));
            if rest.starts_with(".meta.url") {
                source.cut(range.start..range.end + ".meta.url".len());
                source.write(&own);
            } else if is_call(rest) {
                source.cut(range);
                source.write(&format!("importerFor({own})"));
            }
        }
        before = [before[1], token];
    }
}

fn locate(source: &mut Source, specifier: &str, aliases: &BTreeMap<String, String>) -> String {
    let alias = aliases.iter().rev().find_map(|(name, address)| {
        let rest = specifier.strip_prefix(name)?;
        (rest.is_empty() || name.ends_with('/')).then(|| format!("{address}{rest}"))
    });
    let specifier = alias.as_deref().unwrap_or(specifier);
    if !specifier.starts_with(['.', '/']) && scheme(specifier).is_none() {
        let name = text::start(specifier, 200);
        let remedy = "a preview has no packages, and a file's path starts with ./ or ../";
        source.report(&format!("\"{name}\" cannot be imported: {remedy}"));
        return NOWHERE.into();
    }
    match source.resolve(specifier) {
        Target::Itself => specifier.into(),
        Target::Nowhere => NOWHERE.into(),
        Target::File(path) => {
            source.need(&path);
            format!("{NOWHERE}{path}")
        }
    }
}

/// And not a method that is named `import`, whose parameters a brace follows.
fn is_call(rest: &str) -> bool {
    let Some(arguments) = rest.trim_start().strip_prefix('(') else { return false };
    let after = arguments.trim_start_matches(|c| !"()".contains(c)).strip_prefix(')');
    !after.is_some_and(|after| after.trim_start_matches(' ').starts_with('{'))
}

struct Tokens<'a> {
    code: &'a str,
    at: usize,
    last: &'a str,
    /// For each open brace, whether it is a template's `${`.
    braces: Vec<bool>,
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let rest = skip_blanks(&self.code[self.at..]);
        let start = self.code.len() - rest.len();
        let length = match rest.chars().next()? {
            '"' | '\'' => literal(rest),
            '/' if self.expects_value() => literal(rest),
            '`' => self.template(rest),
            '}' if self.braces.pop() == Some(true) => self.template(rest),
            '{' => {
                self.braces.push(false);
                1
            }
            first if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ if rest.starts_with("...") => 3,
            _ if rest.starts_with("++") || rest.starts_with("--") => 2,
            first => first.len_utf8(),
        };
        (self.at, self.last) = (start + length, &rest[..length]);
        Some(start..self.at)
    }
}

impl Tokens<'_> {
    fn expects_value(&self) -> bool {
        let ends_value = self.last.ends_with(|c| is_word(c) || ")]\"'`".contains(c));
        OPERATORS.contains(&self.last) || !(ends_value || matches!(self.last, "++" | "--"))
    }

    /// The length of a template's text, up to its end or its next expression.
    fn template(&mut self, rest: &str) -> usize {
        let mut bytes = rest.bytes().enumerate().skip(1);
        while let Some((index, byte)) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'`' => return index + 1,
                b'$' if rest[index..].starts_with("${") => {
                    self.braces.push(true);
                    return index + 2;
                }
                _ => {}
            }
        }
        rest.len()
    }
}

/// The length of a string or a pattern. One that is left open ends with its line.
fn literal(rest: &str) -> usize {
    let (quote, mut in_class) = (rest.as_bytes()[0], false);
    let mut bytes = rest.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.nth(rest[index..].starts_with("\\\r\n").into()),
            b'\n' => return index,
            b'[' | b']' if quote == b'/' => in_class = byte == b'[',
            _ if byte == quote && !in_class => return index + 1,
            _ => {}
        }
    }
    rest.len()
}

fn skip_blanks(mut code: &str) -> &str {
    loop {
        code = code.trim_start();
        let end = match code.get(..2) {
            Some("//") => "\n",
            Some("/*") => "*/",
            _ => return code,
        };
        code = code[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "_$#".contains(c)
}
