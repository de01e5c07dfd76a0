//! The processes that train one network together. A process on its own is one rank, which calls nobody.
//!
//! Host values travel by Gloo. Tensors of a step travel by NCCL on GPUs, and else by Gloo too.

mod devices;
mod launch;
mod meeting;
#[cfg(test)]
mod tests;
mod watch;

pub use devices::Devices;
pub use launch::Launch;
pub use meeting::Facts;
pub use watch::Abandon;

use crate::predict::values;
use crate::{Error, Result};
use launch::{Connection, own_address};
use meeting::Meeting;
use plumbline_accel::group::Group;
use plumbline_findings::Finding;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;
use tch::{Device, Kind, Tensor};
use watch::Watch;

/// One of `count` equal parts of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub index: usize,
    pub count: usize,
}

impl Part {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// This part of `len` things. It may be empty.
    pub fn of(self, len: usize) -> Range<usize> {
        self.index * len / self.count..(self.index + 1) * len / self.count
    }

    /// The length of the longest part of `len` things.
    pub fn longest(self, len: usize) -> usize {
        len.div_ceil(self.count)
    }

    /// Whether a thing is this part's, when the parts take `batch` things in turn.
    pub fn takes(self, index: usize, batch: usize) -> bool {
        index / batch % self.count == self.index
    }
}

/// The default is a process on its own.
#[derive(Clone, Default)]
pub struct Ranks(Option<Rc<Joined>>);

struct Joined {
    meeting: Meeting,
    on_machine: Part,
    host: Group,
    device: Cell<Group>,
}

fn lost(message: String) -> Finding {
    Finding::error("rank-lost", message, "see what that rank printed; `fit --resume` goes on from the last checkpoint")
}

fn absent(message: String) -> Finding {
    let help = "if it was started, see what it printed, and check its MASTER_ADDR, MASTER_PORT and --trainer.rank_timeout\n\
                with WORLD_SIZE or Slurm's tasks set, torchrun or srun starts the ranks, and a --device list does not";
    Finding::error("rank-absent", message, help)
}

impl Ranks {
    /// Waits for the other ranks, which must have the same `facts`.
    pub fn join(launch: Launch, mut facts: Facts, timeout: Duration, abandon: Abandon) -> Result<Self> {
        let Launch { rank, size, local_rank, .. } = launch;
        let Connection { stores: [store, watched], master } = launch.connect(timeout)?;
        let meeting = Meeting { store, watch: Watch::start(watched, rank, size, timeout, abandon), rank, size };
        facts.insert("WORLD_SIZE".into(), size.to_string());
        let meet = || {
            meeting.agree("start", &facts)?;
            let routes = meeting.exchange("route", &own_address(master)?.to_string())?;
            let routes: Vec<IpAddr> = routes.iter().filter_map(|route| route.parse().ok()).collect();
            // Ranks on rank 0's machine may reach it by the loopback, where no other machine could reach them.
            let address = match routes.iter().find(|route| !route.is_loopback()) {
                Some(&remote) if routes[rank].is_loopback() => own_address((remote, master.port()).into())?,
                _ => routes[rank],
            };
            let neighbours = |among: &[IpAddr]| among.iter().filter(|&&route| route == routes[rank]).count();
            let index = local_rank.unwrap_or_else(|| neighbours(&routes[..rank]));
            let host = meeting.ask(|store| Group::gloo(store, rank, size, address, timeout))?;
            Ok((Part { index, count: neighbours(&routes) }, host))
        };
        let (on_machine, host) = meet().map_err(|error| confess(&meeting, error))?;
        Ok(Self(Some(Rc::new(Joined { meeting, on_machine, host, device: Cell::new(host) }))))
    }

    /// Whether collectives are made, if only by one rank.
    pub fn are_joined(&self) -> bool {
        self.0.is_some()
    }

    pub fn part(&self) -> Part {
        self.0.as_ref().map_or(Part::WHOLE, |joined| Part { index: joined.meeting.rank, count: joined.meeting.size })
    }

    /// Among the ranks that share this machine's cores and memory.
    pub fn on_machine(&self) -> Part {
        self.0.as_ref().map_or(Part::WHOLE, |joined| joined.on_machine)
    }

