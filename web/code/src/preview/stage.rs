//! The place where an app is seen, and how one that is too large is fitted to it.

use leptos::html::Div;
use leptos::prelude::*;
use web_sys::{HtmlDivElement, HtmlElement, HtmlIFrameElement};

/// Below it nothing could be read, and scrolling serves better.
const SMALLEST_SCALE: f64 = 0.25;
const MAX_STEPS: u32 = 4;

pub fn if_shown(stage: NodeRef<Div>) -> Option<HtmlDivElement> {
    stage.get_untracked().filter(|stage| stage.client_width() > 0)
}

pub struct Fit {
    frame: HtmlElement,
    stage: Option<HtmlDivElement>,
    /// Of the stage, when `scale` was found.
    size: [f64; 2],
    scale: f64,
    steps: u32,
}

impl Fit {
    pub fn new(frame: &HtmlIFrameElement, stage: Option<HtmlDivElement>) -> Self {
        Self { frame: frame.clone().into(), stage, size: [0.0; 2], scale: 1.0, steps: 0 }
    }

    /// Widths and heights, as the app measures them.
    pub fn adjust(&mut self, view: [f64; 2], content: [f64; 2]) {
        let Some(stage) = &self.stage else { return };
        let size = [stage.client_width(), stage.client_height()].map(f64::from);
        if size != self.size {
            (self.size, self.steps) = (size, 0);
            self.set_scale(1.0);
        }
        let is_current = (0..2).all(|axis| (view[axis] * self.scale - size[axis]).abs() <= 2.0);
        let share = |axis: usize| view[axis] / content[axis].max(1.0);
        // A page that is still too wide is so in any window. A canvas that grows with it stops.
        let factor = if self.steps == 0 { share(0).min(share(1)) } else { share(1) };
        if is_current && self.steps < MAX_STEPS && (f64::EPSILON..0.99).contains(&factor) {
            self.steps += 1;
            self.set_scale((self.scale * factor).max(SMALLEST_SCALE));
        }
    }

    /// An app that nobody sees need draw no more, once its first frames have shown their errors.
    pub fn rest(&self) {
        self.frame.set_hidden(self.stage.is_none());
    }

    fn set_scale(&mut self, scale: f64) {
        self.scale = scale;
        _ = HtmlElement::style(&self.frame).set_property("--scale", &scale.to_string());
    }
}
