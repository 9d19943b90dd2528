//! A data channel from this page to itself. A browser does not freeze a page that has one open.

use js_sys::Promise;
use wasm_bindgen::prelude::*;
use web_sys::{RtcDataChannel, RtcPeerConnection, RtcPeerConnectionIceEvent};

// `web-sys` lacks the form that makes the offer or the answer by itself.
#[wasm_bindgen]
extern "C" {
    type Describing;

    #[wasm_bindgen(method, js_name = setLocalDescription)]
    fn describe(this: &Describing) -> Promise;
}

/// Closed when dropped. It names no server, so nothing leaves the local network.
pub struct Loopback {
    ends: [RtcPeerConnection; 2],
    _channel: RtcDataChannel,
}

impl Loopback {
    /// `None` where WebRTC is off.
    pub fn open() -> Option<Self> {
        let ends = [RtcPeerConnection::new().ok()?, RtcPeerConnection::new().ok()?];
        let channel = ends[0].create_data_channel("awake");
        let [caller, callee] = ends.clone();
        wasm_bindgen_futures::spawn_local(async move {
            _ = introduce(&caller, &callee).await;
            _ = introduce(&callee, &caller).await;
        });
        Some(Self { ends, _channel: channel })
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        self.ends.iter().for_each(RtcPeerConnection::close);
    }
}

async fn introduce(from: &RtcPeerConnection, to: &RtcPeerConnection) -> Result<JsValue, JsValue> {
    let other = to.clone();
    let pass_on = Closure::<dyn Fn(_)>::new(move |found: RtcPeerConnectionIceEvent| {
        _ = other.add_ice_candidate_with_opt_rtc_ice_candidate(found.candidate().as_ref());
    });
    from.set_onicecandidate(Some(pass_on.into_js_value().unchecked_ref()));
    from.unchecked_ref::<Describing>().describe().await?;
    to.set_remote_description(from.local_description().ok_or(JsValue::NULL)?.unchecked_ref()).await
}
