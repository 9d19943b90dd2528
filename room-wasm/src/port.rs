//! Postcard messages between Workers.

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use js_sys::{Array, Uint8Array};
use pooled_protocol::{decode, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_sys::{
    DedicatedWorkerGlobalScope, ErrorEvent, Event, MessageEvent, Worker, WorkerOptions, WorkerType,
};

use crate::picked;

/// The page or Worker that started this one.
pub struct Parent;

/// A Worker that runs this same module, until this is dropped.
pub struct Child(Worker);

impl Parent {
    pub fn listen(early: Array) -> UnboundedReceiver<Vec<u8>> {
        let (sender, messages) = unbounded();
        let hear = move |event: MessageEvent| match event.data().dyn_into() {
            Ok(files) => picked::keep(files),
            Err(_) => _ = sender.unbounded_send(bytes_of(&event)),
        };
        early.iter().map(JsCast::unchecked_into).for_each(&hear);
        scope().set_onmessage(Some(&lasting(hear)));
        messages
    }

    pub fn post(message: &impl Serialize) {
        scope().post_message(&array_of(message)).expect("bytes can be posted");
    }
}

impl Child {
    pub fn start(name: &str) -> Self {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        options.set_name(name);
        let script = scope().location().href();
        let worker = Worker::new_with_options(&script, &options);
        let child = Self(worker.expect("a Worker may start a Worker"));
        child.post_value(&wasm_bindgen::module());
        child
    }

    /// `on_error` makes a message of an error that the Worker could not report itself.
    pub fn listen<T: DeserializeOwned + 'static>(
        &self,
        on_error: fn(String) -> T,
    ) -> UnboundedReceiver<T> {
        let (sender, messages) = unbounded();
        let listener = lasting(move |event: Event| {
            // An error that is not taken here would also reach the page, as this Worker's own.
            event.prevent_default();
            _ = sender.unbounded_send(match (event.dyn_ref(), event.dyn_ref::<ErrorEvent>()) {
                (Some(message), _) => read(bytes_of(message)),
                (_, Some(error)) => on_error(error.message()),
                _ => on_error("its script did not load".into()),
            });
        });
        self.0.set_onmessage(Some(&listener));
        self.0.set_onerror(Some(&listener));
        messages
    }

    pub fn post(&self, message: &impl Serialize) {
        self.post_value(&array_of(message));
    }

    pub fn post_value(&self, value: &JsValue) {
        self.0.post_message(value).expect("bytes can be posted");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

pub fn read<T: DeserializeOwned>(bytes: Vec<u8>) -> T {
    decode(&bytes).expect("page and Workers are of one build")
}

pub fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// A listener that lives as long as the Worker.
pub fn lasting<E: JsCast>(mut listener: impl FnMut(E) + 'static) -> js_sys::Function {
    let listener = move |event: JsValue| listener(event.unchecked_into());
    Closure::<dyn FnMut(JsValue)>::new(listener).into_js_value().unchecked_into()
}

pub fn array_of(message: &impl Serialize) -> Uint8Array {
    Uint8Array::from(encode(message).as_slice())
}

pub fn bytes_of(event: &MessageEvent) -> Vec<u8> {
    event.data().unchecked_into::<Uint8Array>().to_vec()
}
