// The shape of an attention and of its caches, which hold pieces of eight f16 values.

const HEADS = {{heads}}u;
const GROUP = {{heads // kv_heads}}u;
// A cache that is larger than a binding is cut between KV heads. This dispatch has these.
const FIRST_KV_HEAD = {{first_kv_head}}u;
const KV_HEADS = {{own_kv_heads}}u;
const PIECES = {{head_size // 8}}u;

// In quads of a row of `qkv`, where a gated query is followed by its gate.
const QUERY_STRIDE = {{query_stride // 4}}u;
const FIRST_KEY = HEADS * QUERY_STRIDE;
const FIRST_VALUE = FIRST_KEY + {{kv_heads}}u * 2u * PIECES;
const QKV_WIDTH = FIRST_VALUE + {{kv_heads}}u * 2u * PIECES;

@group(0) @binding(1) var<storage> qkv: array<vec4<f32>>;

// What one quad of a head's result is multiplied by. `head` is an index in [rows, heads].
fn gate(head: u32, quad: u32) -> vec4<f32> {
    #if query_stride > head_size
    return sigmoid(qkv[head / HEADS * QKV_WIDTH + head % HEADS * QUERY_STRIDE + 2u * PIECES + quad]);
    #else
    return vec4(1.0);
    #endif
}

// Keys are [position / 8, head, piece, position % 8]: neighbouring lanes take neighbouring positions.
fn key_index(position: u32, kv_head: u32, piece: u32) -> u32 {
    return (((position >> 3u) * KV_HEADS + kv_head) * PIECES + piece) * 8u + (position & 7u);
}

// Values are [position, head, piece]: neighbouring lanes take neighbouring pieces.
fn value_index(position: u32, kv_head: u32, piece: u32) -> u32 {
    return (position * KV_HEADS + kv_head) * PIECES + piece;
}
