//! What CVAT, Label Studio, LabelMe and the tools that write VOC and CSV do in their own ways.

use crate::support::{Folder, rect};
use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_findings::Severity::{Error, Warning};
use plumbline_vision::dataset::{Kind, Object};
use plumbline_vision::geometry::{Keypoint, RotatedBox, Shape};
use plumbline_vision::image::Image;
use serde_json::{Value, json};

const BOX: &str = "xtl='20' ytl='10' xbr='60' ybr='40'";
const VOC_CAT: &str =
    "<object><name>cat</name><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>40</ymax></bndbox></object>";

fn the_box() -> Shape {
    Shape::Upright(rect(20.0, 10.0, 60.0, 40.0))
}

fn visible(at: [f64; 2]) -> Keypoint {
    Keypoint { at, visibility: 2.0 }
}

fn with_images(names: &[&str], file: &str, text: &str) -> Folder {
    let folder = Folder::with(&Vec::from_iter(names.iter().map(|&name| (name, ""))));
    folder.put(file, text);
    folder
}

fn cvat(labels: &str, shapes: &str) -> Folder {
    let text = format!(
        "<annotations><meta><task><labels>{labels}</labels></task></meta><image name='a.png'>{shapes}</image></annotations>"
    );
    with_images(&["a.png"], "annotations.xml", &text)
}

#[test]
fn a_cvat_group_is_one_object() {
    let label = |name: &str, parent: &str| format!("<label><name>{name}</name><parent>{parent}</parent></label>");
    let labels =
        [("frame", ""), ("fish", ""), ("eye", "fish"), ("tail", "fish")].map(|(name, parent)| label(name, parent));
    let points = "<points label='tail' points='50,30'/><points label='eye' points='25,15'/>";
    let folder = cvat(
        &labels.concat(),
        &format!("<box label='frame' group_id='1' {BOX}/><skeleton label='fish' group_id='1'>{points}</skeleton>"),
    );
    let (data, objects) = (folder.dataset(), folder.objects());
    assert_eq!((data.classes, data.skeleton.unwrap().names), (vec!["fish".into()], vec!["eye".into(), "tail".into()]));
    assert_eq!((objects.len(), objects[0].shape), (1, the_box()));
    assert_eq!(objects[0].keypoints, [visible([25.0, 15.0]), visible([50.0, 30.0])]);

    let triangle = "<polygon label='cat' group_id='2' points='20,10;60,10;20,40'/>";
    let objects = cvat("", &format!("<box label='cat' group_id='2' {BOX}/>{triangle}")).objects();
    assert_eq!((objects.len(), objects[0].outline.as_ref().unwrap().vertices().count()), (1, 3));
    let halves = "<box label='cat' group_id='3' xtl='20' ytl='10' xbr='30' ybr='40'/><box label='cat' group_id='3' xtl='50' ytl='10' xbr='60' ybr='30'/>";
    let hat = "<box label='hat' group_id='3' xtl='20' ytl='1' xbr='30' ybr='9'/>";
    let objects = cvat("", &format!("{halves}{hat}")).objects();
    assert_eq!((objects.len(), objects[0].shape), (2, the_box()));
}

#[test]
fn cvat_subsets_are_read_by_their_words_or_refused() {
    let project = |subsets: &[&str]| {
        let image =
            |(at, subset)| format!("\n<image name='{at}.png' subset='{subset}'><box label='cat' {BOX}/></image>");
        let text = format!("<annotations>{}</annotations>", String::from_iter(subsets.iter().enumerate().map(image)));
        with_images(&["0.png", "1.png", "2.png", "3.png", "4.png"], "annotations.xml", &text)
    };
    assert_eq!(
        project(&["Train", "default", "val_night", "Test set", "hold-out"]).counts(),
        "train 2 2, val 1 1, test 2 2"
    );
    assert_eq!(project(&["Train", "golden"]).findings(Error), ["split-unknown annotations.xml:3"]);
    let by_day = project(&["monday", "tuesday"]);
    assert_eq!((by_day.counts(), by_day.codes(Warning)), ("train 2 2".into(), vec!["split-unknown".into()]));
}

