//! Code mode between members: what they offer each other, and the posts that the room carries.

use pooled_protocol::Millis;
use pooled_protocol::frame::ToMember;
use pooled_protocol::limits::{MAX_CARDS, MAX_POST_BYTES, POST_BURST_BYTES, POST_BYTES_A_SECOND};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::sharing::{Card, PostedCard, Showcase};
use pooled_protocol::view::MemberId;

use super::roster::label;
use super::{Room, bad_request};

/// The posts that a member has been sent, as a bucket that drains with time.
#[derive(Default)]
pub struct Inbox {
    bytes: usize,
    at: Millis,
}

impl Room {
    pub(super) fn set_showcase(&mut self, link: LinkId, showcase: Option<Showcase>) {
        let member = self.roster.on_link_mut(link).expect("frames come from members");
        match showcase {
            Some(new) => {
                member.showcase = Some((link, Showcase { title: label(&new.title), ..new }))
            }
            // Another of its tabs may be the one that shows a project.
            None => _ = member.showcase.take_if(|(its_link, _)| *its_link == link),
        }
        self.changed = true;
    }

    pub(super) fn share(&mut self, from: MemberId, card: Card) {
        let from_name = self.roster.get(from).expect("frames come from members").name.clone();
        self.cards.retain(|posted| (posted.from, posted.card.revision) != (from, card.revision));
        self.cards.push(PostedCard {
            card: Card { title: label(&card.title), ..card },
            from,
            from_name,
        });
        self.cards.drain(..self.cards.len().saturating_sub(MAX_CARDS));
        self.changed = true;
    }

    pub(super) fn post(
        &mut self,
        from: MemberId,
        to: MemberId,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        if bytes.len() > MAX_POST_BYTES {
            return Err(bad_request(format!(
                "A post has at most {MAX_POST_BYTES} bytes: split it."
            )));
        }
        let links = self.screens().filter(|(_, member)| member.id == to).map(|(link, _)| link);
        let links = Vec::from_iter(links);
        let Some(receiver) = self.roster.get_mut(to) else { return Ok(()) };
        if !receiver.inbox.takes(self.now, bytes.len()) {
            let message = "That member has been sent too much at once: try again in a moment.";
            return Err(Problem::new(Code::MemberLimit, message));
        }
        links
            .into_iter()
            .for_each(|link| self.send(link, ToMember::Post { from, bytes: bytes.into() }));
        Ok(())
    }
}

impl Inbox {
    /// What a frame and its seal add to a post, generously.
    const WRAPPING: usize = 64;

    fn takes(&mut self, now: Millis, bytes: usize) -> bool {
        let drained = (now - self.at).saturating_mul(POST_BYTES_A_SECOND as u64) / 1_000;
        let left = (self.bytes as u64).saturating_sub(drained) as usize;
        let fits = left + bytes + Self::WRAPPING <= POST_BURST_BYTES;
        if fits {
            *self = Self { bytes: left + bytes + Self::WRAPPING, at: now };
        }
        fits
    }
}
