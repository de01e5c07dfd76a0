//! Pascal VOC, CVAT and Label Studio.

use crate::support::{Folder, assert_near, rect};
use plumbline_findings::Severity::{Error, Warning};
use plumbline_vision::dataset::Kind;
use plumbline_vision::geometry::{Keypoint, Mask, Shape};

const BNDBOX: &str = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50.5</xmax><ymax>40</ymax></bndbox>";
/// 50 long and 25 wide about (100, 50), along (0.8, 0.6).
const TILTED: Shape = Shape::Quad([[87.5, 25.0], [127.5, 55.0], [112.5, 75.0], [72.5, 45.0]]);
const DEGREES: &str = "36.8698976";

/// The objects are on line 2 and those after it.
fn voc(objects: &[&str]) -> String {
    let objects = String::from_iter(objects.iter().map(|shape| format!("\n<object><name>cat</name>{shape}</object>")));
    format!(
        "<annotation><filename>old.jpg</filename><size><width>0</width><height>0</height></size>{objects}</annotation>"
    )
}

fn tags(names: &str, values: &str) -> String {
    names.split(' ').zip(values.split(' ')).map(|(name, value)| format!("<{name}>{value}</{name}>")).collect()
}

/// The shapes are on line 2 and those after it.
fn cvat(shapes: &str) -> String {
    let meta =
        "<meta><task><labels><label><name>dog</name></label><label><name>cat</name></label></labels></task></meta>";
    format!("<annotations>{meta}<image name='a.png' width='200' height='100'>\n{shapes}</image></annotations>")
}

fn region(value: &str) -> String {
    format!(
        r#"{{"id": "r", "original_width": 200, "original_height": 100, "from_name": "label", "value": {{{value}}}}}"#
    )
}

