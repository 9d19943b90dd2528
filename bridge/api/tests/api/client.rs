//! An HTTP client that sends exactly the bytes it is given.

use std::collections::HashMap;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

pub struct Client(pub BufReader<Box<dyn Socket>>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    headers: HashMap<String, String>,
    pub body: String,
}

impl Client {
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// `target` is a method and a path.
    pub async fn send(&mut self, target: &str, headers: &[&str], body: &[u8]) {
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let host = if has_host { "" } else { "Host: localhost:8080\r\n" };
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        let length = body.len();
        let head = format!("{target} HTTP/1.1\r\n{host}{headers}Content-Length: {length}\r\n\r\n");
        self.write([head.as_bytes(), body].concat()).await;
    }

    pub async fn head(&mut self) -> Reply {
        let status = self.line().await[9..12].parse().unwrap();
        let mut headers = HashMap::new();
        while let Some((name, value)) = self.line().await.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        Reply { status, headers, body: String::new() }
    }

    pub async fn reply(&mut self) -> Reply {
        let head = self.head().await;
        let body = match head.header("content-length") {
            _ if head.status == 204 => String::new(),
            Some(length) => self.text(length.parse().unwrap()).await,
            None => self.rest().await,
        };
        Reply { body, ..head }
    }

    /// Empty at the end of the stream.
    pub async fn chunk(&mut self) -> String {
        let length = usize::from_str_radix(&self.line().await, 16).unwrap();
        let chunk = self.text(length).await;
        self.line().await;
        chunk
    }

    pub async fn rest(&mut self) -> String {
        let mut rest = String::new();
        loop {
            match self.chunk().await {
                chunk if chunk.is_empty() => return rest,
                chunk => rest += &chunk,
            }
        }
    }

    /// Waits for the next byte or the end.
    pub async fn is_closed(&mut self) -> bool {
        self.0.fill_buf().await.unwrap().is_empty()
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.0.read_line(&mut line).await.unwrap(), 0, "the connection is closed");
        line.trim_end().into()
    }

    async fn text(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).await.unwrap();
        String::from_utf8(bytes).unwrap()
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// A field of the error, or "" for null.
    pub fn error(&self, field: &str) -> String {
        self.json()["error"][field].as_str().unwrap_or_default().into()
    }

    /// The status and OpenAI's `code` or Anthropic's `type`, and `Retry-After` if there is one.
    pub fn summary(&self) -> String {
        let retry = self.header("retry-after").map(|seconds| format!(" retry {seconds}"));
        let name = self.error(if self.json()["type"] == "error" { "type" } else { "code" });
        format!("{} {name}{}", self.status, retry.unwrap_or_default())
    }
}

/// A stream's `data:` lines. One that is not JSON comes as a string.
pub fn data(stream: &str) -> Vec<Value> {
    let lines = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| line.into())).collect()
}

/// The events of a stream in which each has an `event:` line that equals its `type`.
pub fn typed(stream: &str) -> Vec<Value> {
    let events = data(stream);
    let written = kinds(&events)
        .into_iter()
        .zip(&events)
        .map(|(kind, event)| format!("event: {kind}\ndata: {event}\n\n"));
    assert_eq!(stream, String::from_iter(written));
    events
}

pub fn kinds(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect()
}
