//! Headless Chromium, found on PATH or through `CHROME`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use chromiumoxide::browser::BrowserConfigBuilder;
use chromiumoxide::cdp::browser_protocol::browser::CrashGpuProcessParams;
use chromiumoxide::cdp::browser_protocol::dom::SetFileInputFilesParams;
use chromiumoxide::cdp::browser_protocol::emulation::{
    MediaFeature, SetDeviceMetricsOverrideParams,
};
use chromiumoxide::cdp::browser_protocol::fetch::{
    ContinueRequestParams, EnableParams, EventRequestPaused, RequestPattern,
};
use chromiumoxide::cdp::browser_protocol::security::SetIgnoreCertificateErrorsParams;
use chromiumoxide::cdp::browser_protocol::storage::OverrideQuotaForOriginParams;
use chromiumoxide::cdp::browser_protocol::target::GetTargetsParams;
use chromiumoxide::cdp::js_protocol::runtime::EvaluateParams;
use chromiumoxide::handler::viewport::Viewport;
use chromiumoxide::page::ScreenshotParams;
use chromiumoxide::{BrowserConfig, Page};
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PATIENCE, eventually, patiently};

/// With these, WebRTC needs no network and announces nothing on one.
const LOCAL_CALLS: [(&str, &str); 3] = [
    // Only a page that may use the microphone is told of every interface.
    ("use-fake-ui-for-media-stream", "true"),
    ("allow-loopback-in-peer-connection", "true"),
    ("disable-features", "WebRtcHideLocalIpsWithMdns"),
];

/// One device: a process with a profile of its own.
pub struct Browser {
    browser: Arc<chromiumoxide::Browser>,
    profile: TempDir,
}

pub struct Tab(Page);

impl Browser {
    /// With a software adapter where there is no other.
    pub async fn with_webgpu() -> Self {
        Self::launch(&["enable-unsafe-webgpu"], &LOCAL_CALLS).await
    }

    pub async fn without_webgpu() -> Self {
        Self::launch(&["disable-gpu"], &LOCAL_CALLS).await
    }

    /// It throttles hidden tabs, which the remote control's own flags would prevent.
    pub async fn as_people_run_it() -> Self {
        let config = BrowserConfig::builder().disable_default_args();
        let flags = [
            "disable-gpu",
            "no-first-run",
            "disable-background-networking",
            "disable-dev-shm-usage",
        ];
        Self::launch_with(config, TempDir::new().unwrap(), &flags, &LOCAL_CALLS).await
    }

    /// Only for a network of the test's own, since it announces names there by mDNS.
    pub async fn hiding_its_address() -> Self {
        Self::launch(&["disable-gpu"], &[]).await
    }

    /// As on an x86 processor whose dot product of bytes saturates.
    pub async fn without_vnni() -> Self {
        Self::launch(&["disable-gpu", "js-flags=--no-enable-avx-vnni"], &LOCAL_CALLS).await
    }

    /// Chromium has no switch for it, so its Workers are handed the module that Safari asks for.
    pub async fn without_relaxed_simd() -> Self {
        let this = Self::without_webgpu().await;
        let mut requests = this.browser.event_listener::<EventRequestPaused>().await.unwrap();
        let pattern = RequestPattern::builder().url_pattern("*room_wasm_bg.wasm").build();
        this.browser.execute(EnableParams::builder().pattern(pattern).build()).await.unwrap();
        let browser = Arc::downgrade(&this.browser);
        tokio::spawn(async move {
            while let Some((paused, browser)) = requests.next().await.zip(browser.upgrade()) {
                let mut request = ContinueRequestParams::new(paused.request_id.clone());
                request.url = Some(paused.request.url.replace("_bg.wasm", "_plain.wasm"));
                _ = browser.execute(request).await;
            }
        });
        this
    }

    async fn launch(flags: &[&str], call_flags: &[(&str, &str)]) -> Self {
        Self::launch_in(TempDir::new().unwrap(), flags, call_flags).await
    }

    /// Kills it, and starts one without WebGPU on what it has left on the disk.
    pub async fn kill_and_restart(self) -> Self {
        Arc::into_inner(self.browser).unwrap().kill().await.unwrap().unwrap();
        Self::launch_in(self.profile, &["disable-gpu"], &LOCAL_CALLS).await
    }

