//! Requests to a hub, with their retries and their errors.

use std::cell::Cell;
use std::ops::Range;
use std::pin::pin;

use futures::future::{Either, select};
use futures::{Stream, StreamExt};
use pooled_engine::{FileInfo, Source};
use pooled_protocol::Millis;
use pooled_protocol::problem::{Code, Problem};

use super::{ListedFile, Listing};

pub const TRIES: u32 = 5;
/// Once a hub has served, a failure is likely the line's. These outlast 12 minutes without one.
pub const PATIENT_TRIES: u32 = 20;
const FIRST_BACKOFF: Millis = 250;
const LONGEST_BACKOFF: Millis = 60_000;
const SILENCE: Millis = 30_000;
/// A page of a repository's files is far smaller.
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;

/// What a platform provides.
pub trait Http {
    /// Follows redirects. `range` is the value of a `Range` header.
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String>;

    async fn sleep(&self, duration: Millis);
}

pub struct Reply<Body> {
    pub status: u16,
    pub retry_after: Option<String>,
    pub link: Option<String>,
    /// Whether a redirect has led to another origin.
    pub is_from_elsewhere: bool,
    pub body: Body,
}

/// A listing's files, read where they are.
pub struct RemoteFiles<H> {
    http: H,
    listed: Vec<ListedFile>,
    files: Vec<FileInfo>,
    tries: Cell<u32>,
}

impl<H: Http> RemoteFiles<H> {
    pub fn new(http: H, listing: &Listing) -> Self {
        Self { http, listed: listing.files.clone(), files: listing.infos(), tries: TRIES.into() }
    }
}

impl<H: Http> Source for RemoteFiles<H> {
    fn files(&self) -> &[FileInfo] {
        &self.files
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let bytes = read_range(&self.http, &self.listed[file], range, self.tries.get(), &|_| {});
        bytes.await.inspect(|_| self.tries.set(PATIENT_TRIES))
    }
}

impl<H: Http> Http for &H {
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String> {
        H::get(self, url, range).await
    }

    async fn sleep(&self, duration: Millis) {
        H::sleep(self, duration).await;
    }
}

/// The body, and its `Link` header.
pub async fn read_document(
    http: &impl Http,
    url: &str,
    tries: u32,
) -> Result<(Vec<u8>, Option<String>), Problem> {
    let mut get = Get { url, part: None, bytes: Vec::new(), link: None };
    get.with_retries(http, tries, &|_| {}).await?;
    Ok((get.bytes, get.link))
}

/// `tries` bounds the attempts in a row that bring nothing. One that breaks off keeps its bytes.
pub async fn read_range(
    http: &impl Http,
    file: &ListedFile,
    range: Range<u64>,
    tries: u32,
    hear: &impl Fn(News),
) -> Result<Vec<u8>, Problem> {
    let bytes = Vec::with_capacity((range.end - range.start) as usize);
    let part = Some(Part { range, file_size: file.size });
    let mut get = Get { url: &file.url, part, bytes, link: None };
    get.with_retries(http, tries, hear).await?;
    Ok(get.bytes)
}

pub enum News {
    Arrived(u64),
    Retrying,
}

/// Each attempt asks for `url` anew, and so is redirected to a freshly signed address.
struct Get<'a> {
    url: &'a str,
    /// `None` for a document, whose length is unknown and which starts over after a break.
    part: Option<Part>,
    bytes: Vec<u8>,
    link: Option<String>,
}

struct Part {
    range: Range<u64>,
    file_size: u64,
}

struct Failure {
    problem: Problem,
    retry_after: Option<Millis>,
}

