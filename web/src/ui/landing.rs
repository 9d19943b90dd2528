//! `/`: what this is, and the way in.

use leptos::prelude::*;

use super::parts::sheet;

/// Fixed markup costs a guest's bundle far less as text than as a view.
const CONTENT: &str = include_str!("landing.html");

pub fn page() -> AnyView {
    sheet("landing", view! { <div class="stack" inner_html=CONTENT /> }.into_any())
}
