//! Offers to lend, and the host's word on them. A lender can read and steer what it computes, so
//! being let into the room is not enough.

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkId;
use pooled_protocol::pool::{DeviceId, PeerFrame, Pledge};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::MemberId;

use super::devices::{Device, Standing};
use crate::rules::roster::{label, reported};
use crate::rules::{Room, forbidden};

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
        self.pool.last_id += 1;
        let id = DeviceId(self.pool.last_id);
        let record = self.pool.records.get(&member).cloned().unwrap_or_default();
        let verdict = record.verdict.clone().or(self.pool.open_lending.then_some(Ok(())));
        let pledge = Pledge { adapter: label(&pledge.adapter), ..pledge };
        let (standing, since, dropped_at) = (Standing::Asking, self.now, None);
        let device =
            Device { link, member, pledge, standing, since, dropped_at, record, is_seated: false };
        self.pool.devices.insert(id, device);
        self.send(link, ToMember::Lending(id));
        verdict.into_iter().for_each(|verdict| self.pass_verdict(id, verdict));
        self.changed = true;
        Ok(())
    }

    /// Approving gives a device that is out a fresh start.
    pub(in crate::rules) fn judge_lender(&mut self, id: DeviceId, allow: bool) {
        let denied = Problem::new(Code::Denied, "The host does not want this device to lend.");
        if let Some(device) = self.pool.devices.get_mut(&id).filter(|_| id != DeviceId::HOST) {
            device.record.ceiling.take_if(|_| allow);
            self.pass_verdict(id, if allow { Ok(()) } else { Err(denied) });
        }
    }

    pub(in crate::rules) fn set_open_lending(&mut self, open: bool) {
        self.pool.open_lending = open;
        self.changed = true;
        let asking = self.pool.devices.iter().filter(|(_, d)| open && !d.is_trusted());
        let asking: Vec<_> = asking.map(|(&id, _)| id).collect();
        asking.into_iter().for_each(|id| self.judge_lender(id, true));
    }

    pub(in crate::rules) fn on_tunnel(&mut self, link: LinkId, to: DeviceId, bytes: Vec<u8>) {
        let from = self.pool.on_link(link).filter(|id| self.pool.devices[id].is_trusted());
        match from {
            Some(from) if to == DeviceId::HOST => self.pool.mesh.tunnelled(self.now, from, &bytes),
            Some(from) => self.tunnel(from, to, bytes),
            None => {}
        }
    }

    pub(in crate::rules) fn on_lender_left(&mut self, link: LinkId) {
        let Some(id) = self.pool.on_link(link) else { return };
        self.lose(id);
        let Device { member, record, .. } = self.pool.devices.remove(&id).expect("it was found");
        self.pool.records.insert(member, record);
        self.pool.mesh.forget(self.now, id);
        let others = self.pool.devices.iter().filter(|(_, device)| device.is_trusted());
        let others: Vec<_> = others.map(|(&other, _)| other).collect();
        others.into_iter().for_each(|other| self.tell(other, PeerFrame::Gone(id)));
        self.changed = true;
    }

    /// Ends a lender's part for a fault of its own. Its words are shown as a peer's.
    pub(super) fn bar(&mut self, id: DeviceId, problem: &Problem) {
        self.pass_verdict(id, Err(reported(problem)));
    }

    pub(super) fn put_out(&mut self, id: DeviceId, problem: Problem) {
        self.lose(id);
        if let Some(device) = self.pool.devices.get_mut(&id) {
            device.standing = Standing::Out(problem);
        }
    }

    fn pass_verdict(&mut self, id: DeviceId, verdict: Result<(), Problem>) {
        let Some(device) = self.pool.devices.get_mut(&id) else { return };
        device.record.verdict = Some(verdict.clone());
        self.pool.records.entry(device.member).or_default().verdict = Some(verdict.clone());
        self.changed = true;
        match verdict {
            Ok(()) if device.standing == Standing::Able => {}
            Ok(()) => {
                (device.standing, device.since) = (Standing::Able, self.now);
                self.pool.mesh.connect(id);
                self.on_newcomer();
            }
            Err(problem) => self.put_out(id, problem),
        }
    }
}
