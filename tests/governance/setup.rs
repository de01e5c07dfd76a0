//! `init`, and what the commands say where there is nothing to work on.

use crate::repo::Repo;

#[test]
fn without_git_or_a_policy_every_command_says_what_to_run() {
    let (folder, ungoverned) = (Repo::folder(), Repo::ungoverned());
    for command in ["gate", "status", "wp open 1", "escalation list", "golden check", "reseal --escalation 1"] {
        folder.run(&format!("plumb {command}")).exits(2).says("git init");
        ungoverned.run(&format!("plumb {command}")).exits(2).says("plumb init");
    }
    folder.run("plumb init").exits(2).says("git init");
    assert_eq!(ungoverned.json("plumb gate")["findings"][0]["code"], "setup");
}

#[test]
fn init_is_green_at_once_with_or_without_history_and_overwrites_nothing() {
    let empty = Repo::folder();
    empty.ok("git init -q");
    for repo in [empty, Repo::ungoverned()] {
        repo.ok("plumb init && mkdir -p deep/down && cd deep/down && plumb gate && plumb wp open 1");
        repo.append("plumb.toml", "# Mine.\n");
        repo.commit_as("Adopt the rules");
        repo.ok("plumb init").says("in place already");
        assert_eq!(repo.ok("git status --short").stdout, "");
        repo.green_in_a_fresh_clone();
    }
}

#[test]
fn init_writes_the_step_that_fits_the_repository() {
    for (file, text, step) in [
        ("Cargo.toml", "[package]", Some("cargo test --workspace")),
        ("tests/test_net.py", "", Some("python3 -m pytest --junitxml=")),
        ("package.json", r#"{"scripts": {"test": "jest"}}"#, Some("npm test")),
        ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#, None),
        ("Makefile", "all:\n\ncheck: all\n", Some("make check")),
        ("Makefile", "all:\n", None),
    ] {
        let repo = Repo::ungoverned();
        repo.write(file, text);
        // A Python that answers `-m pytest --version`, whatever this machine has.
        repo.ok("printf '#!/bin/sh\\n' > ~/bin/python3 && chmod +x ~/bin/python3 && plumb init");
        let policy = repo.read("plumb.toml");
        let written = policy.lines().find_map(|line| line.strip_prefix("run = \""));
        assert_eq!(written.map(|run| run.split(['"', '\\']).next().unwrap()), step);
    }
}

#[test]
fn init_leaves_another_hook_alone() {
    let repo = Repo::ungoverned();
    repo.write(".git/hooks/commit-msg", "#!/bin/sh\nlint\n");
    repo.refused("plumb init --hook", "setup").says("check-message");
    assert_eq!(repo.read(".git/hooks/commit-msg"), "#!/bin/sh\nlint\n");
}

#[test]
fn misuse_exits_with_2() {
    let repo = Repo::new();
    for arguments in [
        "",
        "wp open seven",
        "gate --tier tpu",
        "escalation open --trigger 6",
        "escalation open --trigger 3 --gpu-hours 1",
        "golden add fit --producer true --tolerance score=inf",
        "golden update --reason ''",
        "run --wp 1 --gpu-hours NaN -- true",
    ] {
        repo.run(&format!("plumb {arguments}")).exits(2);
    }
}

#[test]
fn a_linked_work_tree_and_a_damaged_cache_judge_alike() {
    let repo = Repo::new();
    repo.commit_as("Stuff");
    repo.red("commit-subject");
    repo.ok("for file in .git/plumb/history-*/*; do echo '{' > $file; done");
    repo.red("commit-subject");
    repo.refused("git worktree add -q ~/linked && cd ~/linked && plumb gate", "commit-subject");
}
