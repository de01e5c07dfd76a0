//! Goldens and producers that could not fail, or that did not run.

use crate::fixtures::{GPU_STEP, LIVE};
use crate::repo::Repo;

fn golden(producer: &str, more: &str) -> String {
    format!("{{\n\"producer\": \"{producer}\",\n\"values\": {{\"score\": 0.3}},\n{more}\n}}\n")
}

#[test]
fn a_tolerance_has_to_be_finite_positive_and_of_a_metric() {
    let repo = Repo::new();
    repo.score(0.2);
    for (tolerances, code, cause) in [
        ("\"score\": Infinity", "malformed", "infinite"),
        ("\"score\": 1e999", "malformed", "out of range"),
        ("\"score\": \"inf\"", "malformed", "finite number"),
        ("\"score\": -0.1", "golden-invalid", "negative"),
        ("\"score\": {\"relative\": -1}", "golden-invalid", "negative"),
        ("\"scor\": 0.1", "golden-invalid", "names no metric"),
    ] {
        repo.write(LIVE, golden("cat fit.json", &format!("\"tolerances\": {{{tolerances}}}")));
        repo.red(code).says(cause).says(&format!("{LIVE}:4\n"));
    }
    // Both ends are included, though 0.3 - 0.1 is not 0.2 in binary.
    for (tolerance, status) in [("0.1", 0), ("0.099", 1), ("{\"relative\": 0.34}", 0), ("{\"relative\": 0.33}", 1)] {
        repo.write(LIVE, golden("cat fit.json", &format!("\"tolerances\": {{\"score\": {tolerance}}}")));
        repo.run("plumb gate").exits(status);
    }
}

#[test]
fn a_producer_that_gives_no_number_is_red_with_the_cause() {
    let repo = Repo::new();
    repo.write(LIVE, golden("sh produce.sh", "\"timeout_s\": 600"));
    for (script, code, cause) in [
        (r#"echo '{"score": NaN}'"#, "metric-missing", "NaN"),
        (r#"echo '{"score": null}'"#, "metric-missing", "null"),
        (r#"echo '{"other": 0.3}'"#, "metric-missing", "`score`: it is missing"),
        (r#"echo '{"score": 0.3}'; echo 'out of memory' >&2; exit 3"#, "producer-failed", "out of memory"),
        ("echo 'score is 0.3'", "producer-failed", "no JSON object"),
        ("printf '\\377\\000{'", "producer-failed", "no JSON object"),
        ("echo '[0.3]'", "producer-failed", "no JSON object"),
        (r#"echo '{"score": 0.30000000000000004}'"#, "golden-moved", "exact"),
    ] {
        repo.write("produce.sh", script);
        repo.red(code).says(cause);
    }
    repo.write("produce.sh", "echo 'epoch 1'; printf '{\\r\\n  \"score\": 0.3, \"device\": \"cpu\"\\r\\n}\\r\\n'");
    repo.green();

    repo.write(LIVE, golden("exec sleep 600", "\"timeout_s\": 1"));
    repo.red("producer-failed").says("timed out after 1 s");
}

#[test]
fn goldens_that_the_ledger_lists_have_to_be_found() {
    let repo = Repo::frozen();
    repo.ok("rm -r goldens");
    repo.refused("plumb golden check", "seal-broken");
    repo.red_at_every_stage("seal-broken");
    repo.append("plumb.toml", "\n[paths]\ngoldens = \"baselines\"\n");
    repo.red("seal-broken").says("the file is missing");

    repo.ok("git mv goldens baselines");
    repo.commit();
    assert_eq!(repo.outcome("plumb gate", "golden frozen/0.7/fit"), "passed");
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_shared_producer_runs_once_and_the_gate_goes_on_after_a_failure() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"a\"\nrun = \"false\"\n[[step]]\nname = \"b\"\nrun = \"true\"\n");
    repo.score(0.5);
    repo.ok("plumb golden add fit --producer 'echo >> ~/runs; cat fit.json' && plumb golden freeze 0.7 && rm ~/runs");
    repo.commit();
    let checks = repo.json("plumb gate")["checks"].take();
    let last: Vec<_> = checks.as_array().unwrap().iter().rev().take(4).map(|check| &check["outcome"]).collect();
    assert_eq!(last, ["passed", "passed", "passed", "failed"]);
    assert_eq!(repo.read("../runs"), "\n");
    assert_eq!(repo.ok("git status --short").stdout, "");
}

#[test]
fn accelerator_checks_that_do_not_run_are_skipped_and_never_passed() {
    let repo = Repo::new();
    repo.refused("plumb gate --tier gpu", "tier-skipped");
    repo.append("plumb.toml", GPU_STEP);
    repo.ok("plumb golden add fit --tier gpu --no-measure --floor score=0.9 --producer 'cat ~/gpu || exit 77'");
    repo.open("1 --tag gpu");
    for gate in ["plumb gate", "plumb gate --tier gpu"] {
        assert_eq!([repo.outcome(gate, "step kernels"), repo.outcome(gate, "golden gpu/fit")], ["skipped"; 2]);
    }
    repo.refused("plumb gate --tier gpu", "tier-skipped");
    repo.ok("plumb wp close 1").says("unverified");

    repo.write("../gpu", r#"{"score": 0.95}"#);
    assert_eq!(repo.outcome("plumb gate --tier gpu", "golden gpu/fit"), "passed");
    repo.ok("plumb wp close 1").says("done");
}

#[test]
fn a_step_whose_tests_all_skip_themselves_is_skipped() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"cuda\"\ntier = \"gpu\"\nrun = 'cp report $PLUMB_JUNIT'\n");
    repo.write("report", "<testsuite><testcase name='replay'><skipped/></testcase></testsuite>");
    assert_eq!(repo.outcome("plumb gate --tier gpu", "step cuda"), "skipped");
    repo.edit("report", "<skipped/>", "");
    assert_eq!(repo.outcome("plumb gate --tier gpu", "step cuda"), "passed");
}