    /// As a driver's reset does.
    pub async fn crash_gpu(&self) {
        self.browser.execute(CrashGpuProcessParams::default()).await.unwrap();
    }

    async fn launch_in(profile: TempDir, flags: &[&str], call_flags: &[(&str, &str)]) -> Self {
        Self::launch_with(BrowserConfig::builder(), profile, flags, call_flags).await
    }

    async fn launch_with(
        config: BrowserConfigBuilder,
        profile: TempDir,
        flags: &[&str],
        call_flags: &[(&str, &str)],
    ) -> Self {
        let mut config = config
            .user_data_dir(&profile)
            .args([flags, &["disable-component-update", "disable-quic"]].concat())
            .args(call_flags.iter().copied())
            .viewport(Viewport { width: 1100, height: 700, ..Viewport::default() })
            .launch_timeout(PATIENCE)
            .request_timeout(PATIENCE);
        // Chromium refuses to start as root with its sandbox on.
        if profile.path().metadata().unwrap().uid() == 0 {
            config = config.no_sandbox();
        }
        let config = config.build().expect("Chromium is installed");
        let (browser, handler) = chromiumoxide::Browser::launch(config).await.unwrap();
        tokio::spawn(handler.for_each(async |_| {}));
        Self { browser: Arc::new(browser), profile }
    }

    pub async fn open(&self, url: &str) -> Tab {
        let page = self.browser.new_page("about:blank").await.unwrap();
        page.goto(url).await.unwrap();
        Tab(page)
    }

