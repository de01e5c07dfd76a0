//! Damages label files at random and reads them, to find panics, stalls and results that break a promise.
//!
//! ```text
//! cargo run -p plumbline-vision --example fuzz -- SECONDS SEED DATA_SET_FOLDER...
//! ```
//!
//! The folders should be small. They are copied, and a copy that fails is kept and named.

use plumbline_vision::Code;
use plumbline_vision::dataset::{self, Kind, LabelFormat, Origin};
use plumbline_vision::tiling::Tiling;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, panic};
use strum::VariantArray;

const LABEL_FILES: [&str; 8] = ["txt", "json", "xml", "csv", "tsv", "yaml", "data", "names"];
const KINDS: [Option<Kind>; 5] =
    [None, Some(Kind::Boxes), Some(Kind::Oriented), Some(Kind::Masks), Some(Kind::Keypoints)];
const NUMBERS: &str =
    "0 1 2 3 -1 -0 0.5 1e-320 1e308 -1e308 9999999 65535 65536 4294967295 4294967296 18446744073709551615 NaN";
const WORDS: &str = "null true [] {} \"\" [[ ]] , ; : \" ' < > / # \n \r \t \0 é 船 \u{feff} &amp; *a &a .. \\";
const STALL: Duration = Duration::from_secs(10);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [seconds, seed, folders @ ..] = &arguments[..] else { return Err("usage: fuzz SECONDS SEED FOLDER...".into()) };
    let (limit, mut random) = (Duration::from_secs(seconds.parse()?), ChaCha8Rng::seed_from_u64(seed.parse()?));
    let scratch = tempfile::tempdir()?;
    let mut sets = Vec::new();
    for (index, folder) in folders.iter().enumerate() {
        let copy = scratch.path().join(index.to_string());
        sets.push((copy_labels(folder.as_ref(), &copy)?, copy));
    }
    let (start, mut rounds, mut accepted) = (Instant::now(), 0u64, 0u64);
    while start.elapsed() < limit {
        let (files, folder) = sets.choose(&mut random).ok_or("give a folder")?;
        let file = files.choose(&mut random).ok_or("a folder has no label files")?;
        let original = fs::read(file)?;
        let mut bytes = original.clone();
        (0..random.random_range(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        fs::write(file, bytes)?;
        let wanted = KINDS[random.random_range(0..KINDS.len())];
        let format = LabelFormat::VARIANTS.choose(&mut random).copied().filter(|_| random.random_bool(0.2));
        let attempt = || {
            let began = Instant::now();
            panic::catch_unwind(|| exercise(folder, wanted, format)).map(|fit| (began.elapsed() < STALL).then_some(fit))
        };
        // A busy machine can hold up one attempt, but a stall in a reader repeats.
        match attempt().and_then(|fit| if fit.is_some() { Ok(fit) } else { attempt() }) {
            Ok(Some(fit)) => accepted += u64::from(fit),
            _ => {
                let _ = scratch.keep();
                return Err(format!("round {rounds} failed or stalled on {}, for {wanted:?}", file.display()).into());
            }
        }
        fs::write(file, original)?;
        rounds += 1;
    }
    println!("{rounds} rounds without a fault; {accepted} were read with no error");
    Ok(())
}

/// Copies a folder, and returns the label files of the copy.
fn copy_labels(from: &Path, to: &Path) -> std::io::Result<Vec<PathBuf>> {
    fs::create_dir(to)?;
    let mut labels = Vec::new();
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            labels.extend(copy_labels(&entry.path(), &copy)?);
        } else {
            fs::write(&copy, fs::read(entry.path())?)?;
            labels.extend(
                copy.extension().is_some_and(|found| LABEL_FILES.iter().any(|end| found == *end)).then_some(copy),
            );
        }
    }
    labels.sort();
    Ok(labels)
}

/// Most changes replace a number, since those get past the syntax to the code that matters.
fn mutate(bytes: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    let start = random.random_range(0..=bytes.len());
    let end = bytes.len().min(start + random.random_range(0..40));
    let pick = |words: &'static str, random: &mut ChaCha8Rng| {
        Vec::from_iter(words.split(' ')).choose(random).map_or("", |word| word).bytes().collect()
    };
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let number = start + bytes[start..].iter().position(is_numeric).unwrap_or(0);
    let number = number..number + bytes[number..].iter().take_while(|byte| is_numeric(byte)).count();
    let line_end =
        |from: usize| bytes[from..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |at| from + at + 1);
    let line = line_end(start)..line_end(line_end(start));
    let (place, new): (_, Vec<u8>) = match random.random_range(0..12) {
        0 => (start..end, Vec::new()),
        1 => (start..start, bytes[start..end].repeat(random.random_range(1..50))),
        2 => (start..start, pick(WORDS, random)),
        3 => (start..bytes.len().min(start + 1), vec![random.random()]),
        4 => (line, Vec::new()),
        5 => (line.clone(), bytes[line].repeat(2)),
        6 => (number, pick(WORDS, random)),
        _ => (number, pick(NUMBERS, random)),
    };
    bytes.splice(place, new);
}

/// Reads the folder, checks what the reader promises, and uses the result, which is also written in `format`.
/// Returns whether it can be trained on.
fn exercise(folder: &Path, wanted: Option<Kind>, format: Option<LabelFormat>) -> bool {
    let (data, findings) = dataset::read_for(folder, wanted);
    let fit = !findings.iter().any(|finding| finding.is_error());
    assert!(findings.iter().all(|finding| finding.line != Some(0)));
    let Some(data) = data else {
        assert!(!fit, "nothing was read, and no error says why");
        return false;
    };
    dataset::survey(&data);
    if !fit {
        return false;
    }
    dataset::check_flags(&data, folder);
    assert!(!data.splits.is_empty() && wanted.is_none_or(|kind| kind == data.kind));
    assert_eq!(data.skeleton.is_some(), data.kind == Kind::Keypoints);
    let points = data.skeleton.as_ref().map_or(0, |skeleton| skeleton.names.len());
    for item in data.splits.iter().flat_map(|split| &split.items) {
        for object in &item.objects {
            assert!(object.class < data.classes.len() && [0, points].contains(&object.keypoints.len()));
            assert!(object.shape.envelope().area().is_normal());
            assert_eq!(object.mask(item.width, item.height).is_some(), data.kind == Kind::Masks);
        }
        Tiling::new(128, 16).expect("the size is allowed").labelled(item);
    }
    if let Some(format) = format {
        let out = tempfile::tempdir().expect("there is a folder for temporary files");
        let written = dataset::write(&data, format, Origin::Labels, out.path());
        assert!(
            written.err().is_none_or(|finding| Code::ClassNames.is_of(&finding)),
            "the labels could not be written"
        );
    }
    true
}
