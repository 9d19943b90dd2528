//! Light, dark, or as the system is.

use leptos::prelude::document;

use super::stored;

/// The id of each one's button, and its label.
pub const THEMES: [(&str, &str); 3] =
    [("theme-system", "System"), ("theme-light", "Light"), ("theme-dark", "Dark")];

/// What is stored, and what the style sheet reads from `data-theme`.
const VALUES: [&str; 3] = ["system", "light", "dark"];

pub fn restore() {
    stored::theme().inspect(|value| show(value));
}

/// Its place in [`THEMES`].
pub fn chosen() -> usize {
    let shown = document().document_element().and_then(|root| root.get_attribute("data-theme"));
    VALUES.iter().position(|value| Some(*value) == shown.as_deref()).unwrap_or(0)
}

pub fn choose(place: usize) {
    stored::keep_theme(VALUES[place]);
    show(VALUES[place]);
}

fn show(value: &str) {
    document().document_element().inspect(|root| _ = root.set_attribute("data-theme", value));
}
