//! An ordinary change takes two commands and one run of the gate.

use crate::repo::Repo;

const STEPS: &str = "
[[step]]
name = 'all'
run = 'echo all >> ~/runs && test ! -e data/bad'
[[step]]
name = 'docs'
run = 'echo docs >> ~/runs'
inputs = ['*.md']
[[step]]
name = 'server'
run = 'echo server >> ~/runs'
always = true
";

#[test]
fn closing_runs_what_is_missing_and_commits_with_the_trailers() {
    let repo = Repo::signed(STEPS);
    repo.ok("plumb source add Paper && plumb assume add Gain --choice 1");
    repo.ok("plumb wp open --title 'Decode boxes' --scope A --done B --cite R1,A1 --test all");
    repo.ok("echo two > code.txt && plumb wp close 1 --commit");
    assert_eq!(repo.seeds_run(), "all docs server");
    let message = "feat: Decode boxes\n\nWP: WP-001\nProvenance: R1\nAssumptions: A1\nGate: all";
    assert_eq!(repo.ok("git log -1 --format=%B && git status --short").stdout.trim(), message);
    repo.green_in_a_fresh_clone();

    repo.open("2");
    repo.seeds_run();
    repo.run("plumb wp close 2 --commit Stuff").exits(2).says("type(scope)");
    repo.ok("plumb wp close 2 -m 'docs: plan'");
    assert_eq!(repo.seeds_run(), "");
}

#[test]
fn a_step_runs_again_only_if_something_that_it_may_read_has_changed() {
    let repo = Repo::signed(STEPS);
    repo.write(".gitignore", "data\n");
    repo.write("README.md", "One");
    for (before, expected) in [
        ("true", "all docs server"),
        ("true", "server"),
        ("echo two > code.txt", "all server"),
        ("echo Two > README.md", "all docs server"),
        ("mkdir data && touch data/new", "all docs server"),
        ("export SIZE=2", "all docs server"),
    ] {
        repo.ok(&format!("{before} && plumb gate"));
        assert_eq!(repo.seeds_run(), expected, "{before}");
    }
    repo.ok("plumb gate && rm ~/runs && plumb gate --fresh");
    assert_eq!(repo.seeds_run(), "all docs server");
    repo.open("1");
    repo.refused("touch data/bad && plumb wp close 1", "step-failed");
}
