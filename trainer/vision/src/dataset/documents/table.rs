//! CSV files with a header and one row for each box.

mod columns;

use super::{Context, Record, stated_size};
use crate::Code;
use crate::dataset::box_order::BoxOrder;
use crate::dataset::report::quoted;
use crate::dataset::source::{self, Lines};
use crate::dataset::{Object, Place, checks, numbers};
use crate::geometry::Shape;
use columns::{Columns, Geometry};
use csv::StringRecord;
use plumbline_findings::Finding;
use std::collections::HashMap;
use std::path::Path;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines, such as a title, may stand above the header.
const MOST_TITLE_LINES: usize = 20;
/// The class of every box in a file that has no column for it.
const ONLY_CLASS: &str = "object";

struct Header {
    /// Where its line starts in the text.
    offset: usize,
    separator: u8,
    names: StringRecord,
    columns: Columns,
}

/// `head` is the start of a file.
pub(super) fn has_header(head: &str) -> bool {
    find_header(head).is_some()
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let header = find_header(text).ok_or_else(|| {
        let message = "no header names the columns of the image and the box";
        let help = "start the file with a row such as `filename,class,xmin,ymin,xmax,ymax`";
        Finding::error(Code::LabelColumns, message, help).at(file, 1)
    })?;
    let (lines, columns) = (Lines::of(text), &header.columns);
    let header_line = lines.at(header.offset);
    if columns.class.is_none() {
        let message = format!("no column holds the class, so every box is of the class `{ONLY_CLASS}`");
        let help = "if there are several classes, call their column `class`";
        context.report.add(Finding::warning(Code::ClassSource, message, help).at(file, header_line));
    }
    let (mut records, mut by_image) = (Vec::<Record>::new(), HashMap::new());
    for row in reader(&text[header.offset..], header.separator).into_records().flatten() {
        // A row's position is that of the empty lines before it.
        let start = header.offset + row.position().map_or(0, |position| position.byte() as usize);
        let line = lines.at(start + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count());
        let cells = Cells(&row);
        // A quote that is not closed makes one field of all the rows after it.
        let is_a_row = |text: &str| text.matches(char::from(header.separator)).count() + 1 >= header.names.len();
        if row.iter().any(|cell| cell.lines().skip(1).any(is_a_row)) {
            return Err(
                Finding::error(Code::LabelSyntax, "a quote is not closed", "close it, or remove it").at(file, line)
            );
        } else if !cells.is_data(&header) {
            continue;
        }
        let image = cells.get(columns.image);
        if image.is_empty() {
            let unnamed = Finding::error(Code::LabelRow, "the row names no image", "give the image, or remove the row");
            context.report.check_shape::<()>(Err(unnamed.at(file, line)));
            continue;
        }
        let object = cells.object(&header, context).map_err(|finding| finding.at(file, line));
        let subset = columns.subset.map(|column| cells.get(column)).filter(|name| !name.is_empty());
        let index = *by_image.entry((image.to_owned(), subset.map(str::to_owned))).or_insert_with(|| {
            let mut record = Record::new(file, line, image.to_owned());
            record.subset = columns.subset.map(|_| subset.unwrap_or("default").to_owned());
            records.push(record);
            records.len() - 1
        });
        let record = &mut records[index];
        let [width, height] = columns.image_size.map(|column| numbers::number(cells.get(column?)));
        record.size = record.size.or(stated_size(width, height));
        if let Some((object, is_reversed)) = record.check(object, context.report).flatten() {
            record.reversed_boxes += usize::from(is_reversed);
            record.objects.push(Object { place: Place::at(line), ..object });
        }
    }
    Ok(records)
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn find_header(text: &str) -> Option<Header> {
    for (_, line) in source::lines(text).take(MOST_TITLE_LINES + 1) {
        for separator in SEPARATORS {
            let Some(Ok(names)) = reader(line, separator).records().next() else { continue };
            if let Some(columns) = Columns::named(&names) {
                // Trimming must not take an empty first cell away.
                let start = line.as_ptr().addr() - text.as_ptr().addr();
                let offset = text[..start].rfind('\n').map_or(0, |end| end + 1);
                let names = reader(&text[offset..], separator).records().next()?.ok()?;
                return Some(Header { offset, separator, columns: Columns::named(&names).unwrap_or(columns), names });
            }
        }
    }
    None
}

#[derive(Clone, Copy)]
struct Cells<'r>(&'r StringRecord);

