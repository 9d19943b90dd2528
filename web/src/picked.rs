//! What the host means by the files that it has picked.

/// The model's name: that of its GGUF file or first part, or else of its folder. `files` are the
/// picked ones, or those that lie directly in `folder`.
pub fn name(folder: Option<&str>, files: &[String]) -> Option<String> {
    let has_safetensors = files.iter().any(|file| file.ends_with(".safetensors"));
    // A vision projector is no model.
    let is_gguf =
        |file: &&String| file.to_lowercase().ends_with(".gguf") && !file.starts_with("mmproj");
    let weights = match has_safetensors {
        true => {
            files.iter().filter(|file| file.ends_with(".safetensors") && folder.is_none()).min()
        }
        false => files.iter().filter(is_gguf).min(),
    };
    weights.map(String::as_str).or(folder).or(files.first().map(String::as_str)).map(String::from)
}
