//! What the dealer counts for a range of layers covers what a device then asks for it.

use pooled_engine::{Model, StagePlan};
use pooled_protocol::catalogue::CATALOGUE;
use pooled_protocol::options::Quant;
use pooled_protocol::pool::DeviceId;

#[test]
fn needs_cover_every_range_of_layers_and_are_exact_for_the_whole() {
    for (entry, context) in CATALOGUE.iter().flat_map(|entry| [(entry, 1), (entry, 8_192)]) {
        let model = Model::synthetic(entry.id, Quant::Q4_0).unwrap();
        let (needs, whole) = (model.needs(context), StagePlan::whole(&model, context));
        assert_eq!(needs.of(DeviceId::HOST, needs.all_layers()), model.memory_needed(&whole));
        for end in 0..=model.layers() {
            let lent = (0..end).map(|start| (DeviceId(1), start..end));
            for (device, layers) in lent.chain([(DeviceId::HOST, 0..end)]) {
                let (counted, ends) = (needs.of(device, layers.clone()), device == DeviceId::HOST);
                let plan = StagePlan { layers, ends, ..whole.clone() };
                assert!(model.memory_needed(&plan) <= counted, "{}: {plan:?}", entry.id);
            }
        }
    }
}
