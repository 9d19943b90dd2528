//! Keeps the exchanges on screen like the chat, in slices of time too short to be felt.
//!
//! A chat of any length costs one row's work for each piece of text. A whole history is drawn from
//! its end upwards. Timers set the pace, since a hidden tab has no frames.

use std::time::Duration;

use leptos::prelude::*;
use pooled_protocol::Millis;
use pooled_protocol::chat::{ChatUpdate, Exchange, ExchangeId};
use pooled_protocol::link::{BrowserNetwork, Network};
use pooled_protocol::settings::Audience;
use web_sys::Element;

use super::Room;
use super::row::Row;
use crate::chat::Marks;

/// The longest that rows are drawn in one go.
const SLICE: Millis = 8;
/// Between two drawings of a growing answer: the eye gains nothing from more.
const PAUSE: Millis = 30;
/// And at least so many times the last one's length, since the model may need this processor.
const REST: Millis = 10;
/// Rows in one element. The browser passes over such a sheaf at once while it is out of view.
const SHEAF_ROWS: u32 = 32;

struct Log {
    element: Element,
    /// In the order of their ids, as is `due`.
    rows: Vec<Row>,
    due: Vec<ExchangeId>,
    marks: Marks,
    /// Whether an exchange has gone.
    must_prune: bool,
    is_scheduled: bool,
    pause: Millis,
}

type Handle = StoredValue<Log, LocalStorage>;

pub fn draw_into(room: Room, element: Element) {
    let due = room.chat.read_untracked().exchanges().iter().map(|it| it.id).collect();
    let (rows, marks, must_prune, is_scheduled, pause) = Default::default();
    let log =
        StoredValue::new_local(Log { element, rows, due, marks, must_prune, is_scheduled, pause });
    room.tap_chat(Box::new(move |update| change(room, log, &|log| log.note(update))));
    let marks = Memo::new(move |_| {
        let session = room.session.read();
        let today = session.room.as_ref().map_or(Audience::Everyone, |room| room.settings.audience);
        let mut marks = Marks::of(&room.chat.read(), session.you(), today);
        marks.open.take_if(|id| room.draft.read().is_reopening(*id));
        marks
    });
    Effect::new(move || change(room, log, &|log| log.mark(marks.get())));
}

fn change(room: Room, handle: Handle, change: &dyn Fn(&mut Log)) {
    let Some(mut log) = handle.try_write_value() else { return };
    change(&mut log);
    if (log.must_prune || !log.due.is_empty()) && !std::mem::replace(&mut log.is_scheduled, true) {
        let draw = move || self::change(room, handle, &|log| log.draw(room));
        set_timeout(draw, Duration::from_millis(log.pause));
    }
}

impl Log {
    fn note(&mut self, update: &ChatUpdate) {
        match update {
            ChatUpdate::Cleared | ChatUpdate::Forgotten(_) => self.must_prune = true,
            ChatUpdate::Exchange(exchange) => {
                if let Ok(place) = self.place(exchange.id) {
                    self.rows[place].is_outdated = true;
                }
                self.make_due(exchange.id);
            }
            ChatUpdate::Reasoning(id, _) | ChatUpdate::Text(id, _) | ChatUpdate::Ended(id, _) => {
                self.make_due(*id);
            }
        }
    }

    fn mark(&mut self, marks: Marks) {
        let old = std::mem::replace(&mut self.marks, marks.clone());
        old.exchanges().chain(marks.exchanges()).for_each(|id| self.make_due(id));
    }

    fn make_due(&mut self, id: ExchangeId) {
        if let Err(place) = self.due.binary_search(&id) {
            self.due.insert(place, id);
        }
    }

    fn draw(&mut self, room: Room) {
        let (start, chat) = (BrowserNetwork.now(), room.chat.read_untracked());
        let spent = || BrowserNetwork.now() - start;
        if std::mem::take(&mut self.must_prune) {
            self.rows.retain(|row| chat.get(row.id).is_some());
        }
        while spent() < SLICE
            && let Some(id) = self.due.pop()
        {
            chat.get(id).into_iter().for_each(|exchange| self.draw_row(exchange));
        }
        let is_behind = !self.due.is_empty();
        // A screen reader would read out the whole history.
        _ = self.element.set_attribute("aria-busy", if is_behind { "true" } else { "false" });
        self.pause = if is_behind { 0 } else { PAUSE.max(spent() * REST) };
        self.is_scheduled = false;
    }

    fn draw_row(&mut self, exchange: &Exchange) {
        let (Ok(place) | Err(place)) = self.place(exchange.id);
        if self.rows.get(place).is_some_and(|row| row.id == exchange.id && row.is_outdated) {
            self.rows.remove(place);
        }
        if self.rows.get(place).is_none_or(|row| row.id != exchange.id) {
            let row = Row::new(exchange);
            self.put_on_screen(&row.article, place);
            self.rows.insert(place, row);
        }
        self.rows[place].update(exchange, &self.marks);
    }

    /// Before the row that is at `place` now.
    fn put_on_screen(&self, article: &Element, place: usize) {
        let sheaf_at = |place: usize| self.rows.get(place)?.article.parent_element();
        let (before, after) = (place.checked_sub(1).and_then(sheaf_at), sheaf_at(place));
        let has_room = |sheaf: &Element| sheaf.child_element_count() < SHEAF_ROWS;
        _ = match (before, after) {
            (before, Some(after)) if has_room(&after) || before.as_ref() == Some(&after) => {
                self.rows[place].article.before_with_node_1(article)
            }
            (Some(before), _) if has_room(&before) => before.append_with_node_1(article),
            (_, after) => {
                let sheaf = document().create_element("div").expect("the tag is valid");
                _ = self.element.insert_before(&sheaf, after.as_deref());
                sheaf.append_with_node_1(article)
            }
        };
    }

    fn place(&self, id: ExchangeId) -> Result<usize, usize> {
        self.rows.binary_search_by_key(&id, |row| row.id)
    }
}
