//! A Hugging Face hub of one repository, which misbehaves on request.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::http::header::{AUTHORIZATION, LINK, RANGE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use pooled_protocol::catalogue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tower_http::cors::CorsLayer;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// Files on a page of the listing.
const PAGE: usize = 2;

pub struct MockHub {
    pub origin: String,
    repo: Arc<Repo>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Every request is a 503.
    Down,
    /// This many more requests for files are a 429.
    Busy(u32),
    /// A range from here on is a 403.
    RefusesFrom(usize),
    /// A range from here on is a 503, to be tried again in a second.
    StallsFrom(usize),
    /// Every reply ends after this many bytes.
    BreaksAfter(usize),
    /// Files come from another origin, which finds this many more signatures expired.
    Expires(u32),
    /// The listing gives each file an exabyte.
    Inflates,
    IgnoresRanges,
    ChangesLastByte,
}

#[derive(Default)]
struct Repo {
    files: BTreeMap<String, Vec<u8>>,
    /// The origin that [`Fault::Expires`] redirects to.
    file_server: String,
    fault: Mutex<Fault>,
    served: Mutex<Vec<Range<usize>>>,
    has_seen_a_token: AtomicBool,
}

impl MockHub {
    /// What `--model` takes.
    pub const MODEL: &str = "hf:mock/tiny";
    /// The catalogue's model that has the same files here: a picker's choice for a tab's CPU.
    pub const STANDS_IN_FOR: &str = "smollm2-360m";

    pub async fn start(files: impl IntoIterator<Item = (impl ToString, Vec<u8>)>) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name.to_string(), bytes)).collect();
        let ((hub, origin), (signed, file_server)) = (listen().await, listen().await);
        let repo = Arc::new(Repo { files, file_server, ..Repo::default() });
        let in_repo = |router: Router<_>, repo| {
            router
                .route(&format!("/api/models/{repo}/revision/main"), get(revision))
                .route(&format!("/api/models/{repo}/tree/{COMMIT}"), get(tree))
                .route(&format!("/{repo}/resolve/{COMMIT}/{{name}}"), get(resolve))
        };
        let router = ["mock/tiny", catalogue::find(Self::STANDS_IN_FOR).unwrap().repo]
            .into_iter()
            .fold(Router::new(), in_repo)
            .route("/signed/{name}", get(file))
            .layer(CorsLayer::permissive())
            .with_state(repo.clone());
        tokio::spawn(axum::serve(hub, router.clone()).into_future());
        tokio::spawn(axum::serve(signed, router).into_future());
        Self { origin, repo }
    }

    pub fn set(&self, fault: Fault) {
        *self.repo.fault.lock().unwrap() = fault;
    }

    /// In a request for a file.
    pub fn has_seen_a_token(&self) -> bool {
        self.repo.has_seen_a_token.load(Ordering::Relaxed)
    }

    /// The parts of files that went out since the last call.
    pub fn take_served(&self) -> Vec<Range<usize>> {
        std::mem::take(&mut self.repo.served.lock().unwrap())
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

async fn revision(State(repo): State<Arc<Repo>>) -> Result<Json<Value>, StatusCode> {
    let is_up = *repo.fault.lock().unwrap() != Fault::Down;
    is_up.then(|| Json(json!({"sha": COMMIT}))).ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

async fn tree(
    State(repo): State<Arc<Repo>>,
    Query(query): Query<BTreeMap<String, usize>>,
) -> impl IntoResponse {
    let inflates = *repo.fault.lock().unwrap() == Fault::Inflates;
    let entry = |(name, bytes): (&String, &Vec<u8>)| {
        let hash = hex::encode(Sha256::digest(bytes));
        let lfs = (!name.ends_with(".json")).then(|| json!({"oid": hash}));
        let size = if inflates { 10u64.pow(18) } else { bytes.len() as u64 };
        json!({"type": "file", "path": name, "oid": hash[..40], "size": size, "lfs": lfs})
    };
    let first = query.get("cursor").copied().unwrap_or(0);
    // As a mirror does, it passes on a link to another host.
    let link = format!("<{}/elsewhere?cursor={}>; rel=\"next\"", repo.file_server, first + PAGE);
    let link = (first + PAGE < repo.files.len()).then_some([(LINK, link)]);
    (link, Json(repo.files.iter().skip(first).take(PAGE).map(entry).collect::<Value>()))
}

async fn resolve(repo: State<Arc<Repo>>, name: Path<String>, headers: HeaderMap) -> Response {
    if matches!(*repo.fault.lock().unwrap(), Fault::Expires(_)) {
        return Redirect::temporary(&format!("{}/signed/{}", repo.file_server, *name))
            .into_response();
    }
    file(repo, name, headers).await
}

async fn file(
    State(repo): State<Arc<Repo>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    repo.has_seen_a_token.fetch_or(headers.contains_key(AUTHORIZATION), Ordering::Relaxed);
    let (whole, mut fault) = (&repo.files[&name], repo.fault.lock().unwrap());
    let asked = headers.get(RANGE).filter(|_| *fault != Fault::IgnoresRanges).map(|range| {
        let (first, last) = range.to_str().unwrap()["bytes=".len()..].split_once('-').unwrap();
        first.parse().unwrap()..last.parse::<usize>().unwrap() + 1
    });
    let mut range = asked.clone().unwrap_or(0..whole.len());
    if let Fault::BreaksAfter(bytes) = *fault {
        range.end = range.end.min(range.start + bytes);
    }
    let mut bytes = whole[range.clone()].to_vec();
    match *fault {
        Fault::Down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Fault::Busy(left @ 1..) => {
            *fault = Fault::Busy(left - 1);
            return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "0")]).into_response();
        }
        Fault::RefusesFrom(at) if range.start >= at => {
            return StatusCode::FORBIDDEN.into_response();
        }
        Fault::StallsFrom(at) if range.start >= at => {
            return (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")]).into_response();
        }
        Fault::Expires(left @ 1..) => {
            *fault = Fault::Expires(left - 1);
            return StatusCode::FORBIDDEN.into_response();
        }
        Fault::ChangesLastByte if range.end == whole.len() => *bytes.last_mut().unwrap() ^= 1,
        _ => {}
    }
    repo.served.lock().unwrap().push(range);
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    (status, bytes).into_response()
}
