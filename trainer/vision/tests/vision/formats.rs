//! Label files of each format for the same boxes, so that one test covers every reader.

use crate::support::Folder;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Yolo,
    Dota,
    Coco,
    Voc,
    Cvat,
    LabelStudio,
    LabelMe,
    CreateMl,
    Csv,
}

use Format::*;

pub const ALL: [Format; 9] = [Yolo, Dota, Coco, Voc, Cvat, LabelStudio, LabelMe, CreateMl, Csv];
/// Those that give the size of the image.
pub const SIZED: [Format; 6] = [Coco, Voc, Cvat, LabelStudio, LabelMe, Csv];

/// A class, and the left, top, right and bottom edges in pixels. An edge of NaN is written as a word.
pub type Label = (&'static str, [f64; 4]);
pub const CAT: Label = ("cat", [20.0, 10.0, 60.0, 40.0]);
pub const BROKEN: Label = ("cat", [f64::NAN, 10.0, 60.0, 40.0]);

/// Labels images that are said to be of `size`. Each has a path, whose image is made unless it exists.
pub fn write(folder: &Folder, format: Format, size: [u32; 2], images: &[(String, Vec<Label>)]) {
    let picture = crate::support::grey(200, 100).encoded_as("a.png".as_ref()).unwrap();
    for (path, _) in images.iter().filter(|(path, _)| !folder.join(path).exists()) {
        folder.put(path, &picture);
    }
    let ([width, height], [w, h]) = (size, size.map(f64::from));
    let number = |value: f64| if value.is_nan() { json!("oops") } else { json!(value) };
    let class_id = |class: &str| usize::from(class != "cat");
    let beside = |path: &str, extension: &str| format!("{}.{extension}", path.rsplit_once('.').unwrap().0);
    let (mut entries, mut annotations, mut text) = (Vec::<Value>::new(), Vec::new(), String::new());
    for (id, (path, labels)) in images.iter().enumerate() {
        let lines = |line: &dyn Fn(&str, [f64; 4]) -> String| {
            String::from_iter(labels.iter().map(|(class, edges)| line(class, *edges) + "\n"))
        };
        let values = |value: &dyn Fn(&str, [f64; 4]) -> Value| {
            Vec::from_iter(labels.iter().map(|(class, edges)| value(class, *edges)))
        };
        match format {
            Yolo => {
                let row = |class: &str, [x1, y1, x2, y2]: [f64; 4]| {
                    format!(
                        "{} {} {} {} {}",
                        class_id(class),
                        (x1 + x2) / 2.0 / w,
                        (y1 + y2) / 2.0 / h,
                        (x2 - x1) / w,
                        (y2 - y1) / h
                    )
                };
                folder.put(&beside(path, "txt"), lines(&row));
            }
            Dota => {
                let row = |class: &str, [x1, y1, x2, y2]: [f64; 4]| {
                    format!("{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {class} 0")
                };
                folder.put(&beside(path, "txt"), lines(&row));
            }
            Coco => {
                entries.push(json!({"id": id, "file_name": path, "width": width, "height": height}));
                annotations.extend(values(&|class, [x1, y1, x2, y2]| {
                    json!({"image_id": id, "category_id": class_id(class), "bbox": ([x1, y1, x2 - x1, y2 - y1].map(number))})
                }));
            }
            Voc => {
                let objects = lines(&|class, [x1, y1, x2, y2]| {
                    let edges = format!("<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>");
                    format!("<object><name>{class}</name><bndbox>{edges}</bndbox></object>")
                });
                let size = format!("<size><width>{width}</width><height>{height}</height></size>");
                folder.put(&beside(path, "xml"), format!("<annotation>{size}\n{objects}</annotation>"));
            }
            Cvat => {
                let boxes = lines(&|class, [x1, y1, x2, y2]| {
                    format!("<box label='{class}' xtl='{x1}' ytl='{y1}' xbr='{x2}' ybr='{y2}'/>")
                });
                text += &format!("<image name='{path}' width='{width}' height='{height}'>\n{boxes}</image>");
            }
            LabelStudio => {
                let result = values(&|class, [x1, y1, x2, y2]| {
                    let [x, y, across, down] =
                        [x1 / w, y1 / h, (x2 - x1) / w, (y2 - y1) / h].map(|share| number(100.0 * share));
                    let value = json!({"x": x, "y": y, "width": across, "height": down, "rectanglelabels": [class]});
                    json!({"id": format!("{class}{x1}{y1}"), "original_width": width, "original_height": height, "value": value})
                });
                entries.push(json!({"data": {"image": path}, "annotations": [{"result": result}]}));
            }
            LabelMe => {
                let shapes = values(
                    &|class, [x1, y1, x2, y2]| json!({"label": class, "shape_type": "rectangle", "points": [[number(x1), y1], [x2, y2]]}),
                );
                let file =
                    json!({"shapes": shapes, "imagePath": "old.png", "imageWidth": width, "imageHeight": height});
                folder.put(&beside(path, "json"), format!("{file:#}"));
            }
            CreateMl => {
                let boxes = values(&|class, [x1, y1, x2, y2]| {
                    let at = json!({"x": number((x1 + x2) / 2.0), "y": (y1 + y2) / 2.0, "width": x2 - x1, "height": y2 - y1});
                    json!({"label": class, "coordinates": at})
                });
                entries.push(json!({"image": path, "annotations": boxes}));
            }
            Csv => {
                text +=
                    &lines(&|class, [x1, y1, x2, y2]| format!("{path},{width},{height},{class},{x1},{y1},{x2},{y2}"))
            }
        }
    }
    let categories = json!([{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]);
    let coco = json!({"images": entries, "annotations": annotations, "categories": categories});
    let (name, contents) = match format {
        Coco => ("labels.json", format!("{coco:#}")),
        Cvat => ("annotations.xml", format!("<annotations>{text}</annotations>")),
        LabelStudio | CreateMl => ("export.json", format!("{:#}", json!(entries))),
        Csv => ("boxes.csv", format!("filename,width,height,class,xmin,ymin,xmax,ymax\n{text}")),
        Yolo | Dota | Voc | LabelMe => return,
    };
    folder.put(name, contents);
}

/// Images of 200 × 100 pixels called `images/0.png` and so on, with these labels.
pub fn labelled(format: Format, images: &[Vec<Label>]) -> Folder {
    let folder = Folder::with(&[]);
    let named = images.iter().enumerate().map(|(number, labels)| (format!("images/{number}.png"), labels.clone()));
    write(&folder, format, [200, 100], &Vec::from_iter(named));
    folder
}
