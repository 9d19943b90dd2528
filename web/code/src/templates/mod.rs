//! What a new project can start from. Small models edit better than they create.

use crate::files::Files;

pub struct Template {
    pub name: &'static str,
    pub summary: &'static str,
    /// A first request to offer.
    pub suggestion: &'static str,
    sources: &'static [(&'static str, &'static str)],
}

macro_rules! sources {
    ($folder:literal) => {
        &[
            ("index.html", include_str!(concat!($folder, "/index.html"))),
            ("style.css", include_str!(concat!($folder, "/style.css"))),
            ("app.js", include_str!(concat!($folder, "/app.js"))),
        ]
    };
}

pub const TEMPLATES: [Template; 5] = [
    Template {
        name: "Empty",
        summary: "No files yet",
        suggestion: "Build a countdown timer with Start and Reset buttons.",
        sources: &[],
    },
    Template {
        name: "Game",
        summary: "Catch falling stars on a canvas",
        suggestion: "Make the stars fall faster as the score grows.",
        sources: sources!("game"),
    },
    Template {
        name: "Dashboard",
        summary: "Figures and a bar chart",
        suggestion: "Add a card that shows the worst month.",
        sources: sources!("dashboard"),
    },
    Template {
        name: "Form",
        summary: "A sign-up form that keeps its entries",
        suggestion: "Add an optional field for a phone number.",
        sources: sources!("form"),
    },
    Template {
        name: "Landing page",
        summary: "A headline, features and a price",
        suggestion: "Add a section with three common questions.",
        sources: sources!("landing"),
    },
];

impl Template {
    pub fn files(&self) -> Files {
        self.sources.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect()
    }
}
