//! A request of a bridge or of Code mode, until it has a place in the queue.

use std::collections::BTreeMap;

use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::RequestId;
use pooled_protocol::limits::API_EXCERPT_CHARS;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Message, Request};
use pooled_protocol::view::{MemberId, Role};

use super::Room;
use super::door::api_off;
use super::queue::Work;
use super::ready::{Ready, Task};
use super::roster::label;
use crate::runner::{Order, UpstreamOrder};

/// Of one member's requests, beyond those that can run at once.
const MAX_BEING_COUNTED: usize = 64;

/// The requests that an upstream server is counting, by ticket.
#[derive(Default)]
pub struct Counting {
    open: BTreeMap<u64, Uncounted>,
    last_ticket: u64,
}

pub struct Uncounted {
    pub asker: MemberId,
    pub link: LinkId,
    pub id: RequestId,
    /// The client and its request, if it is to be queued.
    queued: Option<(String, Box<Request>)>,
    /// It has had its last reply. The server still counts it, so it keeps its place.
    has_ended: bool,
}

impl Room {
    /// Counts a request, and with a `client` queues it too.
    pub(super) fn take_request(
        &mut self,
        (link, id): (LinkId, RequestId),
        client: Option<String>,
        request: Box<Request>,
    ) -> Result<(), Problem> {
        let asker = self.roster.on_link(link).expect("frames come from members");
        if asker.role == Some(Role::Bridge) && !self.settings.api_clients {
            return Err(api_off());
        }
        match (self.model.ready()?, client) {
            (Ready::Own { prompter, .. }, None) => {
                self.reply(link, id, Event::Counted(prompter.count(&request)?));
                Ok(())
            }
            (Ready::Own { prompter, .. }, Some(client)) => {
                // Counted before the queue is tried, so that a full queue never hides an overflow.
                let job = prompter.prepare(&request, asker.key)?;
                let (warnings, task) = (job.warnings().to_vec(), Task::Job(Box::new(job)));
                self.enqueue((link, id), &client, last_question(&request), task, warnings)
            }
            (Ready::Upstream { .. }, client) => {
                request.check()?;
                let queued = client.map(|client| (client, request.clone()));
                self.have_counted(
                    Uncounted { asker: asker.id, link, id, queued, has_ended: false },
                    request,
                )
            }
        }
    }

    pub(super) fn on_counted(
        &mut self,
        ticket: u64,
        outcome: Result<(Count, Vec<String>), Problem>,
    ) {
        let Some(Uncounted { link, id, queued, has_ended: false, .. }) =
            self.counting.open.remove(&ticket)
        else {
            return;
        };
        let outcome = outcome.and_then(|(count, warnings)| {
            let Some((client, request)) = queued else {
                self.reply(link, id, Event::Counted(count));
                return Ok(());
            };
            count.check_fit(self.model.ready()?.context(), request.prompt_ceiling)?;
            let owner = self.roster.on_link(link).expect("its counts leave with it").key;
            let excerpt = last_question(&request);
            let task = Task::Forward { request, owner, count };
            self.enqueue((link, id), &client, excerpt, task, warnings)
        });
        if let Err(problem) = outcome {
            self.reply(link, id, Event::Failed(problem));
        }
    }

    pub(super) fn end_counts(&mut self, chosen: impl Fn(&Uncounted) -> bool, problem: &Problem) {
        let ended = self.counting.open.values_mut().filter(|it| !it.has_ended && chosen(it));
        let ended = ended.map(|uncounted| {
            (uncounted.has_ended, uncounted.queued) = (true, None);
            (uncounted.link, uncounted.id)
        });
        for (link, id) in Vec::from_iter(ended) {
            self.reply(link, id, Event::Failed(problem.clone()));
        }
    }

    fn have_counted(&mut self, uncounted: Uncounted, request: Box<Request>) -> Result<(), Problem> {
        let Counting { open, last_ticket } = &mut self.counting;
        let own = open.values().filter(|other| other.asker == uncounted.asker).count();
        if own >= MAX_BEING_COUNTED + self.queue.places {
            let message = format!("{own} requests of yours are being counted: wait for them.");
            return Err(Problem::new(Code::MemberLimit, message));
        }
        *last_ticket += 1;
        let ticket = *last_ticket;
        open.insert(ticket, uncounted);
        self.order(Order::Upstream(UpstreamOrder::Count { ticket, request }));
        Ok(())
    }

    fn enqueue(
        &mut self,
        (link, id): (LinkId, RequestId),
        client: &str,
        excerpt: String,
        task: Task,
        warnings: Vec<String>,
    ) -> Result<(), Problem> {
        let asker = self.roster.on_link(link).expect("requests come from members");
        let (count, is_api) = (task.count(), asker.role == Some(Role::Bridge));
        let work = Work::Request { task: Some(task), client: label(client), is_api };
        let asker = asker.id;
        self.queue_turn(asker, (link, id), work, excerpt)?;
        self.roster.get_mut(asker).expect("it was found").requests += u32::from(is_api);
        warnings.into_iter().for_each(|warning| self.reply(link, id, Event::Warning(warning)));
        self.reply(link, id, Event::Accepted(count));
        self.changed = true;
        Ok(())
    }
}

fn last_question(request: &Request) -> String {
    let text = request.messages.iter().rev().find_map(|message| match message {
        Message::User(text) => Some(text.as_str()),
        _ => None,
    });
    text.unwrap_or_default().chars().take(API_EXCERPT_CHARS).collect()
}
