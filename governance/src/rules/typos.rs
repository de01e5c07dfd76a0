//! Mistakes in records that were written by hand. They are easy to correct before they land, and hard afterwards.

use super::Change;
use crate::code::Code;
use crate::records::Records;
use crate::records::scalars::{Date, Register};
use crate::text::line_at;
use plumbline_findings::Finding;

/// Warns of dates that cannot be read, in rows that are not committed yet.
pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let rows =
        Register::ALL.iter().filter(|_| change.commit.is_none()).flat_map(|each| &change.after.table(*each).rows);
    let new = rows.filter(|row| change.parents.iter().all(|parent| parent.records.row(row.id).is_none()));
    let faults = new.filter(|row| !row.cell("date").is_empty()).filter_map(|row| {
        let finding =
            Finding::warning(Code::Malformed, row.cell("date").parse::<Date>().err()?, "correct it before it lands");
        Some(finding.at(change.after.table_path(row.id.register), row.line))
    });
    faults.collect()
}

/// Bytes that are not UTF-8 were read as U+FFFD, and no command will write to such a file.
pub fn examine(records: &Records) -> Vec<Finding> {
    let registers = Register::ALL.map(|register| (records.table_path(register), &records.table(register).text));
    let work_packages = records.all_work_packages().map(|wp| (wp.path.clone(), &wp.text));
    // A resolved entry cannot be edited any more, and no command but `amend` has to.
    let pending = records.all_escalations().filter(|entry| entry.front.resolution.is_none());
    let texts =
        registers.into_iter().chain(work_packages).chain(pending.map(|entry| (entry.path.clone(), &entry.text)));
    let fault = |(path, text): (String, &String)| {
        let finding = Finding::error(Code::Malformed, "this line is not UTF-8", "save the file as UTF-8");
        Some(finding.at(path, line_at(text, text.find(char::REPLACEMENT_CHARACTER)?)))
    };
    texts.filter_map(fault).collect()
}
