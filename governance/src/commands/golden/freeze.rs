//! `golden freeze`.

use super::{ESCALATE, refused, require_plain, write};
use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::band::FIRST_SEED;
use crate::records::golden::{Golden, canonical_release, release_of};
use crate::records::policy::DEFAULT_TIER;
use crate::text::count;
use anyhow::Result;
use plumbline_findings::Finding;

pub fn run(project: &Project, release: &str) -> Result<Report> {
    require_plain(release)?;
    let records = &project.records;
    let folder = format!("{}/frozen/{release}", records.policy.paths.goldens);
    let is_this = |frozen: &str| canonical_release(frozen) == canonical_release(release);
    if project.files().has(&folder)
        || records.seals.entries.iter().any(|seal| release_of(&seal.golden).is_some_and(is_this))
    {
        return Err(refusal(
            Finding::error(Code::ReleaseFrozen, format!("release {release} is frozen already"), ESCALATE)
                .in_file(folder),
        ));
    }
    project.require_sound(|code| {
        code.is_seal_fault()
            || matches!(code, Code::GoldenInvalid | Code::GoldenUnexplained | Code::Malformed | Code::LedgerRewritten)
    })?;
    let (mut producers, mut frozen) = (Producers::new(&project.root, records), Vec::new());
    for golden in records.all_goldens().filter(|golden| golden.spec.freezable && release_of(&golden.name).is_none()) {
        // An accelerator golden is sealed already, and is copied as it stands.
        if golden.tier() == DEFAULT_TIER {
            producers.require(&golden.spec, &[FIRST_SEED])?;
            refuse_if(producers.check(golden)?.errors())?;
        }
        let name = format!("frozen/{release}/{}", golden.name);
        frozen.push(Golden::parse(&name, &records.policy.paths.golden(&name), golden.text.clone())?);
    }
    if frozen.is_empty() {
        return Err(refused(
            "there is no freezable golden".into(),
            "add one:\nplumb golden add NAME --producer COMMAND",
            &records.policy.paths.goldens,
        ));
    }
    write(project, &format!("Froze {}:", count(frozen.len(), "golden")), &frozen.iter().collect::<Vec<_>>())
}
