//! A project as one file. Its own buttons for export and import are added to the page when ready.