#[test]
fn a_track_is_interpolated_between_its_keyframes() {
    let key = |frame: u32, left: u32, outside: u32| {
        format!(
            "<box frame='{frame}' keyframe='1' outside='{outside}' xtl='{left}' ytl='10' xbr='{}' ybr='40'/>",
            left + 10
        )
    };
    let tracks = [key(0, 0, 0) + &key(4, 40, 0), key(1, 100, 0) + &key(3, 120, 1), key(3, 150, 0)];
    let tracks = String::from_iter(tracks.map(|keys| format!("<track label='cat'>{keys}</track>")));
    let frames = [0, 1, 2, 3, 4].map(|frame| format!("images/frame_{frame:06}.png"));
    let folder = with_images(
        &frames.each_ref().map(String::as_str),
        "annotations.xml",
        &format!("<annotations>{tracks}</annotations>"),
    );
    let lefts = |objects: &[Object]| {
        let mut lefts = Vec::from_iter(objects.iter().map(|object| object.shape.envelope().x1 as u32));
        lefts.sort_unstable();
        lefts
    };
    let found = Vec::from_iter(folder.dataset().splits[0].items.iter().map(|item| lefts(&item.objects)));
    assert_eq!(found, [vec![0], vec![10, 100], vec![20, 110], vec![30, 150], vec![40, 150]]);
}

#[test]
fn each_video_of_a_project_has_its_own_size() {
    let task = |id, width, height| {
        format!(
            "<task><id>{id}</id><original_size><width>{width}</width><height>{height}</height></original_size></task>"
        )
    };
    let track = |id| format!("<track label='cat' task_id='{id}'><box frame='{id}' {BOX}/></track>");
    let text = format!(
        "<annotations><meta>{}{}</meta>{}{}</annotations>",
        task(0, 200, 100),
        task(1, 80, 80),
        track(0),
        track(1)
    );
    let folder = with_images(&["frame_000000.png"], "annotations.xml", &text);
    crate::support::grey(80, 80).write(&folder.join("frame_000001.png")).unwrap();
    assert_eq!((folder.counts(), folder.findings(Warning)), ("train 2 2".into(), vec![]));
}

/// [`the_box`] in per cents, with more fields.
fn region(fields: Value, value: Value) -> Value {
    let mut region = json!({"value": {"x": 10, "y": 10, "width": 20, "height": 30}});
    region["value"].as_object_mut().unwrap().extend(value.as_object().unwrap().clone());
    region.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    region
}

fn task(data: Value, results: &[Value]) -> Folder {
    let text = json!([{"data": data, "annotations": [{"result": results, "was_cancelled": false}]}]).to_string();
    with_images(&["a.png", "site photo (2).png"], "export.json", &text)
}

#[test]
fn a_label_studio_region_is_on_the_image_that_it_names() {
    let (cat, upload) = (json!({"rectanglelabels": ["cat"]}), "/data/upload/1/5e6f7a8b-site_photo_2.png");
    let cases = [
        (json!({"image1": "a.png", "image2": upload}), json!({"to_name": "img2"}), "train 1 1"),
        (json!({"left": "a.png", "right": upload}), json!({"to_name": "right_image"}), "train 1 1"),
        (json!({"pages": ["a.png", upload]}), json!({"to_name": "page", "item_index": 1}), "train 2 1"),
    ];
    for (data, fields, counts) in cases {
        let folder = task(data, &[region(fields, cat.clone())]);
        let item = folder.dataset().splits.remove(0).items.pop().unwrap();
        assert!(folder.counts() == counts && item.image.ends_with("site photo (2).png"));
        assert_eq!(item.objects[0].shape, the_box());
    }
    let unclear = task(json!({"rgb": "a.png", "thermal": upload}), &[region(json!({"to_name": "first"}), cat)]);
    assert_eq!(unclear.codes(Error), ["label-entry"]);
}

#[test]
fn label_studio_results_about_one_region_are_one_object() {
    let (id, image) = (json!({"id": "r"}), json!({"image": "a.png"}));
    let point = |name: &str, x: u32| json!({"parentID": "r", "value": {"x": x, "y": 20, "width": 0.5, "keypointlabels": [name]}});
    let results = [
        json!({"id": "r", "value": {"labels": ["cat"]}}),
        region(id.clone(), json!({})),
        region(id.clone(), json!({"text": ["abc"]})),
        region(id, json!({"labels": ["cat"]})),
        point("tail", 25),
        point("nose", 15),
        json!({"value": {"choices": ["sunny"]}}),
    ];
    let folder = task(image, &results);
    assert_eq!((folder.counts(), folder.findings(Warning)), ("train 1 1".into(), vec![]));
    assert_eq!(folder.dataset().skeleton.unwrap().names, ["nose", "tail"]);
    assert_eq!(folder.objects()[0].keypoints, [visible([30.0, 20.0]), visible([50.0, 20.0])]);

    let shape = json!({"x": 10, "y": 10, "width": 20, "height": 30, "original_width": 200, "original_height": 100});
    let mut named = shape.clone();
    named["labels"] = json!(["Text"]);
    let short = json!([{"ocr": "a.png", "bbox": [shape], "label": [named], "transcription": ["abc"]}]).to_string();
    let folder = with_images(&["a.png"], "export.json", &short);
    assert_eq!((folder.objects(), folder.findings(Warning)), (vec![Object::new(0, the_box())], vec![]));
}

