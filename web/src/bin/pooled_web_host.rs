//! The bundle for `/room` and `/bench`.

fn main() {
    #[cfg(target_arch = "wasm32")]
    wasm_bindgen_futures::spawn_local(pooled_web::ui::start_host());
}
