//! The links that `up` and `host` print.

use pooled_protocol::invite::HostSecret;
use serde_json::json;

use crate::cli::RoomArgs;
use crate::console::Console;
use crate::site::Origins;

pub struct Links<'a> {
    pub secret: &'a HostSecret,
    pub origins: &'a Origins,
    /// None for a room at someone else's relay, whose page would host a room of its own.
    pub host_url: Option<String>,
    pub api: Option<String>,
}

/// It holds the flags as URL options. Without `--model` a tab asks before it downloads gigabytes.
pub fn host_url(secret: &HostSecret, origins: &Origins, args: &RoomArgs) -> String {
    let mut query = args.options().pairs();
    query.retain(|(key, _)| *key != "model" || args.model.model.is_some());
    query.extend((args.name != "Host").then(|| ("name", args.name.clone())));
    query.extend(args.open_door.then(|| ("open_door", "1".into())));
    query.extend(args.pool.open_lending.then(|| ("open_lending", "1".into())));
    query.extend((!args.links.direct).then(|| ("direct", "0".into())));
    query.extend(args.links.stun.clone().map(|server| ("stun", server)));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}/room{mark}{query}#host={}", origins.local, secret.to_text())
}

impl Links<'_> {
    pub fn announce(&self, console: &Console) {
        let invite = self.secret.invite(self.origins.shared());
        let (link, secure) = (invite.to_string(), self.origins.lan_https.as_ref());
        let secure = secure.map(|origin| self.secret.invite(origin).to_string());
        let rows = [
            ("api", "API", &self.api),
            ("host_url", "Your page (keep it to yourself)", &self.host_url),
            ("invite", "Invite", &Some(link.clone())),
            ("invite_https", "The same with self-signed https", &secure),
        ];
        let (mut event, mut text) = (json!({"event": "listening"}), String::new());
        for (key, title, url) in rows {
            if let Some(url) = url {
                event[key] = json!(url);
                text += &format!("{title}:\n  {url}\n");
            }
        }
        console.conclude(event, &text);
        if invite.is_loopback() {
            console.say("The invite works on this machine only; --lan opens it to your network.");
        } else {
            console.qr_code(&link);
        }
    }
}
