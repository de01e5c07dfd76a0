//! The processes that train one network together. A single process is one rank, and makes no collective calls.
//!
//! Host values travel by Gloo. Tensors of a step travel by NCCL on GPUs, and else by Gloo too.

mod heartbeat;
mod launch;
mod rendezvous;

pub use heartbeat::Abandon;
pub use launch::Launch;
pub use rendezvous::Facts;

use crate::runtime::values;
use crate::{Code, Error, Result};
use heartbeat::Heartbeat;
use launch::{Connection, own_address};
use plumbline_accel::group::Group;
use plumbline_findings::Finding;
use rendezvous::Rendezvous;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;
use tch::{Device, Kind, Tensor};

/// One of `count` equal parts of the work, such as one rank's images of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The indices that this shard gets of `len` items. The range may be empty.
    pub fn of(self, len: usize) -> Range<usize> {
        self.index * len / self.count..(self.index + 1) * len / self.count
    }

    /// The size of the largest shard of `len` items.
    pub fn longest(self, len: usize) -> usize {
        len.div_ceil(self.count)
    }

    /// Whether this shard gets item `index`, when the shards take `batch` items each in turn.
    pub fn takes(self, index: usize, batch: usize) -> bool {
        index / batch % self.count == self.index
    }
}

/// The default is a process on its own.
#[derive(Clone, Default)]
pub struct Ranks(Option<Rc<Joined>>);

struct Joined {
    rendezvous: Rendezvous,
    on_machine: Shard,
    host: Group,
    device: Cell<Group>,
}

fn lost(message: String) -> Finding {
    Finding::error(
        Code::RankLost,
        message,
        "see what that rank printed; `fit --resume` goes on from the last checkpoint",
    )
}

fn absent(message: String) -> Finding {
    let help = "if it was started, see what it printed, and check its MASTER_ADDR, MASTER_PORT and --trainer.rank_timeout\n\
                with WORLD_SIZE or Slurm's tasks set, torchrun or srun starts the ranks, and a --device list does not";
    Finding::error(Code::RankAbsent, message, help)
}

impl Ranks {
    /// Waits for the other ranks, which must have the same `facts`.
    pub fn join(launch: Launch, mut facts: Facts, timeout: Duration, abandon: Abandon) -> Result<Self> {
        let Launch { rank, size, local_rank, .. } = launch;
        let Connection { stores: [store, pulse_store], master } = launch.connect(timeout)?;
        let rendezvous =
            Rendezvous { store, heartbeat: Heartbeat::start(pulse_store, rank, size, timeout, abandon), rank, size };
        facts.insert("WORLD_SIZE".into(), size.to_string());
        let meet = || {
            rendezvous.agree("start", &facts)?;
            let routes = rendezvous.exchange("route", &own_address(master)?.to_string())?;
            let routes: Vec<IpAddr> = routes.iter().filter_map(|route| route.parse().ok()).collect();
            // A rank on rank 0's machine may have a loopback route. Other machines need its real address instead.
            let address = match routes.iter().find(|route| !route.is_loopback()) {
                Some(&remote) if routes[rank].is_loopback() => own_address((remote, master.port()).into())?,
                _ => routes[rank],
            };
            let neighbours = |among: &[IpAddr]| among.iter().filter(|&&route| route == routes[rank]).count();
            let index = local_rank.unwrap_or_else(|| neighbours(&routes[..rank]));
            let host = rendezvous.call(|store| Group::gloo(store, rank, size, address, timeout))?;
            Ok((Shard { index, count: neighbours(&routes) }, host))
        };
        let (on_machine, host) = meet().map_err(|error| report_failure(&rendezvous, error))?;
        Ok(Self(Some(Rc::new(Joined { rendezvous, on_machine, host, device: Cell::new(host) }))))
    }

    /// Whether this process belongs to a job and makes collective calls. A job may have only one rank.
    pub fn is_distributed(&self) -> bool {
        self.0.is_some()
    }

    pub fn shard(&self) -> Shard {
        self.0
            .as_ref()
            .map_or(Shard::WHOLE, |joined| Shard { index: joined.rendezvous.rank, count: joined.rendezvous.size })
    }

    /// This rank's place among the ranks that share this machine's cores and memory.
    pub fn on_machine(&self) -> Shard {
        self.0.as_ref().map_or(Shard::WHOLE, |joined| joined.on_machine)
    }

