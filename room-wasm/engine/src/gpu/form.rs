//! What a product computes, and how its kernel shares that among workgroups.

use std::ops::Range;

use minijinja::value::merge_maps;
use minijinja::{Value, context};

use super::Variant;
use super::batch::Batch;
use super::kernel::{Kernel, WORKGROUP_BYTES};
use super::repack::TILE_ROWS;
use super::variant::Shape;
use super::weights::Rows;
use crate::graph::Norm;

/// `matmul.wgsl`'s tile, in rows and in tokens.
const MATMUL_TILE: usize = 64;
/// Reading a weight takes about as long as multiplying it by this many tokens.
const READ_COST: usize = 8;
/// Each of them adds up all the others' squares.
const MOST_ROUNDING_THREADS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Form {
    pub kind: Kind,
    /// The norm's, where the input has one.
    pub epsilon: Option<f32>,
    pub in_width: usize,
    pub out_width: usize,
    pub routing: Option<Routing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Onto what `out` holds.
    Added,
    Gated,
    /// Of the rows that are picked after.
    Head,
}

/// For a product with stacked experts. `routing.wgsl` has the terms.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Routing {
    pub by: Route,
    pub experts: usize,
    pub used: usize,
}

/// What one workgroup takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Pair,
    Job,
    /// The weighted sum over all its slots.
    Row,
}

/// Rows of a matrix, or of gate and up, that lie in one buffer. A dispatch takes several parts,
/// each with code for its own types.
#[derive(Debug, Clone)]
pub struct Part {
    pub rows: Rows,
    /// Those whose rows these are. A plain matrix counts as one.
    pub experts: Range<usize>,
}

/// A product's workgroups.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    form: Form,
    across: usize,
    /// Of one workgroup.
    tokens: usize,
    weights: usize,
}

impl Part {
    pub fn row_bytes(&self) -> usize {
        self.rows.matrices.iter().map(|(weight_type, _)| weight_type.bytes(self.rows.columns)).sum()
    }

    pub fn is_quantized(&self) -> bool {
        self.rows.matrices.iter().all(|(weight_type, _)| weight_type.is_quantized())
    }

    /// Of each expert.
    pub fn tiles(&self) -> usize {
        self.expert_rows().div_ceil(TILE_ROWS)
    }

    fn expert_rows(&self) -> usize {
        self.rows.count / self.experts.len()
    }
}

impl Form {
    pub fn new(kind: Kind, norm: Option<Norm>, [in_width, out_width]: [usize; 2]) -> Self {
        Self { kind, epsilon: norm.map(|norm| norm.epsilon), in_width, out_width, routing: None }
    }

    /// The matrices that are read side by side.
    pub fn sides(self) -> usize {
        1 + usize::from(self.kind == Kind::Gated)
    }

    pub fn kernel(self, parts: &[Part], variant: Variant) -> (Kernel, Grid) {
        let columns = parts.iter().map(|part| self.slots(part) * part.rows.columns);
        let columns = columns.max().unwrap_or(self.in_width);
        let shape = variant.shape(self.routing.is_some());
        let (file, tiles, [tokens, group_tokens], slices) = match shape {
            Shape::Matvec { tiles, tokens, slices } => {
                // The fewest slices that need no more rounds, so that few idle in the last.
                let slices = (columns / 32).div_ceil((columns / 32).div_ceil(slices));
                ("matvec.wgsl", tiles.div_ceil(self.sides()), [tokens; 2], slices)
            }
            Shape::Matmul { tokens } => {
                ("matmul.wgsl", MATMUL_TILE / TILE_ROWS / self.sides(), [tokens, MATMUL_TILE], 1)
            }
        };
        // A workgroup of a wider type takes fewer tiles, so that all need alike time and registers.
        let lightest = parts.iter().map(Part::row_bytes).min().unwrap_or(1);
        let tiles_of = |part: &Part| match (shape, self.routing) {
            (Shape::Matvec { .. }, None) => (tiles * lightest).div_ceil(part.row_bytes()),
            _ => tiles,
        };
        let (described, across) = self.describe(parts, tiles_of);
        let token_bytes = 4 * slices * TILE_ROWS * (self.sides() * tiles + 1);
        let constants = context! {
            parts => described,
            matrices => parts.iter().flat_map(|part| part.rows.described()).collect::<Vec<_>>(),
            tokens,
            meeting => tokens.min(1 << (WORKGROUP_BYTES / token_bytes).ilog2()),
            tiles,
            slices,
            ..self.constants(variant)
        };
        let weights = self.sides() * tiles * TILE_ROWS * columns;
        (Kernel::new(file, constants), Grid { form: self, across, tokens: group_tokens, weights })
    }

