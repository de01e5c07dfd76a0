//! A measurement is of the code and data that it names, or it is refused.

use crate::repo::Repo;

const COMPARE: &str = "plumb compare HEAD~ HEAD --golden fit --margin 0.05 --seeds 3";
const TRAIN: &str =
    "import json, os, net\nprint(json.dumps({'map': net.BASE + int(os.environ['PLUMB_SEED']) / 1000}))\n";
const USE_VENV: &str = "export PATH=~/venv/bin:$PATH; site=$(echo ~/venv/lib/*/site-packages)";

/// How pip's back ends point an installation at the source folder `src`.
const EDITABLE_INSTALLS: [&str; 3] = [
    "echo $HOME/repo/src > $site/net.pth",
    "echo 'import net_finder' > $site/net.pth && cp finder.py $site/net_finder.py",
    "export PYTHONPATH=$HOME/repo/src",
];
const FINDER: &str = "import importlib.util, os, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == 'net':
            return importlib.util.spec_from_file_location(name, os.environ['HOME'] + '/repo/src/net/__init__.py')
sys.meta_path.append(Finder)
";

/// The score falls from 0.9 to 0.1 in the last commit. Returns the line that sets the environment up.
fn python_project(install: &str) -> (Repo, String) {
    let (repo, setup) = (Repo::new(), format!("{USE_VENV}; {install}"));
    repo.write("train.py", TRAIN);
    repo.write("finder.py", FINDER);
    repo.write("src/net/__init__.py", "BASE = 0.9\n");
    repo.ok("python3 -m venv --without-pip ~/venv");
    repo.ok(&format!("{setup}; plumb golden add fit --producer 'python3 train.py'"));
    repo.commit();
    repo.write("src/net/__init__.py", "BASE = 0.1\n");
    repo.commit();
    (repo, setup)
}

#[test]
fn an_editable_install_does_not_hide_a_fall() {
    for install in EDITABLE_INSTALLS {
        let (repo, setup) = python_project(install);
        let comparison = &repo.json(&format!("{setup}; {COMPARE}"))["comparisons"][0];
        assert!((comparison["mean"].as_f64().unwrap() + 0.8).abs() < 1e-9, "{install}: {comparison}");
        // The first working tree now has the good code, and the others the bad.
        repo.ok("git worktree add -q --detach ~/linked && git clone -q . ~/clone && git checkout -q HEAD~");
        for other in ["linked", "clone"] {
            repo.refused(&format!("{setup}; cd ~/{other} && plumb gate"), "golden-moved");
        }
    }
}

#[test]
fn a_project_in_a_subfolder_is_measured_with_the_rest_of_its_commit() {
    let (repo, setup) = (Repo::ungoverned(), format!("{USE_VENV}; {}; cd ml", EDITABLE_INSTALLS[0]));
    repo.write("ml/train.py", TRAIN);
    repo.write("src/net/__init__.py", "BASE = 0.9\n");
    repo.ok(&format!(
        "python3 -m venv --without-pip ~/venv; {setup}; plumb init; plumb golden add fit --producer 'python3 train.py'"
    ));
    repo.commit();
    repo.write("src/net/__init__.py", "BASE = 0.1\n");
    repo.commit();
    let comparison = &repo.json(&format!("{setup}; {COMPARE}"))["comparisons"][0];
    assert!((comparison["mean"].as_f64().unwrap() + 0.8).abs() < 1e-9, "{comparison}");
}

#[test]
fn a_copy_that_was_installed_from_the_working_tree_is_refused() {
    let install = r#"mkdir -p $site/net-1.dist-info && cp -r src/net $site && echo net/__init__.py,, > $site/net-1.dist-info/RECORD
        echo "{\"url\": \"file://$PWD\", \"dir_info\": {}}" > $site/net-1.dist-info/direct_url.json"#;
    let (repo, setup) = python_project(install);
    repo.refused(&format!("{setup}; {COMPARE}"), "producer-failed").says("was installed from");
}

#[test]
fn a_producer_that_reaches_into_the_working_tree_is_refused() {
    for producer in ["cat $PLUMB_ROOT/fit.json", "cd \"$PLUMB_ROOT\" && cat fit.json", "cat ~/repo/fit.json"] {
        let repo = Repo::new();
        repo.score(0.9);
        repo.ok(&format!("plumb golden add fit --producer '{producer}'"));
        repo.commit();
        repo.score(0.1);
        repo.commit();
        repo.refused(COMPARE, "producer-failed").says("of the working tree");
    }
}

