//! A client of the bridge.

use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Client, Response, StatusCode};
use serde_json::{Value, json};

use crate::{Stream, eventually, patiently};

#[derive(Clone)]
pub struct Api {
    pub origin: String,
    client: Client,
}

/// A greedy Chat Completions request.
pub fn question(text: &str, max_tokens: u32) -> Value {
    let messages = json!([{"role": "user", "content": text}]);
    json!({"messages": messages, "max_tokens": max_tokens, "temperature": 0})
}

impl Api {
    pub fn at(origin: &str) -> Self {
        Self { origin: origin.into(), client: Client::builder().no_proxy().build().unwrap() }
    }

    pub fn with_key(self, key: &str) -> Self {
        let headers =
            HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {key}").parse().unwrap())]);
        Self {
            client: Client::builder().no_proxy().default_headers(headers).build().unwrap(),
            ..self
        }
    }

    pub async fn when_reachable(self) -> Self {
        let reachable = async || (self.get("/api/status").await["reachable"] == true).then_some(());
        eventually("the model to be reachable", reachable).await;
        self
    }

    /// Waits until so many devices, the host included, run the model. Returns the status's `pool`.
    pub async fn when_dealt_to(&self, devices: usize) -> Value {
        let dealt = async || {
            let mut status = self.get("/api/status").await;
            let all = status["pool"]["devices"].as_array()?;
            let count = |state: &str| all.iter().filter(|device| device["state"] == state).count();
            let runs = (count("running"), count("loading")) == (devices, 0);
            (runs && status["reachable"] == true).then(|| status["pool"].take())
        };
        eventually(&format!("a deal to {devices} devices"), dealt).await
    }

    pub async fn stream(&self, request: &Value) -> Stream {
        let mut request = request.clone();
        request["stream"] = json!(true);
        Stream::new(self.post(&request).await)
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.page(path).await).unwrap()
    }

    pub async fn page(&self, path: &str) -> String {
        let response = self.client.get(format!("{}{path}", self.origin)).send().await;
        response.unwrap().text().await.unwrap()
    }

    pub async fn post(&self, request: &Value) -> Response {
        self.post_to("chat/completions", request).await
    }

    /// Returns as soon as the headers are in.
    pub async fn post_to(&self, route: &str, request: &Value) -> Response {
        let url = format!("{}/v1/{route}", self.origin);
        patiently("a reply", self.client.post(url).json(request).send()).await.unwrap()
    }

    pub async fn answer(&self, request: &Value) -> Value {
        self.expect(StatusCode::OK, request).await
    }

    /// The `error` object of a 400.
    pub async fn refusal(&self, request: &Value) -> Value {
        self.expect(StatusCode::BAD_REQUEST, request).await["error"].take()
    }

    pub async fn text(&self, request: &Value) -> String {
        let answer = self.answer(request).await;
        answer["choices"][0]["message"]["content"].as_str().unwrap().into()
    }

    async fn expect(&self, status: StatusCode, request: &Value) -> Value {
        let response = self.post(request).await;
        let (got, body) = (response.status(), response.json().await.unwrap());
        assert_eq!(got, status, "{body}");
        body
    }
}
