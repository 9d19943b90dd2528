//! Policy files as people save them, and their mistakes.

use pooled_api::policy::{Interval, Policy, Surface};

use super::*;

fn clean() -> String {
    format!(
        "# Für das Team
system_prompt = \"\"\"
Réponds en français.
Sois bref, “s'il te plaît”.\"\"\"

[plans.team]
tokens_per_week = 5000000

[workspaces.\"équipe\"]
plan = \"team\"
interval = \"monthly\"

[keys.\"Zoë\"]
workspace = \"équipe\"
surface = \"browser\"
sha256 = \"{}\"
",
        hash("zoë")
    )
}

#[test]
fn the_way_it_is_saved_changes_nothing() {
    let policy = Policy::parse(clean().as_bytes()).unwrap();
    let prompt = "Réponds en français.\nSois bref, “s'il te plaît”.";
    assert_eq!(policy.system_prompt.as_deref(), Some(prompt));
    let key = policy.key_named("Zoë").unwrap();
    let workspace = key.workspace.as_ref().unwrap();
    assert_eq!((key.surface, workspace.interval), (Surface::Browser, Interval::Monthly));
    assert_eq!(
        (&*workspace.name, workspace.plan.tokens_per_week.unwrap().0),
        ("équipe", 5_000_000)
    );

    let (hash, shouted) = (hash("zoë"), hash("zoë").to_uppercase());
    let changes: [&[(&str, &str)]; 11] = [
        &[("= \"équipe", "= \"e\u{301}quipe")],
        &[(".\"équipe\"", ".e\u{301}quipe"), (".\"Zoë", ".\" Zoe\u{308}")],
        &[("# Für", "\u{feff}# Für"), ("\n", "\r\n")],
        &[("\n", "\r")],
        &[(" = ", "\t=  "), ("]\n", " ]  \n  "), ("\n[", "\n \n  [ ")],
        &[(" = ", "\u{a0}=\u{a0}"), ("]\n", "]\x0c\u{a0}\n\u{200b}")],
        &[(".\"équipe\"", ".équipe"), (".\"Zoë\"", ".Zoë")],
        &[("= \"team\"", "= \" team \""), ("= \"équipe\"", "= 'équipe '")],
        &[("\"monthly\"", "\"Monthly \""), ("\"browser\"", "\"BROWSER\"")],
        &[(&hash, &format!(" {shouted} "))],
        &[("5000000", "5_000_000 # a lot")],
    ];
    for change in changes {
        let text = change.iter().fold(clean(), |text, (from, to)| text.replace(from, to));
        assert_ne!(text, clean());
        assert_eq!(Policy::parse(text.trim_end().as_bytes()).as_ref(), Ok(&policy), "{change:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let twice = format!("[keys.a]\nsurface = 'metrics'\nsha256 = '{}'\n[plans.team]", hash("zoë"));
    let mistakes = [
        ("tokens_per_week", "tokens_per_weak", 7, "unknown field `tokens_per_weak`"),
        ("system_prompt", "system_promt", 2, "`system_promt`, expected one of `system_prompt`"),
        ("[plans.", "[plan.", 6, "unknown field `plan`"),
        ("interval", "intervall", 11, "`intervall`"),
        ("surface", "surfce", 15, "`surfce`"),
        ("5000000", "\"5000000\"", 7, "without quotes"),
        ("5000000", "0", 7, "1 or more"),
        ("5000000", "-1", 7, "1 or more"),
        ("5000000", "1.5", 7, "a whole number"),
        ("5000000", "5,000,000", 7, ""),
        ("\"monthly\"", "\"yearly\"", 11, "weekly or monthly"),
        ("= \"team\"", "= \"taem\"", 10, "no plan \"taem\": add it, or name one of [\"team\"]"),
        ("= \"team\"", "= “team”", 10, "curly quotes"),
        ("= \"équipe\"", "= \"equipe\"", 14, "no workspace \"equipe\""),
        ("workspace = \"équipe\"", "", 13, "missing field `workspace`"),
        ("plan = \"team\"", "", 9, "missing field `plan`"),
        ("\"browser\"", "\"metrics\"", 14, "give it none"),
        (&hash("zoë"), "pooled_secret", 16, "64 hex digits"),
        ("[plans.team]", "[plans.\"team \"]\n[plans.team]", 6, "\"team\" is there twice"),
        ("[plans.team]", &twice, 8, "same hash"),
        ("interval = \"monthly\"", "plan = \"team\"", 11, "duplicate key"),
    ];
    for (from, to, line, cause) in mistakes {
        for line_end in ["\n", "\r\n"] {
            let text = format!("\u{feff}{}", clean().replace(from, to).replace('\n', line_end));
            let said = Policy::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(
                said.starts_with(&format!("line {line}: ")) && said.contains(cause),
                "{to}: {said}"
            );
            assert!(!said.contains("pooled_secret") && !said.contains("Réponds"), "{said}");
        }
    }
    let latin = Policy::parse(b"[plans.a]\n# F\xfcr").unwrap_err().to_string();
    assert_eq!(latin, "line 2: this is not UTF-8: save the file as UTF-8");
}

#[test]
fn a_key_pasted_anywhere_is_not_repeated() {
    let secret = format!("pooled_{}", &hash("any")[..48]);
    let files = [
        "[keys]\nlaptop = 'KEY'",
        "keys = 'KEY'",
        "KEY = 1",
        "[keys.a]\nKEY = 1",
        "[keys.a]\nsurface = 'KEY'",
        "[workspaces.a]\nplan = 'KEY'",
        "[plans.KEY]\n[workspaces.a]\nplan = 'b'",
        "[plans.a]\npriority = 'KEY'",
        "[keys]\nlaptop = 'my \"own\", secret'",
    ];
    for file in files {
        let said = Policy::parse(file.replace("KEY", &secret).as_bytes()).unwrap_err().to_string();
        let tells = said.contains(&secret[7..13]) || said.contains("secret");
        assert!(said.starts_with("line ") && !tells, "{said}");
    }
}
