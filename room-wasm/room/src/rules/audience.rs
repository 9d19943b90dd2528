//! Who is sent which text: the chat's, and that of API requests. What is hidden is not sent.

use pooled_protocol::chat::{ChatUpdate, Conclusion, Exchange, ExchangeId, Thread};
use pooled_protocol::event::Ending;
use pooled_protocol::frame::ToMember;
use pooled_protocol::limits::{HISTORY_FOR_LATECOMERS, MAX_REPLAY_BYTES};
use pooled_protocol::link::LinkId;
use pooled_protocol::settings::Audience;
use pooled_protocol::view::{ApiRequestView, MemberId, Role};

use super::roster::Member;
use super::{Room, chat};

impl Room {
    /// The links that have a page or a terminal behind them, each with its member.
    pub(super) fn screens(&self) -> impl Iterator<Item = (LinkId, &Member)> {
        let is_screen = |(link, member): &(LinkId, &Member)| {
            member.role != Some(Role::Bridge) && !self.pool.lends(*link)
        };
        self.roster.admitted_links().filter(is_screen)
    }

    /// Whether `viewer` may read what `asker` has asked under `audience`.
    pub(super) fn may_read(&self, viewer: &Member, asker: MemberId, audience: Audience) -> bool {
        match (viewer.role, audience.max(self.settings.audience)) {
            (Some(Role::Host), _) | (Some(Role::Member), Audience::Everyone) => true,
            (Some(Role::Member), Audience::AskerAndHost) => viewer.id == asker,
            _ => false,
        }
    }

    pub(super) fn may_read_api(&self, viewer: &Member) -> bool {
        let is_open = self.settings.show_api_text && self.settings.audience == Audience::Everyone;
        viewer.role == Some(Role::Host) || (viewer.role == Some(Role::Member) && is_open)
    }

    /// Where the chat begins for someone who is admitted now.
    pub(super) fn latecomers_start(&self) -> ExchangeId {
        let recent = self.chat.transcript.thread(Thread::Shared).rev().take(HISTORY_FOR_LATECOMERS);
        recent.last().map_or(self.chat.next_id, |oldest| oldest.id)
    }

    pub(super) fn update_chat(&mut self, id: ExchangeId, update: &ChatUpdate) {
        self.chat.transcript.apply(update);
        let Some(exchange) = self.chat.transcript.get(id) else { return };
        let readers = self.screens().filter(|(_, member)| self.sees(member, exchange));
        for link in Vec::from_iter(readers.map(|(link, _)| link)) {
            self.send(link, ToMember::Chat(update.clone()));
        }
    }

    /// One thread, or all of it.
    pub(super) fn clear_chat(&mut self, thread: Option<Thread>) {
        let update = thread.map_or(ChatUpdate::Cleared, ChatUpdate::Forgotten);
        self.chat.transcript.apply(&update);
        let readers = self.screens().filter(|(_, member)| match thread {
            Some(Thread::Own(asker, audience)) => self.may_read(member, asker, audience),
            Some(Thread::Shared) | None => true,
        });
        for link in Vec::from_iter(readers.map(|(link, _)| link)) {
            self.send(link, ToMember::Chat(update.clone()));
        }
    }

    /// Replaces what `link` has of the chat.
    pub(super) fn replay_chat(&mut self, link: LinkId) {
        let Some((_, member)) = self.screens().find(|&(screen, _)| screen == link) else { return };
        let mut total = 0;
        let fits = |exchange: &&Exchange| {
            total += chat::bytes(exchange);
            link == LinkId::LOCAL || total <= MAX_REPLAY_BYTES
        };
        let seen = self.chat.transcript.exchanges().iter().filter(|it| self.sees(member, it));
        let newest_first = seen.rev().take_while(fits).cloned().map(Box::new);
        let updates = newest_first.map(ChatUpdate::Exchange).chain([ChatUpdate::Cleared]);
        for update in Vec::from_iter(updates).into_iter().rev() {
            self.send(link, ToMember::Chat(update));
        }
    }

    pub(super) fn show_api_request(&mut self, request: &ApiRequestView) {
        let readers = self.screens().map(|(link, member)| (link, self.may_read_api(member)));
        for (link, may_read) in Vec::from_iter(readers) {
            let view = if may_read { request.clone() } else { without_text(request) };
            self.send(link, ToMember::ApiRequest(Box::new(view)));
        }
    }

    fn sees(&self, member: &Member, exchange: &Exchange) -> bool {
        exchange.id >= member.since && self.may_read(member, exchange.asker, exchange.audience)
    }
}

/// A stop string is the request's text too, and a failure's message may quote some.
fn without_text(request: &ApiRequestView) -> ApiRequestView {
    let mut view = ApiRequestView { text: None, ..request.clone() };
    match &mut view.conclusion {
        Some(Conclusion::Answered { ending: Ending::Stop(text), .. }) => text.clear(),
        Some(Conclusion::Failed(problem)) => problem.message.clear(),
        _ => {}
    }
    view
}