impl<'r> Cells<'r> {
    /// Without the quotes that stay in a cell when a space comes before them.
    fn get(self, column: usize) -> &'r str {
        let cell = self.0.get(column).unwrap_or_default().trim_matches(source::is_space);
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
    }

    /// False for an empty row, a note, a row of units, and the header again, as in files that were joined.
    fn is_data(self, header: &Header) -> bool {
        let (columns, image) = (&header.columns, self.get(header.columns.image));
        let has_numbers = columns.geometry.columns().iter().any(|&column| numbers::number(self.get(column)).is_some());
        let is_note = image.is_empty() || self.0.len() == 1 && !crate::image::is_named_as_image(image.as_ref());
        has_numbers || !is_note && image != Cells(&header.names).get(columns.image)
    }

    /// The object, and whether its edges were the wrong way round. `None` for a row with no box, which lists a
    /// background.
    fn object(self, header: &Header, context: &mut Context) -> Result<Option<(Object, bool)>, Finding> {
        let columns = &header.columns;
        if columns.geometry.columns().iter().all(|&column| self.get(column).is_empty()) {
            return Ok(None);
        } else if (header.names.len()..self.0.len()).any(|column| !self.get(column).is_empty()) {
            let message = format!("the row has {} fields, and the header {}", self.0.len(), header.names.len());
            return Err(Finding::error(Code::LabelRow, message, "put quotes around a field that holds the separator"));
        }
        let number = |&column: &usize| numbers::coordinate(self.get(column), Cells(&header.names).get(column));
        let values: Vec<f64> = columns.geometry.columns().iter().map(number).collect::<Result<_, _>>()?;
        checks::coordinates(&values)?;
        if let Some(angle) = columns.angle.map(|column| self.get(column)).filter(|angle| !angle.is_empty())
            && numbers::number(angle) != Some(0.0)
        {
            let message = format!("the unit and the direction of the angle {} are not known", quoted(angle));
            return Err(Finding::error(Code::LabelUnits, message, "give the corners, in columns `x1`, `y1` to `y4`"));
        }
        let (shape, is_reversed) = match columns.geometry {
            Geometry::Quad(_) => (Shape::Quad(std::array::from_fn(|at| [values[2 * at], values[2 * at + 1]])), false),
            Geometry::Box { order, is_assumed, .. } => {
                let values = std::array::from_fn(|at| values[at]);
                if is_assumed && values.iter().all(|value| value.abs() <= 1.0) && values[2] * values[3] > 0.0 {
                    let message = "with fractions of the image, `x` and `y` could be the box's centre or its corner";
                    let help = "call the columns `x_center` and `y_center`, or `xmin` and `ymin`";
                    return Err(Finding::error(Code::LabelUnits, message, help));
                }
                let (written, ordered) = (order.rect(values), order.ordered_rect(values));
                (Shape::Upright(ordered), order == BoxOrder::Corners && written != ordered)
            }
        };
        let name = columns.class.map_or(ONLY_CLASS, |column| self.get(column));
        if name.is_empty() {
            return Err(Finding::error(Code::LabelRow, "the row has a box but no class", "give its class"));
        }
        let [crowd, difficult] =
            [columns.crowd, columns.difficult].map(|column| column.is_some_and(|at| numbers::flag(self.get(at))));
        Ok(Some((Object { crowd, difficult, ..Object::new(context.catalogue.class(name, None)?, shape) }, is_reversed)))
    }
}
