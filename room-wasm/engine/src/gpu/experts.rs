//! A mixture of experts, routed on the device.
//!
//! After the router's product, `choose` fills each row's slots. In decode, one product then takes
//! gate and up for every slot, and one sums all their downs onto the row. In prefill, `group` first
//! sorts the pairs of row and slot by expert, and `combine` does the sum.

use minijinja::{Value, context};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Variant;
use super::cost::Cost;
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Compiler, Dispatch};
use super::form::{Form, Kind, Route, Routing};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;
use super::product::Product;
use super::weights::Weights;
use crate::graph::{Experts, Graph};

/// The most threads that WebGPU promises a workgroup.
const TEAM: usize = 256;

/// The scratch of all a graph's mixtures.
pub struct Mixtures {
    pub logits: Buffer,
    choices: Buffer,
    jobs: Buffer,
    hidden: Buffer,
    results: Buffer,
}

impl Mixtures {
    pub fn new(memory: &mut Memory, graph: &Graph, rows: usize) -> Result<Self, Problem> {
        let most = |size: &dyn Fn(&Experts) -> usize| graph.experts().map(size).max().unwrap_or(0);
        let pairs = rows * most(&|op| op.used + 1);
        let (hidden, width) = (most(&|op| hidden_width(graph, op)), most(&|op| width(graph, op)));
        Ok(Self {
            logits: memory.storage("the router's logits", &[rows, most(&|op| op.count)])?,
            choices: memory.storage("the chosen experts", &[pairs, 2])?,
            jobs: memory.storage("the experts' jobs", &[pairs, 1 + Variant::MOST_JOB_PAIRS])?,
            hidden: memory.storage("the experts' activations", &[pairs, hidden])?,
            results: memory.storage("the experts' results", &[pairs, width])?,
        })
    }

    /// All that follows the router's product.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        (graph, weights, rounded): (&Graph, &Weights, &Buffer),
        op: &Experts,
        [tensors, vectors]: [&[Buffer]; 2],
        variant: Variant,
    ) -> Vec<Dispatch> {
        let Self { logits, choices, jobs, hidden, results } = self;
        let (x, norm) = (&tensors[op.x.0], &vectors[op.norm.weight.0]);
        let (variant, width) = (variant.for_experts(), width(graph, op));
        let [choose, group, combine] = kernels(op, width, variant);
        let [up_form, down_form] = forms(op, [width, hidden_width(graph, op)], variant);
        let (routes, out) = if variant.is_for_one_row() { (choices, x) } else { (jobs, results) };
        let ([shared_gate, shared_up, shared_down], routes) = (op.shared, Some(routes));
        let matrices = vec![op.gate, op.up, shared_gate, shared_up];
        let up =
            Product { x, rounded, norm: Some(norm), matrices, routes, out: hidden, form: up_form };
        let matrices = vec![op.down, shared_down];
        let down =
            Product { x: hidden, rounded, norm: None, matrices, routes, out, form: down_form };

        let shared_router = &vectors[op.shared_router.0];
        let bindings = [Read(logits), Read(x), Read(norm), Read(shared_router), Write(choices)];
        let (choose, slots) =
            (compiler.dispatch(&choose, &bindings, |batch| [batch.rows, 1]), op.used + 1);
        let mut dispatches =
            vec![choose.costing(Cost::row_words(op.count + 3 * width + 2 * slots))];
        let products = [up, down].map(|product| product.plan(compiler, weights, variant));
        let products = products.into_iter().flatten();
        if variant.is_for_one_row() {
            dispatches.extend(products);
        } else {
            let group = compiler.dispatch(&group, &[Read(choices), Write(jobs)], |_| [1, 1]);
            dispatches.push(group.costing(Cost::row_words(3 * slots)));
            dispatches.extend(products);
            let bindings = [Read(choices), Read(results), Write(x)];
            let groups = (width / 4).div_ceil(THREADS) as u32;
            let combine = compiler.dispatch(&combine, &bindings, move |step| [groups, step.rows]);
            dispatches.push(combine.costing(Cost::row_words((slots + 2) * width)));
        }
        dispatches
    }
}

/// The most numbers that a row of a step gives any product, with all its slots.
pub fn widest_input(graph: &Graph) -> usize {
    let slots = graph.experts().map(|op| (op.used + 1) * hidden_width(graph, op));
    slots.chain(graph.matrices.iter().map(|matrix| matrix.columns)).max().unwrap_or(0)
}

fn width(graph: &Graph, op: &Experts) -> usize {
    graph.tensors[op.x.0]
}

/// Every slot has room for the wider kind of expert.
fn hidden_width(graph: &Graph, op: &Experts) -> usize {
    graph.matrices[op.down.0].columns.max(graph.matrices[op.shared[2].0].columns)
}

/// The product with gate and up, and the one with down.
pub fn forms(op: &Experts, [width, hidden]: [usize; 2], variant: Variant) -> [Form; 2] {
    let routing = |by| Some(Routing { by, experts: op.count, used: op.used });
    let (up_by, down_by, kind) = match variant.is_for_one_row() {
        true => (Route::Pair, Route::Row, Kind::Added),
        false => (Route::Job, Route::Job, Kind::Plain),
    };
    let up = Form::new(Kind::Gated, Some(op.norm), [width, hidden]);
    let down = Form::new(kind, None, [hidden, width]);
    [Form { routing: routing(up_by), ..up }, Form { routing: routing(down_by), ..down }]
}

/// `choose`, `group` and `combine`.
pub fn kernels(op: &Experts, width: usize, variant: Variant) -> [Kernel; 3] {
    let with = |more: Value| context! { experts => op.count, used => op.used, ..more };
    let epsilon = format!("{:e}", op.norm.epsilon);
    [
        Kernel::new("choose.wgsl", with(context! { team => TEAM, width, epsilon })),
        Kernel::new(
            "group.wgsl",
            with(context! { team => TEAM, job_pairs => variant.job_pairs() }),
        ),
        Kernel::new("combine.wgsl", with(context! { width })),
    ]
}
