//! The dialog that shows another member's project, or a card.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::view::MemberId;

use super::{Place, Sharing};
use crate::preview::{DEFAULT_PORT, PreviewPane, Previews};
use crate::sharing::{Progress, Visit};
use crate::text::counted;
use crate::ui::parts::{self, button};
use crate::ui::state::MAX_REQUEST_CHARS;
use crate::ui::timeline;

pub fn dialog(sharing: Sharing) -> AnyView {
    parts::dialog(sharing.is_visiting, "From the room", move || {
        let place =
            Memo::new(move |_| sharing.visit.read().as_ref().map(|(place, _)| place.clone()));
        let content = move |place| match place {
            Place::Project(owner) => project(sharing, owner),
            Place::Card(posted) => {
                let heading = heading(posted.card.title, posted.from_name);
                view! { {heading} <div class="visit">{app(sharing)}</div> }.into_any()
            }
        };
        (move || place.get().map(|place| untrack(|| content(place)))).into_any()
    })
}

impl Sharing {
    fn select<T: Default + PartialEq + Send + Sync + 'static>(
        self,
        slice: fn(&Visit) -> T,
    ) -> Memo<T> {
        Memo::new(move |_| {
            self.visit.read().as_ref().map(|(_, visit)| slice(visit)).unwrap_or_default()
        })
    }

    fn with_visit<T>(self, act: impl FnOnce(&mut Visit) -> T) -> Option<T> {
        self.visit.write().as_mut().map(|(_, visit)| act(visit))
    }
}

fn heading(title: String, owner: String) -> AnyView {
    view! { <p class="visit-title"><b>{title}</b> <span class="muted">" by " <bdi>{owner}</bdi></span></p> }.into_any()
}

fn project(sharing: Sharing, owner: MemberId) -> AnyView {
    let offer =
        Memo::new(move |_| sharing.member(owner).and_then(|it| Some((it.name, it.showcase?))));
    let is_over = Memo::new(move |was_over| was_over == Some(&true) || offer.read().is_none());
    let may_drive = Memo::new(move |_| offer.read().as_ref().is_some_and(|(_, it)| it.may_drive));
    let content = move || {
        if is_over.get() {
            return view! { <p class="muted visit-over" role="status">"This project is no longer shared."</p> }.into_any();
        }
        let content = view! {
            {move || offer.get().map(|(name, showcase)| heading(showcase.title, name))}
            <div class="visit">
                <div class="visit-work">
                    <div class="visit-timeline" tabindex="0" role="group" aria-label="Their timeline">
                        {timeline::read_only(sharing.app.page, sharing.select(|visit| visit.timeline.clone()).into())}
                    </div>
                    {status(sharing)}
                    {move || may_drive.get().then(|| composer(sharing))}
                </div>
                {app(sharing)}
            </div>
        };
        content.into_any()
    };
    content.into_any()
}

fn status(sharing: Sharing) -> AnyView {
    let (scene, has_news) =
        (sharing.select(|visit| visit.scene.clone()), sharing.select(Visit::has_news));
    let words = move || {
        let scene = scene.read();
        let you = sharing.app.link.you.get();
        let yours = scene.waiting.iter().filter(|asker| **asker == you).count();
        match scene.waiting.len() {
            _ if !has_news.get() => "Waiting for the owner's tab".into(),
            0 if scene.is_running => "The agent is at work".into(),
            0 => "The agent is idle".into(),
            all => format!("{} waiting, {yours} of them yours", counted(all, "request")),
        }
    };
    view! { <p class="hint visit-status" role="status" class:busy=move || scene.read().is_running>{words}</p> }.into_any()
}

fn composer(sharing: Sharing) -> AnyView {
    let (draft, is_sent, refusal) =
        (RwSignal::new(String::new()), RwSignal::new(false), RwSignal::new(None));
    let has_verdict = sharing.select(|visit| visit.verdict.is_some());
    // The text stays until the owner has taken it.
    Effect::new(move || {
        if let Some(verdict) = has_verdict
            .get()
            .then(|| sharing.with_visit(|it| it.verdict.take()))
            .flatten()
            .flatten()
        {
            verdict.iter().for_each(|()| draft.set(String::new()));
            refusal.set(verdict.err());
            is_sent.set(false);
        }
    });
    let send = move |event: SubmitEvent| {
        event.prevent_default();
        if !is_sent.get_untracked() && !draft.read_untracked().trim().is_empty() {
            is_sent.set(true);
            let posts =
                sharing.with_visit(|visit| visit.request(sharing.now(), draft.get_untracked()));
            sharing.post(posts.unwrap_or_default());
        }
    };
    let composer = view! {
        {move || refusal.get().map(|why| view! { <div class="notice" role="alert"><p>{why}</p></div> })}
        <form class="drive" on:submit=send>
            <input
                id="drive"
                aria-label="Request for their agent"
                placeholder="Ask for a change"
                autocomplete="off"
                maxlength=MAX_REQUEST_CHARS
                readonly=is_sent
                prop:value=draft
                on:input=move |event| draft.set(event_target_value(&event))
            />
            <button class="primary">"Send"</button>
        </form>
    };
    composer.into_any()
}

fn app(sharing: Sharing) -> AnyView {
    let previews = Previews::new();
    let revision = sharing.select(|visit| visit.parcel.as_ref().map(|parcel| parcel.revision));
    Effect::new(move |was_open: Option<bool>| {
        revision.track();
        let visit = sharing.visit.read_untracked();
        let Some(parcel) = visit.as_ref().and_then(|(_, visit)| visit.parcel.as_ref()) else {
            return false;
        };
        match was_open {
            Some(true) => previews.changed(parcel.folder.files()),
            _ => previews.open(parcel.folder.files(), [(DEFAULT_PORT, String::new())].into()),
        }
        true
    });
    let progress = sharing.select(|visit| visit.scene.revision.map(|_| visit.progress));
    let run = move || _ = sharing.with_visit(Visit::want_files);
    let placard = move || {
        let content = match progress.get() {
            None => view! { <p class="muted">"Nothing is served yet."</p> }.into_any(),
            Some(Progress::Unwanted) => view! {
                {button("primary run-preview", "Run their preview", run)}
                <p class="hint">"It is another member's code. It runs in a sandbox, and follows their revisions."</p>
            }.into_any(),
            Some(Progress::Failed(cause)) => view! { <p role="alert">{cause.to_string()}</p> {button("", "Try again", run)} }.into_any(),
            Some(_) if revision.get().is_some() => return None,
            Some(Progress::Percent(percent)) => view! { <progress aria-label="Files" max="100" value=percent /> }.into_any(),
            Some(Progress::Current) => return None,
        };
        Some(view! { <div class="placard">{content}</div> })
    };
    view! { <div class="visit-app"><PreviewPane previews /> {placard}</div> }.into_any()
}
