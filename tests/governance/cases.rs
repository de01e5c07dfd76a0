//! Six things that happened in a real project.

use crate::fixtures::{FROZEN, GUIDE, LIVE, SEALS, escalate};
use crate::repo::Repo;
use serde_json::{Map, Value, json};

/// Name, sealed value, value after the change of geometry, and tolerance. Five pass their tolerance and two do not.
const MOVES: [(&str, f64, f64, f64); 7] = [
    ("mean_iou", 0.5565, 0.5542, 0.002),
    ("mean_area", 121.3428, 121.9856, 0.05),
    ("mean_width", 14.25, 14.5, 0.05),
    ("mean_height", 9.5, 9.25, 0.05),
    ("kept", 412.0, 409.0, 0.0),
    ("recall", 0.5011, 0.5024, 0.002),
    ("mean_angle", 0.31, 0.311, 0.002),
];

fn metrics(moved: bool) -> Map<String, Value> {
    let moves = MOVES.map(|(name, old, new, _)| (name.to_owned(), json!(if moved { new } else { old })));
    moves.into_iter().chain((1..=8).map(|n| (format!("steady_{n}"), json!(f64::from(n) / 8.0)))).collect()
}

fn before_the_change() -> Repo {
    let repo = Repo::new().with_principal();
    repo.write("GUIDE.md", GUIDE);
    repo.write("fit.json", json!(metrics(false)).to_string());
    let tolerances = MOVES.map(|(name, .., tolerance)| format!(" --tolerance {name}={tolerance}")).concat();
    repo.ok(&format!("plumb golden add fit --producer 'cat fit.json'{tolerances} && plumb golden freeze 0.7"));
    repo.open("1");
    repo.commit();
    repo.write("fit.json", json!(metrics(true)).to_string());
    repo
}

fn after_the_second_move() -> Repo {
    let repo = before_the_change();
    escalate(&repo);
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");
    for commit in 0..=8 {
        repo.write("code.txt", commit.to_string());
        repo.commit();
    }
    repo.edit("fit.json", "0.5024", "0.4994");
    repo
}

