//! One run of an app, in a frame within the wrapper page's frame.
//!
//! The inner frame posts to this page once it is there, and is answered with the bundle's script and
//! a port. All that comes through that port may be the app's own words.

use std::cell::Cell;
use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use gloo_timers::callback::Interval;
use js_sys::{Array, JsString, Reflect};
use leptos::ev;
use leptos::prelude::*;
use pooled_protocol::Millis;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use web_sys::{Element, HtmlIFrameElement, MessageChannel, MessageEvent, MessagePort, Window};

use super::console::Level;
use super::pulse::{BEAT, Failure, Pulse};

/// Both stores at their quota, with escapes.
const MAX_MESSAGE_CHARS: u32 = 8 << 20;

/// A site's sandboxes share a process, which the browser ends only once it has had no frame for a
/// moment. A frame that came sooner would wait behind an endless loop for ever.
const PAUSE: Millis = 900;

thread_local! {
    static PAUSED_UNTIL: Cell<Millis> = const { Cell::new(0) };
}

/// Dropping it removes the frame.
pub struct Sandbox {
    pub frame: HtmlIFrameElement,
    parent: Element,
    script: Rc<str>,
    launch: Launch,
    pulse: Pulse,
    port: Option<MessagePort>,
    inputs: UnboundedReceiver<Input>,
    on_message: Closure<dyn Fn(MessageEvent)>,
    greetings: Option<WindowListenerHandle>,
    _beats: Interval,
}

#[derive(Serialize)]
pub struct Launch {
    #[serde(flatten)]
    pub address: Address,
    /// What the imitated storage holds.
    pub stored: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub path: String,
    pub hash: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FromApp {
    #[serde(skip)]
    Started,
    Log(Level, String),
    /// Widths and heights.
    Pong {
        view: [f64; 2],
        content: [f64; 2],
    },
    Stored(String),
    /// A link was followed.
    Open(Address),
    /// A page has loaded and run for a moment, or a module has ended.
    Settled,
    Leaving,
}

enum Input {
    Greeting(Window),
    Message(JsValue),
    Beat,
}

impl Sandbox {
    /// Without a `parent` it runs unseen.
    pub fn start(script: Rc<str>, launch: Launch, parent: Option<Element>) -> Self {
        let frame: HtmlIFrameElement =
            document().create_element("iframe").unwrap_throw().unchecked_into();
        frame.set_title("Preview");
        _ = frame.set_attribute("sandbox", "allow-scripts allow-forms");
        frame.set_src("/assets/preview.html");
        if parent.is_none() {
            frame.set_class_name("backstage");
            _ = frame.set_attribute("inert", "");
        }
        let parent = parent.unwrap_or_else(|| document().body().unwrap_throw().into());

        let (sender, inputs) = unbounded();
        let (messages, beats) = (sender.clone(), sender.clone());
        let sandbox = Self {
            greetings: Some(await_greetings(frame.clone(), sender)),
            on_message: Closure::new(move |event: MessageEvent| {
                _ = messages.unbounded_send(Input::Message(event.data()));
            }),
            _beats: Interval::new(BEAT as u32, move || _ = beats.unbounded_send(Input::Beat)),
            pulse: Pulse::default(),
            port: None,
            frame,
            parent,
            script,
            launch,
            inputs,
        };
        sandbox.seek_process();
        sandbox
    }

    pub async fn next(&mut self) -> Result<FromApp, Failure> {
        loop {
            match self.inputs.next().await.ok_or(Failure::Absent)? {
                Input::Greeting(app) => {
                    self.pulse.started(now())?;
                    self.greet(&app).map_err(|_| Failure::Absent)?;
                    return Ok(FromApp::Started);
                }
                Input::Beat => {
                    self.pulse.beat()?;
                    if !self.pulse.has_started() {
                        self.seek_process();
                    }
                    self.ping();
                }
                Input::Message(data) => {
                    if let Some(message) = self.read(data)? {
                        return Ok(message);
                    }
                }
            }
        }
    }

    pub fn ping(&self) {
        _ = self.port.as_ref().map(|port| port.post_message(&JsValue::NULL));
    }

    fn seek_process(&self) {
        self.pause_if_suspect();
        if now() < PAUSED_UNTIL.get() {
            self.frame.remove();
        } else if !self.frame.is_connected() {
            _ = self.parent.append_child(&self.frame);
        }
    }

    fn pause_if_suspect(&self) {
        if self.pulse.is_suspect() {
            PAUSED_UNTIL.set(now() + PAUSE);
        }
    }

    fn greet(&mut self, app: &Window) -> Result<(), JsValue> {
        let channel = MessageChannel::new()?;
        channel.port1().set_onmessage(Some(self.on_message.as_ref().unchecked_ref()));
        self.replace_port(Some(channel.port1()));
        let launch = serde_json::to_string(&self.launch).expect("it is made of strings");
        let script = format!("{}start(port, bundle, {launch});", self.script);
        // An opaque origin has no name to address it by.
        app.post_message_with_transfer(&script.into(), "*", &Array::of1(&channel.port2()))
    }

    fn read(&mut self, data: JsValue) -> Result<Option<FromApp>, Failure> {
        let text = data.dyn_ref::<JsString>().filter(|text| text.length() <= MAX_MESSAGE_CHARS);
        let text = text.ok_or(Failure::Flooded)?;
        self.pulse.heard(now(), text.length().into())?;
        let message = serde_json::from_str(&String::from(text)).ok();
        match &message {
            Some(FromApp::Pong { .. }) => self.pulse.answered(),
            Some(FromApp::Leaving) => self.pulse.leaving(),
            Some(FromApp::Stored(stored)) => self.launch.stored.clone_from(stored),
            _ => {}
        }
        Ok(message)
    }

    fn replace_port(&mut self, port: Option<MessagePort>) {
        if let Some(old) = std::mem::replace(&mut self.port, port) {
            old.set_onmessage(None);
            old.close();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.pause_if_suspect();
        self.replace_port(None);
        self.greetings.take().into_iter().for_each(WindowListenerHandle::remove);
        self.frame.remove();
    }
}

fn await_greetings(
    frame: HtmlIFrameElement,
    inputs: UnboundedSender<Input>,
) -> WindowListenerHandle {
    window_event_listener(ev::message, move |event| {
        let app = frame.content_window().and_then(|wrapper| Reflect::get_u32(&wrapper, 0).ok());
        if let Some(source) = event.source().filter(|source| Some(source.as_ref()) == app.as_ref())
            && event.data() == "preview"
        {
            _ = inputs.unbounded_send(Input::Greeting(source.unchecked_into()));
        }
    })
}

pub fn now() -> Millis {
    window().performance().unwrap_throw().now() as Millis
}