fn task(image: &str, results: &str) -> String {
    format!(r#"[{{"data": {{"image": "{image}"}}, "annotations": [{{"result": [{results}]}}]}}]"#)
}

fn labelled(name: &str, text: &str) -> Folder {
    Folder::with(&[("a.png", ""), (name, text)])
}

#[test]
fn every_way_to_write_a_rotated_box_gives_the_same_corners() {
    let corners = "87.5 25 127.5 55 112.5 75 72.5 45";
    let long = "rotated_bbox_cx rotated_bbox_cy rotated_bbox_w rotated_bbox_h rotated_bbox_theta";
    let rotation = format!(
        "<attributes><attribute>{}</attribute></attributes>",
        tags("name value", &format!("rotation {DEGREES}"))
    );
    let in_voc = [
        format!("{BNDBOX}<robndbox>{}</robndbox>", tags("cx cy w h angle", "100 50 50 25 0.6435011")),
        format!("<rotated_bndbox>{}</rotated_bndbox>", tags(long, &format!("100 50 50 25 {DEGREES}"))),
        format!("<rotated_bndbox>{}</rotated_bndbox>", tags("x1 y1 x2 y2 x3 y3 x4 y4", corners)),
        format!("<bndbox>{}</bndbox>", tags("x0 y0 x1 y1 x2 y2 x3 y3", corners)),
        format!("<bndbox>{}</bndbox>{rotation}", tags("XMIN YMIN XMAX YMAX", "75 37,5 125 62,5")),
    ];
    let percent = format!(r#""x": 43.75, "y": 25, "width": 25, "height": 25, "rotation": {DEGREES}"#);
    let named = format!(r#"{percent}, "rectanglelabels": ["cat"]"#);
    let others = [
        ("a.xml", cvat(&format!("<box label='cat' xtl='75' ytl='37.5' xbr='125' ybr='62.5' rotation='{DEGREES}'/>"))),
        ("a.json", task("/data/upload/3/0fa1b2c3-a.png", &region(&named))),
        (
            "a.json",
            task(
                "/data/local-files/?d=x%2Fa.png",
                &(region(&percent) + "," + &region(&named.replace("rectanglel", "l"))),
            ),
        ),
        (
            "a.json",
            format!(r#"[{{"img": "a.png", "label": [{{{named}, "original_width": 200, "original_height": 100}}]}}]"#),
        ),
    ];
    for (name, text) in in_voc.map(|shape| ("a.xml", voc(&[&shape]))).into_iter().chain(others) {
        let folder = labelled(name, &text);
        let (data, objects) = (folder.dataset(), folder.objects());
        assert_eq!(
            (data.kind, objects.len(), &data.classes[objects[0].class][..]),
            (Kind::Oriented, 1, "cat"),
            "{text}"
        );
        assert!(objects[0].shape.iou(&TILTED) > 0.99999 && folder.findings(Warning).is_empty(), "{text}");
    }
}

#[test]
fn voc_lists_choose_the_splits() {
    let one = voc(&[BNDBOX]);
    let folder = Folder::with(
        &["a", "b", "c", "d.1", "e"]
            .map(|stem| format!("JPEGImages/{stem}.png"))
            .each_ref()
            .map(|name| (&name[..], "")),
    );
    for stem in ["a", "b", "c", "d.1"] {
        folder.put(&format!("Annotations/{stem}.xml"), &one);
    }
    assert_eq!(
        (folder.counts(), folder.findings(Warning)),
        ("train 5 4".into(), vec!["label-missing JPEGImages/e.png".to_owned()])
    );
    folder.put("ImageSets/Main/val.txt", "B\r\n\r\nd.1\r\n");
    assert_eq!(folder.counts(), "train 3 2, val 2 2");
    folder.put("ImageSets/Main/trainval.txt", "a\nb\nd.1\ngone");
    folder.put("ImageSets/Main/cat_train.txt", "c 1");
    assert_eq!(folder.counts(), "train 1 1, val 2 2");
    assert_eq!(
        folder.findings(Warning),
        ["label-unlisted Annotations/c.xml", "image-missing ImageSets/Main/trainval.txt:4"]
    );
}

#[test]
fn a_voc_object_keeps_its_flag_and_polygon_but_not_its_parts() {
    let polygon = tags("x1 y1 x2 y2 x3 y3", "10 20 50 20 10 40");
    let object = format!(
        "<part><name>paw</name>{}</part><difficult>1</difficult>{BNDBOX}<polygon>{polygon}</polygon>",
        BNDBOX.replace("10", "30")
    );
    let objects = labelled("a.xml", &format!("\u{feff}\n<?xml version='1.0'?>{}", voc(&[&object]))).objects();
    assert_eq!(
        (objects.len(), objects[0].difficult, objects[0].shape),
        (1, true, Shape::Upright(rect(10.0, 20.0, 50.5, 40.0)))
    );
    assert_eq!(Mask::of_outline(objects[0].outline.as_ref().unwrap(), 200, 100).area(), 400);
}

#[test]
fn each_fault_is_an_error_at_its_line() {
    let degrees = format!("<robndbox>{}</robndbox>", tags("cx cy w h angle", "100 50 50 25 37"));
    let deep = "<a>".repeat(100_000);
    let cases = [
        ("a.xml", voc(&[&BNDBOX.replace("<ymin>20</ymin>", "")]), "label-entry a.xml:2"),
        ("a.xml", voc(&[&BNDBOX.replace("<ymin>20", "\n<ymin>NaN")]), "label-number a.xml:3"),
        ("a.xml", voc(&[&BNDBOX.replace("50.5", "1,200")]), "label-number a.xml:2"),
        ("a.xml", voc(&[&degrees]), "label-units a.xml:2"),
        ("a.xml", voc(&[BNDBOX, "<b>"]), "label-syntax a.xml:3"),
        ("a.xml", format!("<annotation>\n{deep}"), "label-syntax a.xml:2"),
        ("a.xml", cvat("<polygon label='cat' points='1,2;3'/>"), "label-entry a.xml:2"),
        ("a.xml", cvat("<mask label='cat' rle='1, 2' left='0' top='0' width='2' height='2'/>"), "label-entry a.xml:2"),
        (
            "a.json",
            task("a.png", &format!("\n{}", region(r#""x": 1, "rectanglelabels": ["cat"]"#))),
            "label-entry a.json:2",
        ),
        (
            "a.json",
            task("a.png", &region(&format!("\n\"x\": {}{}", "[".repeat(9999), "]".repeat(9999)))),
            "label-entry a.json:2",
        ),
    ];
    for (name, text, error) in cases {
        assert_eq!(labelled(name, &text).findings(Error), [error], "{text:.300}");
    }
    let folder = Folder::with(&[("a.png", ""), ("a.xml", &voc(&[BNDBOX])), ("b.png", ""), ("b.xml", "")]);
    assert_eq!(folder.findings(Error), ["label-syntax b.xml:1"]);
}

#[test]
fn cvat_outlines_join_by_group_and_other_shapes_are_named() {
    let folder = labelled(
        "annotations.xml",
        &cvat(concat!(
            "<ellipse label='dog' cx='100' cy='50' rx='40' ry='20' rotation='90'/>\n",
            "<mask label='cat' rle='1, 3, 2' left='10' top='20' width='3' height='2' group_id='4'/>\n",
            "<polygon label='cat' points='30,30;32,30;32,31;30,31' group_id='4'/>\n",
            "<polyline label='cat' points='1,1;5,5'/><tag label='cat'/>",
        )),
    );
    assert_eq!(
        (folder.dataset().classes.join(" "), folder.findings(Warning)),
        ("dog cat".into(), vec!["object-unread annotations.xml:5".to_owned()])
    );
    let [dog, cat] = &folder.objects()[..] else { panic!("there are not two objects") };
    assert!(dog.shape.envelope().iou(&rect(80.0, 10.0, 120.0, 90.0)) > 0.9999);
    assert_near(dog.mask(200, 100).unwrap().area() as f64, 800.0 * std::f64::consts::PI, 15.0);
    let pixels = [(11, 20), (12, 20), (10, 21), (30, 30), (31, 30)];
    assert_eq!(
        cat.mask(200, 100),
        Some(Mask::from_fn(200, 100, &rect(0.0, 0.0, 40.0, 40.0), |x, y| pixels.contains(&(x, y))))
    );
}

#[test]
fn cvat_skeletons_and_tracks_are_read() {
    let points = "<points label='l_paw' points='10,20' occluded='1'/><points label='r_paw' points='30,50'/><points label='tail' points='0,0' outside='1'/>";
    let folder = labelled("annotations.xml", &cvat(&format!("<skeleton label='cat'>{points}</skeleton>")));
    let at = |at, visibility| Keypoint { at, visibility };
    assert_eq!(folder.objects()[0].keypoints, [at([10.0, 20.0], 1.0), at([30.0, 50.0], 2.0), Keypoint::default()]);
    assert_eq!(folder.dataset().skeleton.unwrap().mirror.unwrap(), [1, 0, 2]);

    let shape = |frame, outside| format!("<box frame='{frame}' outside='{outside}' xtl='1' ytl='1' xbr='9' ybr='9'/>");
    let track = format!("<track label='cat'>{}{}{}</track>", shape(0, 0), shape(1, 0), shape(2, 1));
    let video = format!("<annotations>{track}{}</annotations>", track.replace("'9'", "'20'"));
    let files = [("images/frame_000000.PNG", ""), ("images/frame_000001.PNG", ""), ("annotations.xml", &video)];
    assert_eq!(Folder::with(&files).counts(), "train 2 4");
}

#[test]
fn label_studio_reads_one_annotation_of_a_task_at_the_images_size() {
    let at = |x: u32| region(&format!(r#""x": {x}, "y": 0, "width": 10, "height": 50, "rectanglelabels": ["cat"]"#));
    let annotation = |x, keys: &str| format!(r#"{{"result": [{}], {keys}}}"#, at(x));
    let annotations = [
        annotation(1, r#""updated_at": "2024-02""#),
        annotation(2, r#""updated_at": "2024-01""#),
        annotation(3, r#""was_cancelled": true"#),
    ];
    let tasks = format!(
        "[{{\"data\": {{\"image\": \"a.png\"}}, \"annotations\": [{}]}},\n{{\"data\": {{\"image\": \"b.png\"}}, \"annotations\": []}}]",
        annotations.join(",")
    );
    let folder = Folder::with(&[("a.png", ""), ("b.png", ""), ("export.json", &tasks.replace("200", "400"))]);
    assert_eq!(
        (folder.counts(), folder.objects()[0].shape),
        ("train 1 1".into(), Shape::Upright(rect(2.0, 0.0, 22.0, 50.0)))
    );
    assert_eq!(folder.findings(Warning), ["label-missing export.json:2", "label-size export.json:1"]);
}
