//! Who is here. A member is a device's key, and may have several links, such as two tabs.

use pooled_protocol::chat::ExchangeId;
use pooled_protocol::frame::{Introduction, Kind};
use pooled_protocol::invite::{HostSecret, InviteSecret, PublicKey};
use pooled_protocol::limits::MAX_NAME_CHARS;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::Problem;
use pooled_protocol::saved::{Admission, Charter};
use pooled_protocol::sharing::Showcase;
use pooled_protocol::view::{MemberId, Role};

use super::sharing::Inbox;

/// Beyond so many, the key that was admitted first and is not here must ask again.
const MAX_KNOWN: usize = 1_000;

pub struct Roster {
    /// Those present, in the order that they came.
    members: Vec<Member>,
    /// So that a device returns unasked and as the same member.
    known: Vec<Admission>,
    pub barred: Vec<PublicKey>,
    pub last_admitted: MemberId,
    last_id: MemberId,
}

pub struct Member {
    pub id: MemberId,
    pub key: PublicKey,
    pub name: String,
    pub kind: Kind,
    /// `None` in the lobby.
    pub role: Option<Role>,
    pub links: Vec<LinkId>,
    /// Of the invite that it last came with.
    pub secret: InviteSecret,
    pub pledge: Option<u64>,
    /// The oldest exchange that it is sent.
    pub since: ExchangeId,
    pub requests: u32,
    pub showcase: Option<(LinkId, Showcase)>,
    pub inbox: Inbox,
}

impl Roster {
    pub fn new(secret: &HostSecret) -> Self {
        let own = [
            (secret.owner_key(), MemberId::HOST, Role::Host),
            (secret.bridge_key(), MemberId::OWN_BRIDGE, Role::Bridge),
        ];
        let known = own.map(|(key, member, role)| Admission {
            key: key.public(),
            member,
            role,
            since: ExchangeId(0),
            may_lend: None,
        });
        let (members, barred) = Default::default();
        Self {
            members,
            known: known.into(),
            barred,
            last_admitted: MemberId::OWN_BRIDGE,
            last_id: MemberId::OWN_BRIDGE,
        }
    }

    pub fn restore(&mut self, charter: &Charter, last_id: MemberId) {
        self.known.extend(charter.admitted.iter().cloned());
        self.barred.clone_from(&charter.barred);
        self.last_id = self.last_id.max(last_id);
        self.last_admitted = self.last_id;
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn lobby(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role.is_none())
    }

    pub fn admitted_links(&self) -> impl Iterator<Item = (LinkId, &Member)> {
        let admitted = self.members.iter().filter(|member| member.role.is_some());
        admitted.flat_map(|member| member.links.iter().map(move |&link| (link, member)))
    }

    /// But for the two keys that the host's secret gives.
    pub fn admissions(&self) -> impl Iterator<Item = &Admission> {
        self.known.iter().filter(|admission| admission.member > MemberId::OWN_BRIDGE)
    }

    pub fn admission(&self, key: &PublicKey) -> Option<&Admission> {
        self.known.iter().find(|admission| admission.key == *key)
    }

    pub fn get(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn get_mut(&mut self, id: MemberId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == id)
    }

    pub fn on_link(&self, link: LinkId) -> Option<&Member> {
        self.members.iter().find(|member| member.links.contains(&link))
    }

    pub fn on_link_mut(&mut self, link: LinkId) -> Option<&mut Member> {
        self.get_mut(self.on_link(link)?.id)
    }

    pub fn add(
        &mut self,
        link: LinkId,
        (key, secret): (PublicKey, InviteSecret),
        introduction: &Introduction,
    ) -> &Member {
        let index = self.members.iter().position(|member| member.key == key).unwrap_or_else(|| {
            self.last_id.0 += 1;
            let known = self.admission(&key);
            self.members.push(Member {
                id: known.map_or(self.last_id, |known| known.member),
                key,
                name: self.unique_name(&introduction.name),
                kind: introduction.kind,
                role: known.map(|known| known.role),
                links: Vec::new(),
                secret,
                pledge: None,
                since: known.map_or(ExchangeId(0), |known| known.since),
                requests: 0,
                showcase: None,
                inbox: Inbox::default(),
            });
            self.members.len() - 1
        });
        let member = &mut self.members[index];
        member.links.push(link);
        (member.secret, member.pledge) = (secret, introduction.pledge.or(member.pledge));
        member
    }

    /// Gives a newcomer the role of its kind.
    pub fn admit(&mut self, id: MemberId, since: ExchangeId) -> Option<(Role, Vec<LinkId>)> {
        let member = self.get_mut(id).filter(|member| member.role.is_none())?;
        let role = role_of(member.kind);
        (member.role, member.since) = (Some(role), since);
        let (key, links) = (member.key, member.links.clone());
        self.known.push(Admission { key, member: id, role, since, may_lend: None });
        self.last_admitted = self.last_admitted.max(id);
        if self.known.len() > MAX_KNOWN {
            let absent = self.admissions().map(|it| it.member).find(|&id| self.get(id).is_none());
            self.known.retain(|admission| Some(admission.member) != absent);
        }
        Some((role, links))
    }

    /// Whether it was a guest's to bar.
    pub fn bar(&mut self, id: MemberId) -> bool {
        let admitted = self.admissions().find(|it| it.member == id).map(|it| it.key);
        let Some(key) = admitted.or(self.lobby().find(|it| it.id == id).map(|it| it.key)) else {
            return false;
        };
        self.known.retain(|admission| admission.key != key);
        self.barred.push(key);
        true
    }

    /// The link's member, if that was its last link.
    pub fn remove(&mut self, link: LinkId) -> Option<Member> {
        self.members.iter_mut().for_each(|member| member.links.retain(|&other| other != link));
        self.members.extract_if(.., |member| member.links.is_empty()).next()
    }

    fn unique_name(&self, wish: &str) -> String {
        let wish = Some(label(wish)).filter(|name| !name.is_empty()).unwrap_or("Guest".into());
        let numbered = (2..).map(|number| format!("{wish} {number}"));
        let is_free = |name: &String| self.members.iter().all(|member| member.name != *name);
        [wish.clone()].into_iter().chain(numbered).find(is_free).expect("numbers do not run out")
    }
}

impl Member {
    /// Shown to newcomer and host, so that the host can tell two of one name apart.
    pub fn digits(&self) -> u32 {
        let [a, b, c, d, ..] = self.key.0;
        u32::from_le_bytes([a, b, c, d]) % 1_000_000
    }
}

pub fn role_of(kind: Kind) -> Role {
    match kind {
        Kind::Person => Role::Member,
        Kind::Bridge => Role::Bridge,
    }
}

/// A peer's text made fit for one line of a screen or a terminal.
pub fn label(text: &str) -> String {
    one_line(text, MAX_NAME_CHARS)
}

/// The same for a peer's account of a fault.
pub fn reported(problem: &Problem) -> Problem {
    Problem::new(problem.code, one_line(&problem.message, 8 * MAX_NAME_CHARS))
}

fn one_line(text: &str, most_chars: usize) -> String {
    let turns_text_round = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let visible = text.trim().chars().filter(|&c| !c.is_control() && !turns_text_round(c));
    visible.take(most_chars).collect::<String>().trim().into()
}
