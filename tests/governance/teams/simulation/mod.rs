//! Five workers land 200 random pull requests by merge, squash and rebase. Some of them cheat.
//!
//! `PLUMB_SIMULATION_SEED` runs another history.

mod changes;

use crate::fixtures::STEP;
use crate::repo::{Repo, Run, TRAILERS};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

const WORKERS: usize = 5;
const PULL_REQUESTS: usize = 200;

/// A pull request, and what is true once it has landed.
#[derive(Default)]
struct Change {
    kind: &'static str,
    /// The code that the gate has to find, if the worker cheats.
    caught_as: Option<&'static str>,
    /// The title of a work package, and the GPU-hours that it may use.
    grant: Option<(String, f64)>,
    /// The name of a test that a work package was closed on.
    test: Option<String>,
    /// The title of a work package that a pending entry blocks.
    blocked: Option<String>,
}

#[derive(Default)]
struct Worker {
    open: Option<Change>,
    /// Its landed tests, each with the commit that landed it, or with nothing if that took several.
    tests: Vec<(String, String)>,
    blocked: Vec<String>,
}

/// The main branch is in `~/repo`, where CI runs. Each worker has a clone, and sees only what it has fetched.
struct Team {
    repo: Repo,
    random: ChaCha8Rng,
    workers: [Worker; WORKERS],
    grants: BTreeMap<String, f64>,
    /// How often each kind of event happened.
    tally: BTreeMap<&'static str, usize>,
}

impl Team {
    fn new(seed: u64) -> Self {
        // One line for all tests, since a process for each would take most of the simulation's time.
        let tests = "\n[[step]]\nname = 'tests'\nrun = '''ls tests | sed 's/.*/test & ... ok/' '''\n";
        let repo = Repo::signed(&format!("{STEP}{tests}"));
        repo.score(0.5);
        repo.write("tests/test_start", "");
        repo.ok("plumb golden add fit --producer 'cat fit.json' --floor score=0.4 && plumb golden freeze 0.1");
        repo.commit();
        repo.key("worker");
        (0..WORKERS).for_each(|worker| _ = repo.ok(&format!("git clone -q . ~/w{worker}")));
        let (workers, grants, tally) = Default::default();
        Self { repo, random: ChaCha8Rng::seed_from_u64(seed), workers, grants, tally }
    }

    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    /// Runs a line in a worker's clone. There, `commit [WP]` commits everything and `field KEY` reads JSON.
    #[track_caller]
    fn at(&self, worker: usize, line: &str) -> Run {
        let trailers = TRAILERS.replace("WP: none", "WP: ${1:-none}");
        let commit = format!("commit() {{ git add -A && git commit -qm \"chore: change\n\n{trailers}\"; }}");
        let field = r#"field() { sed -n "s/^  \"$1\": \"\(.*\)\",*/\1/p"; }"#;
        self.repo.ok(&format!("{commit}; {field}; cd ~/w{worker}\n{line}"))
    }

    /// The gate's report on the pull request's merge into main, or `None` if git cannot merge it.
    fn check(&mut self, worker: usize) -> Option<Run> {
        let merge = format!(
            "git fetch -qf ~/w{worker} topic:topic && git checkout -q --detach main && git merge -q --no-ff --no-edit topic"
        );
        if self.repo.run(&merge).status != Some(0) {
            // The only conflict allowed is that of two new records with one number.
            for line in self.repo.ok("git status --short | grep '^\\(U.\\|.U\\|AA\\|DD\\)'").stdout.lines() {
                assert!(line.starts_with("AA work_packages/") || line.starts_with("AA ledgers/escalations/"), "{line}");
            }
            self.repo.ok("git merge --abort");
            return None;
        }
        Some(self.repo.run(if self.random.random() { "plumb gate" } else { "plumb gate --base main" }))
    }

