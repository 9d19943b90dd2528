//! Which files a model is, at which commit.

use pooled_engine::FileInfo;
use pooled_protocol::options::{ModelName, is_plain_segment};
use pooled_protocol::problem::{Code, Problem};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::http::{Http, read_document};
use super::select;

/// A model on a hub, as its name gives it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub repo: String,
    /// Within the repository: empty, or ending in `/`.
    pub folder: String,
    pub file: Option<String>,
    pub revision: Option<String>,
}

/// Every name and id in it is safe to use as a file's name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub wanted: Wanted,
    pub commit: String,
    pub files: Vec<ListedFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedFile {
    pub name: String,
    pub size: u64,
    /// Changes whenever the content does.
    pub id: String,
    /// The hub publishes it for large files only.
    pub sha256: Option<String>,
    pub url: String,
}

impl Wanted {
    /// `None` for a local path, and for an id that the catalogue lacks.
    pub fn of(name: &ModelName) -> Option<Self> {
        let (repo, path, revision) = match (name, name.entry()) {
            (_, Some(entry)) => (entry.repo, Some(entry.file), entry.revision),
            (ModelName::Hub { repo, file }, _) => (repo.as_str(), file.as_deref(), None),
            _ => return None,
        };
        let (folder, file) =
            path.map(|path| path.split_at(path.rfind('/').map_or(0, |at| at + 1))).unzip();
        let folder = folder.unwrap_or_default().into();
        Some(Self {
            repo: repo.into(),
            folder,
            file: file.map(Into::into),
            revision: revision.map(Into::into),
        })
    }
}

impl Listing {
    pub fn infos(&self) -> Vec<FileInfo> {
        self.files
            .iter()
            .map(|file| FileInfo { name: file.name.clone(), size: file.size })
            .collect()
    }
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Entry {
    r#type: String,
    path: String,
    oid: String,
    size: u64,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: String,
}

pub async fn list(
    http: &impl Http,
    hub: &str,
    wanted: &Wanted,
    tries: u32,
) -> Result<Listing, Problem> {
    let (hub, Wanted { repo, folder, .. }) = (hub.trim_end_matches('/'), wanted);
    let api = format!("{hub}/api/models/{repo}");
    let resolve =
        async |revision| read_json(http, &format!("{api}/revision/{revision}"), tries).await;
    let Revision { sha: commit } = match resolve(wanted.revision.as_deref().unwrap_or("main")).await
    {
        Err(problem) if problem.code == Code::HubRefused && wanted.revision.is_some() => {
            resolve("main").await?
        }
        result => result?,
    };
    if !is_plain_segment(&commit) {
        return Err(not_a_hub(&api));
    }
    let tree = format!("{api}/tree/{commit}/{folder}");
    let entries: Vec<Entry> = read_json(http, tree.trim_end_matches('/'), tries).await?;
    let files = entries.into_iter().filter(|entry| entry.r#type == "file");
    let files = files.filter_map(|Entry { path, oid, size, lfs, .. }| {
        let name = path.strip_prefix(folder)?.to_owned();
        let sha256 = lfs.map(|lfs| lfs.oid);
        let id = sha256.clone().unwrap_or(oid);
        let url = format!("{hub}/{repo}/resolve/{commit}/{path}");
        (is_plain_segment(&name) && is_plain_segment(&id)).then_some(ListedFile {
            name,
            size,
            id,
            sha256,
            url,
        })
    });
    let files = select(files.collect(), |file| &file.name, wanted.file.as_deref(), repo)?;
    Ok(Listing { wanted: wanted.clone(), commit, files })
}

async fn read_json<T: DeserializeOwned>(
    http: &impl Http,
    url: &str,
    tries: u32,
) -> Result<T, Problem> {
    serde_json::from_slice(&read_document(http, url, tries).await?).map_err(|_| not_a_hub(url))
}

fn not_a_hub(url: &str) -> Problem {
    let message = format!("{url} does not answer as a hub does: check HF_ENDPOINT and any proxy.");
    Problem::new(Code::HubUnreachable, message)
}
