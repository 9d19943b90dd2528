//! A tab that lends. The page's Worker keeps the links, and starts the seat, which runs the layers.

use std::future::ready;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{Stream, StreamExt};
use js_sys::Reflect;
use pooled_protocol::frame::ToMember;
use pooled_protocol::link::{BrowserNetwork, LinkEvent};
use pooled_protocol::pool::{Culprit, DeviceId, PeerFrame, Pledge};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{FromWorker, Loan, Pledged, ToWorker};
use pooled_room::lender::{self, Lending};
use pooled_room::loading::Machine;
use pooled_room::pledge::browser::{Bounds, Executor, Platform, TRIAL_BYTES};
use pooled_room::{Channel, Device};
use serde::{Deserialize, Serialize};

use crate::direct::direct_channel;
use crate::machine::Tab;
use crate::port::{self, Child, Parent, scope};
use crate::supplies::TabSupplies;
use crate::{crashed, fetch, on_panic};

/// The name of the Worker that runs the layers.
pub const SEAT: &str = "seat";

#[derive(Serialize, Deserialize)]
enum FromSeat {
    /// First, unless it ends at once.
    Opened(Pledged),
    Frame(DeviceId, PeerFrame),
    Ended(Problem),
}

/// Lends until the page says `Leave`, the seat ends or the room turns this device away.
pub async fn keep_links(loan: Loan, messages: impl Stream<Item = ToWorker>) {
    let seat = Child::start(SEAT);
    seat.post(&loan);
    let mut said = seat.listen(|cause| FromSeat::Ended(crashed(cause)));
    let pledged = match said.next().await {
        Some(FromSeat::Opened(pledged)) => pledged,
        Some(FromSeat::Ended(problem)) => return show(LinkEvent::Ended(problem)),
        _ => unreachable!("a seat opens before it speaks"),
    };
    let Loan { invite, key, name, direct, .. } = loan;
    let (pledge, takes_calls) = (pledged.pledge.clone(), direct.enabled);
    let lending = Lending { invite, key, name, pledge, takes_calls };
    Parent::post(&FromWorker::Pledged(pledged));

    let frames = said.scan((), |(), said| {
        ready(match said {
            FromSeat::Frame(to, frame) => Some((to, frame)),
            FromSeat::Ended(problem) => {
                show(LinkEvent::Ended(problem));
                None
            }
            FromSeat::Opened(_) => unreachable!("a seat opens once"),
        })
    });
    let leaving = messages.any(|message| ready(matches!(message, ToWorker::Leave)));
    let layers = Channel { incoming: frames.take_until(leaving), send: |order| seat.post(&order) };
    lender::lend(lending, &BrowserNetwork, show, layers, direct_channel(&direct)).await;
}

/// The page has the room and its chat from its own link.
fn show(event: LinkEvent) {
    if !matches!(event, LinkEvent::Frame(ToMember::Room(_) | ToMember::Chat(_))) {
        Parent::post(&FromWorker::Link(event));
    }
}

pub async fn run_layers(mut messages: UnboundedReceiver<Vec<u8>>) {
    on_panic(|problem| Parent::post(&FromSeat::Ended(problem)));
    let Some(loan) = messages.next().await.map(port::read::<Loan>) else { return };
    let opened = async { Ok((fetch::site().await?, open(&loan).await?)) };
    let (site, (device, pledged)) = match opened.await {
        Ok(opened) => opened,
        Err(problem) => return Parent::post(&FromSeat::Ended(problem)),
    };
    let supplies = TabSupplies { origin: loan.invite.origin.clone(), hub: site.hub.clone() };
    let tab = Tab::new(site, None);
    let seat = (tab.with_threads(device, loan.threads), pledged.pledge.bytes);
    Parent::post(&FromSeat::Opened(pledged));
    lender::serve(&tab, &supplies, seat, messages.map(port::read), pass_on).await;
}

/// A GPU that is lost stays so, and only a new Worker opens another.
fn pass_on(to: DeviceId, frame: PeerFrame) {
    let is_gpu_lost = matches!(
        &frame,
        PeerFrame::Fault { culprit: Culprit::Itself, problem, .. } if problem.code == Code::GpuLost
    );
    Parent::post(&FromSeat::Frame(to, frame));
    if is_gpu_lost {
        let message = "This device's GPU was lost, so it has stopped lending: lend again. If it \
                       recurs, pledge less or update the graphics driver.";
        Parent::post(&FromSeat::Ended(Problem::new(Code::GpuLost, message)));
    }
}

async fn open(loan: &Loan) -> Result<(Device, Pledged), Problem> {
    let (device, device_notice) = Device::choose(loan.executor).await?;
    let (bounds, is_slow) = bounds(&device, loan.has_touch, loan.gb.is_none()).await;
    let (bytes, pledge_notice) = bounds.grant(loan.gb);
    let pledge = Pledge { bytes, adapter: device.describe(), is_slow };
    let notices = [device_notice, pledge_notice].into_iter().flatten().collect();
    Ok((device, Pledged { pledge, most: bounds.most, notices }))
}

/// What this tab may pledge, and whether it is slow. A default is worth a trial of the GPU.
pub async fn bounds(device: &Device, has_touch: bool, needs_default: bool) -> (Bounds, bool) {
    let navigator = scope().navigator();
    let ram_gb = Reflect::get(&navigator, &"deviceMemory".into()).ok().and_then(|gb| gb.as_f64());
    let platform = Platform::of(&navigator.user_agent().unwrap_or_default(), has_touch, ram_gb);
    let (executor, is_slow) = match device {
        Device::Gpu(gpu) => {
            let is_slow = platform != Platform::Computer || gpu.is_software();
            let has_passed_trial = !is_slow && needs_default && gpu.can_hold(TRIAL_BYTES).await;
            (Executor::Gpu { largest_buffer: gpu.largest_buffer(), has_passed_trial }, is_slow)
        }
        _ => (Executor::Cpu, true),
    };
    (platform.bounds(executor), is_slow)
}
