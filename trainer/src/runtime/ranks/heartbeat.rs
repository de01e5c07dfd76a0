//! Finding out which rank has failed, and telling all the others.
//!
//! A collective that fails does not say which rank caused it, and one whose peer is frozen does not fail at all. So each
//! rank increments a counter in the store. Rank 0 watches all counters, and the others watch rank 0's. The first failure
//! that any rank writes to the store is the one that all ranks report.

use super::{absent, lost};
use crate::Error;
use plumbline_accel::group::Store;
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_millis(250);
/// After a collective has failed, a rank counts as lost once it is silent for this long.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);
/// How long a failing rank waits for the others to read the reason, since the store may end with it.
const LINGER: Duration = Duration::from_secs(2);
/// How long the training thread has to notice a failure before the process is ended.
const GRACE: Duration = Duration::from_secs(3);

/// Ends a process whose training thread does not come back from a collective or a GPU.
pub type Abandon = fn(&Error) -> !;

/// Why a job has failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    finding: Finding,
    /// Whether rank 0 is the one that is gone.
    leader_lost: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::from(failure.finding).with_leader_lost(failure.leader_lost)
    }
}

#[derive(Default)]
struct State {
    failure: Option<Failure>,
    /// This rank's own failure, to be posted.
    own_failure: Option<Failure>,
    collective_failed: bool,
    /// The rounds that the store has answered.
    rounds: i64,
    /// Every rank has the failure, or no other can get it from the store any more.
    all_told: bool,
    /// The training thread is ending the process by itself.
    ending: bool,
    stopped: bool,
}

#[derive(Clone, Default)]
pub struct Heartbeat(Arc<(Mutex<State>, Condvar)>);

/// How long a counter has stood still while we were looking.
struct Silence {
    count: i64,
    length: Duration,
    looked: Instant,
}

impl Silence {
    fn new() -> Self {
        Self { count: 0, length: Duration::ZERO, looked: Instant::now() }
    }

    fn observe(&mut self, count: i64) -> Duration {
        // A long gap between two looks is not counted in full: the whole job may have been suspended.
        let gap = std::mem::replace(&mut self.looked, Instant::now()).elapsed().min(4 * BEAT);
        self.length = if count == self.count { self.length + gap } else { Duration::ZERO };
        self.count = count;
        self.length
    }
}

impl Heartbeat {
    pub fn start(store: Store, rank: usize, size: usize, timeout: Duration, abandon: Abandon) -> Self {
        let watch = Self::default();
        let [pulse, guard] = [watch.clone(), watch.clone()];
        std::thread::spawn(move || {
            if pulse.beat(&store, rank, size, timeout).is_err() {
                pulse.lose_store();
            }
        });
        // A thread of its own, since a call to a frozen store does not return.
        std::thread::spawn(move || guard.watchdog(timeout, abandon));
        watch
    }

    pub fn failure(&self) -> Option<Failure> {
        self.state().failure.clone()
    }

    /// Called after a collective has failed. Returns the cause, if it becomes known in time.
    pub fn wait_for_failure(&self) -> Option<Failure> {
        self.change(|state| state.collective_failed = true);
        self.wait(SHORT_PATIENCE + LINGER, |state| state.failure.is_some()).failure.clone()
    }

    /// Tells the others of this rank's failure, unless there is a failure already.
    pub fn report_failure(&self, finding: Finding) {
        self.change(|state| (state.own_failure, state.ending) = (Some(Failure { finding, leader_lost: false }), true));
        drop(self.wait(LINGER, |state| state.all_told || state.stopped));
    }

    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    fn beat(&self, store: &Store, rank: usize, size: usize, timeout: Duration) -> Result<(), plumbline_accel::Error> {
        let mut watched: Vec<_> = if rank == 0 { 1..size } else { 0..1 }.map(|other| (other, Silence::new())).collect();
        let failure = loop {
            store.add(&format!("pulse/{rank}"), 1)?;
            let (own_failure, collective_failed) = {
                let mut state = self.state();
                if state.stopped {
                    return Ok(());
                }
                state.rounds += 1;
                (state.own_failure.clone(), state.collective_failed)
            };
            let hurried = store.add("failed collectives", collective_failed.into())? > 0;
            let patience = if hurried { timeout.min(SHORT_PATIENCE) } else { timeout };
            let mut silent = Vec::new();
            for (other, silence) in &mut watched {
                let count = store.add(&format!("pulse/{other}"), 0)?;
                silent.extend((silence.observe(count) >= patience).then_some((*other, count > 0)));
            }
            if let Some(failure) = own_failure.or_else(|| silence_failure(&silent, patience))
                && store.add("failures", 1)? == 1
            {
                store.set("failure", &serde_json::json!(failure).to_string())?;
            }
            if let Some(text) = store.get("failure")? {
                break serde_json::from_str(&text)
                    .unwrap_or_else(|_| Failure { finding: lost(text), leader_lost: false });
            }
            std::thread::sleep(BEAT);
        };
        store.add("told", 1)?;
        self.change(|state| state.failure = Some(failure));
        while store.add("told", 0)? < size as i64 {
            std::thread::sleep(BEAT / 10);
        }
        self.change(|state| state.all_told = true);
        Ok(())
    }

    fn lose_store(&self) {
        self.change(|state| {
            let finding = lost("rank 0 is lost: its store does not answer".to_owned());
            state.failure.get_or_insert(Failure { finding, leader_lost: true });
            state.all_told = true;
        });
    }

    fn watchdog(&self, timeout: Duration, abandon: Abandon) {
        let mut silence = Silence::new();
        loop {
            let state = self.wait(BEAT, |state| state.failure.is_some() || state.stopped);
            if state.failure.is_some() || state.stopped {
                break;
            }
            if silence.observe(state.rounds) >= timeout {
                drop(state);
                self.lose_store();
            }
        }
        let state = self.wait(GRACE, |state| state.ending || state.stopped);
        if let Some(failure) = state.failure.clone().filter(|_| !state.ending && !state.stopped) {
            abandon(&failure.into());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().expect("nothing panics under this lock")
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.0.1.notify_all();
    }

    fn wait(&self, at_most: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.0.1.wait_timeout_while(self.state(), at_most, |state| !until(state));
        waited.expect("nothing panics under this lock").0
    }
}

/// `silent` holds ranks, and whether each has ever been heard from.
fn silence_failure(silent: &[(usize, bool)], patience: Duration) -> Option<Failure> {
    let &(first, arrived) = silent.first()?;
    let numbers: Vec<_> = silent.iter().filter(|other| other.1 == arrived).map(|other| other.0.to_string()).collect();
    let (who, seconds) = (numbers.join(", "), patience.as_secs());
    let (noun, verb) = if numbers.len() == 1 { ("rank", "is") } else { ("ranks", "are") };
    let finding = if arrived {
        lost(format!("{noun} {who} {verb} lost: no sign of life for {seconds} s"))
    } else {
        absent(format!("{noun} {who} did not arrive within {seconds} s"))
    };
    Some(Failure { finding, leader_lost: first == 0 })
}
