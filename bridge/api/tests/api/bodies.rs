use crate::apis::APIS;
use crate::harness::*;
use crate::script::user;

#[tokio::test]
async fn a_bom_and_half_an_emoji_are_read() {
    let content = r"\ud83d \ud83d\ude00 \uDE00\ud83d\ud83d\ude00 \\ud83d 日本";
    for api in APIS {
        let body = api.body(api.saying("@")).replace('@', content).replace(',', ",\r\n");
        let mut site = Site::of(api).await;
        let request = site.read_raw(api.target(), &[], format!("\u{feff}{body}").as_bytes()).await;
        assert_eq!(
            request.unwrap().messages,
            [user("\u{fffd} 😀 \u{fffd}\u{fffd}😀 \\ud83d 日本")]
        );
    }
}

#[tokio::test]
async fn an_unreadable_body_names_its_cause() {
    let deep = "[".repeat(100_000);
    let cases: [(&[&str], &[u8], &str); 6] = [
        (&[], b"{\"a\": \"\\ud83d\",\n \"b\": }", "line 2 column 7"),
        (&[], b"{\"a\": \"\xff\\", "line 1"),
        (&[], b"", "not JSON"),
        (&[], b"[]", "must be an object"),
        (&[], deep.as_bytes(), "recursion limit"),
        (&["Content-Encoding: gzip"], b"\x1f\x8b", "Content-Encoding: gzip"),
    ];
    for api in APIS {
        let mut site = Site::of(api).await;
        for (headers, body, cause) in cases {
            let reply = site.read_raw(api.target(), headers, body).await.unwrap_err();
            assert!(reply.status == 400 && reply.error("message").contains(cause), "{reply:?}");
        }
    }
}
