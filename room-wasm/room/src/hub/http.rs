//! Requests to a hub, with their retries and their errors.

use std::ops::Range;
use std::pin::pin;

use futures::future::{Either, select};
use futures::{Stream, StreamExt};
use pooled_engine::{FileInfo, Source};
use pooled_protocol::Millis;
use pooled_protocol::problem::{Code, Problem};

use super::{ListedFile, Listing};

pub const TRIES: u32 = 5;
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
    pub body: Body,
}

/// A listing's files, read where they are.
pub struct RemoteFiles<H> {
    http: H,
    listed: Vec<ListedFile>,
    files: Vec<FileInfo>,
}

impl<H: Http> RemoteFiles<H> {
    pub fn new(http: H, listing: &Listing) -> Self {
        Self { http, listed: listing.files.clone(), files: listing.infos() }
    }
}

impl<H: Http> Source for RemoteFiles<H> {
    fn files(&self) -> &[FileInfo] {
        &self.files
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        read_range(&self.http, &self.listed[file], range, &|_| {}).await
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

pub async fn read_document(http: &impl Http, url: &str, tries: u32) -> Result<Vec<u8>, Problem> {
    let get = Get { url, range: None, length: None };
    get.with_retries(http, tries, &|_| {}).await
}

/// `arrived` is told of each piece, and with a negative number of those that a failure took back.
pub async fn read_range(
    http: &impl Http,
    file: &ListedFile,
    range: Range<u64>,
    arrived: &impl Fn(i64),
) -> Result<Vec<u8>, Problem> {
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let header =
        (range != (0..file.size)).then(|| format!("bytes={}-{}", range.start, range.end - 1));
    let get = Get { url: &file.url, range: header, length: Some(range.end - range.start) };
    get.with_retries(http, TRIES, arrived).await
}

struct Get<'a> {
    url: &'a str,
    range: Option<String>,
    length: Option<u64>,
}

struct Failure {
    problem: Problem,
    retry_after: Option<Millis>,
}

impl Get<'_> {
    async fn with_retries(
        &self,
        http: &impl Http,
        tries: u32,
        arrived: &impl Fn(i64),
    ) -> Result<Vec<u8>, Problem> {
        let mut failures = 0;
        loop {
            let mut bytes = Vec::new();
            let Err(Failure { problem, retry_after }) = self.once(http, &mut bytes, arrived).await
            else {
                return Ok(bytes);
            };
            arrived(-(bytes.len() as i64));
            let backoff = retry_after.unwrap_or(FIRST_BACKOFF << failures);
            failures += 1;
            if failures >= tries || !matches!(problem.code, Code::HubUnreachable | Code::HubBusy) {
                return Err(problem);
            }
            http.sleep(backoff.min(LONGEST_BACKOFF)).await;
        }
    }

    async fn once(
        &self,
        http: &impl Http,
        bytes: &mut Vec<u8>,
        arrived: &impl Fn(i64),
    ) -> Result<(), Failure> {
        let reply = self.in_time(http, http.get(self.url, self.range.as_deref())).await?;
        let retry_after = reply.retry_after.and_then(|seconds| seconds.parse::<u32>().ok());
        let retry_after = retry_after.map(|seconds| Millis::from(seconds) * 1_000);
        self.check_status(reply.status).map_err(|problem| Failure { problem, retry_after })?;

        let mut body = pin!(reply.body);
        while let Some(piece) = self.in_time(http, async { body.next().await.transpose() }).await? {
            if (bytes.len() + piece.len()) as u64 > self.length.unwrap_or(MAX_DOCUMENT_BYTES) {
                return Err(self.unreachable("it sent more than was asked for"));
            }
            arrived(piece.len() as i64);
            bytes.extend(piece);
        }
        match self.length {
            Some(length) if bytes.len() as u64 != length => Err(self.unreachable("it broke off")),
            _ => Ok(()),
        }
    }

    fn check_status(&self, status: u16) -> Result<(), Problem> {
        let url = self.url;
        let (code, message) = match (status, &self.range) {
            (200, None) | (206, Some(_)) => return Ok(()),
            (200, Some(_)) => (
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
            _ => (
                Code::HubRefused,
                format!(
                    "The hub answers {status} for {url}: check the model's name; a private or gated one needs `pooled` with HF_TOKEN set."
                ),
            ),
        };
        Err(Problem::new(code, message))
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
