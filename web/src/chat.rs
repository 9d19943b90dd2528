//! The page's copy of the shared chat.

use std::ops::Range;

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ChatUpdate, Conclusion, Exchange};

/// Exchanges are numbered as they come. No number is used twice, so one can key a row on screen.
#[derive(Default)]
pub struct Chat {
    first: usize,
    exchanges: Vec<Exchange>,
}

/// What an update leaves to be drawn again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// An exchange has come, gone or ended.
    Shape,
    /// The last answer has grown.
    Text,
}

impl Chat {
    pub fn apply(&mut self, update: ChatUpdate) -> Change {
        match update {
            ChatUpdate::Cleared => {
                self.first += self.exchanges.len();
                self.exchanges.clear();
            }
            ChatUpdate::Exchange(exchange) => self.exchanges.push(exchange),
            ChatUpdate::Ended(_) => self.extend(&update),
            ChatUpdate::Reasoning(_) | ChatUpdate::Text(_) => {
                self.extend(&update);
                return Change::Text;
            }
        }
        Change::Shape
    }

    /// The link is over, so an answer under way will not go on.
    pub fn interrupt(&mut self) {
        if let Some(last) = self.exchanges.last_mut() {
            let message = "The link to the host broke during this answer.";
            last.conclusion
                .get_or_insert_with(|| Conclusion::Failed(Problem::new(Code::Stopped, message)));
        }
    }

    pub fn numbers(&self) -> Range<usize> {
        self.first..self.first + self.exchanges.len()
    }

    pub fn get(&self, number: usize) -> Option<&Exchange> {
        self.exchanges.get(number.checked_sub(self.first)?)
    }

    /// Whether this exchange can still change.
    pub fn is_streaming(&self, number: usize) -> bool {
        number + 1 == self.numbers().end
            && self.get(number).is_some_and(|exchange| exchange.conclusion.is_none())
    }

    fn extend(&mut self, update: &ChatUpdate) {
        if let Some(last) = self.exchanges.last_mut() {
            last.extend(update);
        }
    }
}
