//! What the ranks tell each other through the store: where they are, and what they must have in common.

use super::heartbeat::Heartbeat;
use crate::{Code, Result};
use plumbline_accel::group::Store;
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::time::Duration;

/// Values that all ranks must share. Each key is worded so that it can appear in a message.
pub type Facts = BTreeMap<String, String>;

pub struct Rendezvous {
    pub store: Store,
    pub heartbeat: Heartbeat,
    pub rank: usize,
    pub size: usize,
}

impl Rendezvous {
    /// Waits for all ranks, as long as they live, and fails if this one's facts are not those of rank 0.
    ///
    /// Each topic may be used only once.
    pub fn agree(&self, topic: &str, facts: &Facts) -> Result<()> {
        if self.rank == 0 {
            self.call(|store| store.set(topic, &serde_json::json!(facts).to_string()))?;
        }
        let first: Facts = serde_json::from_str(&self.wait_for(|store| store.get(topic))?).unwrap_or_default();
        let differences = differences(facts, &first);
        if !differences.is_empty() {
            let message = format!("rank {} differs from rank 0: {}", self.rank, differences.join("; "));
            let help = "start every rank with the same release, command, data and checkpoint, on one kind of hardware";
            return Err(Finding::error(Code::RanksDiffer, message, help).into());
        }
        let agreed = format!("{topic}/agreed");
        self.call(|store| store.add(&agreed, 1))?;
        self.wait_for(|store| Ok((store.add(&agreed, 0)? >= self.size as i64).then_some(())))
    }

    /// What each rank says, in their order.
    pub fn exchange(&self, topic: &str, own: &str) -> Result<Vec<String>> {
        self.call(|store| store.set(&format!("{topic}/{}", self.rank), own))?;
        (0..self.size).map(|rank| self.wait_for(|store| store.get(&format!("{topic}/{rank}")))).collect()
    }

    /// Runs a call that involves other ranks. If it fails, the error names the rank that is to blame.
    pub fn call<T>(&self, call: impl FnOnce(&Store) -> std::result::Result<T, plumbline_accel::Error>) -> Result<T> {
        if let Some(failure) = self.heartbeat.failure() {
            return Err(failure.into());
        }
        call(&self.store).map_err(|cause| {
            let message = format!("rank {} cannot reach the others, though they live: {cause}", self.rank);
            let help = "the ranks need any TCP port of each other; GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME choose the network";
            self.heartbeat.wait_for_failure().map_or_else(|| Finding::error(Code::RankLost, message, help).into(), Into::into)
        })
    }

    fn wait_for<T>(
        &self,
        look: impl Fn(&Store) -> std::result::Result<Option<T>, plumbline_accel::Error>,
    ) -> Result<T> {
        loop {
            if let Some(found) = self.call(&look)? {
                return Ok(found);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn differences(own: &Facts, first: &Facts) -> Vec<String> {
    // Only shared keys are compared. Another release may have other keys, but then its version differs too.
    let differing =
        own.iter().filter_map(|(name, value)| Some((name, value, first.get(name).filter(|&theirs| theirs != value)?)));
    differing.map(|(name, value, theirs)| format!("{name} is {value}, not {theirs}")).collect()
}
