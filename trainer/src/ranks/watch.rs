//! Finding out which rank has failed, and telling all the others.
//!
//! A collective that fails cannot say whose fault it was, and one whose peer is frozen does not even fail. So each
//! rank counts up a pulse in the store. Rank 0 watches everybody's, the others watch rank 0's, and the first verdict
//! that reaches the store is everybody's.

use super::{absent, lost};
use crate::Error;
use plumbline_accel::group::Store;
use plumbline_findings::Finding;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_millis(250);
/// The silence that convicts a rank once a collective has failed.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);
/// How long a failing rank stays for the others to hear why, since the store may end with it.
const LINGER: Duration = Duration::from_secs(2);
/// How long the training thread has to take a verdict up.
const GRACE: Duration = Duration::from_secs(3);

/// Ends a process whose training thread does not come back from a collective or a GPU.
pub type Abandon = fn(&Error) -> !;

#[derive(Default)]
struct State {
    /// Why the job has failed.
    verdict: Option<Finding>,
    /// This rank's own failure, to be posted.
    confession: Option<Finding>,
    collective_failed: bool,
    /// The rounds that the store has answered.
    rounds: i64,
    /// Every rank has the verdict, or no other can get it from the store any more.
    all_told: bool,
    /// The training thread has taken over, and needs no abandoning.
    ending: bool,
    stopped: bool,
}

#[derive(Clone, Default)]
pub struct Watch(Arc<(Mutex<State>, Condvar)>);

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
        // A long gap is our own: the whole job may have been suspended.
        let gap = std::mem::replace(&mut self.looked, Instant::now()).elapsed().min(4 * BEAT);
        self.length = if count == self.count { self.length + gap } else { Duration::ZERO };
        self.count = count;
        self.length
    }
}

impl Watch {
    pub fn start(store: Store, rank: usize, size: usize, timeout: Duration, abandon: Abandon) -> Self {
        let watch = Self::default();
        let [pulse, guard] = [watch.clone(), watch.clone()];
        std::thread::spawn(move || {
            if pulse.keep_pulse(&store, rank, size, timeout).is_err() {
                pulse.lose_store();
            }
        });
        // A thread of its own, since a call to a frozen store does not return.
        std::thread::spawn(move || guard.stand_guard(timeout, abandon));
        watch
    }

    pub fn verdict(&self) -> Option<Finding> {
        self.state().verdict.clone()
    }

    /// After a collective has failed: the verdict, if one comes in time.
    pub fn culprit(&self) -> Option<Finding> {
        self.change(|state| state.collective_failed = true);
        self.wait(SHORT_PATIENCE + LINGER, |state| state.verdict.is_some()).verdict.clone()
    }

    /// Tells the others of this rank's failure, unless there is a verdict already.
    pub fn confess(&self, finding: Finding) {
        self.change(|state| (state.confession, state.ending) = (Some(finding), true));
        drop(self.wait(LINGER, |state| state.all_told || state.stopped));
    }

    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    fn keep_pulse(
        &self,
        store: &Store,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<(), plumbline_accel::Error> {
        let mut watched: Vec<_> = if rank == 0 { 1..size } else { 0..1 }.map(|other| (other, Silence::new())).collect();
        let verdict = loop {
            store.add(&format!("pulse/{rank}"), 1)?;
            let (confession, collective_failed) = {
                let mut state = self.state();
                if state.stopped {
                    return Ok(());
                }
                state.rounds += 1;
                (state.confession.clone(), state.collective_failed)
            };
            let hurried = store.add("failed collectives", collective_failed.into())? > 0;
            let patience = if hurried { timeout.min(SHORT_PATIENCE) } else { timeout };
            let mut silent = Vec::new();
            for (other, silence) in &mut watched {
                let count = store.add(&format!("pulse/{other}"), 0)?;
                silent.extend((silence.observe(count) >= patience).then_some((*other, count > 0)));
            }
            if let Some(finding) = confession.or_else(|| charge(&silent, patience))
                && store.add("verdicts", 1)? == 1
            {
                store.set("verdict", &serde_json::json!(finding).to_string())?;
            }
            if let Some(text) = store.get("verdict")? {
                break serde_json::from_str(&text).unwrap_or_else(|_| lost(text));
            }
            std::thread::sleep(BEAT);
        };
        store.add("told", 1)?;
        self.change(|state| state.verdict = Some(verdict));
        while store.add("told", 0)? < size as i64 {
            std::thread::sleep(BEAT / 10);
        }
        self.change(|state| state.all_told = true);
        Ok(())
    }

    fn lose_store(&self) {
        self.change(|state| {
            state.verdict.get_or_insert_with(|| lost("rank 0 is lost: its store does not answer".to_owned()));
            state.all_told = true;
        });
    }

    fn stand_guard(&self, timeout: Duration, abandon: Abandon) {
        let mut silence = Silence::new();
        loop {
            let state = self.wait(BEAT, |state| state.verdict.is_some() || state.stopped);
            if state.verdict.is_some() || state.stopped {
                break;
            }
            if silence.observe(state.rounds) >= timeout {
                drop(state);
                self.lose_store();
            }
        }
        let state = self.wait(GRACE, |state| state.ending || state.stopped);
        if let Some(verdict) = state.verdict.clone().filter(|_| !state.ending && !state.stopped) {
            abandon(&verdict.into());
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
fn charge(silent: &[(usize, bool)], patience: Duration) -> Option<Finding> {
    let &(_, arrived) = silent.first()?;
    let numbers: Vec<_> = silent.iter().filter(|other| other.1 == arrived).map(|other| other.0.to_string()).collect();
    let (who, seconds) = (numbers.join(", "), patience.as_secs());
    let (noun, verb) = if numbers.len() == 1 { ("rank", "is") } else { ("ranks", "are") };
    Some(if arrived {
        lost(format!("{noun} {who} {verb} lost: no sign of life for {seconds} s"))
    } else {
        absent(format!("{noun} {who} did not arrive within {seconds} s"))
    })
}
