//! GGUF's blocks, rearranged for coalesced reads.
//!
//! A matrix is stored in tiles of eight rows, each as large as those rows are in the file. Blocks are
//! in the plain order of [`Format`], and a tile has a plane for each of their fields. In a plane the
//! eight rows take turns, so eight lanes with a row each read neighbouring bytes.
//!
//! | Plane | Unit |
//! |---|---|
//! | Floats, or low bits | A piece of 16 bytes |
//! | High bits | A word |
//! | Factors | A piece, which starts with the scales if there is a floor |
//! | The other scales | Those of a block |

use minijinja::{Value, context};

use crate::graph::WeightType;
use crate::weight_type::{BLOCK, Format, quad_in_plain};

pub const TILE_ROWS: usize = 8;
pub const PIECE_BYTES: usize = 16;

/// How many bytes of a block go to each plane.
#[derive(Debug, Clone, Copy)]
pub struct BlockLayout {
    weight_type: WeightType,
    /// Of 32 weights.
    low: usize,
    high: usize,
    /// Of a whole block.
    factors: usize,
    scales: usize,
}

impl BlockLayout {
    pub fn of(weight_type: WeightType) -> Self {
        let (header, high, quants) = match weight_type.format() {
            Some(format) => (format.header_bytes(), 4 * format.high_bits(), format.quant_bytes()),
            None => (0, 0, weight_type.bytes(BLOCK)),
        };
        let scales = header % PIECE_BYTES;
        Self { weight_type, low: quants - high, high, factors: header - scales, scales }
    }

    /// Rearranges whole rows into tiles. The last tile is filled up with zeros.
    pub fn repack(self, rows: &[u8], row_bytes: usize) -> Vec<u8> {
        let tile_bytes = TILE_ROWS * row_bytes;
        let mut tiles = vec![0; rows.len().next_multiple_of(tile_bytes)];
        for (tile, rows) in tiles.chunks_exact_mut(tile_bytes).zip(rows.chunks(tile_bytes)) {
            for (lane, row) in self.weight_type.to_plain(rows).chunks_exact(row_bytes).enumerate() {
                self.place_row(tile, lane, row);
            }
        }
        tiles
    }

    fn place_row(self, tile: &mut [u8], lane: usize, row: &[u8]) {
        let weights = self.weight_type.block().max(BLOCK);
        let blocks = row.chunks_exact(self.weight_type.bytes(weights));
        let starts = self.plane_starts(blocks.len() * weights);
        let [mut low, mut high, mut factors, mut scales] = starts.map(|at| Plane { at, lane });
        for block in blocks {
            let (header, runs) = block.split_at(self.scales + self.factors);
            match self.scales {
                2 => scales.push::<2>(tile, &header[..2]),
                _ => scales.push::<4>(tile, &header[..self.scales]),
            }
            factors.push::<PIECE_BYTES>(tile, &header[self.scales..]);
            for run in runs.chunks(self.high + self.low) {
                high.push::<4>(tile, &run[..self.high]);
                low.push::<PIECE_BYTES>(tile, &run[self.high..]);
            }
        }
    }

    /// In bytes from the start of a tile.
    fn plane_starts(self, columns: usize) -> [usize; 4] {
        let (runs, blocks) = (columns / BLOCK, columns / self.weight_type.block());
        let (high, factors) = (runs * self.low, runs * (self.low + self.high));
        [0, high, factors, factors + blocks * self.factors].map(|bytes| bytes * TILE_ROWS)
    }

    /// What `weights.wgsl` needs to know of the type.
    pub fn constants(self, columns: usize) -> Value {
        let [_, high_start, factors_start, scales_start] =
            self.plane_starts(columns).map(|bytes| bytes / PIECE_BYTES);
        let format = self.weight_type.format().map(format_constants);
        let (name, pieces) = (format!("{:?}", self.weight_type), self.low / PIECE_BYTES);
        context! { name, format, pieces, high_start, factors_start, scales_start }
    }
}

fn format_constants(format: Format) -> Value {
    let Format { group, bits, has_floor, .. } = format;
    let quads = (0..BLOCK / 4).map(|quad| {
        let [(low, low_bit), (_, high_bit)] = quad_in_plain(format, quad);
        vec![low / 4 - format.high_bits(), low_bit, 4 * quad / group, high_bit]
    });
    context! {
        bits, has_floor, groups => BLOCK / group, zero => format.zero(),
        has_factors => format.has_factors(), high_bits => format.high_bits(),
        high_mask => format.high_mask(), quads => quads.collect::<Vec<_>>(),
    }
}

/// Where a row's next unit goes.
struct Plane {
    at: usize,
    lane: usize,
}

impl Plane {
    #[inline(always)]
    fn push<const UNIT: usize>(&mut self, tile: &mut [u8], bytes: &[u8]) {
        for unit in bytes.as_chunks::<UNIT>().0 {
            tile[self.at + self.lane * UNIT..][..UNIT].copy_from_slice(unit);
            self.at += TILE_ROWS * UNIT;
        }
    }
}
