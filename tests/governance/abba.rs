//! Speed claims.

use crate::fixtures::WP;
use crate::repo::Repo;
use serde_json::json;

const ARMS: &str = "-- sh arm.sh A -- sh arm.sh B";

/// Each arm logs itself, writes `weights`, and prints the next of its own times.
fn with_arms(repo: Repo) -> Repo {
    let script = r#"printf $1 >> ~/order; run=$(grep -o $1 ~/order | wc -l); echo same > ~/weights
echo "{\"ms\": $(cut -d' ' -f$run $1), \"peak_mib\": 10$run, \"digest\": \"f00d\", \"arm\": \"$1\"}""#;
    repo.write("arm.sh", script);
    repo.write("A", "100 110 90 105 120");
    repo.write("B", "40 50 35 45 44");
    repo
}

#[test]
fn pairs_alternate_and_the_ratio_has_the_interval_that_scipy_gives() {
    let repo = with_arms(Repo::folder());
    let report = repo.json(&format!("plumb abba --json --metric ms --output ~/weights --same digest {ARMS} #"));
    assert_eq!(repo.read("../order"), "ABBAABBAAB");
    assert_eq!(
        [&report["a"]["median"], &report["a"]["min"], &report["a"]["max"], &report["b"]["median"]],
        [105.0, 90.0, 120.0, 44.0]
    );
    assert_eq!(report["b"]["peak_memory"], json!({ "peak_mib": 105.0 }));
    assert!(report["outputs"].as_object().unwrap().values().eq(["match", "match"]));
    // np.exp(scipy.stats.ttest_rel(np.log(b), np.log(a)).confidence_interval())
    let ends = [0, 1].map(|end| format!("{:.6}", report["ratio"]["interval_95"][end].as_f64().unwrap()));
    assert_eq!(ends, ["0.366377", "0.451206"]);
}

#[test]
fn wall_time_is_that_of_the_command_and_warm_up_runs_are_not_counted() {
    let repo = Repo::folder();
    let report = repo.json("plumb abba --json --pairs 2 --warmup 1 -- 'echo >> ~/runs; sleep 0.1' -- true #");
    assert!(report["a"]["min"].as_f64().unwrap() >= 0.1);
    assert_eq!((repo.read("../runs").len(), report["record"]["runs"].as_array().unwrap().len()), (3, 4));
}

#[test]
fn outputs_that_differ_or_were_left_by_the_other_command_do_not_match() {
    let repo = with_arms(Repo::folder());
    repo.refused(&format!("plumb abba --same arm --same ms {ARMS}"), "outputs-differ")
        .says("arm differs between A and B")
        .says("ms differs even between runs of one command");
    repo.refused("plumb abba --outputs a b -- 'echo 1 > a' -- 'echo 2 > b'", "outputs-differ").says("a and b differs");
    repo.refused("plumb abba --output a -- 'echo 1 > a' -- true", "run-failed").says("command B did not write a");
}

#[test]
fn a_record_from_a_machine_without_git_is_attached_and_fills_no_other_section() {
    let repo = with_arms(Repo::new());
    repo.ok("plumb wp open 1 --scope 'Replay.'");
    repo.commit();
    repo.ok(&format!("mkdir ~/box && cp * ~/box || true; cd ~/box; plumb abba --metric ms --probe 'device=echo H100' --record ../r.json {ARMS}"));
    repo.ok("plumb abba --from ~/r.json --wp 1").says("B is lower, by a factor of 2.");
    repo.ok("plumb abba --pairs 2 --wp 1 -- echo '<b>|' -- true");
    let (text, head) = (repo.read(WP), repo.ok("git rev-parse --short=10 HEAD").stdout);
    for part in ["device H100", "outside a repository", head.trim(), "| 2 | B | 110 | 50 |", r"| A | echo '\<b>\|' |"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert_eq!(text.matches("## Speed records").count(), 1);
    repo.refused("plumb gate && plumb wp close 1", "wp-unfilled");

    repo.edit("../r.json", "\"arm\": \"b\"", "\"arm\": \"a\"");
    repo.run("plumb abba --from ~/r.json").exits(2).says("in the order a, b, b, a");
}

#[test]
fn a_failed_run_or_a_wrong_call_gives_no_ratio() {
    let repo = with_arms(Repo::folder());
    repo.write("B", "40 NaN");
    repo.refused(&format!("plumb abba --metric ms {ARMS}"), "run-failed")
        .says("in pair 2 of 5, command B printed \"NaN\"");
    repo.refused("plumb abba -- true -- false", "run-failed").says("in pair 1 of 5, command B failed");
    repo.refused("plumb abba --timeout 1 -- sleep 600 -- true", "run-failed").says("timed out");
    repo.run("plumb abba --pairs 1 -- true -- true").exits(2).says("at least 2 pairs");
    for commands in ["true", "true --", "cargo run -- a -- true"] {
        repo.run(&format!("plumb abba -- {commands}")).exits(2).says("give two commands");
    }
}
