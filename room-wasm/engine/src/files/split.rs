//! A GGUF model in several files, as `llama-gguf-split` writes it.
//!
//! Each part is a GGUF file with some of the tensors. The first has the model's keys, and every part
//! says its place, the number of parts and the number of tensors in all of them.

use pooled_protocol::problem::{Code, Problem};

use super::gguf::{Keys, count};
use super::parts::PartName;
use super::refusal::{damaged, missing_part};
use crate::source::FileInfo;

/// What a file says of the whole. A file that is not split is the only part of one.
#[derive(Clone, Copy)]
pub struct Split {
    /// From 1.
    number: usize,
    parts: usize,
    tensors: Option<usize>,
}

/// The files of the one model that `ggufs` hold, in order.
pub fn model_files(files: &[FileInfo], ggufs: &[usize]) -> Result<Vec<usize>, Problem> {
    let name = |file: &usize| files[*file].name.as_str();
    let first = PartName::first_of(name(&ggufs[0]));
    if let Some(other) = ggufs.iter().map(name).find(|other| PartName::first_of(other) != first) {
        let message =
            format!("There are several GGUF files, such as {first} and {other}: name one.");
        return Err(Problem::new(Code::BadOption, message));
    }
    let Some(part) = PartName::parse(&first) else { return Ok(vec![ggufs[0]]) };
    let find = |wanted: String| {
        ggufs.iter().copied().find(|file| name(file) == wanted).ok_or_else(|| missing_part(wanted))
    };
    part.all().map(find).collect()
}

impl Split {
    pub fn read(keys: &mut Keys) -> Result<Self, Problem> {
        // Merging the parts leaves the keys behind, with a count of 0.
        let Some(parts @ 2..) = keys.optional("split.count", count)? else {
            return Ok(Self { number: 1, parts: 1, tensors: None });
        };
        let number = keys.required("split.no", count)?.saturating_add(1);
        Ok(Self { number, parts, tensors: keys.optional("split.tensors.count", count)? })
    }

    /// Checks that `file` is what its name makes it, part `number` of `parts`, and of `first`'s model.
    pub fn check(
        self,
        file: &str,
        [number, parts]: [usize; 2],
        first: Self,
    ) -> Result<(), Problem> {
        if parts == 1 && self.parts > 1 {
            let Self { number, parts, .. } = self;
            let message = format!(
                "{file} is only part {number} of {parts} of a model: put all the parts in one \
                 folder, with names that end like -{number:05}-of-{parts:05}.gguf."
            );
            return Err(Problem::new(Code::ModelMissing, message));
        }
        if [self.number, self.parts] != [number, parts] {
            let (is, of) = (self.number, self.parts);
            return Err(damaged(file, format_args!("holds part {is} of {of}, despite its name")));
        }
        if self.tensors != first.tensors {
            return Err(damaged(file, "is a part of another model than the first part"));
        }
        Ok(())
    }

    /// Parts of two ways to split one model can agree in all else.
    pub fn check_total(self, file: &str, found: usize) -> Result<(), Problem> {
        self.tensors.filter(|&tensors| tensors != found).map_or(Ok(()), |tensors| {
            let fault =
                format!("and its other parts have {found} tensors, not the {tensors} stated");
            Err(damaged(file, fault))
        })
    }
}
