//! The page's port: the embedded page, the relay and, under `pooled up`, the model's files.

mod assets;
mod guard;
pub mod handover;
mod models;
mod origin;
mod tls;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::routing::get;
use axum::{Json, Router, middleware};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
pub use models::Models;
pub use origin::Serving;
use pooled_protocol::agents::ApiAddress;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::tab::{Site, SiteMode};
use pooled_relay::RelayConfig;
pub use tls::from_files as tls_from_files;
use tokio::net::TcpListener;

use crate::cli::PageArgs;
use crate::native::hub_endpoint;
use crate::ports::{bind, local_origin};

/// For a request's head. The relay's own caps begin only after it.
const STALLED: Duration = Duration::from_secs(20);

/// Bound, and not yet served.
pub struct Doors {
    listeners: Vec<(TcpListener, Option<RustlsConfig>)>,
    pub origins: Origins,
}

#[derive(Clone)]
pub struct Origins {
    /// For this machine.
    pub local: String,
    /// Under `--lan`.
    pub lan: Option<String>,
    pub lan_https: Option<String>,
}

/// Whose rooms the site serves.
pub enum Owner<'a> {
    Anyone(RelayConfig),
    /// With `SiteMode::TabHosts` or `SiteMode::BinaryHosts`.
    One {
        secret: &'a HostSecret,
        mode: SiteMode,
        api: Option<ApiAddress>,
        /// For the host alone.
        private: Router,
    },
}

impl Doors {
    /// On loopback, or with `--lan` on every address.
    pub async fn open(args: &PageArgs) -> Result<Self> {
        if !args.lan {
            return Self::open_at(Ipv4Addr::LOCALHOST.into(), args.web_port, None).await;
        }
        let ip = local_ip_address::local_ip().context("--lan found no local network: join one")?;
        let everywhere = Ipv4Addr::UNSPECIFIED.into();
        let mut doors = Self::open_at(everywhere, args.web_port, None).await?;
        let next_port = if args.web_port == 0 { 0 } else { args.web_port.wrapping_add(1) };
        let secure = bind(everywhere, next_port, "--web-port, which with --lan takes two").await?;
        let at =
            |listener: &TcpListener| listener.local_addr().map(|a| SocketAddr::new(ip, a.port()));
        doors.origins.lan = Some(format!("http://{}", at(&doors.listeners[0].0)?));
        doors.origins.lan_https = Some(format!("https://{}", at(&secure)?));
        doors.listeners.push((secure, Some(tls::self_signed(ip).await?)));
        Ok(doors)
    }

    pub async fn open_at(ip: IpAddr, port: u16, tls: Option<RustlsConfig>) -> Result<Self> {
        let listener = bind(ip, port, "--web-port").await?;
        let local =
            local_origin(if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        Ok(Self {
            listeners: vec![(listener, tls)],
            origins: Origins { local, lan: None, lan_https: None },
        })
    }

    /// Serves for as long as the process runs.
    pub fn serve(self, owner: Owner) -> Result<Origins> {
        let service =
            router(owner, &self.origins).into_make_service_with_connect_info::<SocketAddr>();
        for (listener, tls) in self.listeners {
            let mut server =
                axum_server::from_tcp(listener.into_std()?)?.first_request_timeout(STALLED);
            server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(STALLED);
            match tls {
                None => tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service.clone())),
                Some(tls) => {
                    let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor);
                    tokio::spawn(server.acceptor(acceptor).serve(service.clone()))
                }
            };
        }
        Ok(self.origins)
    }
}

impl Origins {
    /// What an invite should name.
    pub fn shared(&self) -> &str {
        self.lan.as_deref().unwrap_or(&self.local)
    }
}

fn router(owner: Owner, origins: &Origins) -> Router {
    let (mode, relay, api) = match &owner {
        Owner::Anyone(relay) => (SiteMode::Public, relay.clone(), None),
        Owner::One { secret, mode, api, .. } => {
            let only_room = Some(secret.ticket().room);
            (*mode, RelayConfig { only_room, ..RelayConfig::default() }, api.clone())
        }
    };
    let site = Site { mode, hub: hub_endpoint(), invite_origin: origins.lan.clone(), api };
    // For a guest on plain http who wants to lend its GPU.
    let secure_origin = origins.lan_https.clone().unwrap_or_default();
    let router = assets::router(&site)
        .route("/site.json", get(async || Json(site)))
        .route("/secure-origin", get(async || secure_origin))
        .merge(pooled_relay::router(relay));
    match owner {
        Owner::Anyone(_) => router,
        Owner::One { private, .. } => {
            router.merge(private).layer(middleware::from_fn(guard::own_pages_only))
        }
    }
}
