//! The Worker that hosts, lends or measures. A guest who only chats never fetches it.

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use js_sys::{Array, Uint8Array};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{FromWorker, ToWorker};
use pooled_protocol::{decode, encode};
use wasm_bindgen::prelude::*;
use web_sys::{ErrorEvent, Event, File, MessageEvent, WorkerOptions, WorkerType};

#[wasm_bindgen(raw_module = "./page.js")]
extern "C" {
    #[wasm_bindgen(js_name = placeCalls)]
    fn place_calls(request: &MessageEvent);

    #[wasm_bindgen(js_name = sendModule)]
    fn send_module(worker: &web_sys::Worker);
}

/// Ends when dropped.
pub struct Worker(web_sys::Worker);

pub type Messages = UnboundedReceiver<Result<FromWorker, Problem>>;

impl Worker {
    pub fn start() -> (Self, Messages) {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = web_sys::Worker::new_with_options("/assets/worker.js", &options)
            .expect("the script has the page's origin");
        send_module(&worker);
        let (heard, messages) = unbounded();
        let listener = move |event: Event| match event.dyn_ref::<MessageEvent>() {
            Some(request) if request.ports().length() > 0 => place_calls(request),
            _ => _ = heard.unbounded_send(read(&event)),
        };
        let listener = Closure::<dyn Fn(Event)>::new(listener).into_js_value();
        worker.set_onmessage(Some(listener.unchecked_ref()));
        worker.set_onerror(Some(listener.unchecked_ref()));
        (Self(worker), messages)
    }

    pub fn post(&self, message: &ToWorker) {
        let bytes = Uint8Array::from(encode(message).as_slice());
        self.0.post_message(&bytes).expect("bytes can be cloned");
    }

    /// What `ModelName::Picked` means from now on. Only handles travel, and none of the content.
    pub fn post_files(&self, files: &[File]) {
        self.0.post_message(&Array::from_iter(files)).expect("files can be cloned");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

fn read(event: &Event) -> Result<FromWorker, Problem> {
    let cause = if let Some(message) = event.dyn_ref::<MessageEvent>() {
        match decode(&Uint8Array::new(&message.data()).to_vec()) {
            Ok(message) => return Ok(message),
            Err(malformed) => malformed.to_string(),
        }
    } else {
        event.dyn_ref().map_or("it could not be loaded".into(), ErrorEvent::message)
    };
    let message = format!("The Worker that runs the model has failed ({cause}): reload the page.");
    Err(Problem::new(Code::Internal, message))
}
