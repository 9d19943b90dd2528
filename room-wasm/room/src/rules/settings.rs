//! The host's settings, and what follows at once from a change.

use pooled_protocol::limits::{MAX_ANSWER_TOKENS, MAX_STYLE_CHARS};
use pooled_protocol::problem::Problem;
use pooled_protocol::settings::{Settings, Style};

use super::{Room, bad_request};

impl Room {
    pub(super) fn configure(&mut self, settings: Settings) -> Result<(), Problem> {
        check(&settings)?;
        let before = std::mem::replace(&mut self.settings, settings);
        if self.settings.audience != before.audience {
            let links = Vec::from_iter(self.screens().map(|(link, _)| link));
            links.into_iter().for_each(|link| self.replay_chat(link));
        }
        if !self.settings.api_clients {
            self.turn_bridges_away();
        }
        self.changed = true;
        Ok(())
    }
}

fn check(settings: &Settings) -> Result<(), Problem> {
    if settings.answer_tokens.is_some_and(|tokens| !(1..=MAX_ANSWER_TOKENS).contains(&tokens)) {
        let message =
            format!("An answer's length is from 1 to {MAX_ANSWER_TOKENS} tokens, or uncapped.");
        return Err(bad_request(message));
    }
    match &settings.style {
        Style::Typed(prompt) if prompt.chars().count() > MAX_STYLE_CHARS => Err(bad_request(
            format!("A system prompt has at most {MAX_STYLE_CHARS} characters: shorten it."),
        )),
        _ => Ok(()),
    }
}
