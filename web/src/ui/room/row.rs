//! One exchange on screen. It holds no signals, so a thousand of them cost nothing while they rest.

use leptos::prelude::*;
use leptos::tachys::view::any_view::AnyViewState;
use pooled_protocol::chat::{Conclusion, Exchange, ExchangeId};
use web_sys::Element;

use crate::chat::{self, Marks};
use crate::markdown::{Block, Growing};
use crate::ui::parts::problem;
use crate::wording;

/// `transcript.rs` acts on the buttons.
const SKELETON: &str = "<p class=\"memory\" hidden></p>\
    <h2 class=\"asker\"><span class=\"tag\" hidden></span><bdi></bdi></h2>\
    <p class=\"question\" dir=\"auto\"></p>\
    <details class=\"reasoning\" hidden><summary></summary><div class=\"markdown\"></div></details>\
    <div class=\"answer markdown\"></div>\
    <p class=\"ending\" hidden></p>\
    <footer hidden><p class=\"usage figures\"></p><div>\
    <button class=\"quiet\" data-act=\"continue\">Continue</button>\
    <button class=\"quiet\" data-act=\"regenerate\">Regenerate</button>\
    <button class=\"quiet\" data-act=\"edit\">Edit<span class=\"unseen\"> the question</span></button>\
    <button class=\"quiet\" data-act=\"copy\">Copy</button></div></footer>";

/// A question of more bytes or lines may scroll, and then the keyboard must reach it.
const SHORT_QUESTION: (usize, usize) = (240, 6);

/// It leaves the page when dropped.
pub struct Row {
    pub id: ExchangeId,
    pub article: Element,
    /// Another exchange has taken its id.
    pub is_outdated: bool,
    reasoning: Pane,
    answer: Pane,
    memory: Element,
    footer: Element,
    /// The conclusion that is drawn, and its problem's view.
    ended: Option<(Conclusion, Option<AnyViewState>)>,
}

/// An element with Markdown in it.
struct Pane {
    element: Element,
    text: Growing,
}

impl Row {
    pub fn new(exchange: &Exchange) -> Self {
        let article = element("article", SKELETON);
        let attributes =
            [("class", "exchange"), ("data-state", "streaming"), ("aria-busy", "true")];
        set_all(&article, &attributes);
        set_all(&article, &[("data-id", &exchange.id.0.to_string())]);
        show(&find(&article, ".tag"), chat::audience_tag(exchange.audience));
        show(&find(&article, "bdi"), Some(&exchange.asker_name));
        let question = find(&article, ".question");
        show(&question, Some(&exchange.question));
        let (bytes, lines) = SHORT_QUESTION;
        if exchange.question.len() > bytes || exchange.question.lines().count() > lines {
            set_all(&question, &[("tabindex", "0")]);
        }
        let pane = |selector| Pane { element: find(&article, selector), text: Growing::default() };
        let (reasoning, answer) = (pane(".reasoning div"), pane(".answer"));
        let (memory, footer) = (find(&article, ".memory"), find(&article, "footer"));
        Self {
            id: exchange.id,
            article,
            is_outdated: false,
            reasoning,
            answer,
            memory,
            footer,
            ended: None,
        }
    }

    pub fn update(&mut self, exchange: &Exchange, marks: &Marks) {
        let is_whole = exchange.conclusion.is_some();
        show(&self.memory, marks.memory_at(self.id));
        if !exchange.reasoning.trim().is_empty() {
            let label =
                if is_whole || !exchange.answer.is_empty() { "Reasoning" } else { "Thinking" };
            hide(&find(&self.article, "details"), false);
            show(&find(&self.article, "summary"), Some(label));
            self.reasoning.grow(&exchange.reasoning, is_whole);
        }
        self.answer.grow(&exchange.answer, is_whole);
        let Some(conclusion) = &exchange.conclusion else { return };
        if self.ended.as_ref().is_none_or(|(drawn, _)| drawn != conclusion) {
            self.conclude(conclusion);
        }
        let is_open = marks.open == Some(self.id);
        for (button, is_offered) in [
            ("[data-act=continue]", is_open && exchange.can_continue()),
            ("[data-act=regenerate]", is_open),
            ("[data-act=edit]", is_open),
            ("[data-act=copy]", !exchange.answer.is_empty()),
        ] {
            hide(&find(&self.footer, button), !is_offered);
        }
    }

    fn conclude(&mut self, conclusion: &Conclusion) {
        set_all(&self.article, &[("data-state", "done"), ("aria-busy", "false")]);
        hide(&self.footer, false);
        if let Some((_, Some(mut earlier))) = self.ended.take() {
            earlier.unmount();
        }
        let (note, failure) = wording::conclusion(conclusion);
        show(&find(&self.article, ".ending"), note);
        if let Conclusion::Answered { usage, .. } = conclusion {
            show(&find(&self.footer, ".usage"), Some(&wording::usage(usage)));
        }
        let mut failure = failure.map(|failure| problem(&failure, None).build());
        failure.iter_mut().for_each(|view| view.mount(&self.article, Some(&self.footer)));
        self.ended = Some((conclusion.clone(), failure));
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        let sheaf = self.article.parent_element().filter(|it| it.child_element_count() == 1);
        sheaf.as_ref().unwrap_or(&self.article).remove();
    }
}

impl Pane {
    /// What is as before is left alone, and so is a selection in it.
    fn grow(&mut self, text: &str, is_whole: bool) {
        let patch = self.text.grow(text, is_whole);
        drop_last(&self.element, patch.drop_blocks);
        if let Some(last) = self.element.last_element_child() {
            change_parts(&last, patch.drop_parts, &patch.parts);
        }
        for Block { shell, parts } in &patch.blocks {
            let block = element("div", shell);
            set_all(&block, &[("dir", "auto")]);
            change_parts(&block, 0, parts);
            _ = self.element.append_child(&block);
        }
    }
}

fn change_parts(block: &Element, dropped: usize, added: &[String]) {
    if dropped + added.len() > 0 {
        let container = find(block, Block::CONTAINER);
        drop_last(&container, dropped);
        _ = container.insert_adjacent_html("beforeend", &added.concat());
    }
}

fn drop_last(parent: &Element, children: usize) {
    (0..children).filter_map(|_| parent.last_element_child()).for_each(|child| child.remove());
}

fn element(tag: &str, html: &str) -> Element {
    let element = document().create_element(tag).expect("the tag is valid");
    element.set_inner_html(html);
    element
}

fn find(within: &Element, selector: &str) -> Element {
    within.query_selector(selector).ok().flatten().expect("the element was drawn with it")
}

fn set_all(element: &Element, attributes: &[(&str, &str)]) {
    attributes.iter().for_each(|(name, value)| _ = element.set_attribute(name, value));
}

fn hide(element: &Element, hidden: bool) {
    _ = element.toggle_attribute_with_force("hidden", hidden);
}

fn show(element: &Element, text: Option<&str>) {
    hide(element, text.is_none());
    if element.text_content().unwrap_or_default() != text.unwrap_or_default() {
        element.set_text_content(text);
    }
}
