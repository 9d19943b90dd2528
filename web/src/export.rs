//! The chat as a Markdown file.

use pooled_protocol::chat::Transcript;

use crate::wording;

pub fn markdown(transcript: &Transcript) -> String {
    let mut file = String::from("# Pooled chat\n");
    for exchange in transcript.exchanges() {
        let mut add = |block: &str| {
            if !block.is_empty() {
                file.extend(["\n", block.trim_end(), "\n"]);
            }
        };
        add(&format!("## {}", literal(&exchange.asker_name)));
        add(&quoted(&exchange.question));
        if !exchange.reasoning.trim().is_empty() {
            add(&quoted(&format!("**Reasoning**\n\n{}", exchange.reasoning.trim())));
        }
        add(&closed(exchange.answer.trim_start_matches('\n').trim_end()));
        let unfinished = (Some("The answer was still being written."), None);
        let (note, failure) = exchange.conclusion.as_ref().map_or(unfinished, wording::conclusion);
        if let Some(note) = note.or(failure.as_ref().map(|failure| failure.message.as_str())) {
            add(&format!("*{}*", note.trim()));
        }
    }
    file
}

/// So that a name is no markup.
fn literal(name: &str) -> String {
    let mut literal = String::new();
    for char in name.chars() {
        literal.extend("\\`*_[]<>#&~".contains(char).then_some('\\'));
        literal.push(char);
    }
    literal
}

fn quoted(text: &str) -> String {
    text.lines()
        .map(|line| if line.is_empty() { ">\n".into() } else { format!("> {line}\n") })
        .collect()
}

/// An answer that was cut off inside a fence would swallow the rest of the file.
fn closed(answer: &str) -> String {
    let mut open: Option<&str> = None;
    for line in answer.lines() {
        let mark = if line.starts_with('`') { '`' } else { '~' };
        let (fence, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match open {
            None if fence.len() >= 3 && !info.contains('`') => open = Some(fence),
            Some(opening) if fence.starts_with(opening) && info.trim().is_empty() => open = None,
            _ => {}
        }
    }
    format!("{answer}{}", open.map(|fence| format!("\n{fence}")).unwrap_or_default())
}
