//! Label Studio's JSON and JSON-MIN exports: a list of tasks, each with one image or several.

mod regions;

use super::json::{Flag, Json};
use super::{Context, Record, groups, malformed};
use crate::dataset::report::quoted;
use crate::{Code, image};
use plumbline_findings::Finding;
use regions::Region;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::path::Path;

/// The members of a JSON object. They are not parsed yet, so the line of each can still be found.
type Members<'a> = BTreeMap<String, &'a RawValue>;
/// The addresses of a task's images, by the name of the field that holds one or a list of them.
type ImageFields = BTreeMap<String, Vec<String>>;

/// An annotation or a prediction.
#[derive(Deserialize)]
struct Annotation<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
    was_cancelled: Option<Flag>,
    ground_truth: Option<Flag>,
    updated_at: Option<String>,
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let json = Json::new(file, text);
    let tasks: Vec<&RawValue> = if text.trim_start().starts_with('[') { json.whole()? } else { vec![json.whole()?] };
    let mut records = Vec::new();
    for task in tasks {
        let parsed = parse_task(file, &json, task, context);
        records.extend(context.report.check_image(parsed, None).unwrap_or_default());
    }
    Ok(records)
}

/// No record for a task that nobody has labelled, since it may show objects.
fn parse_task<'a, 't>(
    file: &'a Path,
    json: &Json<'t>,
    task: &'t RawValue,
    context: &mut Context,
) -> Result<Vec<Record<'a>>, Finding> {
    let line = json.line(task);
    let members: Members = json.entry(task, "task")?;
    let data = members.get("data").map(|data| json.entry::<Members>(data, "task's data")).transpose()?;
    let fields = image_fields(data.as_ref().unwrap_or(&members));
    if fields.is_empty() {
        return Err(malformed("the task names no image", "give its `image`; videos are not read").at(file, line));
    }
    let Some(results) = results(json, &members, |finding| finding.at(file, line), context)? else {
        let (message, help) =
            ("tasks that were skipped or not labelled, left out", "submit an empty annotation for a background");
        context.report.tally(Finding::warning(Code::LabelMissing, message, help).at(file, line));
        return Ok(Vec::new());
    };
    let (regions, is_damaged) = regions::gather(json, results, context.report);
    let mut by_image: BTreeMap<(&str, usize), Vec<Region>> = BTreeMap::new();
    for region in regions {
        let here = |finding: Finding| finding.at(file, region.line);
        let field = field_for(region.target.as_deref(), &fields).map_err(here)?;
        if region.item >= fields[field].len() {
            let message =
                format!("the region is on image {}, and the task has {}", region.item + 1, fields[field].len());
            return Err(here(malformed(message, "export the task again")));
        }
        by_image.entry((field, region.item)).or_default().push(region);
    }
    // A field that no region is drawn on may only be shown for comparison, so it is not taken for a background.
    let mut labelled = Vec::from_iter(by_image.keys().map(|(field, _)| *field));
    labelled.extend(field_for(None, &fields).ok().filter(|_| by_image.is_empty()));
    labelled.dedup();
    let subset = ["split", "subset"].iter().find_map(|key| text_of(data.as_ref().unwrap_or(&members).get(*key)?));
    let mut records = Vec::new();
    for field in labelled {
        for (item, address) in fields[field].iter().enumerate() {
            let mut record = Record::new(file, line, String::new());
            (record.images, record.subset, record.is_damaged) = (spellings(address), subset.clone(), is_damaged);
            let parts = regions::parts(by_image.remove(&(field, item)).unwrap_or_default(), &mut record, context);
            groups::join(parts, &mut record, context);
            records.push(record);
        }
    }
    Ok(records)
}

