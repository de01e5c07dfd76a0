//! This process's place in a job, as torchrun or Slurm tell it, and the way to the job's store.

use crate::config::MAX_RANKS;
use crate::{Code, Error, Result};
use plumbline_accel::group::Store;
use plumbline_findings::Finding;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::ops::RangeInclusive;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// The same as PyTorch's.
const DEFAULT_PORT: usize = 29500;

/// This process's place in a job of several ranks.
#[derive(Debug)]
pub struct Launch {
    /// Counted from 0.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// The rank among those on this machine.
    pub local_rank: Option<usize>,
    host: String,
    port: u16,
    server: Server,
    /// Whether the ranks are on several machines, if the launcher tells.
    spans_machines: Option<bool>,
}

/// Who serves the store.
#[derive(Debug)]
enum Server {
    RankZero,
    /// This process, which is rank 0.
    Bound(TcpListener),
    /// torchrun, whose store may outlive an attempt at the job.
    Launcher {
        attempt: String,
    },
}

/// A rank's connections to the store, one for the training thread and one for the heartbeat.
pub struct Connection {
    pub stores: [Store; 2],
    pub master: SocketAddr,
}

fn refusal(message: String, help: &str) -> crate::Error {
    Finding::error(Code::Launch, message, help).into()
}

impl Launch {
    /// Reads the variables that torchrun or Slurm set. `None` if this process is not part of a job.
    pub fn from_environment() -> Result<Option<Self>> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let text = |name: &str| lookup(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let host = text("MASTER_ADDR");
        // Without a master, Slurm's tasks are runs of their own, as in a sweep.
        let number = |names: &[&str], range: RangeInclusive<usize>| {
            let mut names = names.iter().take(if host.is_some() { 2 } else { 1 });
            let Some((name, text)) = names.find_map(|name| Some((name, text(name)?))) else { return Ok(None) };
            let help = format!("use a whole number from {} to {}", range.start(), range.end());
            let parsed = text.parse().ok().filter(|number| range.contains(number));
            parsed.map(Some).ok_or_else(|| refusal(format!("{name} cannot be `{text}`"), &help))
        };
        let missing = |name: &str| {
            let help = "set RANK, WORLD_SIZE and MASTER_ADDR for several processes, or none of them for one";
            refusal(format!("this process is one rank of a job, but {name} is not set"), help)
        };
        let Some(size) = number(&["WORLD_SIZE", "SLURM_NTASKS"], 1..=MAX_RANKS)? else {
            return if host.is_some() && text("RANK").is_some() { Err(missing("WORLD_SIZE")) } else { Ok(None) };
        };
        let rank = number(&["RANK", "SLURM_PROCID"], 0..=size - 1)?;
        if size == 1 && (host.is_none() || rank.is_none()) {
            return Ok(None);
        }
        let server = match text("TORCHELASTIC_USE_AGENT_STORE").as_deref() {
            Some("True") => Server::Launcher { attempt: text("TORCHELASTIC_RESTART_COUNT").unwrap_or_default() },
            _ => Server::RankZero,
        };
        let count = |name: &str| text(name)?.parse::<usize>().ok();
        let spans_machines =
            count("LOCAL_WORLD_SIZE").map(|here| here < size).or(count("SLURM_NNODES").map(|nodes| nodes > 1));
        Ok(Some(Self {
            spans_machines,
            rank: rank.ok_or_else(|| missing("RANK"))?,
            size,
            local_rank: number(&["LOCAL_RANK", "SLURM_LOCALID"], 0..=size - 1)?,
            port: number(&["MASTER_PORT"], 1..=u16::MAX.into())?.unwrap_or(DEFAULT_PORT) as u16,
            host: host.ok_or_else(|| missing("MASTER_ADDR"))?,
            server,
        }))
    }

