# `./dev RECIPE` installs what these need and runs them.

set positional-arguments

target := absolute_path(env("CARGO_TARGET_DIR", "target"))
pooled := target / "release/pooled"
sdk := env("POOLED_DEV_CACHE", target) / "node"
llama := env("POOLED_DEV_CACHE", target) / "llama"

# Selecting the whole workspace gives every recipe the same features, so nothing is built twice.
native := "--locked --release --workspace"
page := "--locked --profile page --target wasm32-unknown-unknown -p pooled-web -p pooled-code"
wasm := "--locked --profile wasm --target wasm32-unknown-unknown -p pooled-room-wasm"

with_fixtures := "model=$(" + quote(pooled) + ' pull smollm2-135m) && POOLED_TEST_MODEL="$model" POOLED_TEST_NODE=' + quote(sdk)

# The other engines' scripts, and what those install. See docs/performance.md.
beside := absolute_path("../shared/peers")
peers := env("PEERS", if path_exists(beside / "run.mjs") == "true" { beside } else { "" })
peers_cache := env("PEERS_CACHE", cache_directory() / "pooled-peers")
with_peers := "PEERS=" + quote(if peers == "" { "" } else { join(invocation_directory(), peers) }) + " PEERS_CACHE=" + quote(join(invocation_directory(), peers_cache))

export CARGO_TARGET_DIR := target
# Ready bundles spare `bridge/build.rs` its nested build.
export POOLED_WASM_DIR := target / "wasm32-unknown-unknown"

[private]
list:
    @just --justfile "{{ justfile() }}" --list

# Build, then run `pooled up ARGS`
[no-cd]
run *args: build
    @exec "{{ pooled }}" up "$@"

# Leave the binary at release/pooled in cargo's target folder
build: bundles
    cargo build {{ native }} --bins

# Format, lint and all tests; ARGS go to `cargo test`
test *args: lint build
    {{ with_fixtures }} cargo test {{ native }} --no-fail-fast "$@"

# Test direct links across delay, loss, firewalls and NATs, as root in network namespaces
[linux]
network *args: build
    cargo test {{ native }} --config "target.'cfg(all())'.runner = '$([ "$(id -u)" = 0 ] && echo env || echo sudo)'" \
        --test system -- --ignored networks:: "$@"

# Measure every target beside other engines; or name parts, or pipeline, prompts, grammars or swap
bench *parts: build
    case "${1:-}" in pipeline | prompts | grammars | swap) name=$1 && shift ;; *) name=round ;; esac; \
    {{ with_fixtures }} {{ with_peers }} cargo bench --locked --workspace --bench "$name" -- "$@"

# Drive real coding agents, through the scripts in CLIENTS, against MODEL with scripted answers
agents clients model: build
    cargo build {{ native }} --example agents
    cd "{{ invocation_directory() }}" && "$1/isolated.sh" "{{ target }}/release/examples/agents" "$@"

# Test a room behind a real llama-server, or `bench` it; GGUF is SmolLM2-135M-Instruct's
upstream task="test" gguf=(peers_cache / "models/SmolLM2-135M-Instruct-Q8_0.gguf") clients=absolute_path("../shared/clients"): build node llama
    export PATH="$PATH:{{ llama }}/bin" POOLED_TEST_GGUF="{{ join(invocation_directory(), gguf) }}" \
        POOLED_TEST_CLIENTS="{{ join(invocation_directory(), clients) }}"; \
    if [ "{{ task }}" = bench ]; then {{ with_fixtures }} cargo bench --locked --workspace --bench round -- upstream; \
    else {{ with_fixtures }} cargo test {{ native }} --test system -- --ignored --test-threads 1 llama::; fi

# rustfmt, clippy for both targets, and TypeScript's check of the loaders
lint: bundles node
    cargo fmt --all --check
    cargo clippy {{ page }} -- -D warnings
    cargo clippy {{ wasm }} -- -D warnings
    cargo clippy {{ native }} --all-targets -- -D warnings
    "{{ sdk }}/node_modules/.bin/tsc" --project web/tsconfig.json
    "{{ sdk }}/node_modules/.bin/tsc" --project web/code/src/templates/tsconfig.json

# Check the engine and its kept logits against llama.cpp; `--rewrite` renews the logits
oracle scripts python *flags:
    cargo build {{ native }} --example engine_oracle
    cd "{{ invocation_directory() }}" && "{{ target }}/release/examples/engine_oracle" "$@"

# Check the tokenizer and chat template of GGUF files against COMMAND, which answers in JSON
text-oracle command +files:
    cargo build {{ native }} --example text_oracle
    cd "{{ invocation_directory() }}" && "{{ target }}/release/examples/text_oracle" "$@"

[private]
bundles:
    cargo build {{ page }}
    cargo build {{ wasm }}

[private]
llama:
    PATH="$PATH:{{ llama }}/bin" command -v llama-server >/dev/null || \
        micromamba create --yes --quiet --prefix "{{ llama }}" --channel conda-forge 'llama.cpp=9222=cpu*'

[private]
node:
    npm install --prefix "{{ sdk }}" --prefer-offline --ignore-scripts --no-audit --no-fund \
        --loglevel error typescript@5.9.3 openai@6.49.0 @anthropic-ai/sdk@1.25.0 axe-core@4.14.1
