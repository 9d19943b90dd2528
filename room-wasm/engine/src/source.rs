//! Where a model's bytes come from: a disk, a browser's storage or ranges of a URL.

use std::ops::Range;

use futures::future::LocalBoxFuture;
use pooled_protocol::problem::{Code, Problem};

/// GGUF, in one file or in parts; or safetensors, in one file or in shards, with `config.json`,
/// `tokenizer.json`, `tokenizer_config.json` and, where there are, an index and `chat_template.jinja`.
pub trait Source {
    fn files(&self) -> &[FileInfo];

    /// Announces the reads of a load, in their order, so that a distant source can fetch ahead.
    fn will_read(&self, _ranges: impl Iterator<Item = (usize, Range<u64>)>) {}

    /// `file` is an index into [`Self::files`], and `range` lies within its size.
    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileInfo {
    pub name: String,
    pub size: u64,
}

/// Any source as one type, so that a binary holds the code that reads a model only once.
pub(crate) struct AnySource<'a>(&'a dyn DynSource);

trait DynSource {
    fn infos(&self) -> &[FileInfo];
    fn announce(&self, ranges: &mut dyn Iterator<Item = (usize, Range<u64>)>);
    fn fetch(&self, file: usize, range: Range<u64>)
    -> LocalBoxFuture<'_, Result<Vec<u8>, Problem>>;
}

impl<'a> AnySource<'a> {
    pub fn new(source: &'a impl Source) -> Self {
        Self(source)
    }
}

impl<S: Source> DynSource for S {
    fn infos(&self) -> &[FileInfo] {
        self.files()
    }

    fn announce(&self, ranges: &mut dyn Iterator<Item = (usize, Range<u64>)>) {
        self.will_read(ranges);
    }

    fn fetch(
        &self,
        file: usize,
        range: Range<u64>,
    ) -> LocalBoxFuture<'_, Result<Vec<u8>, Problem>> {
        Box::pin(self.read(file, range))
    }
}

impl Source for AnySource<'_> {
    fn files(&self) -> &[FileInfo] {
        self.0.infos()
    }

    fn will_read(&self, mut ranges: impl Iterator<Item = (usize, Range<u64>)>) {
        self.0.announce(&mut ranges);
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        self.0.fetch(file, range).await
    }
}

/// The source of a synthetic model.
pub struct NoFiles;

impl Source for NoFiles {
    fn files(&self) -> &[FileInfo] {
        &[]
    }

    async fn read(&self, _: usize, _: Range<u64>) -> Result<Vec<u8>, Problem> {
        Err(Problem::new(Code::ModelMissing, "The model's files are gone: start it again."))
    }
}
