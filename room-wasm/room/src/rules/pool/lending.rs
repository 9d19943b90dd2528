//! Offers to lend, and the host's word on them. A lender can read and steer what it computes, so
//! being let into the room is not enough.

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkId;
use pooled_protocol::pool::{DeviceId, PeerFrame, Pledge};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::MemberId;

use super::Pool;
use super::devices::{Device, History, Record, Standing};
use crate::rules::roster::{label, reported};
use crate::rules::{Room, forbidden};

impl Pool {
    pub fn lends(&self, link: LinkId) -> bool {
        self.on_link(link).is_some_and(|id| id != DeviceId::HOST)
    }

    /// Whether the member may lend, if that has been decided.
    pub fn verdict(&self, member: MemberId) -> Option<bool> {
        Some(self.records.get(&member)?.verdict.as_ref()?.is_ok())
    }

    pub fn recall_verdict(&mut self, member: MemberId, may_lend: bool) {
        let verdict = if may_lend { Ok(()) } else { Err(denied()) };
        self.records.entry(member).or_default().verdict = Some(verdict);
    }
}

impl Room {
    pub(in crate::rules) fn lend(
        &mut self,
        link: LinkId,
        member: MemberId,
        pledge: Pledge,
    ) -> Result<(), Problem> {
        if link == LinkId::LOCAL || self.pool.on_link(link).is_some() {
            return Err(forbidden("This link lends already: stop lending to change the pledge."));
        }
        self.enrol(link, member, Pledge { adapter: label(&pledge.adapter), ..pledge });
        Ok(())
    }

    pub(in crate::rules) fn judge_lender(&mut self, id: DeviceId, allow: bool) {
        let Some(device) = self.pool.devices.get_mut(&id).filter(|_| id != DeviceId::HOST) else {
            return;
        };
        if !allow {
            return self.bar(id, &denied());
        }
        self.pool.records.entry(device.member).or_default().verdict = Some(Ok(()));
        match device.standing {
            Standing::Asking => self.admit_lender(id),
            Standing::Out(_) => {
                let Device { link, member, pledge, .. } =
                    self.pool.devices.remove(&id).expect("it was found");
                self.pool.records.entry(member).or_default().history = History::default();
                self.enrol(link, member, pledge);
            }
            Standing::Able | Standing::Lost(_) => {
                device.history.ceiling = None;
                self.on_newcomer();
            }
        }
    }

    pub(in crate::rules) fn set_open_lending(&mut self, open: bool) {
        self.pool.open_lending = open;
        self.changed = true;
        let asking =
            self.pool.devices.iter().filter(|(_, d)| open && d.standing == Standing::Asking);
        let asking: Vec<_> = asking.map(|(&id, _)| id).collect();
        asking.into_iter().for_each(|id| self.judge_lender(id, true));
    }

    pub(in crate::rules) fn on_tunnel(&mut self, link: LinkId, to: DeviceId, bytes: Vec<u8>) {
        let from = self.pool.on_link(link).filter(|id| self.pool.devices[id].is_trusted());
        match from {
            Some(from) if to == DeviceId::HOST => self.pool.mesh.tunnelled(self.now, from, &bytes),
            Some(from) => {
                self.pool.mesh.overhear(self.now, from);
                self.tunnel(from, to, bytes);
            }
            None => {}
        }
    }

    pub(in crate::rules) fn on_lender_left(&mut self, link: LinkId) {
        let Some(id) = self.pool.on_link(link) else { return };
        self.cut_off(id);
        let Device { member, pledge, history, .. } =
            self.pool.devices.remove(&id).expect("it was found");
        let record = self.pool.records.entry(member).or_default();
        (record.pledged, record.history) = (pledge.bytes, history);
    }

    /// Ends the part of all its member's devices, until the host approves one again.
    pub(super) fn bar(&mut self, id: DeviceId, problem: &Problem) {
        let Some(member) = self.pool.devices.get(&id).map(|device| device.member) else { return };
        self.pool.records.entry(member).or_default().verdict = Some(Err(reported(problem)));
        let own = self
            .pool
            .devices
            .iter()
            .filter(|&(&id, device)| id != DeviceId::HOST && device.member == member);
        let own: Vec<_> = own.map(|(&id, _)| id).collect();
        own.into_iter().for_each(|id| self.put_out(id, problem));
    }

    /// Ends a lender's part. `problem` may be in a peer's words.
    pub(super) fn put_out(&mut self, id: DeviceId, problem: &Problem) {
        self.cut_off(id);
        self.pool
            .devices
            .entry(id)
            .and_modify(|device| device.standing = Standing::Out(reported(problem)));
    }

    fn enrol(&mut self, link: LinkId, member: MemberId, pledge: Pledge) {
        self.pool.last_id += 1;
        let id = DeviceId(self.pool.last_id);
        let Record { verdict, pledged, mut history } =
            self.pool.records.get(&member).cloned().unwrap_or_default();
        history.ceiling.take_if(|_| pledge.bytes != pledged);
        self.pool.devices.insert(id, Device { history, ..Device::new(link, member, pledge) });
        self.send(link, ToMember::Lending(id));
        self.changed = true;
        match verdict.or(self.pool.open_lending.then_some(Ok(()))) {
            Some(Ok(())) => self.admit_lender(id),
            Some(Err(problem)) => self.put_out(id, &problem),
            None => {}
        }
    }

    fn admit_lender(&mut self, id: DeviceId) {
        let device = self.pool.devices.get_mut(&id).expect("it has offered");
        (device.standing, device.since, self.changed) = (Standing::Able, self.now, true);
        self.pool.mesh.connect(id);
        self.on_newcomer();
    }

    /// From the ring, and from every device's mesh.
    fn cut_off(&mut self, id: DeviceId) {
        let had_links = self.pool.devices.get(&id).is_some_and(Device::is_trusted);
        self.lose(id);
        self.pool.mesh.forget(self.now, id);
        let others =
            self.pool.devices.iter().filter(|(_, device)| had_links && device.is_trusted());
        let others: Vec<_> = others.map(|(&other, _)| other).collect();
        others.into_iter().for_each(|other| self.tell(other, PeerFrame::Gone(id)));
    }
}

fn denied() -> Problem {
    Problem::new(Code::Denied, "The host does not want this device to lend.")
}
