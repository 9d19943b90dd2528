//! A streamed chat completion, read as far as a test wants.

use reqwest::Response;
use serde_json::Value;

use crate::patiently;

pub struct Stream {
    response: Response,
    unread: Vec<u8>,
    /// All that has been read.
    text: String,
}

impl Stream {
    pub(crate) fn new(response: Response) -> Self {
        Self {
            response: response.error_for_status().unwrap(),
            unread: Vec::new(),
            text: String::new(),
        }
    }

    /// The next piece of text, until the answer is complete. An error in the stream fails.
    pub async fn piece(&mut self) -> Option<String> {
        loop {
            let line = self.line().await;
            let Some(data) = line.trim().strip_prefix("data: ") else { continue };
            if data == "[DONE]" {
                return None;
            }
            let chunk: Value = serde_json::from_str(data).unwrap();
            assert!(chunk["error"].is_null(), "{chunk} after {:?}", self.text);
            let piece = chunk["choices"][0]["delta"]["content"].as_str().unwrap_or_default();
            if !piece.is_empty() {
                self.text += piece;
                return Some(piece.into());
            }
        }
    }

    /// Reads so many pieces, which the answer must have.
    pub async fn past(mut self, pieces: usize) -> Self {
        for _ in 0..pieces {
            self.piece().await.expect("the answer goes on");
        }
        self
    }

    /// The whole answer, from its start.
    pub async fn finish(mut self) -> String {
        while self.piece().await.is_some() {}
        self.text
    }

    async fn line(&mut self) -> String {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
            }
            let chunk = patiently("the stream", self.response.chunk()).await.unwrap();
            self.unread.extend(chunk.expect("a stream ends with [DONE]"));
        }
    }
}
