//! Prints what a data set holds and what was found on the way.
//!
//! ```text
//! cargo run -p plumbline-vision --example describe -- DIR_OR_FILE [--objects] [--survey] [--sheet FILE.png] [detect|obb|segment|pose]
//! ```

use plumbline_vision::dataset::{self, Kind};
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let Some(path) = arguments.first() else {
        eprintln!("usage: describe DIR_OR_FILE [--objects] [--survey] [--sheet FILE.png] [detect|obb|segment|pose]");
        return ExitCode::FAILURE;
    };
    let tasks = [("detect", Kind::Boxes), ("obb", Kind::Oriented), ("segment", Kind::Masks), ("pose", Kind::Keypoints)];
    let wanted = tasks.into_iter().find(|(task, _)| arguments[1..].iter().any(|argument| argument == task));
    let (data, findings) = dataset::read_for(path.as_ref(), wanted.map(|(_, kind)| kind));
    for finding in &findings {
        eprintln!("{finding}");
    }
    let Some(data) = data else { return ExitCode::FAILURE };
    if arguments.iter().any(|argument| argument == "--survey") {
        let (survey, findings) = dataset::survey(&data);
        findings.iter().for_each(|finding| eprintln!("{finding}"));
        println!("{}", serde_json::json!(survey));
    }
    if findings.iter().any(|finding| finding.is_error()) {
        return ExitCode::FAILURE;
    }
    if let Some([_, file]) = arguments.array_windows().find(|[flag, _]| flag == "--sheet")
        && let Err(finding) = dataset::contact_sheet(&data, 9).and_then(|sheet| sheet.write(file.as_ref()))
    {
        eprintln!("{finding}");
        return ExitCode::FAILURE;
    }
    println!("{:?} of {:?}", data.kind, data.classes);
    data.skeleton.iter().for_each(|skeleton| println!("{skeleton:?}"));
    for split in &data.splits {
        let objects = || split.items.iter().flat_map(|item| &item.objects);
        println!("{}: {} images, {} objects", split.name, split.items.len(), objects().count());
        if arguments.iter().any(|argument| argument == "--objects") {
            objects().for_each(|object| println!("  {object:.2?}"));
        }
    }
    ExitCode::SUCCESS
}
