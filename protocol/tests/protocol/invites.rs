use pooled_protocol::invite::{DeviceKey, HostSecret, Invite};
use pooled_protocol::problem::Code;

/// Format 1 of a stored key: bytes 1 to 32.
const STORED_KEY: &str = "AQECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

fn invite(origin: &str) -> Invite {
    HostSecret::from_text(STORED_KEY).unwrap().invite(origin)
}

#[test]
fn a_stored_key_keeps_its_room_and_its_text() {
    assert_eq!(
        invite("https://a.example").to_string(),
        "https://a.example/join#AdihHK6FGNF-D_F-2gu-lB-mmYcGoHa_nTQFK0GEBFD6psABg67nvVSx0mYI8asccYdJAhhAaEz_8DUMviRiLyY"
    );
    assert_eq!(DeviceKey::from_text(STORED_KEY).unwrap().to_text(), STORED_KEY);
    assert!(DeviceKey::from_text(&STORED_KEY.replacen("AQ", "Ag", 1)).is_none(), "format 2");
}

#[test]
fn an_invite_reads_as_people_paste_it() {
    let link = invite("http://localhost:8787").to_string();
    let pasted = [
        link.clone(),
        format!("  {link}\r\n"),
        format!("<{link}>"),
        format!("\"{link}\"."),
        link.replace("/join#", "/join/?utm_source=chat#"),
    ];
    for text in pasted {
        assert_eq!(text.parse::<Invite>().unwrap().to_string(), link, "{text}");
    }
}

#[test]
fn an_invite_cut_anywhere_is_invalid() {
    let link = invite("https://a.example").to_string();
    for length in 0..link.len() {
        let problem = link[..length].parse::<Invite>().err().expect("a cut invite");
        assert_eq!(problem.code, Code::InviteInvalid);
    }
}

#[test]
fn the_relay_is_at_the_invites_origin() {
    let secure = invite("https://a.example/");
    assert_eq!(secure.relay_url(), format!("wss://a.example/relay/{}", secure.ticket.room));
    assert!(invite("http://a.example:81").relay_url().starts_with("ws://a.example:81/relay/"));
}

#[test]
fn loopback_invites_are_known_as_such() {
    for origin in ["http://localhost", "http://127.0.0.1", "http://127.0.0.1:87", "http://[::1]:8"]
    {
        assert!(invite(origin).is_loopback(), "{origin}");
    }
    for origin in ["https://localhost.example", "http://192.0.2.1:8787"] {
        assert!(!invite(origin).is_loopback(), "{origin}");
    }
}
