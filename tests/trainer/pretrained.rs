//! Starting from a backbone's published weights. The weights are made up, and the hub is a mock on the loopback.

use crate::sandbox::{FIT, Ran, Sandbox};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

type Tensors = BTreeMap<String, (Vec<usize>, Vec<u8>)>;

const DESCRIPTION: &str = r#"{"architecture": "mobilenetv4_conv_small",
    "pretrained_cfg": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}"#;
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A checkpoint's backbone, under timm's names.
fn backbone_of(sandbox: &Sandbox, checkpoint: &str) -> Tensors {
    let bytes = fs::read(sandbox.path(checkpoint)).unwrap();
    let named = |(name, view): (&str, TensorView<'_>)| {
        Some((name.strip_prefix("average.backbone.")?.to_owned(), (view.shape().to_vec(), view.data().to_vec())))
    };
    SafeTensors::deserialize(&bytes).unwrap().iter().filter_map(named).collect()
}

fn encoded(tensors: &Tensors) -> Vec<u8> {
    let views =
        tensors.iter().map(|(name, (shape, bytes))| (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

/// Writes a model's three files to the folder `published`, and returns its tensors.
fn publish(sandbox: &Sandbox) -> Tensors {
    sandbox.succeed(&format!("{FIT} --epochs 1 --seed 7 --model.architecture mobilenetv4_conv_small --out source"));
    let tensors = backbone_of(sandbox, "source/last.safetensors");
    fs::create_dir(sandbox.path("published")).unwrap();
    fs::write(sandbox.path("published/model.safetensors"), encoded(&tensors)).unwrap();
    fs::write(sandbox.path("published/config.json"), DESCRIPTION).unwrap();
    fs::write(sandbox.path("published/README.md"), "---\nlicense: cc0-1.0\n---\n").unwrap();
    tensors
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn the_weights_are_used_and_their_source_is_recorded() {
    let sandbox = Sandbox::new();
    let tensors = publish(&sandbox);
    let digest = hex::encode(Sha256::digest(encoded(&tensors)));
    sandbox.succeed(&format!("{FIT} --epochs 1 --model.backbone published --model.freeze backbone --out run"));
    assert!(backbone_of(&sandbox, "run/last.safetensors") == tensors);

    // From here on the checkpoint must be enough.
    fs::remove_dir_all(sandbox.path("published")).unwrap();
    sandbox.succeed(&format!("{FIT} --epochs 1 --weights run/last.safetensors --out tuned"));
    sandbox.succeed("export --weights tuned/last.safetensors --out tuned.onnx");
    for file in ["tuned/best.safetensors", "tuned/report.html", "tuned.onnx"] {
        let bytes = fs::read(sandbox.path(file)).unwrap();
        assert!([&digest, "cc0-1.0", "published"].iter().all(|text| holds(&bytes, text)), "{file}");
        assert!(!holds(&bytes, &sandbox.path("published").to_string_lossy()), "{file}");
    }
    sandbox.refuse(&format!("{FIT} --weights run/last.safetensors --pretrained"), "weights", &["their own backbone"]);
}

#[test]
fn a_wrong_file_is_refused_by_the_name_of_its_tensor() {
    let sandbox = Sandbox::new();
    let (good, name) = (publish(&sandbox), "blocks.2.0.pw_exp.bn.running_var");
    let changed = |change: &dyn Fn(&mut Tensors)| {
        let mut tensors = good.clone();
        change(&mut tensors);
        encoded(&tensors)
    };
    let (whole, nan) = (encoded(&good), f32::NAN.to_le_bytes().repeat(192));
    for (bytes, expected) in [
        (whole[..whole.len() - 4].to_vec(), "ends before its tensor `conv_stem.weight`"),
        (changed(&|tensors| drop(tensors.remove(name))), "no tensor `blocks.2.0.pw_exp.bn.running_var`"),
        (
            changed(&|tensors| drop(tensors.insert(name.into(), (vec![1], vec![0; 4])))),
            "running_var` has the shape [1], and not [192]",
        ),
        (
            changed(&|tensors| drop(tensors.insert(name.into(), (vec![192], nan.clone())))),
            "running_var` has values that are not finite",
        ),
        (
            changed(&|tensors| drop(tensors.insert("blocks.9.weight".into(), (vec![1], vec![0; 4])))),
            "a tensor `blocks.9.weight`",
        ),
        (b"<html>".to_vec(), "not a safetensors file"),
    ] {
        fs::write(sandbox.path("published/model.safetensors"), bytes).unwrap();
        sandbox.refuse(&format!("{FIT} --model.backbone published --out run"), "backbone", &[expected]);
    }
    fs::write(sandbox.path("published/model.safetensors"), whole).unwrap();
    sandbox.refuse(
        &format!("{FIT} --model.backbone published --model.backbone_sha256 00 --out run"),
        "backbone",
        &["SHA-256"],
    );
    assert!(!sandbox.path("run").exists());
}

/// Serves the files of `folder` as the model `lab/net`, and returns the hub's address.
fn mock_hub(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap().strip_prefix("/lab/net/resolve/");
            let file = path.and_then(|path| fs::read(folder.join(path.split_once('/')?.1)).ok());
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let length = body.len();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nx-repo-commit: {COMMIT}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
            )
            .unwrap();
            if head[0].starts_with("GET") {
                stream.write_all(&body).unwrap();
            }
        }
    });
    address
}

#[test]
fn a_model_is_downloaded_once_and_offline_the_error_says_what_to_bring() {
    let sandbox = Sandbox::new();
    publish(&sandbox);
    let hub = mock_hub(sandbox.path("published"));
    let run = |flags: &str, offline: &str| {
        let mut command = sandbox.command(&format!("{FIT} --epochs 1 {flags}"));
        command.env("HF_ENDPOINT", &hub).env("HF_HUB_CACHE", sandbox.path("cache")).env("HF_HUB_OFFLINE", offline);
        Ran::from(command.env("NO_PROXY", "127.0.0.1").env_remove("HF_TOKEN").output().unwrap())
    };
    assert_eq!(run("--model.backbone lab/net --out online", "0").status, Some(0));
    assert!(sandbox.path(format!("cache/models--lab--net/snapshots/{COMMIT}/model.safetensors")).is_file());
    assert_eq!(run("--model.backbone lab/net --out offline", "1").status, Some(0));
    assert!(fs::read_to_string(sandbox.path("offline/config.toml")).unwrap().contains(&format!("lab/net@{COMMIT}")));

    let Ran { status, stderr, .. } = run("--pretrained", "1");
    let place = sandbox.path("cache/models--timm--mobilenetv4_conv_small.e2400_r224_in1k/snapshots");
    assert!(
        status == Some(1) && stderr.contains("error[download]") && stderr.contains(&*place.to_string_lossy()),
        "{stderr}"
    );
    assert!(
        run("--model.backbone timm/resent18.a1_in1k", "1").stderr.contains("did you mean `timm/resnet18.a1_in1k`?")
    );
    assert!(run("--model.backbone lab/other", "0").stderr.contains("cannot find `lab/other` on the hub"));
}
