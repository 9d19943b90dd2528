//! What the page's port gives away under `pooled up`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use pooled_protocol::decode;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::problem::Code;
use pooled_room::hub::Offer;
use pooled_room::weights::origin_path;
use pooled_tests::models::tiny;
use pooled_tests::{Home, eventually};
use reqwest::Client;
use reqwest::redirect::Policy;

#[tokio::test]
async fn other_sites_are_turned_away() {
    let home = Home::offline();
    let pooled = home.up("browser", &[]).await;
    let (origin, _) = pooled.url("host_url").split_once("/room").unwrap();
    let client = Client::builder().no_proxy().build().unwrap();
    let cases = [
        ("origin", origin, 200),
        ("host", "localhost:8787", 200),
        ("host", "rebound.example:8787", 403),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
    ];
    for (header, value, status) in cases {
        let response = client.get(format!("{origin}/room")).header(header, value).send().await;
        assert_eq!(response.unwrap().status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn only_the_hosts_secret_gets_the_model_and_no_other_file() {
    let home = Home::offline();
    let (model, other) = (home.write("tiny.gguf", tiny()), home.write("other.gguf", tiny()));
    let pooled = home.up("browser", &["--model", &model]).await;
    let (origin, rest) = pooled.url("host_url").split_once("/room").unwrap();
    let secret = HostSecret::from_text(rest.split_once("#host=").unwrap().1).unwrap();
    let client = Client::builder().no_proxy().build().unwrap();
    let get = async |secret: &HostSecret, path: &str| {
        client
            .get(format!("{origin}/models/{}/{path}", secret.models_token()))
            .send()
            .await
            .unwrap()
    };
    let offer = async |model: &str| {
        let body = get(&secret, &format!("offer?model={model}")).await.bytes().await.unwrap();
        Some(decode(&body).unwrap()).filter(|offer| !matches!(offer, Offer::Preparing(_)))
    };

    let Offer::Ready(listing, provenance) =
        eventually("an offer", async || offer(&model).await).await
    else {
        panic!("the model is not offered");
    };
    let file = &listing.files[0].url;
    assert!(get(&secret, file).await.bytes().await.unwrap() == tiny());
    assert_eq!(get(&HostSecret::generate(), file).await.status(), 404);
    assert_eq!(get(&HostSecret::generate(), "offer").await.status(), 404);
    let refused = offer(&other).await;
    assert!(matches!(refused, Some(Offer::Failed(why)) if why.code == Code::ModelMissing));

    // A lender's token opens the model's files, and none of the host's routes.
    let token = provenance.origin_token.unwrap();
    let get = async |path: String| client.get(format!("{origin}{path}")).send().await.unwrap();
    assert!(get(origin_path(&token, 0)).await.bytes().await.unwrap() == tiny());
    let as_host = format!("/models/{}/offer", hex::encode(token));
    for path in [origin_path(&token, 1), origin_path(&[0; 16], 0), as_host] {
        assert_eq!(get(path).await.status(), 404);
    }
}

#[tokio::test]
async fn a_browser_is_started_with_an_address_that_works_once() {
    let home = Home::offline();
    for opener in ["xdg-open", "open"] {
        let script = home.write(opener, "#!/bin/sh\necho \"$1\" >\"$PATH/opened\"\n");
        fs::set_permissions(script, Permissions::from_mode(0o700)).unwrap();
    }
    let folder = home.path().to_owned();
    let home = home.with("PATH", folder.to_str().unwrap());
    let pooled = home.start(&["up", "--run-in", "browser", "--port", "0", "--web-port", "0"]).await;
    let read =
        async || fs::read_to_string(folder.join("opened")).ok().filter(|url| !url.is_empty());
    let address = eventually("a browser to start", read).await;
    assert!(!address.contains('#'), "{address}");

    let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
    let visit = async || client.get(address.trim()).send().await.unwrap();
    assert_eq!(visit().await.headers()["location"], pooled.url("host_url"));
    assert_eq!(visit().await.status(), 410);
}
