//! A model's files on this machine's disk.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use pooled_protocol::catalogue::CATALOGUE;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::Pin;
use pooled_room::{FileInfo, Source, hub};

use super::cache::pin_of;

pub struct LocalFiles {
    folder: PathBuf,
    infos: Vec<FileInfo>,
}

impl LocalFiles {
    /// A GGUF file or any of its parts, a safetensors folder, or the weights in one.
    pub fn at(path: &Path) -> Result<Self, Problem> {
        let metadata = fs::metadata(path).map_err(|error| missing(path, &error))?;
        if metadata.is_dir() {
            return Self::in_folder(path, None);
        }
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
        Self::in_folder(folder, Some(&path.file_name().unwrap_or_default().to_string_lossy()))
    }

    pub fn in_folder(folder: &Path, wanted: Option<&str>) -> Result<Self, Problem> {
        let entries = fs::read_dir(folder).map_err(|error| missing(folder, &error))?;
        let infos = entries.flatten().filter_map(|entry| {
            // This follows links, which is all that a hub cache's snapshots hold.
            let size = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file)?.len();
            Some(FileInfo { name: entry.file_name().into_string().ok()?, size })
        });
        let place = folder.display().to_string();
        let infos = hub::select(infos.collect(), |file| &file.name, wanted, &place)?;
        Ok(Self { folder: folder.into(), infos })
    }

    pub fn path_of(&self, file: &FileInfo) -> PathBuf {
        self.folder.join(&file.name)
    }

    pub fn pin(&self) -> Option<Pin> {
        pin_of(&self.folder)
    }

    /// What `--model` takes for these files.
    pub fn location(&self) -> PathBuf {
        match &self.infos[..] {
            [only] => self.path_of(only),
            [first, ..] if first.name.ends_with(".gguf") => self.path_of(first),
            _ => self.folder.clone(),
        }
    }
}

impl Source for LocalFiles {
    fn files(&self) -> &[FileInfo] {
        &self.infos
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let path = self.path_of(&self.infos[file]);
        let read = move || {
            File::open(&path).and_then(|mut file| read_range(&mut file, range)).map_err(|error| {
                let message =
                    format!("{} cannot be read ({error}): check the file.", path.display());
                Problem::new(Code::ModelDamaged, message)
            })
        };
        tokio::task::spawn_blocking(read)
            .await
            .map_err(|error| Problem::new(Code::Internal, error))?
    }
}

pub fn read_range(file: &mut File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn missing(path: &Path, error: &io::Error) -> Problem {
    let ids: Vec<_> = CATALOGUE.iter().map(|entry| entry.id).collect();
    let message = format!(
        "There is no model at {} ({error}): give a GGUF file, a safetensors folder, \
         hf:OWNER/REPO[/FILE] for a model on Hugging Face, or one of {}.",
        path.display(),
        ids.join(", ")
    );
    Problem::new(Code::ModelMissing, message)
}
