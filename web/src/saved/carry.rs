//! An earlier room's chat in today's, for a room whose secret is gone.

use pooled_protocol::chat::{Exchange, ExchangeId};
use pooled_protocol::limits::HISTORY_FOR_LATECOMERS;
use pooled_protocol::saved::{Charter, Save, SavedRoom};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::MemberId;

use super::is_gap;

/// What gives `today` the chat and the settings of `earlier`, ahead of its own exchanges. Nobody
/// is admitted by it, and nobody admitted today is barred. The earlier guests get ids that no key
/// has, so what was private to them is the host's alone.
pub fn carry(today: SavedRoom, earlier: SavedRoom) -> Vec<Save> {
    let SavedRoom { mut charter, exchanges: todays } = today;
    let guests = charter.last_member.0;
    let mut chat: Vec<_> = earlier.exchanges.into_iter().filter(|it| !is_gap(it)).collect();
    for exchange in chat.iter_mut().filter(|exchange| exchange.asker != MemberId::HOST) {
        exchange.asker.0 += guests;
    }

    let after = chat.last().map_or(0, |last| last.id.0 + 1);
    let later = |id: ExchangeId| ExchangeId(id.0 + after);
    let shared = chat.iter().filter(|exchange| exchange.audience == Audience::Everyone);
    let latecomers = shared.rev().take(HISTORY_FOR_LATECOMERS).last();
    let since = latecomers.map_or(ExchangeId(after), |oldest| oldest.id);
    let first_today = todays.first().map(|first| first.id);
    for admission in charter.admitted.iter_mut() {
        let has_seen_all = first_today.is_none_or(|first| admission.since <= first);
        admission.since = if has_seen_all { since } else { later(admission.since) };
    }
    let moved = Save::Remove(todays.iter().map(|exchange| exchange.id).collect());
    let shifted =
        |it: Exchange| Exchange { id: later(it.id), memory_from: later(it.memory_from), ..it };
    chat.extend(todays.into_iter().map(shifted));

    let mut barred = earlier.charter.barred;
    barred.retain(|key| charter.admitted.iter().all(|admission| admission.key != *key));
    let charter = Charter {
        settings: earlier.charter.settings,
        last_member: MemberId(guests + earlier.charter.last_member.0),
        barred: [charter.barred, barred].concat(),
        ..charter
    };
    let chat = chat.into_iter().map(|exchange| Save::Exchange(Box::new(exchange)));
    [moved, Save::Charter(Box::new(charter))].into_iter().chain(chat).collect()
}
