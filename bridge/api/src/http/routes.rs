//! Paths, and what answers each.

use axum::body::Body;
use axum::http::Method;
use axum::response::{IntoResponse, Json, Response};
use serde_json::{Value, json};

use super::{App, Call, access, body};
use crate::error::{ApiError, Cause, Vendor};
use crate::pipeline::{Asker, Reader, Writer};
use crate::read::Field;
use crate::{banner, chat, models};

#[derive(Clone, Copy)]
pub enum Route {
    Banner,
    Health,
    Status,
    Models,
    Model,
    Chat,
    /// An API that clients know and the bridge does not serve.
    Unserved(&'static str, Option<Vendor>),
    Unknown,
}

impl Route {
    /// Base URLs get typed with and without `/v1` and a last slash, so neither counts.
    pub fn of(path: &str) -> Self {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        match segments.skip_while(|&segment| segment == "v1").collect::<Vec<_>>()[..] {
            [] => Self::Banner,
            ["health"] => Self::Health,
            ["api", "status"] => Self::Status,
            ["models"] => Self::Models,
            ["models", ..] => Self::Model,
            ["chat", "completions"] => Self::Chat,
            ["completions"] => Self::Unserved("Completions", None),
            ["embeddings"] => Self::Unserved("Embeddings", None),
            ["responses", ..] => Self::Unserved("Responses", None),
            ["messages", ..] => Self::Unserved("Messages", Some(Vendor::Anthropic)),
            _ => Self::Unknown,
        }
    }

    /// Whether it answers without the token.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Health | Self::Status)
    }

    /// The vendor whose shapes it uses whatever the headers say.
    pub fn vendor(self) -> Option<Vendor> {
        if let Self::Unserved(_, vendor) = self { vendor } else { None }
    }

    fn check_method(self, method: &Method) -> Result<(), ApiError> {
        let allow = match self {
            Self::Unserved(..) | Self::Unknown => return Ok(()),
            Self::Chat => "POST",
            _ => "GET, HEAD",
        };
        if allow.split(", ").any(|allowed| allowed == method) {
            return Ok(());
        }
        let message = format!("This path does not take {method}: use {allow}.");
        Err(ApiError::new(Cause::WrongMethod { allow }, message))
    }
}

impl App {
    pub(super) async fn route(&self, call: &Call<'_>, body: Body) -> Result<Response, ApiError> {
        call.route.check_method(&call.head.method)?;
        let status = || self.pipeline.status().borrow().clone();
        let value = match call.route {
            Route::Chat => return self.generate(call, body, chat::read).await,
            Route::Banner => {
                return Ok(banner(&status(), &self.config, self.address).into_response());
            }
            Route::Health => self.health(call),
            Route::Status => json!({"reachable": status().is_reachable()}),
            Route::Models => models::list(status().model.as_ref(), call.vendor, self.started),
            Route::Model => match status().ready_model() {
                Ok(model) => models::entry(model, call.vendor, self.started),
                Err(why) => return Err(ApiError::new(Cause::NotFound, why.message)),
            },
            Route::Unserved(api, _) => return Err(not_served(format!("The {api} API"))),
            Route::Unknown => return Err(not_served(format!("`{}`", call.head.uri.path()))),
        };
        Ok(Json(value).into_response())
    }

    async fn generate<W: Writer>(
        &self,
        call: &Call<'_>,
        body: Body,
        read: Reader<W>,
    ) -> Result<Response, ApiError> {
        let job = read(&Field::root(&body::read_json(&call.head.headers, body).await?))?;
        call.connection.answering();
        self.pipeline.run(job, Asker { request_id: call.id.clone(), client: call.client() }).await
    }

    fn health(&self, call: &Call) -> Value {
        if access::check_key(&self.config, &call.head.headers).is_err() {
            return json!({"ok": true});
        }
        let (status, load) = (self.pipeline.status().borrow().clone(), self.pipeline.load());
        let mut health = json!({
            "ok": true,
            "room": self.config.room,
            "connected": status.connected,
            "ready": status.is_reachable(),
            "model": status.model.as_ref().map(models::public_id),
            "ctx": status.context(),
            "queue": load.open,
            "served": load.served,
        });
        if let Some(problem) = status.closed {
            health["closed"] = problem.message.into();
        }
        health
    }
}

fn not_served(what: String) -> ApiError {
    let message = format!("{what} is not served here: use POST /v1/chat/completions.");
    ApiError::new(Cause::NotFound, message)
}