    /// Rank 0 of a job on this machine, at a free port of the loopback.
    pub fn local(size: usize) -> Result<Self> {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, listener) = bound.map_err(|cause| {
            refusal(format!("cannot listen on the loopback: {cause}"), "the ranks need it to find each other")
        })?;
        let (host, port) = (address.ip().to_string(), address.port());
        Ok(Self {
            rank: 0,
            size,
            local_rank: Some(0),
            host,
            port,
            server: Server::Bound(listener),
            spans_machines: Some(false),
        })
    }

    /// The environment of another rank of a local job.
    pub fn variables(&self, rank: usize) -> [(&'static str, String); 6] {
        [
            ("RANK", rank.to_string()),
            ("LOCAL_RANK", rank.to_string()),
            ("WORLD_SIZE", self.size.to_string()),
            ("MASTER_ADDR", self.host.clone()),
            ("MASTER_PORT", self.port.to_string()),
            ("TORCHELASTIC_USE_AGENT_STORE", "False".to_owned()),
        ]
    }

    #[cfg(test)]
    pub(crate) fn of_other_rank(&self, rank: usize) -> Self {
        let variables = std::collections::HashMap::from(self.variables(rank));
        Self::from_variables(|name| variables.get(name).cloned()).unwrap().unwrap()
    }

    /// Waits for the store for up to `timeout`, and claims this rank there.
    pub(super) fn connect(self, timeout: Duration) -> Result<Connection> {
        let attempt = if let Server::Launcher { attempt } = &self.server { Some(attempt.clone()) } else { None };
        let rank = self.rank;
        let (master, listener) = match self.server {
            Server::Bound(listener) => ((Ipv4Addr::LOCALHOST, self.port).into(), Some(listener)),
            Server::RankZero if rank == 0 => self.listen().map(|(master, listener)| (master, Some(listener)))?,
            _ => (self.wait_for_server(timeout)?, None),
        };
        // c10d waits for ever for a first answer, which another program on that port never gives.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(claim(master, listener, attempt, rank, timeout)).is_ok());
        let claimed = receiver.recv_timeout(timeout).ok().and_then(std::result::Result::ok);
        match claimed {
            Some(Some(stores)) => Ok(Connection { stores, master }),
            Some(None) => Err(refusal(
                format!("the job at {master} has a rank {rank} already"),
                "give each process its own RANK, and each job its own MASTER_PORT",
            )),
            None => Err(refusal(
                format!("what listens at {master} does not answer as rank 0 would"),
                "see what rank 0 printed, and choose a MASTER_PORT that is free on its machine",
            )),
        }
    }

    fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        // torchrun's own store is wherever the name leads.
        let is_named = self.host.trim_matches(['[', ']']).parse::<IpAddr>().map_or(true, |ip| !ip.is_loopback());
        if self.spans_machines == Some(false) && is_named && !matches!(self.server, Server::Launcher { .. }) {
            return Ok(vec![(Ipv4Addr::LOCALHOST, self.port).into()]);
        }
        Ok((self.host.trim_matches(['[', ']']), self.port).to_socket_addrs()?.collect())
    }

    /// Where the store listens. It has no password, so it must be reachable from no more places than the job needs.
    fn interface(&self, master: SocketAddr) -> IpAddr {
        // A machine's own name often resolves to the loopback there, and to its real address elsewhere.
        let names_loopback = self.host == "localhost" || self.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let is_hidden = master.ip().is_loopback() && !names_loopback && self.spans_machines == Some(true);
        if is_hidden { any_address(master) } else { master.ip() }
    }

    fn listen(&self) -> Result<(SocketAddr, TcpListener)> {
        let bind = || -> io::Result<_> {
            let master =
                self.addresses()?.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            Ok((master, TcpListener::bind((self.interface(master), self.port))?))
        };
        bind().map_err(|cause| {
            let help = "MASTER_ADDR is rank 0's machine, and MASTER_PORT a port that is free there; only one process is rank 0";
            refusal(format!("rank 0 cannot listen at {}:{}: {cause}", self.host, self.port), help)
        })
    }

    /// c10d would wait too, but twice as long as it is told to. A scheduler may register the name late.
    fn wait_for_server(&self, timeout: Duration) -> Result<SocketAddr> {
        let knock = || {
            let mut failure = io::Error::from(io::ErrorKind::NotFound);
            for address in self.addresses()? {
                match TcpStream::connect_timeout(&address, Duration::from_secs(2)) {
                    Ok(_) => return Ok(address),
                    Err(cause) => failure = cause,
                }
            }
            Err(failure)
        };
        let start = Instant::now();
        loop {
            match knock() {
                Ok(address) => return Ok(address),
                Err(cause) if start.elapsed() >= timeout => {
                    let (host, port, seconds) = (&self.host, self.port, timeout.as_secs());
                    let message = format!("rank 0 did not arrive at {host}:{port} within {seconds} s: {cause}");
                    return Err(Error::from(super::absent(message)).with_leader_lost(true));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    }
}

/// Two connections to the store, or `None` if another process is this rank.
fn claim(
    master: SocketAddr,
    listener: Option<TcpListener>,
    attempt: Option<String>,
    rank: usize,
    timeout: Duration,
) -> std::result::Result<Option<[Store; 2]>, plumbline_accel::Error> {
    let open = |listener, prefix: &str| Store::open(master, listener, prefix, timeout);
    let prefix = format!("plumbline/{}", attempt.as_deref().unwrap_or_default());
    let turn = open(listener, &prefix)?.add(&format!("claim/{rank}"), 1)?;
    // One torchrun may run a script of several fits, and then each has keys of its own.
    if turn > 1 && attempt.is_none() {
        return Ok(None);
    }
    let prefix = format!("{prefix}/{turn}");
    Ok(Some([open(None, &prefix)?, open(None, &prefix)?]))
}

fn any_address(like: SocketAddr) -> IpAddr {
    if like.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// The address from which this machine would reach `peer`. Nothing is sent.
pub fn own_address(peer: SocketAddr) -> Result<IpAddr> {
    let route = || -> io::Result<_> {
        let socket = UdpSocket::bind((any_address(peer), 0))?;
        socket.connect(peer)?;
        Ok(socket.local_addr()?.ip())
    };
    route().map_err(|cause| refusal(format!("there is no route to {}: {cause}", peer.ip()), "check MASTER_ADDR"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let lookup =
            |name: &str| line.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()));
        match Launch::from_variables(lookup) {
            Ok(None) => "alone".into(),
            Ok(Some(Launch { rank, size, local_rank, host, port, .. })) => {
                format!("{rank}/{size} {local_rank:?} {host}:{port}")
            }
            Err(error) => error.findings()[0].message.clone(),
        }
    }

    #[test]
    fn launchers_are_understood() {
        assert_eq!(read("RANK=5 LOCAL_RANK=1 WORLD_SIZE=8 MASTER_ADDR=a MASTER_PORT=7"), "5/8 Some(1) a:7");
        assert_eq!(read("SLURM_PROCID=3 SLURM_LOCALID=0 SLURM_NTASKS=4 MASTER_ADDR=a"), "3/4 Some(0) a:29500");
        // torchrun under srun.
        assert_eq!(read("RANK=5 WORLD_SIZE=8 SLURM_PROCID=1 SLURM_NTASKS=2 MASTER_ADDR=a"), "5/8 None a:29500");
        for line in ["", "RANK=3", "SLURM_PROCID=3 SLURM_NTASKS=4", "WORLD_SIZE=1 RANK=0", "WORLD_SIZE= MASTER_ADDR=a"]
        {
            assert_eq!(read(line), "alone", "{line}");
        }
    }

    #[test]
    fn the_store_listens_on_the_loopback_unless_the_launch_names_other_machines() {
        let launch = |more: &str| {
            let line = format!("RANK=0 WORLD_SIZE=4 MASTER_ADDR=node1 {more}");
            let lookup =
                |name: &str| line.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()));
            Launch::from_variables(lookup).unwrap().unwrap()
        };
        for one_machine in ["LOCAL_WORLD_SIZE=4", "SLURM_NNODES=1"] {
            assert_eq!(launch(one_machine).addresses().unwrap(), ["127.0.0.1:29500".parse().unwrap()]);
        }
        // What the name resolves to is given here, so that the test looks nothing up and opens no socket.
        for (more, resolved, wanted) in [
            ("", "127.0.1.1:1", "127.0.1.1"),
            ("", "192.0.2.7:1", "192.0.2.7"),
            ("LOCAL_WORLD_SIZE=2", "192.0.2.7:1", "192.0.2.7"),
            ("SLURM_NNODES=2", "127.0.1.1:1", "0.0.0.0"),
        ] {
            assert_eq!(launch(more).interface(resolved.parse().unwrap()).to_string(), wanted, "{more}");
        }
    }

    #[test]
    fn half_a_launch_is_refused() {
        for (line, expected) in [
            ("RANK=1 WORLD_SIZE=2", "MASTER_ADDR is not set"),
            ("WORLD_SIZE=2 MASTER_ADDR=a", "RANK is not set"),
            ("RANK=1 MASTER_ADDR=a", "WORLD_SIZE is not set"),
            ("RANK=2 WORLD_SIZE=2 MASTER_ADDR=a", "RANK cannot be `2`"),
            ("RANK=0 WORLD_SIZE=0 MASTER_ADDR=a", "WORLD_SIZE cannot be `0`"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=70000", "MASTER_PORT cannot be `70000`"),
        ] {
            assert!(read(line).ends_with(expected), "{line}: {}", read(line));
        }
    }
}
