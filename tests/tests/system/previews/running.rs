//! An app runs as it would from a server, and one that misbehaves is stopped.

use pooled_tests::{Browser, assert_mentions, eventually};
use serde_json::json;

use super::{console, edit, import, member, reaches};
use crate::code_mode::{call, ends, request, room, shows};

const TOUR: [(&str, &str); 11] = [
    (
        "index.html",
        r#"<!doctype html><link rel=stylesheet href=css/a.css>
<img id=still src="img/a b.svg"><img src=gone.png>
<form><button>Go</button></form><a href="sub/#end">Next</a>
<script>
nope()</script>
<script type=module src=js/main.js></script><script src=js/bad.js></script>"#,
    ),
    ("css/a.css", "@import 'b.css';"),
    ("css/b.css", "@import 'a.css'; body { color: rgb(1, 2, 3) }"),
    ("img/a b.svg", r#"<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>"#),
    ("data.json", r#"{"n": 4}"#),
    ("js/bad.js", "\nlet x = ;"),
    ("js/cycle.js", "import { word } from './main.js'; export const said = () => word + 'é';"),
    ("js/lazy.js", "export default 5;"),
    ("js/worker.js", "postMessage('worked');"),
    (
        "js/main.js",
        r#"import { said } from "./cycle.js";
export const word = "cycle";
const next = (target, name) => new Promise((resume) => target.addEventListener(name, resume));
onload = async () => {
  console.log(said(), (await import("./la" + "zy.js")).default, await (await fetch("data.json")).json());
  const made = Object.assign(new Image(), { src: "img/a b.svg" });
  await next(made, "load");
  document.body.insertAdjacentHTML("beforeend", "<img id=added src='img/a b.svg'>");
  await next(added, "load");
  console.log(getComputedStyle(document.body).color, [still, made, added].map((it) => it.naturalWidth));
  console.log((await fetch("missing.txt")).status, (await next(new Worker("js/worker.js"), "message")).data);
  document.forms[0].onsubmit = () => alert("<b>submitted</b>");
  document.querySelector("button").click();
  localStorage.setItem("runs", Number(localStorage.runs ?? 0) + 1);
  if (localStorage.runs === "2") document.links[0].click();
  null.x;
};"#,
    ),
    (
        "sub/index.html",
        "<script>onhashchange = () => console.log(location.hash, localStorage.runs)</script>",
    ),
];

#[tokio::test]
async fn an_app_finds_its_files_and_its_errors_name_their_lines() {
    let (home, pooled) = room(json!({})).await;
    let browser = Browser::without_webgpu().await;
    let tab = member(&browser, &pooled).await;
    import(&home, &tab, &TOUR).await;
    let expected = [
        "index.html:2: gone.png does not exist.",
        "index.html:5: ReferenceError: nope is not defined",
        "js/bad.js:2: SyntaxError: Unexpected token ';'",
        r#"cycleé 5 {"n":4}"#,
        "rgb(1, 2, 3) [7,7,7]",
        "js/main.js:11: missing.txt does not exist.",
        "404 worked",
        "alert: <b>submitted</b>",
        "js/main.js:16: TypeError: Cannot read properties of null (reading 'x') (in a promise)",
    ];
    assert_eq!(console(&tab, "null").await, expected);
    tab.audit().await;
    tab.click(".send-console").await;
    shows(&tab, "#wish", expected[8]).await;

    // The second revision finds what the first has stored, and follows the link.
    edit(&tab, "data.json", "{}").await;
    assert_eq!(console(&tab, "#end").await, ["#end 2"]);
    assert_eq!(tab.all(".preview :is(.page, .revision)").await, ["sub/index.html", "Revision 2"]);

    let wide = "<body style='margin: 0'><canvas width=2000></canvas><script>
        setInterval(() => innerWidth > 1990 && console.log('all is seen'), 50)</script>";
    import(&home, &tab, &[("index.html", wide)]).await;
    console(&tab, "all is seen").await;

    for template in ["Game", "Dashboard", "Form", "Landing page"] {
        tab.click("#projects").await;
        tab.click(&format!("dialog [data-template='{template}']")).await;
        shows(&tab, "#projects", template).await;
        reaches(&tab, "running").await;
        assert_eq!(tab.all(".console li").await, [""; 0], "in {template}");
    }
}

#[tokio::test]
async fn endless_loops_are_stopped_and_tools_work_in_a_hidden_tab() {
    let run = |code| call("run_js", &[("code", code)]);
    let (home, pooled) = room(json!({
        "Try it": run("import { n } from './n.js'; setTimeout(() => console.log(n + 1), 50)"),
        "4242": run("console.log('looping'); for (;;);"),
        "did not end": call("serve", &[]),
        "Serving": "Done.",
        "Go round": call("serve", &[]),
    }))
    .await;
    let browser = Browser::as_people_run_it().await;
    let tab = member(&browser, &pooled).await;
    let flood = "<script>console.error('first'); for (let n = 0; ; n++) console.log(n)</script>";
    import(&home, &tab, &[("index.html", flood)]).await;
    reaches(&tab, "hung").await;
    assert_eq!(tab.all("iframe").await, [""; 0]);
    assert_eq!(console(&tab, "did not answer for 3 s").await.len(), 300);
    tab.audit().await;
    tab.click(".send-console").await;
    shows(&tab, "#wish", "first").await;

    // On a phone the preview is not on screen beside the agent, and its frames are still drawn.
    tab.resize(360, 700).await;
    let drawing = "<script>requestAnimationFrame(() => nope())</script>";
    import(&home, &tab, &[("index.html", drawing), ("n.js", "export const n = 4241;")]).await;
    console(&tab, "index.html:1: ReferenceError: nope").await;

    request(&tab, "Try it").await;
    browser.open("about:blank").await.bring_to_front().await;
    eventually("a hidden tab", async || {
        tab.evaluate::<bool>("document.hidden").await.then_some(())
    })
    .await;
    ends(&tab, "done").await;
    let results = tab.all(".timeline .result").await;
    assert_eq!(
        results[..2],
        ["4242", "looping\nerror: It did not end within 3 s, and was stopped."]
    );
    assert_mentions(&results[2], &["Serving index.html on port 5173, revision 1."]);
    reaches(&tab, "running").await;

    tab.bring_to_front().await;
    let round = "<a href=index.html>Again</a><script>document.links[0].click()</script>";
    import(&home, &tab, &[("index.html", round)]).await;
    request(&tab, "Go round").await;
    ends(&tab, "done").await;
    assert_mentions(&tab.read(".timeline .result").await, &["went on loading itself"]);
}
