//! What has been typed in the editor and is not in its project yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::project::Project;

/// By project and path.
#[derive(Debug, Default)]
pub struct Typed(BTreeMap<String, BTreeMap<String, Sheet>>);

#[derive(Debug)]
struct Sheet {
    text: String,
    /// The content that it was typed over, and the only one that it may replace.
    base: Option<Arc<[u8]>>,
}

impl Typed {
    pub fn set(&mut self, project: &Project, path: &str, text: String) {
        let base = match self.sheet(project, path) {
            Some(sheet) => sheet.base.clone(),
            None => project.files().get(path).cloned(),
        };
        self.0.entry(project.id.clone()).or_default().insert(path.into(), Sheet { text, base });
    }

    pub fn text(&self, project: &Project, path: &str) -> Option<String> {
        Some(self.sheet(project, path)?.text.clone())
    }

    pub fn paths(&self, project: &Project) -> Vec<String> {
        self.0.get(&project.id).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Whether the file has moved on under the text. Then the user must choose.
    pub fn is_stale(&self, project: &Project, path: &str) -> bool {
        self.sheet(project, path).is_some_and(|it| it.base.as_ref() != project.files().get(path))
    }

    /// What may be written now, with the file's own line ends.
    pub fn content(&self, project: &Project, path: &str) -> Option<Arc<[u8]>> {
        Some(self.sheet(project, path).filter(|_| !self.is_stale(project, path))?.content())
    }

    /// Lets the text replace what the file holds now, or forgets it if that is the same.
    pub fn rebase(&mut self, project: &Project, path: &str) {
        let Some(sheet) = self.0.get_mut(&project.id).and_then(|it| it.get_mut(path)) else {
            return;
        };
        let base = project.files().get(path).cloned();
        if base == Some(sheet.content()) {
            self.discard(project, path);
        } else {
            sheet.base = base;
        }
    }

    pub fn discard(&mut self, project: &Project, path: &str) {
        self.0.get_mut(&project.id).map(|sheets| sheets.remove(path));
    }

    /// Forks `project`, and goes on in the copy.
    pub fn fork(&mut self, project: &mut Project) {
        let sheets = self.0.remove(&project.id).unwrap_or_default();
        project.fork();
        self.0.insert(project.id.clone(), sheets);
    }

    fn sheet(&self, project: &Project, path: &str) -> Option<&Sheet> {
        self.0.get(&project.id)?.get(path)
    }
}

impl Sheet {
    fn content(&self) -> Arc<[u8]> {
        let had_returns =
            self.base.as_ref().is_some_and(|old| old.windows(2).any(|pair| pair == b"\r\n"));
        self.text.replace('\n', if had_returns { "\r\n" } else { "\n" }).into_bytes().into()
    }
}
