//! A guest's part in the pool: its pledge, and what its device is doing.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::invite::Invite;
use pooled_protocol::options::parse_gb;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{Loan, Pledged};

use super::{Room, insecure};
use crate::browser::{address, lending};
use crate::loan::LoanState;
use crate::pool::ACTIVATIONS;
use crate::ui::parts::{hint, notice, notices, problem};
use crate::wording::bytes;

const PURPOSE: &str = "Run some of the model's layers here, so that a larger one fits.";

#[derive(Clone, Copy)]
pub struct Lender {
    room: Room,
    /// With the URL's pledge.
    loan: StoredValue<Loan>,
    state: RwSignal<LoanState>,
    running: StoredValue<Option<lending::Running>>,
    /// The pledge in GB.
    typed: RwSignal<String>,
    mistake: RwSignal<Option<Problem>>,
    /// On the URL's bad options.
    notices: RwSignal<Vec<String>>,
}

impl Lender {
    /// With a pledge, it lends as soon as the member is let in.
    pub fn new(room: Room, loan: Loan, gb: Option<&str>, notices: Vec<String>) -> Self {
        let lender = Self {
            room,
            loan: StoredValue::new(loan),
            state: RwSignal::default(),
            running: StoredValue::default(),
            typed: RwSignal::new(gb.unwrap_or_default().into()),
            mistake: RwSignal::default(),
            notices: RwSignal::new(notices),
        };
        let takes_loans = takes_loans(room);
        let is_pledged = gb.is_some();
        Effect::new(move |was_in: Option<bool>| {
            let is_first = was_in != Some(true) && takes_loans.get();
            if is_first && is_pledged {
                untrack(|| lender.lend());
            }
            is_first || was_in == Some(true)
        });
        lender
    }

    pub fn invite(self) -> Invite {
        self.loan.read_value().invite.clone()
    }

    /// Another pledge takes another Worker, and the last one says goodbye.
    fn lend(self) {
        let typed = self.typed.get();
        let gb = (!typed.trim().is_empty()).then(|| parse_gb(&typed)).transpose();
        self.mistake.set(gb.clone().err());
        let Ok(gb) = gb else { return };
        let hear = move |message| {
            self.state.write().hear(message);
            if !self.state.read_untracked().is_on() {
                self.running.set_value(None);
            }
        };
        self.state.set(LoanState::Opening);
        self.running.set_value(Some(lending::start(Loan { gb, ..self.loan.get_value() }, hear)));
    }

    fn stop(self) {
        self.running.set_value(None);
        self.state.set(LoanState::Idle);
        // A reload must not lend again.
        address::keep("gb", "");
    }

    /// Over the conversation, since a narrow screen hides the panel.
    pub fn alerts(self) -> AnyView {
        let dismiss = move || self.state.set(LoanState::Idle);
        // What has ended the member's own link is on screen already.
        let is_out =
            self.room.select(|it| it.trouble.as_ref().is_some_and(|trouble| !trouble.retrying));
        let ending = move || match &*self.state.read() {
            LoanState::Ended(why) if !is_out.get() => Some(problem(why, Some(Box::new(dismiss)))),
            _ => None,
        };
        (notices(self.notices), ending).into_any()
    }

    pub fn section(self) -> AnyView {
        let (is_on, takes_loans) = (move || self.state.read().is_on(), takes_loans(self.room));
        let submit = move |event: SubmitEvent| {
            event.prevent_default();
            self.lend();
        };
        let details = move || match &*self.state.read() {
            LoanState::Offered { pledged, .. } => details(pledged),
            LoanState::Opening => ().into_any(),
            LoanState::Idle | LoanState::Ended(_) => hint(PURPOSE),
        };
        let section = view! {
            <section id="lending" hidden=move || !is_on() && !takes_loans.get()>
                <div class="heading">
                    <h2>"Lend this device"</h2>
                    <button id="stop-lending" class="small" hidden=move || !is_on() on:click=move |_| self.stop()>
                        "Stop"
                    </button>
                </div>
                {self.status()}
                {details}
                {insecure::advice(self.room, self.loan.get_value().invite)}
                <form class="pledge" on:submit=submit>
                    <input
                        id="gb"
                        aria-label="Memory in GB"
                        inputmode="decimal"
                        autocomplete="off"
                        placeholder="Default"
                        prop:value=move || self.typed.get()
                        on:input=move |event| self.typed.set(event_target_value(&event))
                    />
                    <span class="muted">"GB"</span>
                    <button id="lend" class=move || if is_on() { "" } else { "primary" }>
                        {move || if is_on() { "Change" } else { "Lend" }}
                    </button>
                </form>
                {move || self.mistake.read().as_ref().map(|mistake| problem(mistake, None))}
                {hint(ACTIVATIONS)}
            </section>
        };
        section.into_any()
    }

    /// For the card of a model that waits for lenders.
    pub fn call(self) -> AnyView {
        let call = view! {
            {self.status()}
            <div class="stack" hidden=move || self.state.read().is_on()>
                <div class="actions">
                    <button id="lend-now" class="primary large" on:click=move |_| self.lend()>
                        "Lend this device"
                    </button>
                </div>
                {hint(ACTIVATIONS)}
            </div>
        };
        call.into_any()
    }

    fn status(self) -> AnyView {
        let pool = self.room.view(|room| room.pool.clone());
        let status = move || self.state.read().status(&pool.read());
        view! { <p class="loan" role="status">{status}</p> }.into_any()
    }
}

fn takes_loans(room: Room) -> Memo<bool> {
    room.view(|room| room.upstream.is_none())
}

fn details(Pledged { pledge, most, notices }: &Pledged) -> AnyView {
    let (adapter, pledge, most) = (&pledge.adapter, bytes(pledge.bytes), bytes(*most));
    let terms = format!("{pledge} of at most {most} · {adapter}. Keep this tab open.");
    let notices = notices.iter().map(|text| notice(text, None));
    [hint(&terms)].into_iter().chain(notices).collect::<Vec<_>>().into_any()
}
