//! A roadmap's row as a work package.

use super::tables::{TableRow, column};
use crate::records::markdown::{literal, plain};
use crate::records::scalars::WpId;
use crate::records::work_package::{PRINCIPAL_TAG, Status};
use crate::text::{one_line, pattern};

const ID: &[&str] = &["wp", "workpackage"];
const SUBJECT: &[&str] = &["commitsubject", "subject", "title"];
const STATUS: &[&str] = &["status"];
/// A longer range of dependencies is probably a typo.
const MAX_RANGE: u32 = 200;

pub struct Item {
    pub id: WpId,
    pub title: String,
    pub status: Status,
    pub tags: Vec<String>,
    pub dependencies: Vec<WpId>,
    /// Markdown, as are the fields below.
    pub scope: String,
    pub done: String,
    /// What has no field of its own, such as the phase.
    pub remarks: Vec<String>,
}

pub fn is_header(columns: &[String]) -> bool {
    let is_id = |index: usize| !columns[index].contains(|c: char| c.is_ascii_digit());
    column(columns, ID).is_some_and(is_id) && column(columns, SUBJECT).is_some() && column(columns, STATUS).is_some()
}

pub fn from_table(row: &TableRow) -> Result<Item, String> {
    let ([id, subject, scope, done, needs, status], mut remarks) =
        row.pick([ID, SUBJECT, &["scope"], &["dod", "definitionofdone"], &["dep"], STATUS]);
    let id: WpId = plain(id).parse()?;
    let (status, note) = read_status(&plain(status)).map_err(|cause| format!("{id}: {cause}"))?;
    let (subject, tag) = (plain(subject), pattern!(r"(?i)\[(data|gpu|principal|human)\]"));
    let mut tags: Vec<_> =
        tag.captures_iter(&subject).map(|found| found[1].to_lowercase().replace("human", PRINCIPAL_TAG)).collect();
    tags.dedup();
    let (dependencies, is_exact) = read_dependencies(&plain(needs)).map_err(|cause| format!("{id}: {cause}"))?;
    remarks.extend((!is_exact).then(|| format!("Depends on: {needs}")));
    remarks.extend((!note.is_empty()).then(|| format!("Status: {}", literal(&note))));
    remarks.splice(..0, row.headings.last().map(|phase| format!("Under: {}", literal(phase))));
    let title = one_line(&tag.replace_all(&subject, ""));
    Ok(Item { id, title, status, tags, dependencies, scope: scope.into(), done: done.into(), remarks })
}

/// The status, and whatever else the cell says.
fn read_status(cell: &str) -> Result<(Status, String), String> {
    let cell = cell.replace(['\u{fe0f}', '\u{fe0e}'], "");
    let marks = [
        (Status::Planned, ["⬜", ":white_large_square:", "planned"]),
        (Status::Open, ["🔄", ":arrows_counterclockwise:", "open"]),
        (Status::Done, ["✅", ":white_check_mark:", "done"]),
        (Status::Blocked, ["⛔", ":no_entry:", "blocked"]),
        (Status::Deferred, ["⏸", ":pause_button:", "deferred"]),
        (Status::Dropped, ["⊘", "∅", "dropped"]),
    ];
    let after = |mark: &str| cell.split_at_checked(mark.len()).filter(|(start, _)| start.eq_ignore_ascii_case(mark));
    let found = marks.iter().find_map(|(status, marks)| Some((*status, marks.iter().find_map(|mark| after(mark))?.1)));
    let known = crate::text::list(marks.map(|(status, [mark, ..])| format!("{mark} {status}")));
    found
        .map(|(status, rest)| (status, rest.trim().to_owned()))
        .ok_or(format!("the status `{cell}` is none of {known}"))
}

/// The ids, and whether they are all that the cell says.
fn read_dependencies(cell: &str) -> Result<(Vec<WpId>, bool), String> {
    let bare = pattern!(r"\([^()]*\)").replace_all(cell, "");
    let (mut ids, mut is_exact) = (Vec::new(), bare == cell);
    for item in pattern!(r"[,;/+&]|\band\b").split(&bare).map(str::trim) {
        if let Ok(id) = item.parse() {
            ids.push(id);
        } else if let Some(range) =
            pattern!(r"^(?i:wp-?)?([0-9]{1,9})\s*(?:[-–—…]|\.\.+)\s*(?i:wp-?)?([0-9]{1,9})$").captures(item)
        {
            let [first, last] = [1, 2].map(|end| range[end].parse::<u32>().unwrap_or_default());
            if first > last || last - first > MAX_RANGE {
                return Err(format!("`{item}` is not a range of at most {MAX_RANGE} work packages"));
            }
            ids.extend((first..=last).map(|number| WpId { number, suffix: None }));
        } else if let Ok(several) = item.split_whitespace().map(str::parse).collect::<Result<Vec<WpId>, _>>() {
            ids.extend(several);
        } else if !pattern!(r"^(?i:[-–—]+|none)$").is_match(item) {
            let named = pattern!(r"(?i)\bWP-?[0-9]+[a-z]?\b|^[0-9]+[a-z]?\b").find_iter(item);
            ids.extend(named.filter_map(|id| id.as_str().parse::<WpId>().ok()));
            is_exact = false;
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    ids.retain(|id| seen.insert(*id));
    Ok((ids, is_exact))
}
