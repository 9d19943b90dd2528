//! What answers each path.

use axum::body::Body;
use axum::extract::Query;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Json, Response};
use serde_json::{Value, json};

use super::{App, Call, Caller, Route, body};
use crate::error::{ApiError, Cause};
use crate::pipeline::{Asker, Job, Writer, json_reply};
use crate::read::Field;
use crate::responses::stored;
use crate::{Status, banner, chat, messages, models, responses};

impl App {
    pub(super) async fn route(
        &self,
        call: &Call<'_>,
        caller: Caller,
        body: Body,
    ) -> Result<Response, ApiError> {
        let (shelf, uri) = (self.store.shelf(caller), &call.head.uri);
        let value = match &call.route {
            Route::Chat => return self.generate(call, body, chat::read).await,
            Route::Messages => return self.generate(call, body, messages::read).await,
            Route::Responses => {
                return self.generate(call, body, |body| responses::read(body, shelf)).await;
            }
            Route::CountMessages => {
                let request = call.read(body, messages::read_prompt).await?;
                json!({"input_tokens": self.pipeline.count(request).await?})
            }
            Route::CountResponses => {
                let request = call.read(body, |body| responses::read_prompt(body, shelf)).await?;
                let tokens = self.pipeline.count(request).await?;
                json!({"object": "response.input_tokens", "input_tokens": tokens})
            }
            Route::Stored { id } if call.head.method == Method::DELETE => {
                stored::delete(&shelf, id)?
            }
            Route::Stored { id } => {
                return stored::get(&shelf, id, &Field::root(&query(uri))).map(json_reply);
            }
            Route::InputItems { id } => stored::input_items(&shelf, id, &Field::root(&query(uri)))?,
            Route::Banner => {
                return Ok(banner(&self.status(), &self.config, self.address).into_response());
            }
            Route::Health => self.health(),
            Route::Status => self.reachability_and_pool(),
            Route::Models => models::list(self.status().model.as_ref(), call.vendor, self.started),
            Route::Model => match self.status().ready_model() {
                Ok(model) => models::entry(model, call.vendor, self.started),
                Err(why) => return Err(ApiError::new(Cause::NotFound, why.message)),
            },
            Route::Unserved(_) => return Err(not_served(uri.path())),
        };
        Ok(Json(value).into_response())
    }

    /// For the routes that are open.
    pub(super) fn route_without_key(&self, route: &Route) -> Response {
        let is_status = matches!(route, Route::Status);
        Json(if is_status { self.reachability() } else { json!({"ok": true}) }).into_response()
    }

    async fn generate<W: Writer>(
        &self,
        call: &Call<'_>,
        body: Body,
        read: impl FnOnce(&Field) -> Result<Job<W>, ApiError>,
    ) -> Result<Response, ApiError> {
        let job = call.read(body, read).await?;
        self.pipeline.run(job, Asker { request_id: call.id.clone(), client: call.client() }).await
    }

    fn status(&self) -> Status {
        self.pipeline.status().borrow().clone()
    }

    fn reachability(&self) -> Value {
        json!({"reachable": self.status().is_reachable()})
    }

    /// Names and adapters are for those who may use the room.
    fn reachability_and_pool(&self) -> Value {
        let mut status = self.reachability();
        if let Some(pool) = self.status().pool {
            status["pool"] = pool.json();
        }
        status
    }

    fn health(&self) -> Value {
        let (status, load) = (self.status(), self.pipeline.load());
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

impl Call<'_> {
    /// After this the client owes nothing, so its connection may stay quiet.
    async fn read<T>(
        &self,
        body: Body,
        read: impl FnOnce(&Field) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let json = body::read_json(&self.head.headers, body).await?;
        self.connection.answering();
        let body = Field::root(&json);
        body.require_object()?;
        read(&body)
    }
}

/// The parameters as an object, so that they are read and refused like a body's fields.
fn query(uri: &Uri) -> Value {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri).unwrap_or_default();
    let typed = pairs.into_iter().map(|(key, text)| match key.as_str() {
        "limit" | "stream" => (key, text.to_lowercase().parse().unwrap_or(Value::String(text))),
        _ => (key, Value::String(text)),
    });
    typed.collect()
}

fn not_served(path: &str) -> ApiError {
    let message = format!(
        "`{path}` is not served here: use POST /v1/chat/completions, /v1/responses or /v1/messages."
    );
    ApiError::new(Cause::NotFound, message)
}
