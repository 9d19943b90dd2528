//! The place where an app is seen, and how one that is too large is fitted to it.

use leptos::html::Div;
use leptos::prelude::*;
use web_sys::{HtmlDivElement, HtmlElement, HtmlIFrameElement};

/// Below it nothing could be read, and scrolling serves better.
const SMALLEST_SCALE: f64 = 0.25;

pub fn if_shown(stage: NodeRef<Div>) -> Option<HtmlDivElement> {
    stage.get_untracked().filter(|stage| stage.client_width() > 0)
}

pub struct Fit {
    frame: HtmlElement,
    stage: Option<HtmlDivElement>,
    /// The size of the stage that the app has been scaled for.
    scaled_for: Option<[f64; 2]>,
}

impl Fit {
    pub fn new(frame: &HtmlIFrameElement, stage: Option<HtmlDivElement>) -> Self {
        Self { frame: frame.clone().into(), stage, scaled_for: None }
    }

    /// It scales once for each size of the stage, since some pages overflow any window.
    pub fn adjust(&mut self, view: [f64; 2], content: [f64; 2]) {
        let Some(stage) = &self.stage else { return };
        let size = [stage.client_width(), stage.client_height()].map(f64::from);
        if self.scaled_for.is_some_and(|old| old != size) {
            self.scaled_for = None;
            self.set_scale(1.0);
        }
        let is_current =
            (0..2).all(|axis| size[axis] > 0.0 && (view[axis] - size[axis]).abs() <= 1.0);
        let scale = (size[0] / content[0].max(1.0)).min(size[1] / content[1].max(1.0));
        if self.scaled_for.is_none() && is_current && scale < 0.99 {
            self.scaled_for = Some(size);
            self.set_scale(scale.max(SMALLEST_SCALE));
        }
    }

    /// An app that nobody sees need draw no more, once its first frames have shown their errors.
    pub fn rest(&self) {
        self.frame.set_hidden(self.stage.is_none());
    }

    fn set_scale(&self, scale: f64) {
        _ = HtmlElement::style(&self.frame).set_property("--scale", &scale.to_string());
    }
}