#[test]
fn predictions_in_an_export_are_not_labels() {
    let predictions = json!([{"result": [region(json!({}), json!({"rectanglelabels": ["cat"]}))]}]);
    let mut task = json!({"data": {"image": "a.png"}, "predictions": predictions});
    assert_eq!(with_images(&["a.png"], "tasks.json", &json!([task]).to_string()).codes(Warning), ["label-predicted"]);
    task["annotations"] = json!([]);
    assert_eq!(with_images(&["a.png"], "tasks.json", &json!([task]).to_string()).codes(Warning), ["label-missing"]);
}

fn labelme(shapes: Value) -> Folder {
    let text =
        json!({"version": "5.5.0", "shapes": shapes, "imagePath": "..\\images\\a.png", "imageData": null}).to_string();
    with_images(&["images/a.png"], "labels/a.json", &text)
}

#[test]
fn labelme_shapes_give_their_pixels() {
    let picture = Image { width: 2, height: 2, rgb: [[1; 3], [0; 3], [1; 3], [1; 3]].concat() };
    let mask = BASE64_STANDARD.encode(picture.encoded_as("a.png".as_ref()).unwrap());
    let folder = labelme(json!([
        {"label": "cat", "points": [[20, 10], [60, 10], [60, 20], [20, 20]], "group_id": 7},
        {"label": "dog", "shape_type": "circle", "points": [[100, 50], [106, 58]], "group_id": null},
        {"label": "cat", "shape_type": "mask", "points": [[58, 38], [59, 39]], "mask": mask, "group_id": 7},
        {"label": "cat", "shape_type": "linestrip", "points": [[1, 1], [5, 5]]},
    ]));
    let [cat, dog] = &folder.objects()[..] else { panic!("there are not two objects") };
    assert_eq!((cat.shape, cat.mask(200, 100).unwrap().area()), (the_box(), 403));
    assert!(dog.shape.envelope().iou(&rect(90.0, 40.0, 110.0, 60.0)) > 0.9999);
    assert_eq!(folder.codes(Warning), ["object-unread"]);
    assert_eq!(folder.dataset().splits[0].items[0].image, folder.join("images/a.png"));

    let corners = [[87.5, 25.0], [127.5, 55.0], [112.5, 75.0], [72.5, 45.0]];
    let folder = labelme(json!([
        {"label": "ship", "shape_type": "rotation", "points": corners, "direction": 0.64, "difficult": true},
        {"label": "ship", "shape_type": "rectangle", "points": [[20, 10], [60, 10], [60, 40], [20, 40]]},
    ]));
    let objects = folder.objects();
    assert_eq!(
        (folder.dataset().kind, objects[0].shape, objects[0].difficult),
        (Kind::Oriented, Shape::Quad(corners), true)
    );
    assert_eq!(objects[1].shape.envelope(), the_box().envelope());
}

#[test]
fn a_loose_point_joins_its_box_only_for_poses() {
    let folder = labelme(json!([
        {"label": "cat", "shape_type": "rectangle", "points": [[60, 40], [20, 10]]},
        {"label": "nose", "shape_type": "point", "points": [[30, 20]]},
    ]));
    assert_eq!((folder.dataset().kind, folder.codes(Warning)), (Kind::Boxes, vec!["object-unread".into()]));
    assert_eq!(folder.objects_for(Kind::Keypoints)[0].keypoints, [visible([30.0, 20.0])]);
}

#[test]
fn a_csv_file_means_the_same_however_it_is_saved() {
    let texts = [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,200,100,cat,20,10,60,40",
        "\u{feff}Boxes, 2024\r\n\r\nImage Name;Label;X Min;Y Min;X Max;Y Max\r\n;;;;;\r\n\"a.png\";cat;20,0;10;60;40;\r\n",
        "\timage\tname\tx_center\ty_center\tw\th\n0\ta\tcat\t0.2\t0.25\t0.2\t0.3",
        "label_name, bbox_x, bbox_y, bbox_width, bbox_height, image_name, image_width, image_height\n\"cat\", 20, 10, 40, 30, \"a.png\", 200, 100",
        "file|class|x1|y1|x2|y2\n||px|px|px|px\nchecked in May\nfile|class|x1|y1|x2|y2\nC:\\old\\a.png|cat|20|10|60|40",
    ];
    for text in texts {
        let folder = with_images(&["images/a.png"], "labels.csv", text);
        assert_eq!((folder.dataset().classes, folder.findings(Warning)), (vec!["cat".into()], vec![]), "{text}");
        assert!(folder.objects().len() == 1 && folder.objects()[0].shape.iou(&the_box()) > 0.9999, "{text}");
    }
    let rows =
        "image,split,class,xmin,ymin,xmax,ymax\na.png,TRAIN,cat,1,1,9,9\nb.png,train,,,,,\nc.png,valid,cat,1,1,9,9";
    assert_eq!(with_images(&["a.png", "b.png", "c.png"], "all.csv", rows).counts(), "train 2 1, val 1 1");
}

