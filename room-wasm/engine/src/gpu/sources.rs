//! Every kernel's WGSL without a device, to hand to a compiler other than `wgpu`'s.

use std::collections::BTreeMap;

use super::form::{Form, Kind, Part};
use super::kernel::Kernel;
use super::weights::Rows;
use super::{Variant, attention, delta_net, draft, embedding, experts, roofline, sampler};
use crate::graph::{
    Attention, DeltaNet, Experts, Matrix, Norm, Pairs, Rope, Tensor, Vector, WeightType,
};

const NORM: Norm = Norm { weight: Vector(0), epsilon: 1e-6 };

/// Sources by name, which between them take every branch of every template in every variant. Each
/// has one entry point.
pub fn shader_sources() -> BTreeMap<String, String> {
    let mut kernels = vec![roofline::bandwidth_kernel(), roofline::fma_kernel(false)];
    kernels.extend(sampler::kernels());
    kernels.extend(WeightType::ALL.map(|weight_type| embedding::kernel(&rows(&[weight_type]))));
    kernels.extend(delta_nets());
    kernels.push(draft::kernel(2048, [NORM; 3]));
    kernels.extend(integer_products());
    for variant in Variant::all() {
        if variant != Variant::Integers {
            kernels.extend(products(variant));
        }
        kernels.extend(attentions(variant));
        kernels.extend(mixture(variant.for_experts()));
    }
    kernels.iter().map(|kernel| (kernel.name(), kernel.browser_source())).collect()
}

fn rows(types: &[WeightType]) -> Rows {
    let matrices = types.iter().map(|&weight_type| (weight_type, 0)).collect();
    Rows { first: 0, count: 1000, columns: 2048, matrices }
}

fn products(variant: Variant) -> impl Iterator<Item = Kernel> {
    use WeightType::{BF16, F16, F32, Q4_0, Q4_K, Q6_K, Q8_0};
    let cases: [(Kind, &[WeightType]); 5] = [
        (Kind::Plain, &[F32, Q4_0]),
        (Kind::Added, &[F16]),
        (Kind::Head, &[BF16]),
        (Kind::Gated, &[Q8_0, Q4_0]),
        (Kind::Gated, &[Q4_K, Q6_K]),
    ];
    cases.into_iter().map(move |(kind, types)| {
        product(kind, (kind != Kind::Added).then_some(NORM), types, variant)
    })
}

fn integer_products() -> impl Iterator<Item = Kernel> {
    use WeightType::{Q4_0, Q4_1, Q4_K, Q5_0, Q5_K, Q6_K, Q8_0};
    let cases: [(Kind, &[WeightType]); 3] = [
        (Kind::Plain, &[Q8_0, Q4_0, Q5_0]),
        (Kind::Added, &[Q4_1, Q5_K]),
        (Kind::Gated, &[Q4_K, Q6_K]),
    ];
    let roundings =
        [None, Some(NORM)].map(|norm| Form::new(Kind::Plain, norm, [2048; 2]).rounding_kernel());
    let products = cases.map(|(kind, types)| product(kind, None, types, Variant::Integers));
    products.into_iter().chain(roundings)
}

fn product(kind: Kind, norm: Option<Norm>, types: &[WeightType], variant: Variant) -> Kernel {
    let form = Form::new(kind, norm, [2048, 1000]);
    let parts = types.chunks(form.sides()).map(|types| Part { rows: rows(types), experts: 0..1 });
    form.kernel(&parts.collect::<Vec<_>>(), variant).0
}

fn attentions(variant: Variant) -> impl Iterator<Item = Kernel> {
    let norms = Some([NORM; 2]);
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
            gated: head_size == 256,
            out: Tensor(1),
        };
        let attend = attention::attend_kernel(&op, &(1..kv_heads), variant).0;
        let merge = attention::merge_kernel(&op, variant).0;
        [attention::rope_kernel(&op, &(1..kv_heads)), attend, merge]
    })
}

fn delta_nets() -> [Kernel; 2] {
    [(128, 4), (32, 2)].map(|(head_size, taps)| {
        let ([projected, out], [conv, a, dt_bias]) = ([Tensor(0); 2], [Vector(0); 3]);
        let (key_heads, value_heads, norm) = (16, 48, NORM);
        delta_net::kernel(&DeltaNet {
            projected,
            key_heads,
            value_heads,
            head_size,
            taps,
            conv,
            a,
            dt_bias,
            norm,
            out,
        })
    })
}

fn mixture(variant: Variant) -> impl Iterator<Item = Kernel> {
    let op = Experts {
        x: Tensor(0),
        norm: NORM,
        router: Matrix(0),
        count: 125,
        used: 8,
        gate: Matrix(0),
        up: Matrix(0),
        down: Matrix(0),
        shared_router: Vector(0),
        shared: [Matrix(0); 3],
    };
    let products = experts::forms(&op, [2048, 2048], variant).map(|form| {
        let form = Form { epsilon: form.epsilon.filter(|_| variant != Variant::Integers), ..form };
        let part =
            |weight_type, experts| Part { rows: rows(&vec![weight_type; form.sides()]), experts };
        form.kernel(&[part(WeightType::Q4_0, 0..125), part(WeightType::Q8_0, 125..126)], variant).0
    });
    experts::kernels(&op, 2048, variant).into_iter().chain(products)
}
