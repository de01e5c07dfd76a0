//! Situations that several tests start from.

use crate::repo::Repo;

pub const LIVE: &str = "goldens/fit.json";
pub const FROZEN: &str = "goldens/frozen/0.7/fit.json";
pub const SEALS: &str = "ledgers/seals.toml";
pub const ENTRY: &str = "ledgers/escalations/E-001.md";
pub const WP: &str = "work_packages/wp-001.md";

/// A step that passes while the file `broken` does not exist.
pub const STEP: &str = "\n[[step]]\nname = \"unit\"\nrun = \"test ! -e broken\"\n";
/// A step that reports each file in `tests/` as a test, and as ignored if it holds the word `skip`.
pub const TEST_STEP: &str = r#"
[[step]]
name = "tests"
run = """for file in $(find tests -type f 2> /dev/null); do
  if grep -q skip $file; then echo "test ${file##*/} ... ignored"; else echo "test ${file##*/} ... ok"; fi
done"""
"#;
pub const GPU_STEP: &str = "\n[[step]]\nname = \"kernels\"\ntier = \"gpu\"\nrun = \"test -e ~/gpu || exit 77\"\n";
pub const DENYLIST: &str = "\n[[deny]]\nurl = \"github.com/acme\"\npackage = \"acme-net\"\n";
pub const GUIDE: &str = "# Guide\n\n## 1. Scope\n\n## 2. Roles\n\n## 3. Sources\n\n## 4. Goldens\n\n## 5. Commits\n\n\
    ## 6. Escalation\n\n## 7. Releases\n\n## 8. Style\n";

/// Real scores of seeds 0, 1 and 2, at three commits that do the same arithmetic.
pub const KEYPOINTS: [[f64; 3]; 3] = [[0.5696, 0.6187, 0.5331], [0.5486, 0.7259, 0.5858], [0.4919, 0.5668, 0.5715]];
pub const ORIENTED: [[f64; 3]; 3] = [[0.9783, 0.9690, 0.9696], [0.9388, 0.9628, 0.9544], [0.9088, 0.9379, 0.9670]];

/// Logs its seed in `~/runs`, and prints the line of the table `$1` for that seed, going round where the table ends.
const SEEDED: &str = r#"echo "$PLUMB_SEED" >> ~/runs
score=$(sed -n "$((PLUMB_SEED % $(wc -l < "$1") + 1))p" "$1")
case $score in crash) exit 3 ;; hang) sleep 600 ;; esac
echo "{\"score\": $score}"
"#;

impl Repo {
    /// What `sh seeded.sh TABLE` scores for each seed. An entry may also be `crash`, `hang` or `NaN`.
    pub fn scores(&self, table: &str, scores: &[impl std::fmt::Display]) {
        self.write("seeded.sh", SEEDED);
        self.write(table, scores.iter().map(|score| format!("{score}\n")).collect::<String>());
    }

    /// The seeds that have run since this was last asked.
    pub fn seeds_run(&self) -> String {
        self.ok("touch ~/runs && xargs < ~/runs && rm ~/runs").stdout.trim().to_owned()
    }

    /// With a principal, and `score` frozen at 0.5 ± 0.01 in release 0.7.
    pub fn frozen() -> Self {
        let repo = Self::signed("");
        repo.score(0.5);
        repo.ok("plumb golden add fit --producer 'cat fit.json' --tolerance score=0.01 && plumb golden freeze 0.7");
        repo.commit();
        repo
    }

    /// The same after the score has moved to 0.6, which E-001 asks about.
    pub fn escalated() -> Self {
        let repo = Self::frozen();
        repo.score(0.6);
        escalate(&repo);
        repo
    }

    pub fn score(&self, score: f64) {
        self.write("fit.json", format!(r#"{{"score": {score}}}"#));
    }

    /// Opens a work package with its sections filled in.
    #[track_caller]
    pub fn open(&self, arguments: &str) {
        self.ok(&format!("plumb wp open {arguments} --scope 'The decoder.' --done 'It decodes.'"));
    }

    /// Runs the gate, closes the work package and commits.
    #[track_caller]
    pub fn land(&self, wp: &str) {
        self.ok(&format!("plumb gate && plumb wp close {wp}"));
        self.commit();
    }
}

/// Runs the command that the gate prints for a moved seal.
#[track_caller]
pub fn escalate(repo: &Repo) {
    repo.ok(&repo.red("sealed-moved").printed("plumb escalation open")).says("Opened E-");
}
