//! Regular expressions for strings.

use llguidance::derivre::RegexBuilder;
use regex_syntax::hir::{Dot, Hir, HirKind, Look, Repetition};

/// Whether the library takes it as a `pattern`. A group named `stop` would be a look-ahead to it.
pub fn compiles(pattern: &str) -> bool {
    let pattern = llguidance::regex_to_lark(pattern, "dw");
    !pattern.contains("<stop>") && RegexBuilder::new().mk_regex_for_serach(&pattern).is_ok()
}

/// Matches the whole of each string in which `pattern` is found.
pub fn containing(pattern: &str) -> Option<String> {
    let hir = regex_syntax::parse(&llguidance::regex_to_lark(pattern, "dw")).ok()?;
    Some(pad(&hir, true, true).to_string())
}

/// Lets any text stand at the chosen ends, or removes the anchor there.
fn pad(hir: &Hir, start: bool, end: bool) -> Hir {
    let any = |wanted: bool| {
        let sub = Box::new(Hir::dot(Dot::AnyChar));
        Hir::repetition(Repetition { min: 0, max: (!wanted).then_some(0), greedy: true, sub })
    };
    match hir.kind() {
        HirKind::Capture(group) => pad(&group.sub, start, end),
        HirKind::Alternation(branches) => {
            Hir::alternation(branches.iter().map(|branch| pad(branch, start, end)).collect())
        }
        HirKind::Concat(parts) => {
            let last = parts.len() - 1;
            let padded = |(at, part)| pad(part, start && at == 0, end && at == last);
            Hir::concat(parts.iter().enumerate().map(padded).collect())
        }
        HirKind::Look(Look::Start) => any(end),
        HirKind::Look(Look::End) => any(start),
        _ => Hir::concat(vec![any(start), hir.clone(), any(end)]),
    }
}

/// The usual spellings of each `format` that the library knows. It offers its own patterns only
/// between quotes, and a string in XML has none.
pub fn format(name: &str) -> Option<String> {
    let day = r"(0[1-9]|1[0-2])-(0[1-9]|[12]\d)|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31";
    let date = format!(r"\d{{4}}-({day})");
    let clock = r"([01]\d|2[0-3]):[0-5]\d";
    let time = format!(r"{clock}:[0-5]\d(\.\d+)?(Z|[+-]{clock})");
    let label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
    let host = format!(r"{label}(\.{label})*");
    let byte = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
    let hex = "[0-9a-fA-F]";
    Some(match name {
        "date" => date,
        "time" => time,
        "date-time" => format!("{date}T{time}"),
        "duration" => {
            let hours = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)";
            format!(r"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({hours})?|{hours}|\d+W)")
        }
        "email" => format!(r"[\w%+'-]+(\.[\w%+'-]+)*@{host}"),
        "hostname" => host,
        "ipv4" => format!(r"({byte}\.){{3}}{byte}"),
        "ipv6" => {
            let groups = |most: usize| match most {
                0 => String::new(),
                _ => format!("({hex}{{1,4}}(:{hex}{{1,4}}){{0,{}}})?", most - 1),
            };
            let short = (0..8).map(|left| format!("|{}::{}", groups(left), groups(7 - left)));
            format!("({hex}{{1,4}}:){{7}}{hex}{{1,4}}{}", short.collect::<String>())
        }
        "uuid" => format!("{hex}{{8}}(-{hex}{{4}}){{3}}-{hex}{{12}}"),
        "uri" => {
            let text = format!(r"([\w.~!$&'()*+,;=:@/?-]|%{hex}{{2}})*");
            format!("[a-zA-Z][a-zA-Z0-9+.-]*:{text}(#{text})?")
        }
        _ => return None,
    })
}
