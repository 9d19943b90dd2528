//! Watching, driving and cards. Its views and hooks are added to the page when they are ready. It
//! will need the project's title, files and `Previews`, the timeline as a signal of a `Vec` of
//! items that are `Clone + PartialEq + Serialize + Deserialize`, a view of one item that has no
//! buttons, whether a run is on, and a way to start a request in another member's name.
