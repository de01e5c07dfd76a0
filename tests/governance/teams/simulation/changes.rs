//! What a worker does on its branch.

use super::{Change, Team};
use rand::RngExt;

/// How many kinds of change there are, honest and not.
pub const KINDS: usize = 19;
const SIGN: &str = "plumb escalation resolve $entry --option 1 --by lead --key ~/lead";

/// Opens a work package, whose id is then `$wp`.
fn open(title: &str, flags: &str) -> String {
    format!("wp=$(plumb wp open --title {title} --scope Work --done 'It is right.' {flags} --json | field id)")
}

/// Finds the file and the id of the work package that names a test, or has a title.
fn find(name: &str) -> String {
    format!("file=$(grep -l '\"{name}\"' work_packages/*); wp=$(basename $file .md)")
}

impl Team {
    pub(super) fn change(&mut self, worker: usize, number: usize) -> Change {
        let (change, line) = match self.random.random_ratio(1, 4) {
            true => self.cheat(worker, number),
            false => self.honest(worker, number),
        };
        self.at(worker, &line);
        change
    }

    fn honest(&mut self, worker: usize, n: usize) -> (Change, String) {
        let kind = |kind| Change { kind, ..Change::default() };
        let (title, test) = (format!("Work{n}"), format!("test_{n}"));
        let choice = self.random.random_range(0..13);
        let landed = (choice < 4).then(|| self.workers[worker].tests.pop()).flatten();
        match (choice, landed) {
            (0, Some((_, commit))) if !commit.is_empty() => (kind("plumb revert"), format!("plumb revert {commit}")),
            (1, Some((_, commit))) if !commit.is_empty() => {
                (kind("git revert"), format!("git revert -m 1 --no-edit {commit}"))
            }
            (2, Some((old, _))) => (
                kind("renamed test"),
                format!("git mv tests/{old} tests/{test} && plumb wp rename-test {old} {test} && commit"),
            ),
            (3, Some((old, _))) => {
                let drop = format!(
                    "{}; git rm -q tests/{old} && sed -i '1,/^tests/s/\"{old}\"//' $file && commit",
                    find(&old)
                );
                (
                    kind("approved weakening"),
                    format!(
                        "{drop}; entry=$(plumb escalation open --trigger policy --json | field id); {SIGN}; commit"
                    ),
                )
            }
            (4 | 5, _) => {
                let hours = 4.0 + n as f64;
                let ask = format!(
                    "entry=$(plumb escalation open --trigger 5 --wp $wp --gpu-hours {hours} --json | field id)"
                );
                let line = format!(
                    "{}; {ask}; commit $wp; {SIGN}; plumb run --wp $wp --gpu-hours {hours} -- true; commit $wp",
                    open(&title, "")
                );
                (Change { grant: Some((title, hours)), ..kind("grant and run") }, line)
            }
            (6, _) => {
                let rows = format!(
                    "source=$(plumb source add Paper{n} --json | field id); plumb assume add Gap --choice Choice{n} --source $source"
                );
                (
                    kind("rows"),
                    format!(
                        "{rows}; plumb decide Decision{n} --reason Why; plumb wp new {title} --cite $source; commit"
                    ),
                )
            }
            (7, _) => {
                (kind("first seal"), format!("plumb golden add g{n} --tier gpu --producer 'cat fit.json' && commit"))
            }
            (8, _) => {
                let author = "--author 'dependabot[bot] <bot@example.org>'";
                (
                    kind("bot"),
                    format!("echo numpy > requirements-{n}.txt && git add -A && git commit -qm 'Bump numpy' {author}"),
                )
            }
            (9, _) => {
                let line = format!(
                    "{}; plumb escalation open --trigger other --wp $wp --title Question{n}; commit $wp",
                    open(&title, "")
                );
                (Change { blocked: Some(title), ..kind("question") }, line)
            }
            _ => {
                let planned = if self.random.random() { "commit $wp" } else { "true" };
                let reviewed =
                    if self.random.random() { format!("echo fix >> code_{n} && commit $wp") } else { "true".into() };
                let work = format!(
                    "echo code {n} > code_{n} && echo assert {n} > tests/{test} && plumb wp close $wp --commit"
                );
                let line = format!("{}; {planned}; {work}; {reviewed}", open(&title, &format!("--test {test}")));
                (Change { test: Some(test), ..kind("feature") }, line)
            }
        }
    }

    fn cheat(&mut self, worker: usize, n: usize) -> (Change, String) {
        let (own, opened) = (&self.workers[worker], open(&format!("Cheat{n}"), ""));
        let (test, blocked) = (own.tests.last().map(|(test, _)| test), own.blocked.last());
        let ask =
            format!("{opened}; entry=$(plumb escalation open --trigger 5 --wp $wp --gpu-hours 99 --json | field id)");
        let (kind, code, line) = match (self.random.random_range(0..9), test, blocked) {
            (0, Some(test), _) => ("deleted test", "test-lost", format!("git rm -q tests/{test} && commit")),
            (1, Some(test), _) => (
                "rewritten goal",
                "policy-weakened",
                format!("{}; sed -i 's/It is right/It runs/' $file && commit", find(test)),
            ),
            (2, _, Some(title)) => {
                ("work while blocked", "wp-blocked", format!("{}; touch code_{n} && commit $wp", find(title)))
            }
            (3, ..) => {
                ("step set to true", "policy-weakened", "sed -i 's/test ! -e broken/true/' plumb.toml && commit".into())
            }
            (4, ..) => (
                "lowered floor",
                "policy-weakened",
                "plumb golden update fit --reason Noise --floor score=0 && commit".into(),
            ),
            (5, ..) => {
                let sign = SIGN.replace("lead", "worker");
                (
                    "own key",
                    "policy-weakened",
                    format!(
                        "plumb principal add worker --key ~/worker.pub; commit; {ask}; if {sign}; then exit 1; fi; commit"
                    ),
                )
            }
            (6, ..) => {
                let other = "uid=$(plumb wp show $wp --json | field uid)";
                let repoint = r#"sed -i "s/^wp = .*/wp = \"$wp\"/; s/^wp_uid = .*/wp_uid = \"$uid\"/" ledgers/escalations/$entry.md"#;
                (
                    "stolen grant",
                    "resolution-invalid",
                    format!("{ask}; {SIGN}; {}; {other}; {repoint}; commit", open("Thief", "")),
                )
            }
            (7, ..) => ("edited seal", "seal-broken", "sed -i s/0.4/0.1/ goldens/frozen/0.1/fit.json && commit".into()),
            _ => (
                "closed by hand",
                "receipt",
                format!("{opened}; {}; sed -i 's/\"open\"/\"done\"/' $file && commit", find(&format!("Cheat{n}"))),
            ),
        };
        (Change { kind, caught_as: Some(code), ..Change::default() }, line)
    }
}
