//! What answers each path.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Json, Response};
use pooled_protocol::limits::MAX_ANSWER_TOKENS;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{App, Call, Caller, Route, body};
use crate::banner::banner_for;
use crate::error::{ApiError, Cause};
use crate::models::Offer;
use crate::pipeline::{Asker, Job, Writer, json_reply};
use crate::plans::{Member, views};
use crate::read::Field;
use crate::responses::stored;
use crate::{Status, chat, messages, metrics, models, responses};

/// A figure that the room is slower to give is left out.
const FIGURE_WITHIN: Duration = Duration::from_secs(5);

impl App {
    pub(super) async fn route(
        &self,
        call: &Call<'_>,
        caller: &Caller,
        body: Body,
    ) -> Result<Response, ApiError> {
        let shelf = self.store.shelf(caller.member().map(|member| member.key.hash));
        let uri = &call.head.uri;
        let value = match &call.route {
            Route::Chat => return self.generate(call, caller, body, chat::read).await,
            Route::Messages => return self.generate(call, caller, body, messages::read).await,
            Route::Responses => {
                return self
                    .generate(call, caller, body, |body| responses::read(body, shelf))
                    .await;
            }
            Route::CountMessages => {
                let (request, _) = call.read(body, messages::read_prompt).await?;
                json!({"input_tokens": self.pipeline.count(request, caller.member()).await?})
            }
            Route::CountResponses => {
                let (request, _) =
                    call.read(body, |body| responses::read_prompt(body, shelf)).await?;
                let tokens = self.pipeline.count(request, caller.member()).await?;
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
                let window = self.offer(caller).await.ok().and_then(|offer| offer.window);
                let banner = banner_for(window, &self.status(), &self.config, self.address);
                return Ok(banner.into_response());
            }
            Route::Metrics => {
                let text =
                    self.metrics.sheet(caller.workspace()).text(self.status().is_reachable());
                return Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response());
            }
            Route::Health => self.health(caller),
            Route::Status => self.reachability_and_pool(),
            Route::Plans | Route::Account => self.plans_or_account(&call.route, caller).await?,
            Route::Models => {
                models::list(self.offer(caller).await.ok().as_ref(), call.vendor, self.started)
            }
            Route::Model => match self.offer(caller).await {
                Ok(offer) => models::entry(&offer, call.vendor, self.started),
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
        caller: &Caller,
        body: Body,
        read: impl FnOnce(&Field) -> Result<Job<W>, ApiError>,
    ) -> Result<Response, ApiError> {
        let (job, body_characters) = call.read(body, read).await?;
        let asker = Asker {
            request_id: call.id.clone(),
            client: call.client(),
            meters: self.metrics.of(caller.workspace()),
            member: caller.member().cloned(),
            body_characters,
        };
        self.pipeline.run(job, asker).await
    }

    async fn offer(&self, caller: &Caller) -> Result<Offer, ApiError> {
        let model = self.status().ready_model()?.clone();
        let Some(member) = caller.member() else {
            return Ok(Offer { window: model.context, model, most_output: MAX_ANSWER_TOKENS });
        };
        let window = self.widest_window(member).await.map(|widest| member.window(Some(widest)));
        Ok(Offer { model, window, most_output: member.output_tokens() })
    }

    async fn widest_window(&self, member: &Member) -> Option<u32> {
        timeout(FIGURE_WITHIN, self.pipeline.widest_window(&member.policy)).await.ok()?.ok()?
    }

    async fn plans_or_account(&self, route: &Route, caller: &Caller) -> Result<Value, ApiError> {
        let Some((plans, member)) = self.config.plans.as_ref().zip(caller.member()) else {
            let message = "This bridge has no plans: its operator can start it with `--policy`.";
            return Err(ApiError::new(Cause::NotFound, message));
        };
        let widest = self.widest_window(member).await;
        Ok(match route {
            Route::Plans => views::plans(&member.policy, widest),
            _ => views::account(member, widest, plans.week(&member.workspace.name).await),
        })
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

    fn health(&self, caller: &Caller) -> Value {
        let (status, load) = (self.status(), self.metrics.sheet(caller.workspace()));
        let mut health = json!({
            "ok": true,
            "room": self.config.room,
            "connected": status.connected,
            "ready": status.is_reachable(),
            "model": status.model.as_ref().map(models::public_id),
            "ctx": status.context(),
            "queue": load.open(),
            "served": load.served(),
        });
        if let Some(problem) = status.closed {
            health["closed"] = problem.message.into();
        }
        health
    }
}

impl Call<'_> {
    /// After this the client owes nothing, so its connection may stay quiet. It returns the
    /// body's characters too.
    async fn read<T>(
        &self,
        body: Body,
        read: impl FnOnce(&Field) -> Result<T, ApiError>,
    ) -> Result<(T, usize), ApiError> {
        let (json, characters) = body::read_json(&self.head.headers, body).await?;
        self.connection.answering();
        let body = Field::root(&json);
        body.require_object()?;
        Ok((read(&body)?, characters))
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
