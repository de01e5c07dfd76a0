//! Projects in subfolders, and clones that do not hold every file.

use crate::fixtures::{DENYLIST, STEP};
use crate::repo::{Repo, TRAILERS};

#[test]
fn a_project_in_a_subfolder_is_judged_alone() {
    let repo = Repo::ungoverned();
    repo.write("ml/Makefile", "test:\n");
    repo.ok("printf '#!/bin/sh\\ntest -e Makefile' > ~/bin/make && chmod +x ~/bin/make");
    repo.ok("cd ml && plumb init --hook").says("The project is ml/");
    assert!(repo.read("ml/plumb.toml").contains("make test") && !repo.path("plumb.toml").exists());
    repo.commit_as("Adopt");
    repo.ok(
        "mkdir ml/src && cd ml/src && touch net.py && plumb wp open 1 --scope A --done B && plumb wp close 1 --commit",
    );
    repo.ok("echo two > code.txt && git commit -qam 'Not ours' && cd ml && plumb gate");
    repo.ok("git clone -q . ~/clone && cd ~/clone/ml && plumb gate");

    repo.refused("echo two > ml/src/net.py && git commit -qam Ours", "trailer-missing");
    repo.ok("git commit -qam Ours --no-verify");
    repo.run("cd ml && plumb gate --format github").exits(1).says("::error file=ml/plumb.toml");
    repo.refused("cd ml && rm plumb.toml && plumb gate", "policy-weakened");
}

#[test]
fn moving_the_project_does_not_wipe_its_history_unseen() {
    let repo = Repo::new();
    repo.ok("mkdir ml && git mv plumb.toml ledgers ml");
    repo.commit();
    repo.ok("cd ml && plumb gate").says("warning[second-adoption]");
}

#[test]
fn a_blobless_clone_fetches_what_it_needs_or_says_so() {
    let repo = Repo::with_policy(DENYLIST);
    for text in ["github.com/acme/net", "clean"] {
        repo.write("code.txt", text);
        repo.ok(&format!("plumb source add 'Paper {}'", text.len()));
        repo.commit();
    }
    repo.ok("git config uploadpack.allowFilter true");
    repo.ok("for name in a b; do git clone -q --filter=blob:none \"file://$PWD\" ~/$name; done");
    repo.refused("cd ~/a && plumb gate", "denylisted");
    repo.run("cd ~/b && git remote set-url origin ~/nowhere && plumb gate").exits(2).says("use a full clone");
}

#[test]
fn files_outside_a_sparse_checkout_are_not_removed() {
    let repo = Repo::with_policy(STEP);
    repo.open("1");
    repo.ok("mkdir src docs && touch src/a docs/b");
    repo.commit();
    repo.ok("git sparse-checkout set src");
    repo.green();
    repo.ok("echo a > src/a && plumb wp close 1 --commit");
    repo.green_in_a_fresh_clone();
    repo.ok("test -e ~/clone/docs/b && grep -q done ~/clone/work_packages/wp-001.md");
}

#[test]
fn a_filtered_file_counts_as_what_git_would_commit() {
    let repo = Repo::new();
    repo.ok("git config filter.big.clean sha256sum && git config filter.big.smudge cat");
    repo.ok("echo '*.pt filter=big' > .gitattributes && echo weights > old.pt && touch -t 202001010000 old.pt");
    repo.commit();
    repo.open("1");
    repo.ok("touch old.pt && echo more > new.pt && plumb wp close 1");
    repo.commit_as(&format!("feat: weights\n\n{TRAILERS}"));
    repo.green();
}
