//! The names of files that hold a model between them: `STEM-00002-of-00003.gguf`.

/// One file's name, taken apart. Hubs number safetensors in the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PartName<'a> {
    stem: &'a str,
    /// From 1.
    pub number: usize,
    pub count: usize,
    extension: &'a str,
}

impl<'a> PartName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (rest, extension) = name.rsplit_once('.')?;
        let (rest, count) = rest.rsplit_once("-of-")?;
        let (stem, number) = rest.rsplit_once('-')?;
        let [number, count] = [number, count].map(|digits| {
            let is_plain = digits.len() == 5 && digits.bytes().all(|byte| byte.is_ascii_digit());
            digits.parse().ok().filter(|_| is_plain)
        });
        let (number, count) = number.zip(count)?;
        (1..=count).contains(&number).then_some(Self { stem, number, count, extension })
    }

    /// The names of all the parts, in order.
    pub fn all(self) -> impl Iterator<Item = String> {
        let Self { stem, count, extension, .. } = self;
        (1..=count).map(move |number| format!("{stem}-{number:05}-of-{count:05}.{extension}"))
    }

    /// The name that stands for a file's whole model: that of its first part, or else its own.
    pub fn first_of(name: &str) -> String {
        PartName::parse(name).and_then(|part| part.all().next()).unwrap_or_else(|| name.into())
    }
}
