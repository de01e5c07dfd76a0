//! What a release has to show.

use crate::repo::Repo;

#[test]
fn each_requirement_fails_alone_and_is_then_met() {
    let repo = Repo::new();
    repo.score(0.5);
    repo.write("package.json", r#"{"version": "0.6.0", "dependencies": {"plots": "github:someone/plots"}}"#);
    repo.write("CHANGELOG.md", "# Changelog\n\n## 0.7.0-rc1\n\nSoon 0.7.0.\n");
    repo.ok("plumb golden add fit --producer 'cat fit.json' && plumb escalation open --trigger other");
    repo.open("1 --tag gpu");
    repo.land("1");
    let remedies = [
        ("release-version", "sed 's/0.6.0/0.7.0/' package.json > ~/new && mv ~/new package.json"),
        ("release-changelog", "echo '## v0.7.0 (2026-01-31)' >> CHANGELOG.md"),
        ("release-snapshot", "plumb golden freeze 0.7"),
        ("release-pending", "plumb escalation withdraw 1 --reason 'Answered elsewhere.'"),
        ("release-unverified", "plumb wp open 1 --reason 'No GPU.'"),
        ("release-dependency", "echo '{\"version\": \"0.7.0\", \"dependencies\": {\"plots\": \"^2\"}}' > package.json"),
    ];
    for (done, (_, remedy)) in remedies.iter().enumerate() {
        let report = repo.json("plumb release check v0.7.0");
        let codes: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["code"]).collect();
        assert_eq!(codes, remedies[done..].iter().map(|(code, _)| code).collect::<Vec<_>>());
        repo.ok(remedy);
    }
    repo.ok("plumb release check 0.7.0").says("may be released");
}

#[test]
fn a_cargo_dependency_needs_a_version_wherever_the_workspace_declares_it() {
    let repo = Repo::new();
    repo.write("CHANGELOG.md", "# 1.0.0\n");
    repo.write("net/Cargo.toml", "[package]\nname = 'net'\n[dependencies]\nplots.workspace = true\n");
    for (source, status) in [
        ("git = 'https://example.org/plots'", 1),
        ("path = '../plots'", 1),
        ("path = '../plots', version = '2'", 0),
        ("git = 'https://example.org/plots', version = '2'", 0),
    ] {
        repo.write("Cargo.toml", format!("[workspace.dependencies]\nplots = {{ {source} }}\n"));
        repo.run("plumb release check 1.0.0").exits(status);
    }
}