#[test]
fn cached_runs_are_dropped_when_the_data_changes() {
    for (data, path) in [("$PLUMB_ROOT/data/score", "data/score"), ("~/data/score", "../data/score")] {
        let repo = Repo::new();
        repo.write(".gitignore", "data\n");
        repo.write(path, "5");
        repo.write("fit.sh", format!(r#"echo "{{\"m\": $(cat {data}).$PLUMB_SEED}}""#));
        repo.ok("plumb golden add fit --producer 'sh fit.sh'");
        repo.commit();
        repo.write("fit.sh", r#"echo "{\"m\": 5.$PLUMB_SEED}""#);
        repo.commit();
        repo.ok(COMPARE).says("identical");
        repo.ok(COMPARE).says("all are cached");
        repo.write(path, "9");
        repo.ok(&format!("{COMPARE} --reuse")).says("identical");
        assert_eq!(repo.json(COMPARE)["comparisons"][0]["mean"].as_f64().map(f64::round), Some(-4.0));
    }
}

#[test]
fn compare_checks_out_filtered_files_and_submodules() {
    let repo = Repo::new();
    repo.ok("git config filter.rot.clean 'tr 0-9 1-90' && git config filter.rot.smudge 'tr 1-90 0-9'");
    repo.write(".gitattributes", "weight filter=rot\n");
    repo.ok("git init -q inner && cd inner && echo 1 > bias && git add -A && git commit -qm One");
    repo.write("weight", "3");
    repo.write("fit.sh", r#"echo "{\"m\": $(cat weight).$(cat inner/bias)}""#);
    repo.ok("git add -A && plumb golden add fit --producer 'sh fit.sh'");
    repo.commit();
    repo.ok("cd inner && echo 2 > bias && git commit -qam Two");
    repo.commit();
    let commits = &repo.json(COMPARE)["commits"];
    assert_eq!([&commits[0]["values"]["m"][0], &commits[1]["values"]["m"][0]], [3.1, 3.2]);
}

#[test]
fn a_release_needs_the_accelerator_tier_on_its_own_content() {
    let repo = Repo::signed("");
    repo.score(0.5);
    repo.write("CHANGELOG.md", "# 0.1.0\n");
    repo.ok("plumb golden add fit --tier gpu --producer 'cat fit.json' && plumb golden freeze 0.1");
    for release in ["0.1.0", "v0.1", "V0.01.0"] {
        repo.refused(&format!("plumb golden freeze {release}"), "release-frozen");
    }
    let check = "plumb release check 0.1.0";
    repo.refused(check, "release-unmeasured").says("has not run");
    repo.ok(&format!("plumb gate --tier gpu && {check}"));
    repo.score(0.1);
    repo.refused(check, "release-unmeasured").says("has not run");
    repo.run("plumb gate --tier gpu").exits(1);
    repo.ok(&repo.refused(check, "release-unmeasured").says("failed").printed("plumb escalation open"));
    repo.grant(1);
    repo.ok(check).says("waived for gpu");
}

#[test]
fn nothing_runs_on_after_the_meter_has_ended() {
    let repo = Repo::new();
    repo.open("1");
    // The job holds the pipe that `cat` reads, so the line ends only once the job has.
    let job = "trap 'touch stopped; exit' TERM; touch started; for _ in $(seq 300); do sleep 0.1; done";
    repo.write("job.sh", job);
    for end in ["sleep 1; kill -9 $PPID; wait", "exit"] {
        let run = format!("sh job.sh & until test -e started; do sleep 0.05; done; {end}");
        repo.ok(&format!("plumb run --wp 1 --gpu-hours 0.1 -- sh -c '{run}' | cat; rm started stopped"));
    }
}

#[test]
fn output_that_cannot_be_written_is_no_pass() {
    let repo = Repo::new();
    for command in ["--json gate", "status", "gate --format sarif"] {
        repo.run(&format!("plumb {command} > /dev/full")).exits(2).says("could not be written");
    }
}

#[test]
fn nested_and_new_metrics_can_be_held() {
    let repo = Repo::new();
    repo.write("out", "{\"val\": {\"map\": 0.5}, \"train\": {\"loss\": 2}}\nSynced 4 files\n");
    repo.ok("plumb golden add fit --producer 'cat out' --metric val");
    repo.ok(&repo.ok("plumb golden update fit --reason More").printed("plumb golden update"));
    assert_eq!(repo.read_json("goldens/fit.json")["values"], serde_json::json!({ "val.map": 0.5, "train.loss": 2.0 }));
}
