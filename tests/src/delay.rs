//! A slow line in front of a relay.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

/// The same invite by way of a proxy that holds every byte for `one_way`, in each direction. It has
/// no limit of bandwidth, and lasts as long as the runtime.
pub async fn delayed(invite: &str, one_way: Duration) -> String {
    let relay = invite.split('/').nth(2).expect("an invite is a URL").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let delayed = invite.replacen(&relay, &listener.local_addr().unwrap().to_string(), 1);
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let Ok(far) = TcpStream::connect(&relay).await else { continue };
            let [(from_near, to_near), (from_far, to_far)] = [near, far].map(|socket| {
                socket.set_nodelay(true).unwrap();
                socket.into_split()
            });
            tokio::spawn(forward(from_near, to_far, one_way));
            tokio::spawn(forward(from_far, to_near, one_way));
        }
    });
    delayed
}

async fn forward(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (line, mut on_the_way) = unbounded_channel();
    let reading = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            _ = line.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
    };
    let writing = async move {
        while let Some((due, bytes)) = on_the_way.recv().await {
            sleep_until(due).await;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(reading, writing);
}
