//! GGUF's blocks, rearranged for coalesced reads.
//!
//! A matrix is stored in tiles of eight rows, each as large as those rows are in the file. Its unit
//! is a piece of 16 bytes. A tile holds `[block, piece, row]` of weights and then, where the type
//! has them, `[block, row]` of f16 scales. So eight lanes with a row each read 128 bytes in a line.

use crate::graph::WeightType;

pub const TILE_ROWS: usize = 8;
pub const PIECE_BYTES: usize = 16;

/// How a block of 32 weights lies in the file: its scale, then its pieces.
#[derive(Debug, Clone, Copy)]
pub struct BlockLayout {
    pub scale_bytes: usize,
    pub pieces: usize,
}

impl BlockLayout {
    pub fn of(weight_type: WeightType) -> Self {
        let bytes = weight_type.bytes(32);
        Self { scale_bytes: bytes % PIECE_BYTES, pieces: bytes / PIECE_BYTES }
    }

    /// Rearranges whole rows into tiles. The last tile is filled up with zeros.
    pub fn repack(self, rows: &[u8], row_bytes: usize) -> Vec<u8> {
        let tile_bytes = TILE_ROWS * row_bytes;
        let mut tiles = vec![0; rows.len().next_multiple_of(tile_bytes)];
        for (tile, rows) in tiles.chunks_exact_mut(tile_bytes).zip(rows.chunks(tile_bytes)) {
            for (lane, row) in rows.chunks_exact(row_bytes).enumerate() {
                self.place_row(tile, lane, row);
            }
        }
        tiles
    }

    fn place_row(self, tile: &mut [u8], lane: usize, row: &[u8]) {
        let blocks = row.chunks_exact(self.scale_bytes + self.pieces * PIECE_BYTES);
        let (pieces, scales) =
            tile.split_at_mut(blocks.len() * self.pieces * TILE_ROWS * PIECE_BYTES);
        let (pieces, scales) =
            (pieces.as_chunks_mut::<PIECE_BYTES>().0, scales.as_chunks_mut::<2>().0);
        for (index, block) in blocks.enumerate() {
            let (scale, weights) = block.split_at(self.scale_bytes);
            if let Some(scale) = scale.first_chunk() {
                scales[index * TILE_ROWS + lane] = *scale;
            }
            for (at, piece) in (index * self.pieces..).zip(weights.as_chunks().0) {
                pieces[at * TILE_ROWS + lane] = *piece;
            }
        }
    }
}
