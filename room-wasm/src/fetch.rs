//! HTTP through the browser's `fetch`.

use futures::{Stream, TryStreamExt, stream};
use js_sys::Uint8Array;
use pooled_protocol::Millis;
use pooled_protocol::link::{BrowserNetwork, Network};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::Site;
use pooled_room::hub::{Http, Reply};
use wasm_bindgen::prelude::*;
use web_sys::{
    AbortController, ReadableStreamDefaultReader, ReadableStreamReadResult, Request, RequestCache,
    RequestInit, RequestRedirect, Response, Url,
};

use crate::port::scope;

pub struct Fetch;

/// The same, with a rule for redirects.
pub struct FetchWith(pub RequestRedirect);

/// Ends a request that is no longer read.
struct Abort(AbortController);

impl Http for Fetch {
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String> {
        FetchWith(RequestRedirect::Follow).get(url, range).await
    }

    async fn sleep(&self, duration: Millis) {
        BrowserNetwork.sleep(duration).await;
    }
}

impl Http for FetchWith {
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String> {
        let (response, abort) = send(url, range, self.0).await.map_err(describe)?;
        let reader = response.body().map(|body| body.get_reader().unchecked_into());
        let body = stream::try_unfold((reader, abort), async |(reader, abort)| {
            let Some(open) = &reader else { return Ok(None) };
            Ok(next_piece(open).await.map_err(describe)?.map(|piece| (piece, (reader, abort))))
        });
        let header = |name| response.headers().get(name).ok().flatten();
        let origin = |url: &str| Url::new(url).ok().map(|url| url.origin());
        Ok(Reply {
            status: response.status(),
            retry_after: header("retry-after"),
            link: header("link"),
            is_from_elsewhere: response.redirected() && origin(&response.url()) != origin(url),
            body,
        })
    }

    async fn sleep(&self, duration: Millis) {
        BrowserNetwork.sleep(duration).await;
    }
}

pub async fn site() -> Result<Site, Problem> {
    let fetch = async {
        let body = Fetch.get("/site.json", None).await.ok()?.body.try_concat().await.ok()?;
        serde_json::from_slice(&body).ok()
    };
    fetch.await.ok_or_else(Site::unreachable)
}

async fn send(
    url: &str,
    range: Option<&str>,
    redirect: RequestRedirect,
) -> Result<(Response, Abort), JsValue> {
    let abort = Abort(AbortController::new()?);
    let init = RequestInit::new();
    init.set_redirect(redirect);
    init.set_signal(Some(&abort.0.signal()));
    // The HTTP cache would keep a second copy, and makes ranges of one file wait for each other.
    init.set_cache(RequestCache::NoStore);
    let request = Request::new_with_str_and_init(url, &init)?;
    if let Some(range) = range {
        request.headers().set("range", range)?;
    }
    Ok((scope().fetch_with_request(&request).await?.unchecked_into(), abort))
}

async fn next_piece(reader: &ReadableStreamDefaultReader) -> Result<Option<Vec<u8>>, JsValue> {
    let result: ReadableStreamReadResult = reader.read().await?.unchecked_into();
    Ok(result.get_value().dyn_ref().map(Uint8Array::to_vec))
}

/// An exception's message.
pub fn describe(error: JsValue) -> String {
    error.unchecked_into::<js_sys::Error>().message().into()
}

impl Drop for Abort {
    fn drop(&mut self) {
        self.0.abort();
    }
}
