//! What the highlighter knows of each language.

pub struct Language {
    /// As a fence names it. Here and in `keywords`, spaces part the words.
    names: &'static str,
    pub shape: Shape,
    pub line_comment: &'static str,
    pub block_comment: Option<(&'static str, &'static str)>,
    pub quotes: &'static str,
    pub keywords: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Program,
    /// A program in which `'a` opens no string.
    Lifetimes,
    /// A program whose keywords may be capitals.
    AnyCase,
    /// Names, each with `:` or `=` and a value.
    Settings,
    Markup,
    Diff,
}

pub fn find(name: &str) -> Option<&'static Language> {
    LANGUAGES.iter().find(|it| it.names.split(' ').any(|known| known.eq_ignore_ascii_case(name)))
}

const BRACES: Language = Language {
    names: "c h cpp c++ cc hpp cuda java cs c# csharp kotlin kt swift scala dart php zig glsl wgsl",
    shape: Shape::Program,
    line_comment: "//",
    block_comment: Some(("/*", "*/")),
    quotes: "\"'",
    keywords: "auto bool break case catch char class const continue default define do double else \
               enum extends false final float fn for fun func function if implements import \
               include int interface let long namespace new null nullptr override package private \
               protected public return sizeof static struct switch template this throw true try \
               typedef unsigned using val var virtual void while",
};

const HASHES: Language = Language { line_comment: "#", block_comment: None, ..BRACES };

const LANGUAGES: [Language; 13] = [
    BRACES,
    Language {
        names: "js javascript jsx mjs ts typescript tsx json jsonc",
        quotes: "\"'`",
        keywords: "as async await break case catch class const continue default delete do else enum \
                   export extends false finally for from function if implements import in \
                   instanceof interface let new null of return static super switch this throw true \
                   try type typeof undefined var void while yield",
        ..BRACES
    },
    Language {
        names: "rust rs",
        shape: Shape::Lifetimes,
        keywords: "as async await break const continue crate dyn else enum false fn for if impl in \
                   let loop match mod move mut pub ref return self Self static struct super trait \
                   true type unsafe use where while",
        ..BRACES
    },
    Language {
        names: "go golang",
        quotes: "\"'`",
        keywords: "break case chan const continue default defer else false for func go if import \
                   interface map nil package range return select struct switch true type var",
        ..BRACES
    },
    Language {
        names: "python py python3",
        keywords: "and as assert async await break class continue def del elif else except False \
                   finally for from global if import in is lambda None not or pass raise return \
                   True try while with yield",
        ..HASHES
    },
    Language {
        names: "ruby rb r perl julia elixir",
        keywords: "begin class def do else elsif end false for function if in module my nil require \
                   rescue return sub true unless use when while yield",
        ..HASHES
    },
    Language {
        names: "sh bash shell zsh console dockerfile makefile powershell",
        keywords: "case do done elif else esac export fi for function if in local return then while",
        ..HASHES
    },
    Language {
        names: "lua",
        line_comment: "--",
        block_comment: None,
        keywords: "and break do else elseif end false for function if in local nil not or repeat \
                   return then true until while",
        ..BRACES
    },
    Language {
        names: "sql sqlite mysql postgresql",
        shape: Shape::AnyCase,
        line_comment: "--",
        keywords: "alter and as asc by create delete desc distinct drop from group having in index \
                   inner insert into is join key left like limit not null on or order primary \
                   select set table union update values where with",
        ..BRACES
    },
    Language {
        names: "yaml yml toml ini env",
        shape: Shape::Settings,
        keywords: "true false null",
        ..HASHES
    },
    Language {
        names: "css scss less",
        shape: Shape::Settings,
        line_comment: "",
        keywords: "important import media",
        ..BRACES
    },
    Language {
        names: "html xml svg vue svelte",
        shape: Shape::Markup,
        line_comment: "",
        block_comment: Some(("<!--", "-->")),
        ..BRACES
    },
    Language { names: "diff patch", shape: Shape::Diff, ..BRACES },
];