impl Get<'_> {
    async fn with_retries(
        &mut self,
        http: &impl Http,
        tries: u32,
        hear: &impl Fn(News),
    ) -> Result<(), Problem> {
        let mut failures = 0;
        loop {
            let before = self.rest();
            let Err(Failure { problem, retry_after }) = self.once(http, hear).await else {
                return Ok(());
            };
            if self.rest() != before {
                failures = 0;
            }
            let backoff = retry_after.unwrap_or(FIRST_BACKOFF << failures);
            failures += 1;
            if failures >= tries || !matches!(problem.code, Code::HubUnreachable | Code::HubBusy) {
                return Err(problem);
            }
            // A single break is routine.
            if failures > 1 {
                hear(News::Retrying);
            }
            http.sleep(backoff.min(LONGEST_BACKOFF)).await;
        }
    }

    /// What is still to come of a file.
    fn rest(&self) -> Option<Range<u64>> {
        let Part { range, .. } = self.part.as_ref()?;
        Some(range.start + self.bytes.len() as u64..range.end)
    }

    async fn once(&mut self, http: &impl Http, hear: &impl Fn(News)) -> Result<(), Failure> {
        let (header, limit) = match self.rest().zip(self.part.as_ref()) {
            None => {
                self.bytes.clear();
                (None, MAX_DOCUMENT_BYTES)
            }
            Some((rest, _)) if rest.is_empty() => return Ok(()),
            Some((rest, Part { range, file_size })) => {
                let header = format!("bytes={}-{}", rest.start, rest.end - 1);
                ((rest != (0..*file_size)).then_some(header), range.end - range.start)
            }
        };
        let reply = self.in_time(http, http.get(self.url, header.as_deref())).await?;
        self.check_status(&reply, header.is_some())?;
        self.link = reply.link;

        let (mut body, start) = (pin!(reply.body), self.bytes.len());
        while let Some(piece) = self.in_time(http, async { body.next().await.transpose() }).await? {
            if (self.bytes.len() + piece.len()) as u64 > limit {
                self.bytes.truncate(start);
                return Err(self.unreachable("it sent more than was asked for"));
            }
            hear(News::Arrived(piece.len() as u64));
            self.bytes.extend(piece);
        }
        match self.rest() {
            Some(rest) if !rest.is_empty() => Err(self.unreachable("it broke off")),
            _ => Ok(()),
        }
    }

    fn check_status<B>(&self, reply: &Reply<B>, is_ranged: bool) -> Result<(), Failure> {
        let (url, status) = (self.url, reply.status);
        let (code, message) = match (status, is_ranged) {
            (200, false) | (206, true) => return Ok(()),
            (200, true) => (
                Code::RangeIgnored,
                format!(
                    "{url} was sent whole where a part was asked for, as some proxies do: bypass the proxy, or give a file to `pooled up --model`."
                ),
            ),
            (408 | 429 | 500.., _) => (
                Code::HubBusy,
                format!(
                    "The hub is busy ({status} for {url}): try again, and the download resumes."
                ),
            ),
            // The hub itself has agreed, so the signature of its redirect has expired.
            (400 | 403 | 410, _) if reply.is_from_elsewhere => {
                return Err(self.unreachable(&format!("the hub's file server answers {status}")));
            }
            _ => (
                Code::HubRefused,
                format!(
                    "The hub answers {status} for {url}: check the model's name; a private or gated one needs `pooled` with HF_TOKEN set."
                ),
            ),
        };
        let seconds = reply.retry_after.as_ref().and_then(|seconds| seconds.parse::<u32>().ok());
        let retry_after = seconds.map(|seconds| Millis::from(seconds) * 1_000);
        Err(Failure { problem: Problem::new(code, message), retry_after })
    }

    async fn in_time<T>(
        &self,
        http: &impl Http,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, Failure> {
        match select(pin!(work), pin!(http.sleep(SILENCE))).await {
            Either::Left((result, _)) => result.map_err(|cause| self.unreachable(&cause)),
            Either::Right(_) => Err(self.unreachable("it fell silent")),
        }
    }

    fn unreachable(&self, cause: &str) -> Failure {
        let message = format!(
            "{} cannot be fetched ({cause}): check the network and try again, and the download \
             resumes. A hub that forbids browsers works through `pooled up`.",
            self.url
        );
        Failure { problem: Problem::new(Code::HubUnreachable, message), retry_after: None }
    }
}
