//! Ctrl-C and SIGTERM.

use std::io;

use tokio::sync::oneshot;

/// Listens from now on. The first signal ends the future, and a second the process.
pub fn interrupted() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut next = {
        use tokio::signal::unix::{SignalKind, signal};
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        async move || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    #[cfg(windows)]
    let mut next = {
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        async move || _ = interrupt.recv().await
    };
    let (first, heard) = oneshot::channel();
    tokio::spawn(async move {
        next().await;
        _ = first.send(());
        next().await;
        std::process::exit(0);
    });
    Ok(async { _ = heard.await })
}
