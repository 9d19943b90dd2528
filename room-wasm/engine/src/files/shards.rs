//! Which safetensors files hold a model, and which of them holds each tensor.

use std::collections::{BTreeMap, BTreeSet};

use pooled_protocol::problem::Problem;
use serde::Deserialize;

use super::Stored;
use super::parts::PartName;
use super::refusal::{damaged, missing_part};
use super::safetensors::{base_name, find, parse_json, read_text};
use crate::source::{FileInfo, Source};

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub struct Shards {
    pub files: Vec<usize>,
    /// Each tensor's file, where an index says.
    places: Option<BTreeMap<String, usize>>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Shards {
    /// As transformers does, prefers one whole file to an index. With neither, the names must do.
    pub async fn find(source: &impl Source) -> Result<Self, Problem> {
        let files = source.files();
        let shard = |name: &str| find(files, name).map_err(|_| missing_part(name));
        let whole = find(files, WHOLE);
        if whole.is_err() && find(files, INDEX).is_ok() {
            let index: Index = parse_json(INDEX, read_text(source, INDEX).await?.as_bytes())?;
            let places =
                index.weight_map.into_iter().map(|(tensor, file)| Ok((tensor, shard(&file)?)));
            let places: BTreeMap<_, _> = places.collect::<Result<_, Problem>>()?;
            let files = BTreeSet::from_iter(places.values().copied()).into_iter().collect();
            return Ok(Self { files, places: Some(places) });
        }
        let names = files.iter().map(base_name).filter(|name| name.ends_with(".safetensors"));
        let files = match names.filter_map(PartName::parse).next().filter(|_| whole.is_err()) {
            Some(part) => part.all().map(|name| shard(&name)).collect::<Result<_, _>>()?,
            None => vec![whole?],
        };
        Ok(Self { files, places: None })
    }

    /// Of the tensors `found` in the shards, those that make up the model.
    pub fn tensors(
        &self,
        found: impl Iterator<Item = Stored>,
        files: &[FileInfo],
    ) -> Result<impl Iterator<Item = Stored>, Problem> {
        let is_stale = |stored: &Stored| {
            let place = self.places.as_ref().and_then(|places| places.get(&stored.name));
            place.is_some_and(|&file| file != stored.file)
        };
        let mut tensors = BTreeMap::new();
        for stored in found.filter(|stored| !is_stale(stored)) {
            stored.add_to(&mut tensors, files)?;
        }
        match self.places.iter().flatten().find(|(tensor, _)| !tensors.contains_key(*tensor)) {
            Some((tensor, &file)) => Err(damaged(
                &files[file].name,
                format_args!("lacks `{tensor}`, which {INDEX} lists"),
            )),
            None => Ok(tensors.into_values()),
        }
    }
}
