//! The accelerator tier on a box that has the files and no `.git`.

use crate::repo::Repo;

const ON_BOX: &str = "cd ~/box && plumb gate --tier gpu";
const IMPORT: &str = "plumb receipt import ~/box/plumb-receipt.json";

/// WP-001 owes the accelerator tier, and the box holds its files, a prebuilt binary and a GPU that scores `score`.
fn shipped(score: f64) -> Repo {
    let repo = Repo::with_policy("\n[[step]]\nname = \"kernels\"\ntier = \"gpu\"\nrun = \"sh prebuilt\"\n");
    repo.ok("plumb golden add fit --tier gpu --producer 'cat gpu || exit 77' --no-measure --expect score=0.5");
    repo.open("1 --tag gpu --test kernels --test gpu/fit");
    repo.land("1");
    repo.ok("plumb receipt manifest && cp -r . ~/box && rm -rf ~/box/.git ~/box/ledgers && echo true > ~/box/prebuilt");
    repo.write("../box/gpu", format!(r#"{{"score": {score}}}"#));
    repo
}

#[test]
fn a_receipt_is_carried_back_and_pays_the_debt() {
    let repo = shipped(0.5);
    assert_eq!(repo.outcome(ON_BOX, "ledgers and commits"), "skipped");
    repo.ok(&format!("{IMPORT} && plumb wp close 1")).says("is done");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_receipt_holds_only_for_the_files_of_its_manifest() {
    let repo = shipped(0.5);
    repo.write("../box/code.txt", "patched");
    repo.refused(ON_BOX, "manifest-mismatch").says("code.txt");
    repo.ok(&format!("cp code.txt ~/box && {ON_BOX}"));
    repo.write("code.txt", "changed meanwhile");
    repo.refused(IMPORT, "receipt");
}

#[test]
fn a_red_receipt_is_escalated_and_resealed_from_its_measurements() {
    let repo = shipped(0.6);
    repo.refused(ON_BOX, "sealed-moved");
    let receipt = repo.read("../box/plumb-receipt.json");
    repo.write("../box/plumb-receipt.json", receipt.replace("failed", "passed"));
    repo.run(IMPORT).exits(2).says("its own results do not");
    repo.write("../box/plumb-receipt.json", receipt);

    let command = repo.refused(IMPORT, "sealed-moved").printed("plumb escalation open");
    repo.refused("plumb wp close 1", "receipt");
    repo.ok(&format!("{command} && plumb escalation resolve 1 --option 1 --by lead"));
    repo.refused("plumb reseal --escalation 1", "producer-failed");
    repo.ok("plumb reseal --escalation 1 --from-receipt");
    assert_eq!(repo.read_json("goldens/gpu/fit.json")["values"]["score"], 0.6);
}