#[test]
fn an_unclear_csv_row_is_an_error_at_its_line() {
    let cases = [
        ("x,y,w,h", "0.2,0.25,0.2,0.3", "label-units"),
        ("cx,cy,w,h,angle", "40,25,40,30,0.5", "label-units"),
        ("x1,y1,x2,y2", "20,10,60", "label-number"),
        ("x1,y1,x2,y2,note", "20,10,60,40,\"dark\na.png,cat,1,1,9,9,", "label-syntax"),
        ("x1,y1,x2,y2", "20,10,1,200,40", "label-row"),
    ];
    for (columns, values, code) in cases {
        let folder = with_images(&["a.png"], "a.csv", &format!("image,class,{columns}\n\n\na.png,cat,{values}"));
        assert_eq!(folder.findings(Error), [format!("{code} a.csv:4")], "{columns}");
    }
    assert_eq!(with_images(&["a.png"], "a.csv", "a.png,20,10,60,40,cat").codes(Error), ["format-unsupported"]);
}

#[test]
fn a_createml_file_for_one_image_is_not_named_after_a_split() {
    let boxes = json!([{"label": "cat", "coordinates": {"x": 40, "y": 25, "width": 40, "height": 30}}]);
    let text = json!([{"imagefilename": "test_1.png", "annotation": boxes}]).to_string();
    let folder = with_images(&["test_1.png"], "test_1.json", &text);
    assert_eq!((folder.counts(), folder.objects()[0].shape), ("train 1 1".into(), the_box()));
}

#[test]
fn xml_is_decoded_as_it_declares() {
    for (encoding, name, bytes) in [("GB2312", "船", &b"\xb4\xac"[..]), ("ISO-8859-1", "Käfer", b"K\xe4fer")] {
        let text = format!("<?xml version='1.0' encoding=\"{encoding}\"?>\r\n<annotation>{VOC_CAT}</annotation>");
        let (before, after) = text.split_once("cat").unwrap();
        let folder = Folder::with(&[("a.png", "")]);
        folder.put("a.xml", [before.as_bytes(), bytes, after.as_bytes()].concat());
        assert_eq!(folder.dataset().classes, [name]);
    }
}

#[test]
fn voc_dialects_are_told_by_the_file() {
    let voc = |inside: &str| with_images(&["a.png"], "a.xml", &format!("<annotation>{inside}</annotation>"));
    let folder = voc(&format!("{VOC_CAT}<object><name>cat</name><point><x>1</x><y>1</y></point></object>"));
    assert_eq!((folder.counts(), folder.codes(Warning)), ("train 1 1".into(), vec!["object-unread".into()]));

    let corners = "<x1>24</x1><y1>12</y1><x2>62</x2><y2>24</y2><x3>56</x3><y3>44</y3><x4>18</x4><y4>30</y4>";
    let folder = voc(&format!("<object><name>car</name><polygon>{corners}</polygon></object>{VOC_CAT}"));
    assert_eq!(folder.objects()[0].shape, Shape::Quad([[24.0, 12.0], [62.0, 24.0], [56.0, 44.0], [18.0, 30.0]]));

    let ship = "<object><name>ship</name><robndbox><cx>48</cx><cy>32</cy><h>40</h><w>10</w><angle>0.3</angle></robndbox></object>";
    for (folder, [w, h]) in [("RSDD-SAR", [40.0, 10.0]), ("harbour", [10.0, 40.0])] {
        let wanted = Shape::Quad(RotatedBox { cx: 48.0, cy: 32.0, w, h, angle: 0.3 }.corners());
        assert_eq!(voc(&format!("<folder>{folder}</folder>{ship}")).objects()[0].shape, wanted);
    }
}

#[test]
fn lists_of_each_class_give_the_splits_if_there_are_no_others() {
    let folder = Folder::with(&[
        ("ImageSets/Main/cat_train.txt", "a.png 1\nb c.png -1\nd.png  1"),
        ("ImageSets/Main/dog_val.txt", "d.png 1"),
    ]);
    for stem in ["a", "b c", "d"] {
        folder.put(
            &format!("JPEGImages/{stem}.png"),
            crate::support::grey(200, 100).encoded_as("a.png".as_ref()).unwrap(),
        );
        folder.put(&format!("Annotations/{stem}.xml"), format!("<annotation>{VOC_CAT}</annotation>"));
    }
    assert_eq!((folder.counts(), folder.findings(Warning)), ("train 2 2, val 1 1".into(), vec![]));
}
