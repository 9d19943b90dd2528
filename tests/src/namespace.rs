//! Network namespaces, as machines of a test's own. They need root.
//!
//! A thread is in one namespace at a time, and the sockets and processes that it makes stay there.
//! So a test with a single thread, as `#[tokio::test]` has, enters a machine and then starts things.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::eventually;

const REMEDY: &str = "`./dev network` installs the tools and runs these tests as root";

/// It has no name, and is gone with the last process in it.
pub struct Machine(File);

/// Cut when dropped.
pub struct BadWire {
    _programs: [Child; 2],
    _folder: TempDir,
}

impl Machine {
    /// Enters it. It has loopback alone.
    pub fn enter_new() -> Self {
        // SAFETY: it takes no pointer, and affects only this thread.
        check(unsafe { libc::unshare(libc::CLONE_NEWNET) });
        let machine = Self(File::open("/proc/thread-self/ns/net").unwrap());
        machine.run("ip link set lo up");
        machine
    }

    pub fn enter(&self) {
        // SAFETY: it takes no pointer, and affects only this thread.
        check(unsafe { libc::setns(self.0.as_raw_fd(), libc::CLONE_NEWNET) });
    }

    /// Runs each line there. The thread stays where it is.
    pub fn run(&self, lines: &str) {
        for line in lines.lines() {
            let status = self.command(line).as_std_mut().status().expect(REMEDY);
            assert!(status.success(), "`{line}` has failed: {REMEDY}");
        }
    }

    /// A cable from this machine's interface `near` to the other's `far`.
    pub fn plug(&self, near: &str, other: &Self, far: &str) {
        self.run(&format!("ip link add {near} type veth peer name {far} netns {}", other.path()));
    }

    /// Gives both machines an interface `wire`, with 50 ms of delay and 1% loss each way.
    pub async fn wire_badly(&self, other: &Self) -> BadWire {
        let folder = TempDir::new().unwrap();
        let hub = folder.path().join("hub").display().to_string();
        let start = |machine: &Self, line: String| {
            machine.run("ip tuntap add wire mode tap");
            // Both end when their console does.
            let mut command = machine.command(&line);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().expect(REMEDY)
        };
        let switch = start(self, format!("vde_switch --hub --tap wire --sock {hub}"));
        let socket = folder.path().join("hub/ctl");
        eventually("vde_switch to listen", async || socket.exists().then_some(())).await;
        let filter = start(other, format!("wirefilter -v {hub}:tap://wire -d 50 -l 1"));
        BadWire { _programs: [switch, filter], _folder: folder }
    }

    pub fn configure(&self, interface: &str, address: &str, gateway: Option<&str>) {
        self.run(&format!(
            "ip address add {address}/24 dev {interface}\nip link set {interface} up"
        ));
        gateway.inspect(|gateway| self.run(&format!("ip route add default via {gateway}")));
    }

    /// Drops it silently in both directions, as a firewall does.
    pub fn block_udp(&self) {
        self.run("nft add table inet firewall");
        for hook in ["input", "output"] {
            self.run(&format!(
                "nft add chain inet firewall {hook} {{ type filter hook {hook} priority 0 ; }}
                 nft add rule inet firewall {hook} meta l4proto udp drop"
            ));
        }
    }

    pub fn allow_udp(&self) {
        self.run("nft delete table inet firewall");
    }

    /// Makes it a home router, which lets in only what answers its machines.
    pub fn translate_addresses(&self, outside: &str) {
        self.run(&format!(
            "sysctl -qw net.ipv4.ip_forward=1
             nft add table ip router
             nft add chain ip router out {{ type nat hook postrouting priority 100 ; }}
             nft add rule ip router out oifname {outside} masquerade
             nft add chain ip router in {{ type filter hook input priority 0 ; }}
             nft add rule ip router in iifname {outside} drop"
        ));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).args(line.split_whitespace());
        command.kill_on_drop(true);
        command
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}

fn check(result: i32) {
    assert_eq!(result, 0, "{}: {REMEDY}", io::Error::last_os_error());
}
