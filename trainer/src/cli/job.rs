//! A fit as one process of several: under a launcher, or with the others started from here.

use super::{status_of, tell_error};
use crate::{Error, Launch, Result};
use plumbline_accel::group::exit_now;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Set for the ranks that rank 0 starts, which share its terminal.
const STARTED_BY_RANK_0: &str = "PLUMB_STARTED_BY_RANK_0";
/// How long rank 0 waits for them to end by themselves.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// The ranks that this process has started.
#[derive(Default)]
pub struct Followers(Vec<Child>);

impl Followers {
    /// Runs this very command again for each other rank.
    pub fn start(launch: &Launch) -> Result<Self> {
        let failed = |cause| Error::io("start another rank", Path::new("plumb-train"), cause);
        let (program, mut followers) = (std::env::current_exe().map_err(failed)?, Self::default());
        for rank in 1..launch.size {
            let mut command = Command::new(&program);
            command.args(std::env::args_os().skip(1)).envs(launch.variables(rank)).env(STARTED_BY_RANK_0, "1");
            followers.0.push(command.stdin(Stdio::null()).spawn().map_err(failed)?);
        }
        Ok(followers)
    }
}

impl Drop for Followers {
    fn drop(&mut self) {
        let start = Instant::now();
        for child in &mut self.0 {
            while matches!(child.try_wait(), Ok(None)) && start.elapsed() < EXIT_WAIT {
                std::thread::sleep(Duration::from_millis(10));
            }
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Ends a rank that has failed.
pub fn abandon(error: &Error) -> ! {
    // Rank 0 prints every rank's failure. A rank that shares its terminal prints only if rank 0 is gone.
    let is_told = std::env::var_os(STARTED_BY_RANK_0).is_some() && !error.is_leader_lost();
    if !is_told {
        tell_error(error);
    }
    exit_now(status_of(error))
}