    pub async fn workers(&self) -> usize {
        let targets = self.browser.execute(GetTargetsParams::default()).await.unwrap();
        targets.target_infos.iter().filter(|it| it.r#type == "worker").count()
    }

    /// Stops the model's Worker in its tracks, until the result is dropped. It must be busy.
    pub async fn freeze_runner(&self) -> impl Sized + use<> {
        // A Worker's own Worker can be reached only through its parent.
        let targets = self.browser.execute(GetTargetsParams::default()).await.unwrap();
        let mut workers = targets.target_infos.iter().filter(|target| target.r#type == "worker");
        let parent = workers.find(|worker| worker.attached).expect("a tab hosts a room");
        let (debugger, _) = self.browser.websocket_address().split_once("/browser/").unwrap();
        let url = format!("{debugger}/page/{}", parent.target_id.inner());
        let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
        let mut call = async |command: Value, until: &str| {
            socket.send(command.to_string().into()).await.unwrap();
            loop {
                let message = patiently(until, socket.next()).await.unwrap().unwrap();
                let message: Value = serde_json::from_slice(&message.into_data()).unwrap();
                if message["method"] == until {
                    return message;
                }
            }
        };
        let params = json!({"autoAttach": true, "flatten": true, "waitForDebuggerOnStart": false});
        let attach = json!({"id": 1, "method": "Target.setAutoAttach", "params": params});
        let session = call(attach, "Target.attachedToTarget").await["params"]["sessionId"].take();
        let command = |id: u8, method| json!({"id": id, "method": method, "sessionId": session});
        call(command(2, "Debugger.enable"), "Debugger.scriptParsed").await;
        call(command(3, "Debugger.pause"), "Debugger.paused").await;
        socket
    }
}

impl Tab {
    pub async fn evaluate<T: DeserializeOwned>(&self, expression: &str) -> T {
        let call = EvaluateParams::builder().expression(expression).await_promise(true);
        let result = self.0.evaluate_expression(call.build().unwrap()).await.unwrap();
        serde_json::from_value(result.value().cloned().unwrap_or_default()).unwrap()
    }

    /// `None` while the page is being replaced.
    pub async fn try_evaluate<T: DeserializeOwned>(&self, expression: &str) -> Option<T> {
        self.0.evaluate_expression(expression).await.ok()?.into_value().ok()
    }

    /// The text or value of each match, as the page now stands.
    pub async fn all(&self, selector: &str) -> Vec<String> {
        let matches = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!("{matches}.map(e => e.value || e.textContent)")).await
    }

    /// Waits for a match, and returns the last one's text. A problem on the page fails at once.
    pub async fn read(&self, selector: &str) -> String {
        let probe = async || {
            let found = self.all(selector).await.pop();
            if found.is_none() && !selector.contains(".problem") {
                assert_eq!(self.all(".problem").await, [""; 0], "while waiting for {selector}");
            }
            found
        };
        eventually(selector, probe).await
    }

    pub async fn click(&self, selector: &str) {
        let enabled = format!("{selector}:enabled");
        self.read(&enabled).await;
        let _: Value =
            self.evaluate(&format!("document.querySelector({}).click()", json!(enabled))).await;
    }

    /// For what a page may do only on a person's own click.
    pub async fn click_with_mouse(&self, selector: &str) {
        self.read(selector).await;
        self.bring_to_front().await;
        self.0.find_element(selector).await.unwrap().click().await.unwrap();
    }

    /// Hides the browser's other tabs.
    pub async fn bring_to_front(&self) {
        self.0.bring_to_front().await.unwrap();
    }

    /// Picks a list's option by its words.
    pub async fn choose(&self, selector: &str, option: &str) {
        self.read(selector).await;
        let (select, option) = (format!("document.querySelector('{selector}')"), json!(option));
        let change = "dispatchEvent(new Event('change', {bubbles: true}))";
        assert!(
            self.evaluate::<bool>(&format!("{select}.value = {option}, {select}.{change}")).await
        );
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.read(selector).await;
        let (selector, text) = (json!(selector), json!(text));
        let typing = "document.execCommand('insertText', false";
        assert!(
            self.evaluate::<bool>(&format!(
                "document.querySelector({selector}).focus(), {typing}, {text})"
            ))
            .await
        );
    }

    pub async fn ask(&self, question: &str) {
        self.fill("#question", question).await;
        self.click("#send").await;
    }

    pub async fn when_ready(self) -> Self {
        self.read("#model-state[data-state=ready]").await;
        self
    }

    /// Gives a file input these files, or one folder.
    pub async fn pick(&self, selector: &str, paths: &[&str]) {
        let input = eventually(selector, async || self.0.find_element(selector).await.ok()).await;
        let mut files = SetFileInputFilesParams::new(paths.iter().map(|&it| it.into()).collect());
        files.backend_node_id = Some(input.backend_node_id);
        self.0.execute(files).await.unwrap();
    }

    /// Runs `script` before the page's own, from its next load on.
    pub async fn prepare(&self, script: &str) {
        self.0.evaluate_on_new_document(script).await.unwrap();
    }

    pub async fn trust_any_certificate(&self) {
        self.0.execute(SetIgnoreCertificateErrorsParams::new(true)).await.unwrap();
    }

    /// The quota of this page's origin.
    pub async fn limit_storage(&self, bytes: u32) {
        let mut limit = OverrideQuotaForOriginParams::new(self.evaluate::<String>("origin").await);
        limit.quota_size = Some(bytes.into());
        self.0.execute(limit).await.unwrap();
    }

    pub async fn resize(&self, width: u32, height: u32) {
        self.0
            .execute(SetDeviceMetricsOverrideParams::new(width, height, 1.0, false))
            .await
            .unwrap();
    }

    /// Fails if axe-core finds anything serious on the screen as it stands, dark or light.
    pub async fn audit(&self) {
        let packages = std::env::var("POOLED_TEST_NODE").expect("`./dev test` sets it");
        let axe = std::fs::read_to_string(format!("{packages}/node_modules/axe-core/axe.min.js"));
        let _: bool =
            self.evaluate(&format!("if (!window.axe) {{ {} }}; true", axe.unwrap())).await;
        // A colour in mid-transition has no contrast to judge.
        let run = "(document.getAnimations().forEach(it => it instanceof CSSTransition && it.finish()), \
            axe.run({iframes: false, resultTypes: ['violations']})).then(found => found.violations \
            .filter(it => ['serious', 'critical'].includes(it.impact)) \
            .map(it => `${it.id}: ${it.nodes.map(node => node.target).join(', ')}`))";
        for scheme in ["dark", "light"] {
            let feature = MediaFeature::new("prefers-color-scheme", scheme);
            self.0.emulate_media_features(vec![feature]).await.unwrap();
            assert_eq!(self.evaluate::<Vec<String>>(run).await, [""; 0], "in the {scheme} theme");
        }
    }

    pub async fn reload(&self) {
        self.0.reload().await.unwrap();
    }

    pub async fn close(self) {
        self.0.close().await.unwrap();
    }

    pub async fn screenshot(&self, path: &Path) {
        self.0.save_screenshot(ScreenshotParams::default(), path).await.unwrap();
    }
}
