//! Draws the room's picture. It is dark in either theme, since it is shown elsewhere.

use wasm_bindgen::JsCast;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement};

use crate::report::Picture;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 64.0;
const BAR_TOP: f64 = 272.0;
const FIRST_DEVICE: f64 = 356.0;
const LINE: f64 = 52.0;

const PAPER: &str = "#131716";
const INK: &str = "#e5eae8";
const MUTED: &str = "#9ba6a3";
const TINTS: [&str; 5] = ["#5ccabd", "#93a1f0", "#e0a75e", "#d98cc4", "#93c276"];

pub fn draw(canvas: &HtmlCanvasElement, Picture { model, summary, devices }: &Picture) {
    let height = FIRST_DEVICE + LINE * (devices.len() - 1) as f64 + MARGIN;
    canvas.set_width(WIDTH as u32);
    canvas.set_height(height as u32);
    let Ok(Some(pen)) = canvas.get_context("2d") else { return };
    let pen: CanvasRenderingContext2d = pen.unchecked_into();
    let fill = |colour, x, y, width, height| {
        pen.set_fill_style_str(colour);
        pen.fill_rect(x, y, width, height);
    };
    let write = |colour, font: &str, x, y, text: &str| {
        pen.set_fill_style_str(colour);
        pen.set_font(&format!("{font} system-ui, \"Liberation Sans\", sans-serif"));
        _ = pen.fill_text_with_max_width(text, x, y, WIDTH - MARGIN - x);
    };
    fill(PAPER, 0.0, 0.0, WIDTH, height);
    write(TINTS[0], "600 30px", MARGIN, 88.0, "Pooled");
    write(INK, "600 60px", MARGIN, 168.0, model);
    write(MUTED, "34px", MARGIN, 226.0, summary);
    let all: f64 = devices.iter().map(|(_, layers)| f64::from(*layers)).sum();
    let mut left = MARGIN;
    for (seat, (words, layers)) in devices.iter().enumerate() {
        let (tint, line) = (TINTS[seat % TINTS.len()], FIRST_DEVICE + LINE * seat as f64);
        let width = (WIDTH - 2.0 * MARGIN) * f64::from(*layers) / all;
        fill(tint, left, BAR_TOP, (width - 4.0).max(0.0), 20.0);
        fill(tint, MARGIN, line - 21.0, 22.0, 22.0);
        write(INK, "30px", MARGIN + 40.0, line, words);
        left += width;
    }
}
