use pooled_protocol::chat::*;
use pooled_protocol::event::{Ending, Usage};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::{MemberId, TurnId};
use pooled_web::chat::{self, Fill, Marks};
use pooled_web::export;

const ADA: MemberId = MemberId(1);
const BO: MemberId = MemberId(2);

pub fn answered(ending: Ending) -> Option<Conclusion> {
    let (prompt, generated, tokens_per_second) = (Some(90), Some(10), Some(31.4));
    let usage = Usage { prompt, generated, tokens_per_second, ..Usage::default() };
    Some(Conclusion::Answered { ending, usage })
}

pub fn said(id: u64, asker: MemberId, audience: Audience) -> Exchange {
    Exchange {
        id: ExchangeId(id),
        turn: TurnId(id),
        asker,
        asker_name: if asker == ADA { "Ada" } else { "Bo" }.into(),
        audience,
        question: "Why?".into(),
        reasoning: String::new(),
        answer: "Because.".into(),
        memory_from: ExchangeId(0),
        forgotten: 0,
        prompt: Some(90),
        conclusion: answered(Ending::EndOfTurn),
    }
}

pub fn transcript(exchanges: impl IntoIterator<Item = Exchange>) -> Transcript {
    let mut transcript = Transcript::default();
    exchanges.into_iter().for_each(|it| transcript.apply(&ChatUpdate::Exchange(it.into())));
    transcript
}

#[test]
fn only_the_last_of_a_thread_is_open_and_only_to_its_asker() {
    let open = |audience, you| {
        Marks::of(&transcript([said(1, ADA, audience), said(2, BO, audience)]), you, audience).open
    };
    let both = |audience| [Some(ADA), Some(BO), None].map(|you| open(audience, you).map(|id| id.0));
    assert_eq!(both(Audience::Everyone), [None, Some(2), None]);
    assert_eq!(both(Audience::AskerAndHost), [Some(1), Some(2), None]);
    let public = transcript([said(1, ADA, Audience::Everyone)]);
    assert_eq!(Marks::of(&public, Some(ADA), Audience::AskerAndHost).open, None);
}

#[test]
fn each_thread_marks_where_its_latest_prompt_began() {
    let cut = |id, asker, from, forgotten| Exchange {
        memory_from: ExchangeId(from),
        forgotten,
        ..said(id, asker, Audience::AskerAndHost)
    };
    let chat = transcript([cut(4, ADA, 2, 1), cut(5, BO, 3, 1), cut(6, ADA, 4, 2)]);
    let marks = Marks::of(&chat, Some(ADA), Audience::Everyone);
    let expected = [
        None,
        Some("The model's memory of Bo begins here: 1 earlier exchange left out"),
        Some("The model's memory begins here: 2 earlier exchanges left out"),
    ];
    assert_eq!([2, 3, 4].map(|id| marks.memory_at(ExchangeId(id))), expected);
    let fill = chat::fill(&chat, Thread::of(ADA, Audience::AskerAndHost));
    assert_eq!(fill, Some(Fill { tokens: 100, forgotten: 2 }));
    assert_eq!(chat::fill(&chat, Thread::Shared), None);
}

#[test]
fn a_broken_link_ends_only_the_answers_under_way_and_they_can_go_on() {
    let streaming = |id| Exchange { conclusion: None, ..said(id, ADA, Audience::Everyone) };
    let mut chat = transcript([streaming(1), said(2, BO, Audience::Everyone), streaming(3)]);
    chat::interruptions(&chat).iter().for_each(|end| chat.apply(end));
    assert_eq!(
        Vec::from_iter(chat.exchanges().iter().map(Exchange::can_continue)),
        [true, false, true]
    );
}

#[test]
fn an_export_keeps_each_exchange_apart_and_says_what_is_cut() {
    let first = Exchange {
        asker_name: "<b>*Ada*".into(),
        question: "# One\n\n```two".into(),
        reasoning: "\nHm.\n".into(),
        answer: "```a\nb\n```\n````md\n```\nlet a".into(),
        conclusion: answered(Ending::TokenLimit),
        ..said(1, ADA, Audience::Everyone)
    };
    let conclusion = Some(Conclusion::Failed(Problem::new(Code::DeviceLost, "It is gone.")));
    let second = Exchange { answer: String::new(), conclusion, ..said(2, BO, Audience::Everyone) };
    let expected = "# Pooled chat\n\n## \\<b\\>\\*Ada\\*\n\n> # One\n>\n> ```two\n\n\
        > **Reasoning**\n>\n> Hm.\n\n```a\nb\n```\n````md\n```\nlet a\n````\n\n\
        *Cut off at the longest answer that this room allows.*\n\n\
        ## Bo\n\n> Why?\n\n*It is gone.*\n";
    assert_eq!(export::markdown(&transcript([first, second])), expected);
}
