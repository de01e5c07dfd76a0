//! Writes a COCO data set of polygons, then times reading and surveying it.
//!
//! ```text
//! cargo run --release -p plumbline-vision --example large_coco -- ANNOTATIONS
//! ```

use plumbline_vision::dataset;
use plumbline_vision::image::Image;
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

const OBJECTS_AN_IMAGE: usize = 10;
const VERTICES: usize = 24;

fn main() -> Result<(), Box<dyn Error>> {
    let annotations = std::env::args().nth(1).ok_or("usage: large_coco ANNOTATIONS")?.parse()?;
    let folder = tempfile::tempdir()?;
    let bytes = generate(folder.path(), annotations)?;
    let (start, busy) = (Instant::now(), processor_seconds());
    let (data, findings) = dataset::read(folder.path());
    let reading = start.elapsed();
    if let Some((before, after)) = busy.zip(processor_seconds()) {
        println!("processor time of reading: {:.2}s", after - before);
    }
    let total = dataset::survey(&data.ok_or_else(|| format!("{findings:?}"))?).0.total;
    println!(
        "{total:?} from {} MB: read in {reading:.2?}, surveyed in {:.2?}",
        bytes / 1_000_000,
        start.elapsed() - reading
    );
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .filter_map(|line| line.strip_prefix("VmHWM:"))
        .for_each(|peak| println!("peak memory: {}", peak.trim()));
    Ok(())
}

/// On Linux, user and system time over all threads. Other work on the machine hardly changes it.
fn processor_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let hundredths = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok());
    Some(hundredths.sum::<Option<f64>>()? / 100.0)
}

/// Returns the size of the label file.
fn generate(folder: &Path, annotations: usize) -> Result<u64, Box<dyn Error>> {
    let (images, labels) = (folder.join("train"), folder.join("instances_train.json"));
    fs::create_dir(&images)?;
    Image { width: 128, height: 128, rgb: vec![0; 3 * 128 * 128] }.write(&images.join("0.png"))?;
    let png = fs::read(images.join("0.png"))?;
    let mut file = BufWriter::new(File::create(&labels)?);
    let comma = |index| if index == 0 { "" } else { "," };
    write!(file, r#"{{"categories":[{{"id":1,"name":"a"}},{{"id":2,"name":"b"}}],"images":["#)?;
    for id in 0..annotations.div_ceil(OBJECTS_AN_IMAGE) {
        // Bytes after a PNG's end make each file different.
        fs::write(images.join(format!("{id}.png")), [&png[..], &id.to_le_bytes()].concat())?;
        write!(file, r#"{}{{"id":{id},"file_name":"{id}.png","width":128,"height":128}}"#, comma(id))?;
    }
    write!(file, r#"],"annotations":["#)?;
    let circle = |centre: usize| {
        let vertex = |step| f64::sin_cos(step as f64 / VERTICES as f64 * std::f64::consts::TAU);
        let pair =
            |(sin, cos): (f64, f64)| format!("{:.2},{:.2}", centre as f64 + 20.0 * cos, centre as f64 + 20.0 * sin);
        format!(
            r#""bbox":[{0},{0},40,40],"segmentation":[[{1}]]"#,
            centre - 20,
            Vec::from_iter((0..VERTICES).map(vertex).map(pair)).join(",")
        )
    };
    let shapes: Vec<String> = (20..108).map(circle).collect();
    for id in 0..annotations {
        let (image, class, shape) = (id / OBJECTS_AN_IMAGE, id % 2 + 1, &shapes[id % shapes.len()]);
        write!(
            file,
            r#"{}{{"id":{id},"image_id":{image},"category_id":{class},"area":1242.3,"iscrowd":0,{shape}}}"#,
            comma(id)
        )?;
    }
    write!(file, "]}}")?;
    Ok(file.into_inner()?.metadata()?.len())
}
