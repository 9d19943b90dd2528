//! Which files a model is, at which commit.

use pooled_engine::FileInfo;
use pooled_protocol::catalogue::CATALOGUE;
use pooled_protocol::options::{ModelName, is_plain_segment};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::Pin;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::http::{Http, read_document};
use super::select;

/// The hub lists 1,000 files a page.
const MAX_PAGES: usize = 100;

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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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

    /// The model that has this file.
    pub fn pinned(pin: &Pin, file: &str) -> Self {
        let Pin { repo, commit, folder } = pin.clone();
        Self { repo, folder, file: Some(file.into()), revision: Some(commit) }
    }

    /// The one name that a cache lists these files of the folder under: the catalogue's if it can.
    pub fn name_for(&self, files: &[FileInfo]) -> ModelName {
        let mut names = files.iter().map(|file| &file.name);
        let weights = names.clone().find(|name| name.ends_with(".safetensors")).or(names.next());
        let path = format!("{}{}", self.folder, weights.map_or("", String::as_str));
        match CATALOGUE.iter().find(|entry| entry.repo == self.repo && entry.file == path) {
            Some(entry) => ModelName::Catalogue(entry.id.into()),
            None => ModelName::Hub { repo: self.repo.clone(), file: Some(path) },
        }
    }
}

impl Listing {
    pub fn name(&self) -> ModelName {
        self.wanted.name_for(&self.infos())
    }

    pub fn pin(&self) -> Pin {
        let Wanted { repo, folder, .. } = self.wanted.clone();
        Pin { repo, commit: self.commit.clone(), folder }
    }

    /// Whether it is what `wanted` names, at some commit.
    pub fn answers(&self, wanted: &Wanted) -> bool {
        let Wanted { repo, folder, file, .. } = &self.wanted;
        let has_file = self.files.iter().any(|listed| Some(&listed.name) == wanted.file.as_ref());
        (repo, folder) == (&wanted.repo, &wanted.folder) && (*file == wanted.file || has_file)
    }

    /// For the file that a shelf records it in.
    pub fn record_name(&self) -> String {
        let key = format!("{} {}", self.name(), self.commit);
        format!("{}.json", hex::encode(&Sha256::digest(key)[..16]))
    }

    /// Reads a record back, unless it would name a file outside the shelf.
    pub fn from_record(json: &[u8]) -> Option<Self> {
        let listing: Self = serde_json::from_slice(json).ok()?;
        listing.files.iter().all(|file| is_plain_segment(&file.id)).then_some(listing)
    }

    pub fn to_record(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a listing is plain data")
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.size))
    }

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
    let resolve = async |revision| {
        let url = format!("{api}/revision/{revision}");
        parse(&read_document(http, &url, tries).await?.0, &url)
    };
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
    let entries = read_tree(http, tree.trim_end_matches('/'), tries).await?;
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

async fn read_tree(http: &impl Http, tree: &str, tries: u32) -> Result<Vec<Entry>, Problem> {
    let (mut entries, mut url) = (Vec::new(), tree.to_owned());
    for _ in 0..MAX_PAGES {
        let (page, link) = read_document(http, &url, tries).await?;
        entries.extend(parse::<Vec<Entry>>(&page, &url)?);
        match link.as_deref().and_then(next_query) {
            Some(query) => url = format!("{tree}?{query}"),
            None => return Ok(entries),
        }
    }
    let message = format!("{tree} lists over {MAX_PAGES} pages of files: give a local file.");
    Err(Problem::new(Code::HubRefused, message))
}

/// Only the query of a `Link`'s next page: a mirror's link may name another host, which must not
/// be sent the token.
fn next_query(link: &str) -> Option<&str> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, about)| about.replace('"', "").contains("rel=next"))?;
    Some(url.split_once('?')?.1)
}

fn parse<T: DeserializeOwned>(json: &[u8], url: &str) -> Result<T, Problem> {
    serde_json::from_slice(json).map_err(|_| not_a_hub(url))
}

fn not_a_hub(url: &str) -> Problem {
    let message = format!("{url} does not answer as a hub does: check HF_ENDPOINT and any proxy.");
    Problem::new(Code::HubUnreachable, message)
}