    /// Brings the branch up to date, with `renumber` as the only means of fixing it.
    fn fix(&mut self, worker: usize) {
        let (event, update) = match self.random.random() {
            true => (
                "renumber in a merge",
                "git merge -q --no-edit origin/main || { plumb renumber; git add -A; git commit -q --no-edit; }",
            ),
            false => (
                "renumber in a rebase",
                "git rebase -q origin/main || while test -d .git/rebase-merge; do plumb renumber; git add -A; git rebase --continue || true; done",
            ),
        };
        self.at(worker, &format!("git fetch -q origin\n{update}\nif plumb renumber; then commit; fi"));
        self.count(event);
    }

    fn land(&mut self, worker: usize, change: Change) {
        let mut gate = self.check(worker);
        if gate.as_ref().is_none_or(|gate| gate.text.contains("error[duplicate-id]")) {
            self.fix(worker);
            gate = self.check(worker);
        }
        let gate = gate.expect("`renumber` fixes every conflict");
        self.repo.ok("git checkout -q main");
        self.count(change.kind);
        if let Some(code) = change.caught_as {
            gate.exits(1).says(&format!("error[{code}]"));
            return;
        }
        gate.exits(0);

        let mut landings = vec![
            ("merge", "git merge -q --no-ff --no-edit topic".to_owned()),
            ("squash", "git merge -q --squash topic && git commit -q --no-edit".into()),
            ("squash on a forge", "git merge -q --squash topic && git commit -qm 'A title (#1)' -m \"$(git log --reverse --no-merges --format='* %B' main..topic)\"".into()),
        ];
        // A forge does not offer to rebase a branch whose merge commit resolved a conflict.
        if self.repo.ok("git rev-list --merges main..topic").stdout.is_empty() {
            landings.push((
                "rebase",
                "git checkout -q --detach topic && git rebase -qf main && git checkout -q -B main".into(),
            ));
        }
        // Unlike a forge, these two lines would not keep the bot as the author.
        landings.retain(|(name, _)| change.kind != "bot" || !name.starts_with("squash"));
        let (name, landing) = landings.choose(&mut self.random).unwrap();
        let commit = self.repo.ok(&format!("({landing}) > /dev/null && git rev-parse main")).stdout;
        self.repo.green();
        self.count(name);
        let is_one_commit = *name != "rebase";
        let own = &mut self.workers[worker];
        own.tests
            .extend(change.test.map(|test| (test, if is_one_commit { commit.trim().into() } else { String::new() })));
        own.blocked.extend(change.blocked);
        self.grants.extend(change.grant);
    }

    /// Each work package may use the hours that were granted to it, and all others the policy's four.
    fn check_grants(&self) {
        let all = self.repo.json("plumb wp list");
        let mut granted = 0;
        for wp in all["work_packages"].as_array().unwrap() {
            let expected = self.grants.get(wp["title"].as_str().unwrap());
            let shown = self.repo.json(&format!("plumb wp show {}", wp["id"]));
            assert_eq!(shown["gpu_hours"]["allowed"], *expected.unwrap_or(&4.0), "{shown:#}");
            assert_eq!(shown["gpu_hours"]["used"] != 0.0, expected.is_some(), "{shown:#}");
            granted += usize::from(expected.is_some());
        }
        assert_eq!(granted, self.grants.len());
    }
}

#[test]
fn main_stays_green_and_every_cheat_is_red() {
    let seed = std::env::var("PLUMB_SIMULATION_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut team, mut started) = (Team::new(seed), 0);
    while started < PULL_REQUESTS || team.workers.iter().any(|worker| worker.open.is_some()) {
        let worker = team.random.random_range(0..WORKERS);
        if let Some(change) = team.workers[worker].open.take() {
            team.land(worker, change);
        } else if started < PULL_REQUESTS {
            started += 1;
            team.at(worker, "git fetch -q origin && git checkout -qf -B topic origin/main");
            team.workers[worker].open = Some(team.change(worker, started));
        }
    }
    team.repo.green_in_a_fresh_clone();
    team.check_grants();
    println!("{:#?}", team.tally);
    // Four ways to land, two to renumber, and every kind of change.
    assert_eq!(team.tally.len(), 6 + changes::KINDS, "{:#?}", team.tally);
}
