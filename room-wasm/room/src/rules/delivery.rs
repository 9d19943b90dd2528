//! A running turn's events, on their way to its asker and to the screens that show it.

use pooled_protocol::Millis;
use pooled_protocol::chat::{ChatUpdate, Conclusion, ExchangeId};
use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::limits::API_EXCERPT_CHARS;
use pooled_protocol::view::TurnId;

use super::Room;
use super::queue::{Running, Shown};

/// The most of an answer that a reload loses.
const SAVE_EVERY: Millis = 1_000;
const SHOW_API_EVERY: Millis = 500;

impl Room {
    pub(super) fn deliver(&mut self, turn: TurnId, event: Event) {
        let now = self.now;
        let Some(running) = self.queue.running_mut(turn) else { return };
        let (link, request) = (running.turn.link, running.turn.request);
        let conclusion = conclusion(running, &event);
        match &mut running.shown {
            &mut Shown::Chat(id) => {
                let must_save = conclusion.is_some() || running.next_copy.is_due(now, SAVE_EVERY);
                if event == Event::Started {
                    return self.reply(link, request, event);
                }
                if let Some(update) = chat_update(id, event, conclusion) {
                    self.update_chat(id, &update);
                }
                if must_save {
                    self.save_exchange(id);
                }
            }
            Shown::Api(view) => {
                view.text.iter_mut().for_each(|text| transcribe(&mut text.answer, &event));
                view.conclusion = conclusion;
                let is_news =
                    view.conclusion.is_some() || running.next_copy.is_due(now, SHOW_API_EVERY);
                let news = is_news.then(|| {
                    view.text.iter_mut().for_each(|text| keep_end(&mut text.answer));
                    view.clone()
                });
                self.reply(link, request, event);
                news.into_iter().for_each(|view| self.show_api_request(&view));
            }
            Shown::Nowhere => self.reply(link, request, event),
        }
    }
}

fn conclusion(running: &Running, event: &Event) -> Option<Conclusion> {
    match event {
        &Event::Done(usage) => {
            let ending = running.ending.clone().unwrap_or(Ending::EndOfTurn);
            Some(Conclusion::Answered { ending, usage })
        }
        Event::Failed(problem) => Some(Conclusion::Failed(problem.clone())),
        _ => None,
    }
}

fn chat_update(id: ExchangeId, event: Event, conclusion: Option<Conclusion>) -> Option<ChatUpdate> {
    match event {
        Event::Piece { piece: Piece::Reasoning(text), .. } => Some(ChatUpdate::Reasoning(id, text)),
        Event::Piece { piece: Piece::Text { text, .. }, .. } => Some(ChatUpdate::Text(id, text)),
        _ => conclusion.map(|conclusion| ChatUpdate::Ended(id, conclusion)),
    }
}

fn transcribe(answer: &mut String, event: &Event) {
    match event {
        Event::Piece { choice: 0, piece: Piece::Text { text, .. } } => answer.push_str(text),
        Event::Piece { choice: 0, piece: Piece::CallStart { name } } => {
            answer.extend(["[", name, "]"]);
        }
        _ => {}
    }
}

fn keep_end(text: &mut String) {
    let start = text.char_indices().nth_back(API_EXCERPT_CHARS - 1).map_or(0, |(at, _)| at);
    text.drain(..start);
}
