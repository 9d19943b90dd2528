//! Which paths a project may hold, and which of them tools, previews and exports never see.

const MAX_PATH_CHARS: usize = 240;
const BUILD_FOLDERS: [&str; 4] = ["node_modules", "dist", "build", "target"];
const KEY_FILES: [&str; 5] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json"];
const KEY_EXTENSIONS: [&str; 4] = ["pem", "key", "p12", "pfx"];
const COMMAND_FILES: [&str; 9] = [
    "package.json",
    "makefile",
    "gnumakefile",
    "justfile",
    "dockerfile",
    "pyproject.toml",
    "setup.py",
    "build.rs",
    "cargo.toml",
];
const SCRIPT_EXTENSIONS: [&str; 8] = ["sh", "bash", "zsh", "fish", "command", "bat", "cmd", "ps1"];

/// Worded for the model and for a person alike.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("The path is empty: name a file, such as index.html.")]
    Empty,
    #[error("{0} is an absolute path: give one inside the project, such as index.html.")]
    Absolute(String),
    #[error("{0} has `..` in it: give a path inside the project.")]
    Climbs(String),
    #[error("{0} is a dot path, a key file or in a build folder, which Code mode leaves alone.")]
    Hidden(String),
    #[error("The path {0:?} has a character or an ending that a file's name cannot have.")]
    Unwritable(String),
    #[error("The path is longer than {MAX_PATH_CHARS} characters: choose a shorter one.")]
    TooLong,
}

impl From<BadPath> for String {
    fn from(refusal: BadPath) -> Self {
        refusal.to_string()
    }
}

/// A file's path as `Files` holds it, from a path as people write it.
pub fn file(path: &str) -> Result<String, BadPath> {
    let path = tidy(path)?;
    match path.as_str() {
        "" => Err(BadPath::Empty),
        _ if is_hidden(&path) => Err(BadPath::Hidden(path)),
        _ => Ok(path),
    }
}

/// The same for a folder, without a last slash. The project's own is empty.
pub fn folder(path: &str) -> Result<String, BadPath> {
    let path = if path.trim() == "/" { String::new() } else { tidy(path)? };
    if !path.is_empty() && path.split('/').any(is_hidden_folder) {
        return Err(BadPath::Hidden(path));
    }
    Ok(path)
}

fn tidy(path: &str) -> Result<String, BadPath> {
    if path.chars().nth(MAX_PATH_CHARS).is_some() {
        return Err(BadPath::TooLong);
    }
    let path = path.trim().replace('\\', "/");
    if path.starts_with('/') || path.starts_with("~/") || path.get(1..3) == Some(":/") {
        return Err(BadPath::Absolute(path));
    }
    let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if names.contains(&"..") {
        return Err(BadPath::Climbs(path));
    }
    // Windows drops a last dot or space, and reads a colon as a stream of another file.
    let is_odd = |c: char| c.is_control() || c == ':' || is_direction_mark(c);
    if names.iter().any(|name| name.contains(is_odd) || name.ends_with(['.', ' '])) {
        return Err(BadPath::Unwritable(path));
    }
    Ok(names.join("/"))
}

/// These would make an approval show another name than the one that is written.
fn is_direction_mark(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether a file is a dot path, a key file or in a build folder. Many disks ignore case.
pub fn is_hidden(path: &str) -> bool {
    let name = name(path).to_ascii_lowercase();
    path.rsplit('/').skip(1).any(is_hidden_folder)
        || name.starts_with('.')
        || name.starts_with("secrets.")
        || KEY_FILES.contains(&name.as_str())
        || KEY_EXTENSIONS.contains(&extension(&name))
}

pub fn is_hidden_folder(name: &str) -> bool {
    name.starts_with('.') || BUILD_FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder))
}

/// Whether a developer's tools may run what such a file says.
pub fn runs_commands(path: &str, content: &[u8]) -> bool {
    let name = name(path).to_ascii_lowercase();
    COMMAND_FILES.contains(&name.as_str())
        || name.starts_with("dockerfile.")
        || SCRIPT_EXTENSIONS.contains(&extension(&name))
        || content.starts_with(b"#!")
}

/// The rest of `path`, if it is inside `folder`.
pub fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Empty where there is none.
pub fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}