#[test]
fn seven_of_fifteen_metrics_move_and_only_those_are_resealed() {
    let repo = before_the_change();
    let sealed = repo.read_json(FROZEN);
    let gate = repo.red("sealed-moved").says("mean_iou: 0.5565 -> 0.5542, tolerance 0.002");
    let gate = gate.says("mean_area: 121.3428 -> 121.9856, tolerance 0.05");
    repo.ok(&gate.printed("plumb escalation open"));

    let entry = repo.json("plumb escalation show 1");
    let seven: Map<_, _> = MOVES.iter().map(|(name, _, new, _)| (name.to_string(), json!(new))).collect();
    assert_eq!(entry["wp"], "WP-001");
    assert_eq!(entry["request"]["golden"].as_array().unwrap().len(), 2);
    assert!(entry["request"]["golden"].as_array().unwrap().iter().all(|change| change["new"] == json!(seven)));

    repo.refused("plumb reseal --escalation 1", "reseal-refused").says("is pending");
    assert_eq!(repo.read_json(FROZEN), sealed);
    repo.grant(1);
    repo.red("sealed-moved");
    repo.ok("plumb reseal --escalation E-001");

    let mut expected = sealed;
    expected["values"] = json!(metrics(true));
    assert_eq!(repo.read_json(FROZEN), expected);
    assert_eq!(repo.read_json(LIVE)["values"], expected["values"]);
    for line in ["escalation = \"E-001\"", "approver = \"lead\"", "signed = true"] {
        assert!(repo.read(SEALS).contains(line));
    }
    repo.land("1");
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_resolution_is_spent_and_the_next_entry_shows_a_second_override() {
    let repo = after_the_second_move();
    repo.refused("plumb reseal --escalation 1", "reseal-refused").says("spent");
    escalate(&repo);
    repo.ok("plumb escalation show 2").says("second override, after E-001").says("recall: 0.5024 -> 0.4994");
    repo.grant(2);
    repo.ok("plumb reseal --escalation 2");
    assert_eq!(repo.read_json(FROZEN)["values"]["recall"], 0.4994);
    repo.green();
}

#[test]
fn a_section_that_never_existed_is_red_at_its_line_until_amended() {
    let (repo, path) = (after_the_second_move(), "ledgers/escalations/E-002.md");
    escalate(&repo);
    repo.edit(path, "<!-- What was read. -->", "- GUIDE.md sec. 6.5 allows an override.");
    repo.grant(2);
    repo.ok("plumb reseal --escalation 2");
    repo.commit();
    repo.red("citation").says(&repo.place_of(path, "sec. 6.5")).says("are 1, 2, 3, 4, 5, 6, 7, 8");

    repo.edit(path, "sec. 6.5", "sec. 6");
    repo.red("ledger-rewritten");
    repo.discard();
    repo.ok("plumb escalation amend 2 --note 'The weather was fine.'");
    repo.red("citation");
    repo.ok("plumb escalation amend 2 --note 'The passage meant is GUIDE.md sec. 6.'");
    repo.commit();
    repo.green_in_a_fresh_clone();
    assert!(repo.read(path).contains("GUIDE.md sec. 6.5 allows an override."));
}

#[test]
fn a_git_dependency_that_becomes_a_runtime_one_stops_the_release() {
    let cargo = |table: &str, name: &str| format!("[{table}.{name}]\ngit = \"https://example.org/{name}\"\n");
    let python = |name: &str| format!("\"{name} @ git+https://example.org/{name}@4f2a\", ");
    let crate_head = "[package]\nname = \"net\"\nversion = \"0.7.0\"\n";
    let project_head = "[project]\nname = \"net\"\nversion = \"0.7.0\"\n";
    for (manifest, [development, runtime, two_at_runtime]) in [
        (
            "Cargo.toml",
            [
                format!("{crate_head}{}", cargo("dev-dependencies", "scenes")),
                format!("{crate_head}{}", cargo("dependencies", "scenes")),
                format!("{crate_head}{}{}", cargo("dependencies", "scenes"), cargo("dependencies", "plots")),
            ],
        ),
        (
            "pyproject.toml",
            [
                format!("{project_head}[dependency-groups]\ndev = [{}]\n", python("scenes")),
                format!("{project_head}dependencies = [{}]\n", python("scenes")),
                format!("{project_head}dependencies = [{}{}]\n", python("scenes"), python("plots")),
            ],
        ),
    ] {
        let repo = Repo::frozen();
        repo.write("CHANGELOG.md", "# Changelog\n\n## [0.7.1]\n\n## [0.7.0] - 2026-01-31\n");
        repo.write(manifest, development);
        repo.ok("plumb release check 0.7.0");

        repo.write(manifest, &runtime);
        let check = repo.refused("plumb release check 0.7.0", "release-dependency");
        repo.ok(&check.says(&repo.place_of(manifest, "scenes")).printed("plumb escalation open"));
        repo.refused("plumb release check 0.7.0", "release-dependency");
        repo.grant(1);
        repo.ok("plumb release check 0.7.0").says("waived for scenes");

        repo.write(manifest, two_at_runtime);
        repo.refused("plumb release check 0.7.0", "release-dependency").says("plots").never_says("dependency scenes");
        repo.write(manifest, runtime.replace("0.7.0", "0.7.1"));
        repo.refused("plumb release check 0.7.1", "release-dependency").says("dependency scenes");
    }
}

#[test]
fn an_entry_stays_pending_while_a_later_one_reseals_the_same_file() {
    let repo = Repo::new().with_principal();
    repo.score(0.574728);
    repo.ok("plumb golden add pose --tier gpu --producer 'cat fit.json' --tolerance score=0.05");
    repo.open("1 --tag gpu");
    repo.score(0.691134);
    let gate = repo.refused("plumb gate --tier gpu", "sealed-moved").says("0.574728 -> 0.691134, tolerance 0.05");
    repo.ok(&gate.printed("plumb escalation open"));
    let date = repo.json("plumb escalation show 1")["date"].as_str().unwrap().to_owned();
    let year: i32 = date[..4].parse().unwrap();
    // Four years hold one leap day, wherever they start.
    repo.edit(crate::fixtures::ENTRY, &date, &format!("{}{}", year - 4, &date[4..]));
    repo.commit();

    repo.open("2");
    repo.score(0.5315);
    repo.ok("plumb escalation open --trigger 4 --wp 2 --golden gpu/pose").says("Opened E-002");
    repo.grant(2);
    repo.ok("plumb reseal --escalation 2 && plumb gate --tier gpu");
    repo.land("2");

    assert_eq!(repo.status_of("1"), "blocked");
    repo.ok("plumb status").says("blocked by E-001").says("pending for 146");
    repo.refused("plumb wp close 1", "wp-blocked");
    repo.open("3 --dep 1 --reason 'It does not need the score.'");
    repo.refused("plumb gate && plumb wp close 3", "wp-dependency").says("WP-001 (blocked)");
    repo.refused("plumb escalation resolve 1 --option 1 --by lead --key ~/lead", "reseal-refused").says("has changed");

    repo.ok("plumb escalation withdraw 1 --reason 'E-002 resealed the file.' && plumb wp close 1 && plumb wp close 3");
}

#[test]
fn a_floor_raises_the_lower_edge_of_a_reseal_and_leaves_the_upper() {
    let repo = Repo::new().with_principal();
    repo.score(0.9783);
    repo.ok("plumb golden add obb --tier gpu --producer 'cat fit.json' --tolerance score=0.05 --floor score=0.9");
    repo.commit();
    repo.score(0.908802);
    repo.ok(&repo.refused("plumb gate --tier gpu", "sealed-moved").printed("plumb escalation open"));
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");

    let reading = &repo.json("plumb golden check obb")["goldens"][0]["metrics"][0];
    assert_eq!((&reading["lower"], &reading["upper"]), (&json!(0.9), &json!(0.958802)));
    for (score, status) in [(0.899999, 1), (0.9, 0), (0.958802, 0), (0.958803, 1)] {
        repo.score(score);
        repo.run("plumb gate --tier gpu").exits(status);
    }

    repo.score(0.85);
    repo.ok("plumb escalation open --trigger 4 --tier gpu");
    repo.refused("plumb escalation resolve 2 --option 1 --by lead --key ~/lead", "reseal-refused").says("its floor");
}
