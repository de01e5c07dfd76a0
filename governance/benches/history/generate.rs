//! A history that keeps every rule, with real receipts, signatures and seals.
//!
//! The records are written from their formats, since running a command for each would take an hour.

use super::import::Import;
use super::sh;
use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::Path;

const DATE: &str = "2026-01-31";
const GOLDEN: &str = "frozen/0.1/fit";
/// What receipts vouch for, in git's order.
const CONTENT: [&str; 6] = ["GUIDE.md", "goldens", "metrics.json", "plumb.toml", "src", "tests"];

/// Five commits for each work package, and a signed escalation for every fourth. One escalation in five is a reseal.
pub fn repository(root: &Path, work_packages: usize) -> Result<()> {
    std::fs::create_dir(root)?;
    let key = sh(root, "ssh-keygen -q -t ed25519 -N '' -f ../lead && cat ../lead.pub")?;
    let mut history = History { git: Import::start(root)?, root, first_commit: String::new(), seal: Value::Null };
    history.adopt(key.trim())?;
    (1..=work_packages).try_for_each(|number| history.work_package(number))?;
    history.git.finish()?;
    // Packed as a forge would serve it.
    sh(root, "git repack -adfq && git reset -q --hard").map(drop)
}

struct History<'a> {
    git: Import,
    root: &'a Path,
    first_commit: String,
    /// The last one in the ledger.
    seal: Value,
}

