//! Embeds the page: builds the wasm crates, binds them, and compresses them with the static files.

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use libdeflater::{CompressionLvl, Compressor};
use wasm_bindgen_cli_support::Bindgen;
use wasmparser::{Validator, WasmFeatures};

const TARGET: &str = "wasm32-unknown-unknown";
const RUNTIME: &str = "pooled_room_wasm";
/// Each profile with its packages, and each bundle with its profile.
const BUILDS: [(&str, &[&str]); 2] =
    [("page", &["pooled-web", "pooled-code"]), ("wasm", &["pooled-room-wasm"])];
const BUNDLES: [(&str, &str); 4] = [
    ("pooled_web_guest", "page"),
    ("pooled_web_host", "page"),
    ("pooled_code", "page"),
    (RUNTIME, "wasm"),
];
const RELAXED_KERNELS: &str = "pooled_engine::cpu::isa::relaxed";
const STATIC_FOLDERS: [&str; 3] = ["../web/static", "../web/code/static", "../room-wasm/static"];
const SOURCES: [&str; 4] = ["../protocol", "../room-wasm", "../web", "../Cargo.lock"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // The `justfile` builds the bundles itself, so that an edit does not pay for a nested cargo.
    println!("cargo::rerun-if-env-changed=POOLED_WASM_DIR");
    let built = match env::var_os("POOLED_WASM_DIR") {
        Some(folder) => PathBuf::from(folder),
        None => build_bundles(&out.join("wasm"))?,
    };
    let bound = out.join("bound");
    // All that it holds is embedded, so nothing of an earlier build may stay.
    _ = fs::remove_dir_all(&bound);
    for (bundle, profile) in BUNDLES {
        let wasm = built.join(profile).join(bundle).with_extension("wasm");
        if !wasm.starts_with(&out) {
            watch(&wasm);
        }
        let mut bindgen = Bindgen::new();
        bindgen.input_path(&wasm).web(true)?.typescript(false).omit_default_module_path(false);
        bindgen.remove_name_section(true).remove_producers_section(true);
        let mut output = bindgen.generate_output()?;
        output.emit(&bound)?;
        if bundle == RUNTIME {
            let plain = without_relaxed_simd(output.wasm_mut())?;
            fs::write(bound.join(format!("{bundle}_plain.wasm")), plain)?;
        }
    }
    STATIC_FOLDERS.iter().for_each(|folder| watch(Path::new(folder)));
    embed(STATIC_FOLDERS.map(Path::new).into_iter().chain([bound.as_path()]), &out)
}

fn build_bundles(target_dir: &Path) -> Result<PathBuf> {
    SOURCES.iter().for_each(|source| watch(Path::new(source)));
    for (profile, packages) in BUILDS {
        let mut cargo = Command::new(env::var("CARGO")?);
        cargo.args(["build", "--locked", "--profile", profile, "--target", TARGET]);
        cargo.args(packages.iter().flat_map(|package| ["-p", package]));
        cargo.arg("--target-dir").arg(target_dir);
        // The outer build's flags are for the native target, and would hide `.cargo/config.toml`.
        for outer in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
            cargo.env_remove(outer);
        }
        let built = cargo.status().context("cargo did not start")?.success();
        ensure!(built, "the page did not build; it needs `rustup target add {TARGET}`");
    }
    Ok(target_dir.join(TARGET))
}

/// The runtime for browsers that refuse relaxed SIMD, without a second build: the engine's probe
/// for it answers 0, so the kernels that use it are never called.
fn without_relaxed_simd(module: &mut walrus::Module) -> Result<Vec<u8>> {
    for function in module.funcs.iter_mut() {
        let name = function.name.as_deref().unwrap_or_default();
        let is = |wanted: &str| name.starts_with(&format!("{RELAXED_KERNELS}::{wanted}"));
        if is("probe") || is("enabled") {
            let mut body = function.kind.unwrap_local_mut().builder_mut().func_body();
            body.instrs_mut().clear();
            _ = if is("probe") { body.i32_const(0) } else { body.unreachable() };
        }
    }
    let plain = module.emit_wasm();
    Validator::new_with_features(WasmFeatures::default() - WasmFeatures::RELAXED_SIMD)
        .validate_all(&plain)
        .context(format!("relaxed SIMD is used outside {RELAXED_KERNELS}"))?;
    Ok(plain)
}

/// Writes the list of `Asset`s that `site/assets.rs` includes.
fn embed<'a>(folders: impl Iterator<Item = &'a Path>, out: &Path) -> Result<()> {
    let mut list = String::from("&[");
    for folder in folders {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.file_name().context("a file has a name")?.to_string_lossy();
            let gzip = gzip(&fs::read(&path)?)?;
            let mut hasher = DefaultHasher::new();
            gzip.hash(&mut hasher);
            let etag = format!("W/\"{:x}\"", hasher.finish());
            let packed = out.join(format!("{name}.gz"));
            fs::write(&packed, gzip)?;
            write!(
                list,
                "Asset {{ name: {name:?}, etag: {etag:?}, gzip: include_bytes!({packed:?}) }},"
            )?;
        }
    }
    Ok(fs::write(out.join("assets.rs"), list + "]")?)
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::best());
    let mut gzip = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let length = compressor.gzip_compress(bytes, &mut gzip)?;
    gzip.truncate(length);
    Ok(gzip)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
