//! The bundle for `/` and `/join`. It must stay small, so it reaches nothing that only a host needs.

fn main() {
    #[cfg(target_arch = "wasm32")]
    pooled_web::ui::start_guest();
}