impl History<'_> {
    fn adopt(&mut self, key: &str) -> Result<()> {
        let deny = "[[deny]]\nurl = 'github.com/acme'\npackage = 'acme-net'\n";
        self.git.write("plumb.toml", &format!("[[principal]]\nname = 'lead'\nkey = '{key}'\n{deny}"));
        self.git
            .write("GUIDE.md", &(1..=8).map(|number| format!("## {number}. Rules\n\nText.\n\n")).collect::<String>());
        self.git.write("ledgers/PROVENANCE.md", "| ID | Reference |\n|---|---|\n| R1 | The paper |\n");
        self.git.write("ledgers/ASSUMPTIONS.md", "| ID | Gap | Choice | Source |\n|---|---|---|---|\n");
        self.seal_at(0.0, json!({ "escalation": null, "approver": null, "signed": null }))?;
        self.git.commit("Adopt the rules")?;
        self.first_commit = self.git.head_id()?;
        Ok(())
    }

    fn work_package(&mut self, number: usize) -> Result<()> {
        let (path, assumption) = (format!("work_packages/wp-{number:03}.md"), number.div_ceil(10));
        let message =
            format!("feat: work\n\nWP: {number}\nProvenance: R1\nAssumptions: A{assumption}\nGate: test_{number}");
        let body = "## Scope\n\nFollow [the guide](../GUIDE.md).\n\n## Definition of done\n\nIts test passes.\n";
        let mut front = json!({
            "title": format!("Work {number}"),
            "status": "open",
            "dependencies": Vec::from_iter((number > 1).then(|| number - 1)),
            "tests": [format!("test_{number}")],
            "cites": ["R1", format!("A{assumption}")],
        });
        if number % 10 == 1 {
            self.git.append("ledgers/ASSUMPTIONS.md", &format!("| A{assumption} | The gain | {number} | R1 |\n"));
        }
        self.git.write(&path, &document(&front, body)?);
        self.git.append(&format!("tests/test_{}.py", number / 20), &format!("def test_{number}():\n    pass\n"));
        self.git.commit(&message)?;

        self.edit_code(number);
        self.git.commit(&message)?;
        if number.is_multiple_of(4) {
            self.escalation(number, &message)?;
        } else if number % 4 == 2 {
            self.edit_code(number);
            self.git.commit_and_merge(&message)?;
        } else {
            for _ in 0..2 {
                self.edit_code(number);
                self.git.commit(&message)?;
            }
        }

        let content = CONTENT.iter().map(|name| self.git.tree_entry(name)).collect::<Result<Vec<_>>>()?.concat();
        front["status"] = json!("done");
        front["receipt"] =
            json!([{ "tier": "default", "content": digest(content), "date": DATE, "tests": front["tests"] }]);
        self.git.write(&path, &document(&front, body)?);
        self.git.commit(&message)
    }

    fn edit_code(&mut self, number: usize) {
        let lines = (0..20).map(|line| format!("value_{number}_{line} = numpy.linalg.norm(self.boxes[{line}])\n"));
        self.git.append(&format!("src/module_{}.py", number / 5), &lines.collect::<String>());
    }

    /// Two commits: the entry, and its resolution with the reseal if it asks for one.
    fn escalation(&mut self, wp: usize, message: &str) -> Result<()> {
        let (id, score) = (format!("E-{:03}", wp / 4), (wp / 20) as f64);
        let (path, reseals) = (format!("ledgers/escalations/{id}.md"), wp.is_multiple_of(20));
        let change = json!({
            "name": GOLDEN,
            "old_digest": self.seal["to"],
            "new_digest": digest(golden(score)),
            "previous_seal": digest(self.seal.to_string()),
            "old": self.seal["new"],
            "new": { "score": score },
        });
        let (trigger, request, granted) = match reseals {
            true => (
                "4",
                json!({ "golden": [change] }),
                format!("Granted: reseal {GOLDEN} (score {} -> {score}).", score - 1.0),
            ),
            false => ("other", json!({}), String::new()),
        };
        let wp = format!("WP-{wp:03}");
        let mut front = json!({ "title": "A question", "date": DATE, "wp": wp, "trigger": trigger, "status": "pending", "request": request });
        let body =
            "## Symptom\n\nSee GUIDE.md sec. 6.\n\n## Decision requested\n\n1. Agree.\n2. Refuse.\n\n## Resolution\n\n";
        self.git.write(&path, &document(&front, &format!("{body}Pending.\n"))?);
        self.git.commit(message)?;

        let mut resolution = json!({ "option": 1, "by": "lead", "date": DATE, "note": null, "repository": self.first_commit, "signature": null });
        let statement = json!({
            "format": 1, "entry": id, "title": front["title"], "wp": wp, "trigger": trigger, "request": request,
            "symptom": (!reseals).then_some("See GUIDE.md sec. 6."),
            "options": "1. Agree. 2. Refuse.", "resolution": resolution,
        });
        std::fs::write(self.root.join("../statement"), statement.to_string())?;
        let signature = sh(self.root, "ssh-keygen -q -Y sign -n plumb-resolution -f ../lead < ../statement")?;
        resolution["signature"] = json!(signature.lines().filter(|line| !line.starts_with('-')).collect::<String>());
        (front["status"], front["resolution"]) = (json!("resolved"), without_nulls(resolution));
        self.git.write(&path, &document(&front, &format!("{body}Option 1, by lead on {DATE} (signed). {granted}\n"))?);
        if reseals {
            self.seal_at(
                score,
                json!({ "escalation": id, "approver": "lead", "signed": true, "old": self.seal["new"] }),
            )?;
        }
        self.git.commit(message)
    }

    fn seal_at(&mut self, score: f64, approval: Value) -> Result<()> {
        let own = json!({ "golden": GOLDEN, "date": DATE, "from": self.seal["to"], "to": digest(golden(score)) });
        let parts = [own, approval, json!({ "new": { "score": score } })];
        self.seal = parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
        self.git
            .append("ledgers/seals.toml", &toml::to_string(&json!({ "seal": [without_nulls(self.seal.clone())] }))?);
        self.git.write(&format!("goldens/{GOLDEN}.json"), &golden(score));
        self.git.write("metrics.json", &json!({ "score": score }).to_string());
        Ok(())
    }
}

fn golden(score: f64) -> String {
    format!("{:#}\n", json!({ "producer": "cat metrics.json", "values": { "score": score } }))
}

fn document(front: &Value, body: &str) -> Result<String> {
    Ok(format!("+++\n{}+++\n\n{body}", toml::to_string(front)?))
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
