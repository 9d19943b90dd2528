//! Every kernel's WGSL without a device, to hand to a compiler other than `wgpu`'s.

use std::collections::BTreeMap;

use super::kernel::Kernel;
use super::product::{Form, Kind};
use super::weights::Rows;
use super::{Variant, attention, bandwidth, embedding, sampler};
use crate::graph::{Attention, Norm, Pairs, Rope, Tensor, Vector, WeightType};

/// Sources by name, which between them take every branch of every template in every variant. Each
/// has one entry point.
pub fn shader_sources() -> BTreeMap<String, String> {
    let mut kernels = vec![bandwidth::kernel()];
    kernels.extend(sampler::kernels());
    kernels.extend(WeightType::ALL.map(|weight_type| embedding::kernel(&rows(&[weight_type]))));
    for variant in Variant::all() {
        kernels.extend(products(variant));
        kernels.extend(attentions(variant));
    }
    kernels.iter().map(|kernel| (kernel.name(), kernel.source())).collect()
}

fn rows(types: &[WeightType]) -> Rows {
    let matrices = types.iter().map(|&weight_type| (weight_type, 0)).collect();
    Rows { first: 0, count: 1000, columns: 2048, matrices }
}

fn products(variant: Variant) -> impl Iterator<Item = Kernel> {
    use WeightType::{BF16, F16, F32, Q4_0, Q8_0};
    let cases: [(Kind, &[WeightType]); 4] = [
        (Kind::Plain, &[F32]),
        (Kind::Added, &[F16]),
        (Kind::Head, &[BF16]),
        (Kind::Gated, &[Q8_0, Q4_0]),
    ];
    cases.into_iter().map(move |(kind, types)| {
        let form = Form { kind, epsilon: (kind != Kind::Added).then_some(1e-6), out_width: 1000 };
        form.kernel(&rows(types), variant).0
    })
}

fn attentions(variant: Variant) -> impl Iterator<Item = Kernel> {
    let norms = Some([Norm { weight: Vector(0), epsilon: 1e-6 }; 2]);
    let cases = [
        (9, 3, 64, None, Pairs::Adjacent),
        (32, 8, 128, norms, Pairs::Halves),
        (16, 2, 256, norms, Pairs::Halves),
    ];
    cases.into_iter().flat_map(move |(heads, kv_heads, head_size, qk_norm, pairs)| {
        let rope = Rope { base: 1e6, size: 64, pairs };
        let op = Attention {
            qkv: Tensor(0),
            heads,
            kv_heads,
            head_size,
            qk_norm,
            rope,
            gated: false,
            out: Tensor(1),
        };
        let attend = attention::attend_kernel(&op, variant).0;
        [attention::rope_kernel(&op), attend, attention::merge_kernel(&op, variant)]
    })
}