/// The results of the one annotation that is read. `None` if the task has none.
fn results<'t>(
    json: &Json<'t>,
    task: &Members<'t>,
    here: impl Fn(Finding) -> Finding,
    context: &mut Context,
) -> Result<Option<Vec<&'t RawValue>>, Finding> {
    // An export always has `annotations`. A file without that key was written to be imported.
    let annotations = task.get("annotations").or(task.get("completions"));
    if let Some(list) = annotations.or(task.get("predictions").filter(|_| task.contains_key("data"))) {
        if annotations.is_none() {
            let message = "tasks that have only a model's predictions, which are read as labels";
            context.report.tally(here(Finding::warning(Code::LabelPredicted, message, "correct them before training")));
        }
        let mut annotations: Vec<Annotation> = json.entry(list, "annotations")?;
        annotations.retain(|annotation| !annotation.was_cancelled.is_some_and(|flag| flag.0));
        if annotations.len() > 1 {
            let message = "tasks with several annotations, of which the ground truth or else the latest is read";
            context.report.tally(here(Finding::note(Code::LabelChoice, message, "")));
        }
        let rank = |one: &Annotation| (one.ground_truth.is_some_and(|flag| flag.0), one.updated_at.clone());
        return Ok(annotations.into_iter().max_by_key(rank).map(|annotation| annotation.result));
    } else if task.contains_key("data") {
        return Ok(None);
    }
    // JSON-MIN has a list of regions under the name of each control.
    let holds_regions =
        |list: &str| list.starts_with('[') && (list.contains("\"original_width\"") || list.contains("labels\""));
    let lists = task.values().filter(|list| holds_regions(list.get()));
    let regions: Vec<Vec<&RawValue>> = lists.map(|list| json.entry(list, "regions")).collect::<Result<_, _>>()?;
    Ok((!regions.is_empty() || task.contains_key("annotation_id")).then(|| regions.concat()))
}

fn text_of(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

fn image_fields(data: &Members) -> ImageFields {
    let is_image = |address: &String| spellings(address).iter().any(|path| image::is_named_as_image(path.as_ref()));
    let mut fields = ImageFields::new();
    for (name, value) in data {
        let addresses = text_of(value).map(|one| vec![one]).or_else(|| serde_json::from_str(value.get()).ok());
        let addresses: Vec<String> = addresses.unwrap_or_default();
        if !addresses.is_empty() && (name == "image" || addresses.iter().all(is_image)) {
            fields.insert(name.clone(), addresses);
        }
    }
    fields
}

/// The field whose image the `Image` tag called `target` shows. An export leaves out the project's configuration,
/// which would say so, and therefore the names must match: wholly, or by the number or word that they end in.
fn field_for<'f>(target: Option<&str>, fields: &'f ImageFields) -> Result<&'f str, Finding> {
    let own_part = |name: &str| {
        let name = name.to_lowercase().replace("image", "").replace("img", "").replace("url", "");
        name.replace(|character: char| !character.is_alphanumeric(), "")
    };
    let names = || fields.keys().map(String::as_str);
    let only = |mut matching: Vec<&'f str>| matching.pop().filter(|_| matching.is_empty());
    let found = (only(names().collect()))
        .or_else(|| names().find(|&name| name == target.unwrap_or("image")))
        .or_else(|| only(names().filter(|name| Some(own_part(name)) == target.map(own_part)).collect()));
    found.ok_or_else(|| {
        let fields = quoted(&Vec::from_iter(names()).join(", "));
        let message = format!("the task has several images ({fields}), and it is not known which one the region is on");
        malformed(message, "export as JSON, with each `Image` tag named like the field that it shows")
    })
}

/// The paths that an address may stand for. An upload's name has eight hexadecimal digits put before it.
fn spellings(address: &str) -> Vec<String> {
    let path = match address.split_once('?') {
        Some((path, query)) => query.strip_prefix("d=").unwrap_or(path),
        None => address,
    };
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned();
    let name = decoded.rsplit('/').next().unwrap_or_default();
    let is_prefix = |prefix: &str| prefix.len() == 8 && prefix.bytes().all(|digit| digit.is_ascii_hexdigit());
    let original = name.split_once('-').filter(|(prefix, _)| is_prefix(prefix)).map(|(_, name)| name.to_owned());
    [Some(decoded), original].into_iter().flatten().collect()
}
