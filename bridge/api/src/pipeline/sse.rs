//! Server-sent events on their way out.

use serde::Serialize;

#[derive(Default)]
pub struct Sse(pub(super) Vec<u8>);

impl Sse {
    /// JSON escapes line breaks, so a value is always one line.
    pub fn json(&mut self, value: &impl Serialize) {
        self.0.extend_from_slice(b"data: ");
        serde_json::to_writer(&mut self.0, value).expect("our events have string keys");
        self.0.extend_from_slice(b"\n\n");
    }

    /// An event whose `event:` line and `type` are both `kind`. `fields` is an object.
    pub fn event(&mut self, kind: &str, fields: &impl Serialize) {
        #[derive(Serialize)]
        struct Typed<'a, T> {
            r#type: &'a str,
            #[serde(flatten)]
            fields: T,
        }
        self.0.extend_from_slice(format!("event: {kind}\n").as_bytes());
        self.json(&Typed { r#type: kind, fields });
    }

    pub fn data(&mut self, line: &str) {
        self.0.extend_from_slice(format!("data: {line}\n\n").as_bytes());
    }

    pub fn comment(&mut self, line: &str) {
        self.0.extend_from_slice(format!(": {line}\n\n").as_bytes());
    }
}
