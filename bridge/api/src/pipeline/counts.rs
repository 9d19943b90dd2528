//! Under a policy, how many counts the room is given at once. It takes only so many from a bridge,
//! so one key's could crowd out every workspace's requests. The rest wait here, in order.

use super::open::Open;

const OF_A_KEY: usize = 2;
const OF_A_WORKSPACE: usize = 4;
/// Half of what a host takes. The rest is for admitted requests, which admission bounds.
const OF_ALL: usize = 32;

/// Whether `next` may be sent beside the others. The bridge's own counts are like one key's.
pub fn has_room(open: &[Open], next: &Open) -> bool {
    let key = |open: &Open| open.member.as_ref().map(|member| member.key.hash);
    let workspace = |open: &Open| open.member.as_ref().map(|member| member.workspace.name.clone());
    let sent = || open.iter().filter(|open| !open.has_place() && open.is_being_counted());
    next.has_place()
        || (sent().filter(|other| key(other) == key(next)).count() < OF_A_KEY
            && sent().filter(|other| workspace(other) == workspace(next)).count() < OF_A_WORKSPACE
            && sent().count() < OF_ALL)
}
