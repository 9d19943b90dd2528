// The shape of an attention and of its caches, which hold pieces of eight f16 values.

const HEADS = {{heads}}u;
const KV_HEADS = {{kv_heads}}u;
const GROUP = HEADS / KV_HEADS;
const PIECES = {{head_size // 8}}u;

// Keys are [position / 8, head, piece, position % 8]: neighbouring lanes take neighbouring positions.
fn key_index(position: u32, kv_head: u32, piece: u32) -> u32 {
    return (((position >> 3u) * KV_HEADS + kv_head) * PIECES + piece) * 8u + (position & 7u);
}

// Values are [position, head, piece]: neighbouring lanes take neighbouring pieces.
fn value_index(position: u32, kv_head: u32, piece: u32) -> u32 {
    return (position * KV_HEADS + kv_head) * PIECES + piece;
}