    /// Whether this is rank 0, the only one that writes files and computes metrics.
    pub fn is_leader(&self) -> bool {
        self.shard().index == 0
    }

    /// Waits for all ranks, and fails unless they have the same facts.
    pub fn agree(&self, topic: &str, facts: impl FnOnce() -> Facts) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |joined| joined.rendezvous.agree(topic, &facts()))
    }

    /// Makes [`Ranks::sum`] ready for tensors on this device. All ranks have one kind of device.
    pub fn connect(&self, device: Device) -> Result<()> {
        if let (Some(Joined { rendezvous, device: group, .. }), Device::Cuda(index)) = (self.0.as_deref(), device) {
            group.set(rendezvous.call(|store| Group::nccl(store, rendezvous.rank, rendezvous.size, index))?);
        }
        Ok(())
    }

    /// Replaces a dense tensor of the step by its sum over the ranks. Like tch's operators, it panics on failure.
    pub fn sum(&self, tensor: &Tensor) {
        if let Some(joined) = &self.0 {
            joined.rendezvous.call(|_| joined.device.get().sum(tensor)).unwrap_or_else(|error| error.unwind());
        }
    }

    /// An all-gather of a few numbers, in rank order. It does not wait for the device.
    pub fn all_gather<const N: usize>(&self, own: [usize; N]) -> Result<Vec<[usize; N]>> {
        let Some(joined) = &self.0 else { return Ok(vec![own]) };
        let mut all = vec![[0; N]; joined.rendezvous.size];
        all[joined.rendezvous.rank] = own.map(|number| number as i64);
        let all = Tensor::from_slice(all.as_flattened());
        joined.rendezvous.call(|_| joined.host.sum(&all))?;
        Ok(values::<i64>(&all).as_chunks().0.iter().map(|row| row.map(|number| number as usize)).collect())
    }

    /// On rank 0, each rank's value in the ranks' order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Option<Vec<T>>> {
        let Some(joined) = &self.0 else { return Ok(Some(vec![own])) };
        let mut bytes = encode(&own);
        drop(own);
        let longest = self.all_gather([bytes.len()])?.into_iter().flatten().max().unwrap_or(0);
        bytes.resize(longest, 0);
        let size = [joined.rendezvous.size as i64, longest as i64];
        let rows = self.is_leader().then(|| Tensor::empty(size, (Kind::Uint8, Device::Cpu)));
        joined.rendezvous.call(|_| joined.host.gather(&Tensor::from_slice(&bytes), rows.as_ref()))?;
        Ok(rows.map(|rows| rows.unbind(0).iter().map(decode).collect()))
    }

    /// Rank 0's value.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<T> {
        let Some(joined) = &self.0 else { return Ok(own) };
        let mut bytes = encode(&own);
        bytes.resize(self.all_gather([bytes.len()])?[0][0], 0);
        let bytes = Tensor::from_slice(&bytes);
        joined.rendezvous.call(|_| joined.host.broadcast(&bytes))?;
        Ok(decode(&bytes))
    }

    /// Ends the job. After this, a rank that exits is not reported as lost.
    pub fn disband(&self) -> Result<()> {
        let Some(joined) = &self.0 else { return Ok(()) };
        self.all_gather([0])?;
        joined.rendezvous.heartbeat.stop();
        // A last barrier, so that rank 0 keeps its store until all have stopped their heartbeats. Its failure is harmless.
        let _ = joined.host.sum(&Tensor::from_slice(&[0i64]));
        Ok(())
    }

    /// Ends the other ranks too, with this as the reason.
    pub fn fail(&self, error: Error) -> Error {
        match &self.0 {
            Some(joined) => report_failure(&joined.rendezvous, error),
            None => error,
        }
    }
}

fn report_failure(rendezvous: &Rendezvous, error: Error) -> Error {
    let mut finding = error.findings().iter().find(|finding| finding.is_error()).expect("an error has one").clone();
    if !error.is_about_ranks() {
        finding.message = format!("on rank {}: {}", rendezvous.rank, finding.message);
    }
    rendezvous.heartbeat.report_failure(finding);
    error
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data")
}

fn decode<T: DeserializeOwned>(padded: &Tensor) -> T {
    postcard::from_bytes(&values::<u8>(padded)).expect("the ranks are of one release")
}