    /// The slots whose products with this part a workgroup sums.
    fn slots(self, part: &Part) -> usize {
        match self.routing {
            Some(Routing { by: Route::Row, experts, used }) if part.experts.start < experts => used,
            _ => 1,
        }
    }

    /// With the workgroups that they take. Plain parts follow each other; experts all start at 0.
    fn describe(self, parts: &[Part], tiles_of: impl Fn(&Part) -> usize) -> (Vec<Value>, usize) {
        let mut across = 0;
        let described = parts.iter().map(|part| {
            let (first_group, tiles) =
                (if self.routing.is_some() { 0 } else { across }, tiles_of(part));
            across = across.max(first_group + part.tiles().div_ceil(tiles));
            context! {
                first_group,
                tiles,
                first_row => part.rows.first,
                rows => part.expert_rows(),
                blocks => part.rows.columns / 32,
                first_expert => part.experts.start,
                experts => part.experts.len(),
                slots => self.slots(part),
            }
        });
        (described.collect(), across)
    }

    fn constants(self, variant: Variant) -> Value {
        let routing = match self.routing {
            Some(Routing { by, experts, used }) => {
                context! { route => format!("{by:?}"), experts, used, job_pairs => variant.job_pairs() }
            }
            None => context! { route => "" },
        };
        context! {
            subgroups => matches!(variant, Variant::Broadcast { .. }),
            rounded => variant == Variant::Integers,
            adds => self.kind == Kind::Added,
            gated => self.kind == Kind::Gated,
            picks_only => self.kind == Kind::Head,
            out_width => self.out_width,
            ..merge_maps([self.input_constants(), routing])
        }
    }

    fn input_constants(self) -> Value {
        context! {
            normed => self.epsilon.is_some(),
            epsilon => format!("{:e}", self.epsilon.unwrap_or_default()),
            columns => self.in_width,
        }
    }

    /// `round.wgsl`, which takes over the norm.
    pub fn rounding_kernel(self) -> Kernel {
        let team = (self.in_width / 32).next_multiple_of(32).min(MOST_ROUNDING_THREADS);
        Kernel::new("round.wgsl", context! { team, ..self.input_constants() })
    }

    /// How many inputs each row of a step has.
    pub fn row_inputs(self) -> usize {
        let pairs = self.routing.filter(|_| self.kind != Kind::Gated);
        pairs.map_or(1, |routing| routing.used + 1)
    }
}

impl Grid {
    pub fn at(self, batch: Batch) -> [u32; 2] {
        let rows = if self.form.kind == Kind::Head { batch.picks } else { batch.rows } as usize;
        let down = match self.form.routing {
            None | Some(Routing { by: Route::Row, .. }) => rows.div_ceil(self.tokens),
            // Each expert, the shared one too, leaves at most one job that is not full.
            Some(Routing { experts, used, .. }) => {
                let pairs = rows * (used + 1);
                pairs.min(pairs / self.tokens + experts + 1)
            }
        };
        [self.across as u32, down as u32]
    }

    /// A workgroup's multiply-adds.
    pub fn group_work(self) -> f64 {
        self.weights as f64 * self.tokens.max(READ_COST) as f64
    }
}
