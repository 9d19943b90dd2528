//! Refuses a normal schema that the library would multiply out, or that never comes to an end.
//!
//! To merge two schemas the library copies each into every branch of the other, and a reference's
//! target into the place of the reference. A few hundred characters can so fill any memory.

use std::collections::HashMap;

use serde_json::Value;

use super::normal::{list, reference};

/// Schemas after merging. One without merges has at most a third as many as characters.
const MAX_NODES: f64 = 100_000.0;

/// Returns its nodes.
pub fn check(normal: &Value) -> Result<usize, String> {
    let definitions = list(&normal["$defs"]);
    let mut scale = Scale { definitions, weights: vec![None; definitions.len()], total: 0.0 };
    let nodes = scale.weigh(normal, false).nodes + scale.total;
    if nodes > MAX_NODES {
        return Err("is too large once its `allOf`, unions and references are merged".into());
    }
    let mut finite = vec![false; definitions.len()];
    while let Some(index) =
        (0..finite.len()).rfind(|&i| !finite[i] && ends(&definitions[i], &finite))
    {
        finite[index] = true;
    }
    if finite.contains(&false) {
        return Err("is satisfied by no value (a `$ref` requires itself without end)".into());
    }
    Ok(nodes as usize)
}

struct Scale<'a> {
    definitions: &'a [Value],
    weights: Vec<Option<Weight<'a>>>,
    /// The nodes of the definitions.
    total: f64,
}

/// Counts are floats so that they cannot overflow.
#[derive(Clone)]
struct Weight<'a> {
    nodes: f64,
    branches: f64,
    /// The most branches under each name of a property, at any depth. Items have the empty name.
    inner_branches: HashMap<&'a str, f64>,
}

impl<'a> Scale<'a> {
    /// A reference costs its target only where it `is_merged` with something.
    fn weigh(&mut self, schema: &'a Value, is_merged: bool) -> Weight<'a> {
        let Some(object) = schema.as_object() else { return Weight::leaf(1.0) };
        let keywords = object.keys().filter(|key| *key != "$defs").count();
        let applied =
            ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| object.contains_key(*key));
        let is_merged = is_merged
            || applied && keywords > 1
            || list(&schema["allOf"]).len() > 1
            || object.contains_key("patternProperties");
        let mut weight = self.members(schema, is_merged);
        if let Some(index) = reference(schema) {
            let target = self.definition(index);
            weight.merge(if is_merged { target.clone() } else { Weight::leaf(1.0) });
        }
        if let Some(values) = schema["enum"].as_array() {
            weight.merge(Weight::leaf(values.len() as f64));
        }
        for part in list(&schema["allOf"]) {
            weight.merge(self.weigh(part, is_merged));
        }
        for branches in ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()) {
            let mut union = Weight::leaf(0.0);
            for branch in branches {
                let branch = self.weigh(branch, is_merged);
                union.branches += branch.branches;
                union.include(branch);
            }
            weight.merge(union);
        }
        weight
    }

    fn members(&mut self, schema: &'a Value, is_merged: bool) -> Weight<'a> {
        let maps = ["properties", "patternProperties"].into_iter();
        let named = maps.filter_map(|key| schema[key].as_object()).flatten();
        let named = named.map(|(name, member)| (name.as_str(), member));
        let rest = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
        let unnamed = rest.chain(list(&schema["prefixItems"])).map(|member| ("", member));
        let mut weight = Weight::leaf(1.0);
        for (name, member) in named.chain(unnamed) {
            let member = self.weigh(member, is_merged);
            weight.raise(name, member.branches);
            weight.include(member);
        }
        weight
    }

    /// Weighed as if all its references were merged, since a copy of it may be.
    fn definition(&mut self, index: usize) -> &Weight<'a> {
        if self.weights[index].is_none() {
            // A reference back into it is not followed, by the library either.
            self.weights[index] = Some(Weight::leaf(1.0));
            let definition = &self.definitions[index];
            self.total += self.weigh(definition, false).nodes;
            self.weights[index] = Some(self.weigh(definition, true));
        }
        self.weights[index].as_ref().expect("set above")
    }
}

impl<'a> Weight<'a> {
    fn leaf(branches: f64) -> Self {
        Self { nodes: branches, branches, inner_branches: HashMap::new() }
    }

    fn raise(&mut self, name: &'a str, branches: f64) {
        let most = self.inner_branches.entry(name).or_default();
        *most = most.max(branches);
    }

    fn include(&mut self, other: Self) {
        self.nodes += other.nodes;
        other.inner_branches.into_iter().for_each(|(name, branches)| self.raise(name, branches));
    }

    fn merge(&mut self, other: Self) {
        let (mut own_copies, mut other_copies) = (other.branches, self.branches);
        for (name, branches) in other.inner_branches {
            let shared = self.inner_branches.get(name).copied();
            if let Some(own) = shared {
                own_copies = own_copies.max(branches);
                other_copies = other_copies.max(own);
            }
            self.inner_branches.insert(name, shared.unwrap_or(1.0) * branches);
        }
        self.nodes = self.nodes * own_copies + other.nodes * other_copies;
        self.branches *= other.branches;
    }
}

/// Whether a value of finite size can satisfy it, given the definitions that are known to end.
fn ends(schema: &Value, finite: &[bool]) -> bool {
    let inner = |schema: &Value| ends(schema, finite);
    let member = |name: &Value| name.as_str().and_then(|name| schema["properties"].get(name));
    let of_type = |name: &Value| match name.as_str() {
        Some("object") => list(&schema["required"]).iter().filter_map(member).all(inner),
        Some("array") => {
            let items = list(&schema["prefixItems"]);
            let least = schema["minItems"].as_u64().unwrap_or(0) as usize;
            items.iter().chain(schema.get("items")).take(least).all(inner)
        }
        _ => true,
    };
    reference(schema).is_none_or(|index| finite[index])
        && list(&schema["allOf"]).iter().all(inner)
        && ["anyOf", "oneOf"]
            .iter()
            .all(|key| schema.get(key).is_none_or(|v| list(v).iter().any(inner)))
        && schema.get("type").is_none_or(|types| list(types).iter().any(of_type))
}
