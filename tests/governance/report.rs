//! The HTML report.

use crate::fixtures::{ENTRY, KEYPOINTS};
use crate::repo::Repo;
use std::collections::BTreeSet;

const HOSTILE: &str = r#"</title></svg><script>alert(1)</script>"><img src=x onerror=alert(1)> & [x](javascript:1)"#;

fn page(repo: &Repo) -> String {
    repo.ok("plumb report");
    repo.read("plumb-report.html")
}

/// Whatever stands between `start` and the next `end`, each time.
fn between<'a>(page: &'a str, start: &str, end: &[char]) -> BTreeSet<&'a str> {
    page.split(start).skip(1).filter_map(|rest| rest.split(end).next()).collect()
}

#[track_caller]
fn assert_shows(page: &str, texts: &[&str]) {
    let words: String = page.split('<').filter_map(|tag| Some(tag.split_once('>')?.1)).collect();
    texts.iter().for_each(|text| assert!(words.contains(text), "`{text}` is not in:\n{words}"));
}

#[test]
fn it_shows_what_waits_a_goldens_way_to_a_band_and_the_sources_behind_it() {
    let repo = Repo::new().with_principal();
    repo.ok("plumb source add 'The pose paper' && plumb assume add 'The sigmas' --choice Equal --source R1");
    repo.scores("scores", &KEYPOINTS[2]);
    repo.ok("plumb golden add fit --tier gpu --producer 'sh seeded.sh scores' --tolerance score=0.05 --floor score=0.3 --cite A1");
    repo.commit();
    repo.scores("scores", &KEYPOINTS[0]);
    repo.ok("plumb escalation open --trigger 4 --tier gpu --seeds 3");
    repo.ok("plumb escalation resolve 1 --option 4 --by lead --key ~/lead && plumb reseal --escalation 1");
    repo.commit();
    repo.open("1");
    repo.ok("plumb wp new Second --dep 1 && plumb wp new Third --dep 2 && plumb wp new Publish --tag principal");
    repo.ok("plumb escalation open --trigger other --wp 1 --title Newer && plumb escalation open --trigger other --title Older");
    let today = repo.ok("date -u +%F").stdout;
    repo.edit("ledgers/escalations/E-003.md", today.trim(), "2020-01-01");
    let age = &repo.json("plumb escalation show 3")["age_days"];

    let page = page(&repo);
    assert_shows(
        &page,
        &[
            &format!("{age} daysE-003 Older"),
            "E-002 Newer · blocks WP-001 and 2 behind it",
            "WP-004 Publish · only the principal may open it",
            "1 blocked3 planned",
            "sealed · 2 versions · 1 reseal",
            "0.4919, from 0.4419 to 0.5419",
            "0.5738, from 0.360391 to 0.787209 (band of 3 seeds)",
            "E-001, approved by lead (signed)",
            "A1 The sigmas: EqualR1 The pose paper",
        ],
    );
    assert!(page.find("Older") < page.find("Newer"));
    assert_eq!(page.matches("<circle").count(), 3);
    let (targets, anchors) = (between(&page, "href=\"#", &['"']), between(&page, " id=\"", &['"']));
    assert_eq!(targets.difference(&anchors).collect::<Vec<_>>(), [&""; 0]);
    assert_eq!(page.matches("href=").count(), page.matches("href=\"#").count());
}

#[test]
fn hostile_text_adds_no_element_and_no_attribute() {
    let tags = |text: &str| {
        let repo = Repo::new();
        repo.write("../text", text);
        repo.write("fit.json", serde_json::json!({ text: 1 }).to_string());
        repo.ok(r#"t=$(cat ~/text)
            plumb source add "$t" && plumb wp open 1 --title "$t" --cite R1
            plumb escalation open --trigger other --wp 1 --title "$t" --symptom "$t" --option "$t"
            plumb golden add fit --producer "cat fit.json # $t" --cite R1
            plumb golden update fit --reason "$t" --tolerance "$t=1""#);
        repo.write(&format!("goldens/{}.json", text.replace('/', "")), repo.read("goldens/fit.json"));
        repo.commit_as(text);
        let page = page(&repo);
        let shapes = page.split('<').filter_map(|tag| Some(tag.split_once('>')?.0));
        let mut shapes: Vec<String> = shapes.map(|tag| tag.split('"').step_by(2).collect()).collect();
        shapes.sort();
        (shapes, page)
    };
    let ((plain, _), (hostile, page)) = (tags("harmless"), tags(&format!("{HOSTILE}\u{202e}")));
    assert!(!page.contains('\u{202e}'));
    assert_eq!(hostile, plain);
    assert!(page.contains("&lt;/title&gt;&lt;/svg&gt;&lt;script&gt;alert(1)&lt;/script&gt;&quot;&gt;&lt;img src=x"));
}

#[test]
fn it_is_written_for_an_empty_or_a_broken_repository_and_voids_no_receipt() {
    let repo = Repo::folder();
    repo.ok("git init -q && plumb init && plumb report --out ~/out/page.html");
    assert_shows(&repo.read("../out/page.html"), &["Nothing.", "There is no work package.", "There is no golden."]);

    let repo = Repo::escalated();
    repo.ok("plumb escalation resolve 1 --option 2 --by lead --key ~/lead && plumb reseal --escalation 1");
    repo.open("1");
    repo.ok("plumb gate && plumb report && plumb wp close 1");
    assert_shows(&page(&repo), &["frozen/0.7/fit removed · 2 versions", "RemovedE-001"]);
    repo.write(ENTRY, "broken");
    repo.write("work_packages/wp-002.md", "+++\ntitle = 'Loop'\nstatus = 'planned'\ndependencies = [2, 77]\n+++\n");
    assert_shows(&page(&repo), &["error[malformed]", "error[wp-cycle]", "WP-002: Loop"]);
}
