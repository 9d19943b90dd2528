//! Accepts connections, holds them to their number, and closes them.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy, sink};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::App;
use super::activity::{Activity, Reply, Watched};
use crate::admission::{Check, Refusal, check_slot};
use crate::plans::Member;

pub const MAX_CONNECTIONS: usize = 64;
/// Busy connections beyond the requests that admission allows: for counts, uploads and the rest.
const SPARE_OF_A_KEY: u64 = 24;
const SPARE_OF_A_WORKSPACE: u64 = 32;
/// A connection that has been quiet for less may have its request on the way.
const SETTLED: Duration = Duration::from_millis(100);
/// Time for a closing connection to take its last reply.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

/// The connections that have a place.
#[derive(Default)]
pub struct Places(Mutex<Vec<Arc<Activity>>>);

pub async fn serve(app: App, mut listener: impl Listener, shutdown: impl Future<Output = ()>) {
    let app = Arc::new(app);
    let places = &app.places;
    let mut tasks = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            (socket, _) = listener.accept() => {
                tasks.spawn(attend(app.clone(), socket));
            }
            Some(_) = tasks.join_next() => {}
            () = &mut shutdown => break,
        }
    }
    drop(listener);
    app.pipeline.shut_down().await;
    places.0.lock().unwrap().iter().for_each(|connection| connection.dismiss());
    let _ = timeout(CLOSE_WITHIN, places.emptied(&mut tasks)).await;
}

async fn attend(app: Arc<App>, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
    let (activity, places) = (Activity::new(), &app.places);
    let has_place = places.take(&activity) || {
        sleep(SETTLED).await;
        places.take(&activity)
    };
    let conversation = converse(&app, Watched(&mut socket, &activity), &activity, has_place);
    let ended_well = if has_place {
        conversation.await
    } else {
        timeout(CLOSE_WITHIN, conversation).await.unwrap_or(false)
    };
    places.0.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &activity));
    if ended_well && !app.pipeline.is_shut_down() {
        // Closing on a body that is still arriving would reset the connection, and the client
        // would see that in place of our refusal.
        let _ = timeout(CLOSE_WITHIN, copy(&mut socket, &mut sink())).await;
    }
}

/// Serves requests until the connection ends, and says whether that was in good order. A request's
/// future and its reply are dropped with the connection, which is what cancels it.
async fn converse(
    app: &App,
    socket: impl AsyncRead + AsyncWrite + Unpin,
    activity: &Arc<Activity>,
    has_place: bool,
) -> bool {
    let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| async move {
        let response = app.handle(request.map(Body::new), activity, has_place).await;
        Ok::<_, Infallible>(response.map(|body| Reply::new(body, activity.clone())))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(has_place).header_read_timeout(None);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), service));
    loop {
        tokio::select! {
            outcome = &mut connection => return outcome.is_ok(),
            () = activity.expired() => return false,
            () = activity.dismissed() => connection.as_mut().graceful_shutdown(),
        }
    }
}

impl Places {
    /// Takes a free place, or else that of the connection longest idle.
    fn take(&self, newcomer: &Arc<Activity>) -> bool {
        let mut held = self.0.lock().unwrap();
        if held.len() >= MAX_CONNECTIONS {
            let idle = held.iter().zip(0..).filter_map(|(held, at)| Some((held.idle_since()?, at)));
            match idle.min() {
                Some((since, at)) if since.elapsed() >= SETTLED => held.swap_remove(at).dismiss(),
                _ => return false,
            }
        }
        held.push(newcomer.clone());
        true
    }

    /// Keeps one key or workspace from holding the places that all share.
    pub fn claim(&self, connection: &Activity, member: &Member) -> Result<(), Refusal> {
        let held = self.0.lock().unwrap();
        let (mut of_key, mut of_workspace) = (0, 0);
        for other in held.iter().filter(|other| !std::ptr::eq(&***other, connection)) {
            if let (None, Some(its)) = (other.idle_since(), &*other.member.lock().unwrap()) {
                of_key += u64::from(its.key.hash == member.key.hash);
                of_workspace += u64::from(its.workspace.name == member.workspace.name);
            }
        }
        let (slots, own) = (member.workspace.concurrency, member.workspace.plan.key_concurrency.0);
        check_slot(Check::KeyConcurrency, of_key, own + SPARE_OF_A_KEY)?;
        check_slot(Check::WorkspaceConcurrency, of_workspace, slots + SPARE_OF_A_WORKSPACE)?;
        *connection.member.lock().unwrap() = Some(member.clone());
        Ok(())
    }

    async fn emptied(&self, tasks: &mut JoinSet<()>) {
        while !self.0.lock().unwrap().is_empty() && tasks.join_next().await.is_some() {}
    }
}
