//! The code of every finding. The manual's page of codes is checked against this list.

use plumbline_findings::Finding;
use std::borrow::Cow;
use strum::{Display, EnumIter, EnumMessage, EnumString, IntoStaticStr};

/// The kind of a finding. Its name in kebab case is published, and each comment says what was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumMessage, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    /// Note: one run fell outside a band, and fresh seeds did not confirm it
    BandAlarm,
    /// Warning: a metric is the same for every seed, and is held exactly
    BandFlat,
    /// The golden has no band for this environment
    BandMissing,
    /// No metric varies, a mean is outside its limits, or there is a band here already
    BandRefused,
    /// Warning: an accelerator's band does not name the device
    BandUnprobed,
    /// A link, section reference or passage does not resolve
    Citation,
    /// A reseal shares a commit with code, under `separate_reseals`
    CommitMixed,
    /// A second commit for a work package, under `one_per_wp`
    CommitSecond,
    /// The subject is not `type(scope): summary`
    CommitSubject,
    /// Warning: files changed while the gate ran
    ContentChanged,
    /// A denylisted address or package
    Denylisted,
    /// Two records have one number or uid, or a merge lost one of them. As a warning: another branch has the number
    DuplicateId,
    /// An entry lacks a section or field that it needs
    EntryIncomplete,
    /// There is nothing to ask, no such option, or the entry has ended
    EntryRefused,
    /// Warning: an exemption matches no file
    ExemptionUnused,
    /// The first principal is not one that `PLUMB_FIRST_PRINCIPAL` names, or was listed and used in one pull request. As a warning: it was listed after the policy was added
    FirstPrincipal,
    /// A tolerance is negative, infinite or of no metric, a band has too few seeds or values, or the golden holds nothing
    GoldenInvalid,
    /// A live golden fails
    GoldenMoved,
    /// The golden exists or is sealed, or there is none to freeze
    GoldenRefused,
    /// A live golden was moved or loosened by hand
    GoldenUnexplained,
    /// Warning: a record was imported, but something in it does not resolve or has no place
    ImportGap,
    /// A record could not be imported
    ImportUnplaced,
    /// A signal stopped `compare`
    Interrupted,
    /// The gate still failed after the allowed attempts
    IterationsSpent,
    /// An entry, row, seal, run or work package that had landed was changed or removed
    LedgerRewritten,
    /// A record cannot be read, or is not UTF-8. As a warning: a new row's date cannot be read
    Malformed,
    /// A file differs from the manifest
    ManifestMismatch,
    /// A record holds conflict markers
    MergeConflict,
    /// A metric is absent, NaN or no number
    MetricMissing,
    /// The commands of `abba` gave different outputs
    OutputsDiffer,
    /// A run would pass, or has passed, the GPU-hours
    OverBudget,
    /// A weakening has no approval
    PolicyWeakened,
    /// Both sides of a merge changed the principals
    PrincipalsDiverged,
    /// A producer crashed, hung or printed no JSON object
    ProducerFailed,
    /// There is no green receipt for this content. As a note: what to do with one
    Receipt,
    /// The changelog has no heading with the version
    ReleaseChangelog,
    /// A runtime dependency cannot be published
    ReleaseDependency,
    /// A release is frozen again, or gains a file
    ReleaseFrozen,
    /// An entry is pending
    ReleasePending,
    /// No goldens are frozen for the version
    ReleaseSnapshot,
    /// A tier other than the default has not passed on this content
    ReleaseUnmeasured,
    /// A work package owes a tier
    ReleaseUnverified,
    /// A manifest declares another version
    ReleaseVersion,
    /// The entry is pending, spent or out of date, or the result is not the approved one
    ResealRefused,
    /// A resolution is unsigned, wrongly signed, copied or from another repository
    ResolutionInvalid,
    /// Note: something for a reviewer to see, such as an edited script or an approved weakening
    Review,
    /// A metered or timed command failed or was interrupted
    RunFailed,
    /// A sealed golden differs from its seal, or is missing
    SealBroken,
    /// A frozen or accelerator golden is not in the seal ledger
    SealMissing,
    /// The seal ledger holds a change that no resolution approved
    SealUnapproved,
    /// A sealed golden fails
    SealedMoved,
    /// A merge brings in a history that adopted its own policy. As a warning: the project was moved to another folder
    SecondAdoption,
    /// No repository, no policy, a shallow clone, or another fault of the set-up
    Setup,
    /// A step failed, timed out, or reported failed or zero tests
    StepFailed,
    /// Warning: an assumption was revised after what cites it was checked
    Suspect,
    /// A test on which a work package was closed is gone, skipped or deselected, and the work was not reverted
    TestLost,
    /// The tier did not run in full
    TierSkipped,
    /// A required trailer is absent
    TrailerMissing,
    /// A trailer names what does not exist in that commit
    TrailerUnknown,
    /// An id names no record
    UnknownId,
    /// A pending entry blocks the work package, or code landed under work that is blocked or set aside
    WpBlocked,
    /// Dependencies form a cycle
    WpCycle,
    /// A dependency is not finished
    WpDependency,
    /// The work package needs the principal
    WpPrincipal,
    /// The work package's status does not allow this
    WpStatus,
    /// A named test was not seen to pass. The gate gives it as a note
    WpTest,
    /// Scope or Definition of done is empty
    WpUnfilled,
}

impl Code {
    /// The code of one of our findings.
    pub fn of(finding: &Finding) -> Option<Self> {
        finding.code.parse().ok()
    }

    /// Whether the sealed goldens and the seal ledger disagree.
    pub fn is_seal_fault(self) -> bool {
        matches!(self, Self::SealBroken | Self::SealMissing | Self::SealUnapproved)
    }
}

impl PartialEq<Code> for Cow<'_, str> {
    fn eq(&self, code: &Code) -> bool {
        **self == *<&str>::from(code)
    }
}

#[cfg(test)]
mod tests {
    use super::Code;
    use strum::{EnumMessage, IntoEnumIterator};

    #[test]
    fn the_manual_lists_every_code_with_its_meaning() {
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/governance/codes.md")).unwrap();
        let rows: Vec<&str> = page.lines().filter(|line| line.starts_with("| `")).collect();
        assert_eq!(rows.len(), Code::iter().count());
        for (row, code) in rows.iter().zip(Code::iter()) {
            let start = format!("| `{code}` | {} | ", code.get_documentation().unwrap());
            assert!(row.starts_with(&start), "the row\n{row}\nshould start with\n{start}");
        }
    }
}
