//! What the host's page stores, and the room that comes back from it.

use pooled_protocol::chat::{ChatUpdate, Conclusion, Exchange, ExchangeId};
use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::{Admission, Charter, Save, SavedRoom};
use pooled_protocol::view::TurnId;

use super::Room;
use super::queue::Queue;

impl Room {
    pub(super) fn restore(&mut self, SavedRoom { charter, exchanges }: SavedRoom) {
        // An id that a member's history begins at is spent, though its exchange may be gone.
        let starts = charter.admitted.iter().map(|admission| admission.since);
        let ends = exchanges.iter().map(|exchange| ExchangeId(exchange.id.0 + 1));
        self.chat.next_id = starts.chain(ends).fold(self.chat.next_id, Ord::max);
        self.queue = Queue::new(exchanges.iter().map(|it| it.turn).fold(TurnId(0), Ord::max));
        let askers = exchanges.iter().map(|exchange| exchange.asker);
        self.roster.restore(&charter, askers.fold(charter.last_member, Ord::max));
        for exchange in exchanges {
            let message = "The host's page was reloaded during this answer.";
            let cut = || Some(Conclusion::Failed(Problem::new(Code::Stopped, message)));
            let exchange = Exchange { conclusion: exchange.conclusion.or_else(cut), ..exchange };
            self.chat.transcript.apply(&ChatUpdate::Exchange(Box::new(exchange)));
        }
        for &Admission { member, may_lend, .. } in &charter.admitted {
            may_lend.into_iter().for_each(|may_lend| self.pool.recall_verdict(member, may_lend));
        }
        let Charter { invite, open_door, open_lending, settings, model, .. } = charter;
        (self.invite_secret, self.open_door, self.settings) = (invite, open_door, settings);
        (self.pool.open_lending, self.model.has_run) = (open_lending, model);
    }

    pub(super) fn save_charter(&mut self) {
        let with_verdict =
            |it: &Admission| Admission { may_lend: self.pool.verdict(it.member), ..*it };
        let charter = Charter {
            invite: self.invite_secret,
            open_door: self.open_door,
            open_lending: self.pool.open_lending,
            settings: self.settings.clone(),
            model: self.model.has_run.clone(),
            admitted: self.roster.admissions().map(with_verdict).collect(),
            barred: self.roster.barred.clone(),
            last_member: self.roster.last_admitted,
        };
        if self.saved_charter.as_ref() != Some(&charter)
            && self.save(Save::Charter(charter.clone().into()))
        {
            self.saved_charter = Some(charter);
        }
    }

    pub(super) fn save_exchange(&mut self, id: ExchangeId) {
        if let Some(exchange) = self.chat.transcript.get(id) {
            self.save(Save::Exchange(Box::new(exchange.clone())));
        }
    }

    pub(super) fn save_removal(&mut self, ids: Vec<ExchangeId>) {
        self.save(Save::Remove(ids));
    }

    /// The page joins once the room is claimed, so a second tab on the same room stores nothing.
    fn save(&mut self, save: Save) -> bool {
        let has_page = self.roster.on_link(LinkId::LOCAL).is_some();
        if has_page {
            self.send(LinkId::LOCAL, ToMember::Save(save));
        }
        has_page
    }
}
