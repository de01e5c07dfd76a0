//! The manual says what the program does.

use crate::repo::{Repo, workspace};
use std::fs;

fn page(name: &str) -> String {
    fs::read_to_string(workspace("docs/governance").join(name)).unwrap()
}

/// The language and text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// An `sh` block has to pass, unless its last line says `# exits with 1`. A `text` block quotes the output before it.
fn followed(name: &str) -> Repo {
    let (repo, page) = (Repo::folder(), page(name));
    let mut last = None;
    for (language, text) in blocks(&page) {
        if language == "sh" {
            last = Some(repo.run(text).exits(text.ends_with("# exits with 1\n").into()));
        } else if language == "text" {
            last = last.map(|run| text.lines().map(str::trim).fold(run, |run, line| run.says(line)));
        }
    }
    repo
}

#[test]
fn the_page_on_noise_runs_as_written() {
    followed("noise.md").ok("plumb golden check").says("passed");
}

#[test]
fn the_guide_runs_as_written() {
    let repo = followed("guide.md");
    assert_eq!(repo.json("plumb escalation show 1")["signed"], true);
    assert_eq!(repo.read_json("goldens/frozen/0.1/overlap.json")["values"]["iou"], 0.25);
    repo.green_in_a_fresh_clone();
}

/// The block after a comment `example: PATH` is that file.
#[test]
fn the_examples_of_records_are_green_together() {
    let (repo, records) = (Repo::ungoverned(), page("records.md"));
    let examples: Vec<_> = records.split("<!-- example: ").skip(1).collect();
    assert!(examples.len() >= 6);
    for example in examples {
        repo.write(example.split(' ').next().unwrap(), blocks(example)[0].1);
    }
    repo.write("GUIDE.md", crate::fixtures::GUIDE);
    repo.write("measure.sh", r#"echo '{"map": 0.557, "loss": 1.3, "objects": 412, "recall": 0.95}'"#);
    repo.ok("plumb golden check").says("recall");
    assert_eq!(repo.json("plumb status")["errors"], 0);
    assert_eq!(repo.status_of("154b"), "blocked");
}

#[test]
fn the_page_of_commands_has_every_command_and_flag() {
    let (repo, page) = (Repo::folder(), page("commands.md"));
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = repo.ok(&format!("plumb {command} --help")).stdout;
        let rows = |title: &str| help.split(title).nth(1).unwrap_or("").lines().take_while(|row| !row.is_empty());
        let inner: Vec<_> = rows("Commands:\n").filter_map(|row| row.split_whitespace().next()).collect();
        commands.extend(inner.iter().filter(|name| **name != "help").map(|name| format!("{command}{name} ")));
        if inner.is_empty() {
            assert!(page.contains(&format!("`{}", command.trim())), "{command}");
            let flags = rows("Options:\n").filter_map(|row| row.split_whitespace().next());
            for flag in flags.filter(|flag| flag.starts_with("--")) {
                assert!(page.contains(flag), "{command}{flag}");
            }
        }
    }
}
