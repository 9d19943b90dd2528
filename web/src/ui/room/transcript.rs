//! The conversation.

use leptos::html::Div;
use leptos::prelude::*;
use pooled_protocol::chat::{Conclusion, ExchangeId};

use super::Room;
use crate::ui::parts::problem;
use crate::{browser, markdown, wording};

/// In pixels. A reader who is this near the end is at it.
const NEAR_END: i32 = 24;

/// `stage` comes after the last exchange.
pub fn view(room: Room, stage: AnyView) -> AnyView {
    let (scroller, content) = (NodeRef::<Div>::new(), NodeRef::<Div>::new());
    Effect::new(move || {
        let (Some(scroller), Some(content)) = (scroller.get(), content.get()) else { return };
        browser::on_resize(&[&scroller.clone(), &content], move || {
            if room.following.get_value() && !untrack(|| room.exchanges().is_empty()) {
                scroller.set_scroll_top(scroller.scroll_height());
            }
        });
    });
    // Only scrolling up leaves the end: an answer that grows past the screen does not.
    let mut last_top = 0;
    let scrolled = move |event| {
        let scroller: web_sys::Element = event_target(&event);
        let top = scroller.scroll_top();
        let at_end = scroller.scroll_height() - scroller.client_height() - top <= NEAR_END;
        room.following
            .update_value(|following| *following = at_end || *following && top >= last_top);
        last_top = top;
    };
    let transcript = view! {
        <div class="transcript" node_ref=scroller tabindex="0" on:scroll=scrolled>
            <div class="column" node_ref=content>
                <div role="log" aria-label="Conversation">
                    <For each=move || room.exchanges() key=|number| *number let:number>
                        {exchange(room, number)}
                    </For>
                </div>
                {stage}
            </div>
        </div>
    };
    transcript.into_any()
}

fn exchange(room: Room, number: ExchangeId) -> AnyView {
    let (name, question, forgotten) = untrack(|| {
        room.exchange(number, |it, _| (it.asker_name.clone(), it.question.clone(), it.forgotten))
    });
    let streaming = move || room.exchange(number, |_, streaming| streaming);
    let forgotten = (forgotten > 0).then(|| wording::forgotten(forgotten));
    let answer = move || room.exchange(number, |it, _| blocks(&it.answer));
    let footer = move || room.exchange(number, |it, _| it.conclusion.as_ref().map(conclusion));
    let article = view! {
        <article
            class="exchange"
            data-state=move || if streaming() { "streaming" } else { "done" }
            aria-busy=move || streaming().to_string()
        >
            {forgotten.map(|text| view! { <p class="forgotten">{text}</p> })}
            <h2 class="asker">{name}</h2>
            <p class="question" dir="auto">{question}</p>
            {reasoning(room, number)}
            <div class="answer markdown">{answer}</div>
            {footer}
        </article>
    };
    article.into_any()
}

fn reasoning(room: Room, number: ExchangeId) -> AnyView {
    let reasons =
        Memo::new(move |_| room.exchange(number, |it, _| !it.reasoning.trim().is_empty()));
    let label = move || {
        let thinking = room.exchange(number, |it, streaming| streaming && it.answer.is_empty());
        if thinking { "Thinking" } else { "Reasoning" }
    };
    let text = move || room.exchange(number, |it, _| blocks(&it.reasoning));
    let fold = move || {
        view! {
            <details class="reasoning">
                <summary>{label}</summary>
                <div class="markdown">{text}</div>
            </details>
        }
    };
    (move || reasons.get().then(fold)).into_any()
}

/// A block whose HTML is as before is left alone, and so is a selection in it.
fn blocks(text: &str) -> Vec<AnyView> {
    let block = |html: String| view! { <div dir="auto" inner_html=html /> }.into_any();
    markdown::blocks(text).into_iter().map(block).collect()
}

fn conclusion(conclusion: &Conclusion) -> AnyView {
    match conclusion {
        Conclusion::Answered { ending, usage } => view! {
            {wording::ending(ending).map(|ending| view! { <p class="ending">{ending}</p> })}
            <p class="usage figures">{wording::usage(usage)}</p>
        }
        .into_any(),
        Conclusion::Failed(failure) => problem(failure, None),
    }
}
