//! Headers with the keys, tensors and sizes of the catalogue's hybrid files, as their publishers'
//! load logs give them.

use std::ops::Range;

use futures::executor::block_on;
use gguf_rs_lib::format::metadata::MetadataValue::{self as Value, Bool, F32 as Float, I32, U32};
use pooled_engine::WeightType::{self, *};
use pooled_engine::fixtures::{Gguf, GgufTensor, array};
use pooled_engine::{FileInfo, Model, Source, StagePlan};
use pooled_protocol::catalogue;
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Problem;

const VOCABULARY: u64 = 248_320;

/// A header, and then zeros.
struct Hollow([FileInfo; 1], Vec<u8>);

impl Source for Hollow {
    fn files(&self) -> &[FileInfo] {
        &self.0
    }

    async fn read(&self, _: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let mut bytes = self.1.get(range.start as usize..).unwrap_or_default().to_vec();
        bytes.resize((range.end - range.start) as usize, 0);
        Ok(bytes)
    }
}

/// A name within its layer, a shape and a type.
type Entry = (&'static str, Vec<u64>, WeightType);

fn attention(width: u64, [heads, kv_heads]: [u64; 2], [q, kv, out]: [WeightType; 3]) -> Vec<Entry> {
    vec![
        ("attn_q.weight", vec![heads * 512, width], q),
        ("attn_k.weight", vec![kv_heads * 256, width], kv),
        ("attn_v.weight", vec![kv_heads * 256, width], kv),
        ("attn_q_norm.weight", vec![256], F32),
        ("attn_k_norm.weight", vec![256], F32),
        ("attn_output.weight", vec![width, heads * 256], out),
    ]
}

fn delta_net(width: u64, heads: u64, out: WeightType) -> Vec<Entry> {
    vec![
        ("attn_qkv.weight", vec![4096 + heads * 128, width], Q4_0),
        ("attn_gate.weight", vec![heads * 128, width], Q4_0),
        ("ssm_a", vec![heads], F32),
        ("ssm_alpha.weight", vec![heads, width], F32),
        ("ssm_beta.weight", vec![heads, width], F32),
        ("ssm_conv1d.weight", vec![4096 + heads * 128, 4], F32),
        ("ssm_dt.bias", vec![heads], F32),
        ("ssm_norm.weight", vec![128], F32),
        ("ssm_out.weight", vec![width, heads * 128], out),
    ]
}

fn dense_layer(layer: u64) -> Vec<Entry> {
    let mixer = match layer % 4 == 3 || layer == 64 {
        true => attention(5120, [24, 4], [Q4_0; 3]),
        false => delta_net(5120, 48, Q5_K),
    };
    let network = vec![
        ("ffn_gate.weight", vec![17_408, 5120], Q4_0),
        ("ffn_up.weight", vec![17_408, 5120], Q4_0),
        ("ffn_down.weight", vec![5120, 17_408], if layer < 8 { Q4_1 } else { Q4_0 }),
    ];
    [mixer, network].concat()
}

/// The number of tensors in each type is what makes the size come out; their layers are a guess.
fn mixture_layer(layer: u64) -> Vec<Entry> {
    let mixer = match layer {
        40 => attention(2048, [16, 2], [Q8_0; 3]),
        3 | 15 | 27 | 39 => attention(2048, [16, 2], [Q6_K, Q8_0, Q4_0]),
        _ if layer % 4 == 3 => attention(2048, [16, 2], [Q4_0, Q8_0, Q4_0]),
        _ => delta_net(2048, 32, if layer > 20 { Q8_0 } else { Q4_0 }),
    };
    let (router, experts) = if layer == 40 { (BF16, Q8_0) } else { (F32, Q4_0) };
    let shared = if layer % 2 == 1 { Q5_0 } else { Q8_0 };
    let network = vec![
        ("ffn_gate_inp.weight", vec![256, 2048], router),
        ("ffn_gate_exps.weight", vec![256, 512, 2048], experts),
        ("ffn_up_exps.weight", vec![256, 512, 2048], experts),
        ("ffn_down_exps.weight", vec![256, 2048, 512], if layer < 5 { Q4_1 } else { experts }),
        ("ffn_gate_inp_shexp.weight", vec![2048], router),
        ("ffn_gate_shexp.weight", vec![512, 2048], shared),
        ("ffn_up_shexp.weight", vec![512, 2048], shared),
        ("ffn_down_shexp.weight", vec![2048, 512], shared),
    ];
    [mixer, network].concat()
}

fn tensors(width: u64, layers: u64, layer: fn(u64) -> Vec<Entry>) -> Vec<GgufTensor> {
    let norms =
        |names: &[_]| names.iter().map(|&name| (name, vec![width], F32)).collect::<Vec<_>>();
    let tables = [("token_embd.weight", Q4_0), ("output.weight", Q6_K)];
    let tables = tables.map(|(name, kind)| (name, vec![VOCABULARY, width], kind));
    let draft = ["nextn.enorm.weight", "nextn.hnorm.weight", "nextn.shared_head_norm.weight"];
    let joiner = ("nextn.eh_proj.weight", vec![width, 2 * width], Q8_0);
    let mut groups = vec![
        (String::new(), [tables.into(), norms(&["output_norm.weight"])].concat()),
        (format!("blk.{layers}."), [vec![joiner], norms(&draft)].concat()),
    ];
    let of_layer = |n| [layer(n), norms(&["attn_norm.weight", "post_attention_norm.weight"])];
    groups.extend((0..=layers).map(|n| (format!("blk.{n}."), of_layer(n).concat())));
    let named = groups.into_iter().flat_map(|(prefix, entries)| {
        entries.into_iter().map(move |(name, shape, kind)| GgufTensor {
            name: format!("{prefix}{name}"),
            shape,
            ggml_id: kind.ggml_id(),
            bytes: Vec::new(),
        })
    });
    named.collect()
}

fn keys(architecture: &str, sizes: &[(&str, u32)]) -> Vec<(String, Value)> {
    let text = |text: &str| Value::String(text.into());
    let common = [
        ("context_length", U32(262_144)),
        ("rope.dimension_sections", array([11, 11, 10, 0].map(I32).into())),
        ("rope.freq_base", Float(1e7)),
        ("attention.layer_norm_rms_epsilon", Float(1e-6)),
        ("attention.key_length", U32(256)),
        ("attention.value_length", U32(256)),
        ("ssm.conv_kernel", U32(4)),
        ("ssm.state_size", U32(128)),
        ("ssm.group_count", U32(16)),
        ("full_attention_interval", U32(4)),
        ("rope.dimension_count", U32(64)),
        ("nextn_predict_layers", U32(1)),
    ];
    let model = sizes.iter().map(|&(key, size)| (key, U32(size))).chain(common);
    let others = [
        ("general.architecture", text(architecture)),
        ("general.type", text("model")),
        ("general.sampling.top_k", I32(20)),
        ("general.sampling.top_p", Float(0.95)),
        ("general.tags", array(vec![text("image-text-to-text")])),
        ("general.quantization_version", U32(2)),
        ("general.file_type", U32(2)),
        ("quantize.imatrix.entries_count", U32(496)),
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.pre", text("qwen35")),
        ("tokenizer.ggml.tokens", array(vec![text("a token"); VOCABULARY as usize])),
        ("tokenizer.ggml.token_type", array(vec![I32(1); VOCABULARY as usize])),
        ("tokenizer.ggml.merges", array(vec![text("left right"); 247_587])),
        ("tokenizer.ggml.eos_token_id", U32(248_046)),
        ("tokenizer.ggml.padding_token_id", U32(248_055)),
        ("tokenizer.ggml.bos_token_id", U32(248_044)),
        ("tokenizer.ggml.add_bos_token", Bool(false)),
        ("tokenizer.chat_template", text("{{ messages }}")),
    ];
    let model = model.map(|(key, value)| (format!("{architecture}.{key}"), value));
    model.chain(others.map(|(key, value)| (key.into(), value))).collect()
}

fn size(tensor: &GgufTensor) -> usize {
    let kind = WeightType::ALL.into_iter().find(|kind| kind.ggml_id() == tensor.ggml_id).unwrap();
    kind.bytes(tensor.shape.iter().product::<u64>() as usize)
}

/// Opens a file of the catalogue's size, checks that the synthetic model is the same, and returns it.
fn check(id: &str, file: &Gguf, counts: [usize; 2]) -> Model {
    let floats = file.tensors.iter().filter(|tensor| tensor.ggml_id == F32.ggml_id());
    assert_eq!([file.tensors.len(), floats.count()], counts);
    let bytes = catalogue::find(id).unwrap().bytes;
    let header = bytes as i64 - file.tensors.iter().map(|tensor| size(tensor) as i64).sum::<i64>();
    // The true vocabulary and merges take 10.93 MB, and a template and the tensors' list 0.06.
    assert!((10_980_000..11_010_000).contains(&header), "a header of {header} bytes");

    let source = Hollow([FileInfo { name: "model.gguf".into(), size: bytes }], file.header(size));
    let model = block_on(Model::open(&source, Quant::Q8_0)).unwrap();
    let synthetic = Model::synthetic(id, Quant::Q8_0).unwrap();
    let figures = |model: &Model| {
        let plan = |draft| StagePlan { draft, ..StagePlan::whole(model, 32_768) };
        let memory = [false, true].map(|draft| model.memory_needed(&plan(draft)));
        assert_eq!(model.graph(&plan(true)).draft.unwrap().vocabulary, 65_536);
        (model.layers(), model.vocabulary(), model.max_context(), memory, model.bytes_per_token(9))
    };
    assert_eq!(figures(&model), figures(&synthetic));
    model
}

/// The bytes of a position's keys and values, and of the recurrent state.
fn running_sizes(model: &Model) -> [u64; 2] {
    let position = model.bytes_per_token(1) - model.bytes_per_token(0);
    [position, model.checkpoint_bytes(&StagePlan::whole(model, 1))]
}

#[test]
fn the_header_of_the_27b_is_accepted_and_adds_up_to_its_file() {
    let sizes = [
        ("block_count", 65),
        ("embedding_length", 5120),
        ("feed_forward_length", 17_408),
        ("attention.head_count", 24),
        ("attention.head_count_kv", 4),
        ("ssm.time_step_rank", 48),
        ("ssm.inner_size", 6144),
    ];
    let file = Gguf { keys: keys("qwen35", &sizes), tensors: tensors(5120, 64, dense_layer) };
    let model = check("qwen3.8-27b", &file, [866, 456]);
    assert_eq!((model.layers(), running_sizes(&model)), (64, [65_536, 48 * 3_268_608]));
}

#[test]
fn the_header_of_the_35b_moe_is_accepted_and_a_token_reads_only_its_experts() {
    let sizes = [
        ("block_count", 41),
        ("embedding_length", 2048),
        ("attention.head_count", 16),
        ("attention.head_count_kv", 2),
        ("expert_count", 256),
        ("expert_used_count", 8),
        ("expert_feed_forward_length", 512),
        ("expert_shared_feed_forward_length", 512),
        ("ssm.time_step_rank", 32),
        ("ssm.inner_size", 4096),
    ];
    let file = Gguf { keys: keys("qwen35moe", &sizes), tensors: tensors(2048, 40, mixture_layer) };
    let model = check("qwen3.6-35b-moe", &file, [753, 368]);
    assert_eq!((model.layers(), running_sizes(&model)), (40, [20_480, 30 * 2_195_456]));

    let read = |tensor: &GgufTensor| match &tensor.name {
        name if name.starts_with("blk.40.") || name.starts_with("token_embd") => 0,
        name if name.contains("_exps") => size(tensor) / 256 * 8,
        _ => size(tensor),
    };
    let weights = file.tensors.iter().map(read).sum::<usize>() as u64;
    assert_eq!(model.bytes_per_token(0), weights + 30 * 2_195_456);
}
