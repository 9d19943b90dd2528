//! Members come, ask, cancel and go at random.

use pooled_protocol::frame::ToHost;
use pooled_protocol::limits::{MAX_WAITING, MAX_WAITING_PER_MEMBER};
use pooled_protocol::view::TurnState;

use crate::table::{HOST, Table};

#[test]
fn limits_hold_and_every_request_ends_exactly_once() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut table = Table::ready();
        let (mut present, mut asked, mut finished) = (vec![HOST], Vec::new(), 0);
        for _ in 0..300 {
            let link = *random.choice(&present).unwrap();
            match random.u8(..12) {
                0 | 1 => present.push(table.person()),
                2 if link != HOST => {
                    present.retain(|&other| other != link);
                    table.leave(link);
                }
                3 => _ = table.chat(link, "Hi"),
                4 => random
                    .choice(&asked)
                    .into_iter()
                    .for_each(|&(link, id)| table.send(link, ToHost::Cancel { id })),
                5 if table.jobs().len() > finished => {
                    table.finish();
                    finished += 1;
                }
                _ => asked.push((link, table.ask(link, "Hi"))),
            }
            assert!(table.jobs().len() <= finished + 1, "seed {seed}: two generations at once");
            let mut waiting = table.view(HOST).turns;
            waiting.retain(|turn| turn.state == TurnState::Waiting);
            let most =
                waiting.iter().map(|a| waiting.iter().filter(|b| a.asker == b.asker).count()).max();
            assert!(
                waiting.len() <= MAX_WAITING && most <= Some(MAX_WAITING_PER_MEMBER),
                "seed {seed}"
            );
        }
        while table.jobs().len() > finished {
            table.finish();
            finished += 1;
        }
        for (link, id) in asked {
            let replies = table.replies(link, id);
            let end = replies.iter().position(|event| event.is_last());
            assert_eq!(end, Some(replies.len() - 1), "seed {seed}: {replies:?}");
        }
    }
}