    /// Rank 0 alone writes and scores.
    pub fn leads(&self) -> bool {
        self.part().index == 0
    }

    /// Waits for all ranks, and fails unless they have the same facts.
    pub fn agree(&self, topic: &str, facts: impl FnOnce() -> Facts) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |joined| joined.meeting.agree(topic, &facts()))
    }

    /// Makes [`Ranks::sum`] ready for tensors on this device. All ranks have one kind of device.
    pub fn connect(&self, device: Device) -> Result<()> {
        if let (Some(Joined { meeting, device: group, .. }), Device::Cuda(index)) = (self.0.as_deref(), device) {
            group.set(meeting.ask(|store| Group::nccl(store, meeting.rank, meeting.size, index))?);
        }
        Ok(())
    }

    /// Replaces a dense tensor of the step by its sum over the ranks. Like tch's operators, it panics on failure.
    pub fn sum(&self, tensor: &Tensor) {
        if let Some(joined) = &self.0 {
            joined.meeting.ask(|_| joined.device.get().sum(tensor)).unwrap_or_else(|error| error.unwind());
        }
    }

    /// Each rank's numbers, in the ranks' order. It does not wait for the device.
    pub fn compare<const N: usize>(&self, own: [usize; N]) -> Result<Vec<[usize; N]>> {
        let Some(joined) = &self.0 else { return Ok(vec![own]) };
        let mut all = vec![[0; N]; joined.meeting.size];
        all[joined.meeting.rank] = own.map(|number| number as i64);
        let all = Tensor::from_slice(all.as_flattened());
        joined.meeting.ask(|_| joined.host.sum(&all))?;
        Ok(values::<i64>(&all).as_chunks().0.iter().map(|row| row.map(|number| number as usize)).collect())
    }

    /// On rank 0, each rank's value in the ranks' order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Option<Vec<T>>> {
        let Some(joined) = &self.0 else { return Ok(Some(vec![own])) };
        let mut bytes = encode(&own);
        drop(own);
        let longest = self.compare([bytes.len()])?.into_iter().flatten().max().unwrap_or(0);
        bytes.resize(longest, 0);
        let size = [joined.meeting.size as i64, longest as i64];
        let rows = self.leads().then(|| Tensor::empty(size, (Kind::Uint8, Device::Cpu)));
        joined.meeting.ask(|_| joined.host.gather(&Tensor::from_slice(&bytes), rows.as_ref()))?;
        Ok(rows.map(|rows| rows.unbind(0).iter().map(decode).collect()))
    }

    /// Rank 0's value.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<T> {
        let Some(joined) = &self.0 else { return Ok(own) };
        let mut bytes = encode(&own);
        bytes.resize(self.compare([bytes.len()])?[0][0], 0);
        let bytes = Tensor::from_slice(&bytes);
        joined.meeting.ask(|_| joined.host.broadcast(&bytes))?;
        Ok(decode(&bytes))
    }

    /// Lets the ranks go their own ways, so that one that ends is no longer taken for lost.
    pub fn disband(&self) -> Result<()> {
        let Some(joined) = &self.0 else { return Ok(()) };
        self.compare([0])?;
        joined.meeting.watch.stop();
        // All have arrived. Only a rank that has heard so may leave, with its store, and that fails nothing now.
        let _ = joined.host.sum(&Tensor::from_slice(&[0i64]));
        Ok(())
    }

    /// Ends the other ranks too, with this as the reason.
    pub fn fail(&self, error: Error) -> Error {
        match &self.0 {
            Some(joined) => confess(&joined.meeting, error),
            None => error,
        }
    }
}

fn confess(meeting: &Meeting, error: Error) -> Error {
    let mut finding = error.findings().iter().find(|finding| finding.is_error()).expect("an error has one").clone();
    if !error.is_about_ranks() {
        finding.message = format!("on rank {}: {}", meeting.rank, finding.message);
    }
    meeting.watch.confess(finding);
    error
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data")
}

fn decode<T: DeserializeOwned>(padded: &Tensor) -> T {
    postcard::from_bytes(&values::<u8>(padded)).expect("the ranks are of one release")
}
