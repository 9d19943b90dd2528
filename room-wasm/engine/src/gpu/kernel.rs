//! WGSL from templates.
//!
//! WGSL has no includes, and compilers do not reliably unroll loops over registers. So the files in
//! `wgsl/` are Jinja templates: `#` starts a statement and `{{ }}` holds an expression.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value};

/// The workgroup of a kernel whose threads are independent.
pub const THREADS: usize = 64;

/// The workgroup memory that WebGPU promises.
pub const WORKGROUP_BYTES: usize = 16 << 10;

/// A template with its constants.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub file: &'static str,
    constants: Value,
}

macro_rules! files {
    ($($file:literal,)*) => { [$(($file, include_str!(concat!("wgsl/", $file)))),*] };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let files = files![
        "attend.wgsl",
        "attend_flash.wgsl",
        "attend_solo.wgsl",
        "attend_team.wgsl",
        "bandwidth.wgsl",
        "bytes.wgsl",
        "choose.wgsl",
        "combine.wgsl",
        "delta_net.wgsl",
        "embed.wgsl",
        "fma.wgsl",
        "group.wgsl",
        "heads.wgsl",
        "join.wgsl",
        "logprobs.wgsl",
        "matmul.wgsl",
        "matmul_bytes.wgsl",
        "matmul_floats.wgsl",
        "matvec.wgsl",
        "merge.wgsl",
        "pick.wgsl",
        "prelude.wgsl",
        "product.wgsl",
        "rope.wgsl",
        "round.wgsl",
        "routing.wgsl",
        "sampling.wgsl",
        "survey.wgsl",
        "tally.wgsl",
        "weights.wgsl",
    ];
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().line_statement_prefix("#").build();
    templates.set_syntax(syntax.expect("the prefix clashes with no delimiter"));
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_global("threads", THREADS);
    for (file, source) in files {
        templates.add_template(file, source).expect("our templates parse");
    }
    templates
});

impl Kernel {
    pub fn new(file: &'static str, constants: Value) -> Self {
        Self { file, constants }
    }

    /// Kernels of the same name have the same source.
    pub fn name(&self) -> String {
        format!("{} {}", self.file, self.constants)
    }

    /// Natively, `wgpu` has subgroups but refuses the line that a browser needs for them.
    pub fn source(&self) -> String {
        let source = self.browser_source();
        if cfg!(target_arch = "wasm32") { source } else { source.replace("enable subgroups;", "") }
    }

    pub fn browser_source(&self) -> String {
        let whole = format!("#include 'prelude.wgsl'\n#include '{}'\n", self.file);
        TEMPLATES.render_str(&whole, self.constants.clone()).expect("our templates render")
    }
}
