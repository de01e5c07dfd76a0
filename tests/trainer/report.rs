//! The page that shows a run.

use crate::sandbox::Sandbox;
use plumbline_vision::dataset::Kind;

#[test]
fn the_report_stands_alone_and_names_stay_text() {
    let sandbox = Sandbox::of(Kind::Boxes);
    sandbox.write("scenes/data.yaml", "names: ['<script>alert(1)</script>', 集装箱船, 'a \"b\" & c', d]\n");
    sandbox.fit("run", "--epochs 2");
    sandbox.succeed("val --weights run/best.safetensors --data scenes --split train --report pages/train.html");
    let [of_fit, of_val] = ["run/report.html", "pages/train.html"].map(|file| sandbox.text(file));
    assert!(
        of_fit.contains("4 images from val")
            && of_fit.contains("Learning rate")
            && of_val.contains("10 images from train")
    );
    assert!(of_val.contains("<th>&lt;script&gt;alert(1)&lt;/script&gt;</th>") && of_val.contains("<th>集装箱船</th>"));
    for (page, pictures) in [(of_fit, 4), (of_val, 8)] {
        assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("NaN,"));
        assert_eq!([page.matches("href=").count(), page.matches("href=\"data:image/jpeg").count()], [pictures; 2]);
    }
}
