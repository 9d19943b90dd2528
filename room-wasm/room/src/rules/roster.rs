//! Who is here. A member is a device's key, and may have several links, such as two tabs.

use std::collections::BTreeMap;

use pooled_protocol::frame::{Introduction, Kind};
use pooled_protocol::invite::{HostSecret, PublicKey};
use pooled_protocol::limits::MAX_NAME_CHARS;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::{MemberId, Role};

pub struct Roster {
    /// Those present, in the order that they came.
    members: Vec<Member>,
    /// Every key ever admitted, so that a device returns unasked and as the same member.
    known: BTreeMap<PublicKey, (MemberId, Role)>,
    last_id: u32,
}

pub struct Member {
    pub id: MemberId,
    pub key: PublicKey,
    pub name: String,
    pub kind: Kind,
    /// `None` in the lobby.
    pub role: Option<Role>,
    pub links: Vec<LinkId>,
}

impl Roster {
    pub fn new(secret: &HostSecret) -> Self {
        let known = BTreeMap::from([
            (secret.owner_key().public(), (MemberId(0), Role::Host)),
            (secret.bridge_key().public(), (MemberId(1), Role::Bridge)),
        ]);
        Self { members: Vec::new(), known, last_id: 1 }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn lobby(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role.is_none())
    }

    /// The links of admitted members, each with its member's role.
    pub fn admitted_links(&self) -> Vec<(LinkId, Role)> {
        let links =
            |member: &Member| member.links.clone().into_iter().zip(member.role.into_iter().cycle());
        self.members.iter().flat_map(links).collect()
    }

    pub fn on_link(&self, link: LinkId) -> Option<&Member> {
        self.members.iter().find(|member| member.links.contains(&link))
    }

    pub fn knows(&self, key: &PublicKey) -> bool {
        self.known.contains_key(key)
    }

    pub fn add(&mut self, link: LinkId, key: PublicKey, introduction: &Introduction) -> &Member {
        let index = self.members.iter().position(|member| member.key == key).unwrap_or_else(|| {
            let known = self.known.get(&key).copied();
            self.last_id += 1;
            self.members.push(Member {
                id: known.map_or(MemberId(self.last_id), |(id, _)| id),
                key,
                name: self.unique_name(&introduction.name),
                kind: introduction.kind,
                role: known.map(|(_, role)| role),
                links: Vec::new(),
            });
            self.members.len() - 1
        });
        self.members[index].links.push(link);
        &self.members[index]
    }

    /// Gives a newcomer the role of its kind.
    pub fn admit(&mut self, id: MemberId) -> Option<(Role, Vec<LinkId>)> {
        let member = self.members.iter_mut().find(|m| m.id == id && m.role.is_none())?;
        let role = *member.role.insert(match member.kind {
            Kind::Person => Role::Member,
            Kind::Bridge => Role::Bridge,
        });
        self.known.insert(member.key, (id, role));
        Some((role, member.links.clone()))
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
