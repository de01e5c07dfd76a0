use super::*;
use crate::config::{Scale, TaskName};
use crate::graph::{Engine, Network, Phase, Role, Slot};
use crate::model::Branch;
use crate::testing::{self, random, uniform};
use tch::{Device, Kind, Tensor};

fn fresh() -> (Network, Tensor, Tensor) {
    let network = testing::network(TaskName::Obb);
    let [parameters, statistics] =
        [&network.parameters, &network.statistics].map(|layout| layout.initial(&mut random(0), Device::Cpu));
    (network, parameters, statistics)
}

fn forward(network: Network, buffers: [&Tensor; 2], phase: Phase) -> Vec<Tensor> {
    let images = uniform(1, &[2, 64, 64, 3], 0.0..255.0).to_kind(Kind::Uint8);
    Engine::new(network, buffers, Kind::Float, phase, None).forward(&images).outputs
}

#[test]
fn a_fresh_network_has_six_outputs_and_the_class_prior() {
    let (network, parameters, statistics) = fresh();
    let outputs = forward(network, [&parameters, &statistics], Phase::Training);
    let shapes: Vec<_> = outputs.iter().map(Tensor::size).collect();
    assert_eq!(shapes, [3, 4, 3, 3, 4, 3].map(|channels| vec![2, 84, channels]));
    let [many, one] = [0, 3].map(|index| outputs[index].sigmoid().mean(Kind::Float).double_value(&[]));
    assert!((0.008..0.014).contains(&many) && one < many, "{many} {one}");
}

#[test]
fn without_a_correction_the_one_to_one_logits_are_the_sharpened_one_to_many_ones() {
    let (network, parameters, statistics) = fresh();
    for slot in network.parameters.slots.iter().filter(|slot| slot.name.starts_with("one_to_one.class3.out")) {
        let _ = slot.view(&parameters).zero_();
    }
    let outputs = forward(network, [&parameters, &statistics], Phase::Training);
    let logit = |output: usize, row: i64, column: i64| outputs[output].double_value(&[0, 8 * row + column, 1]);
    for (row, column) in (0..64).map(|cell| (cell / 8, cell % 8)) {
        let around = |at: i64| (at - 1).max(0)..=(at + 1).min(7);
        let neighbours = around(row).flat_map(|row| around(column).map(move |column| logit(0, row, column)));
        let (own, greatest) = (logit(0, row, column), neighbours.fold(f64::MIN, f64::max));
        assert!((logit(3, row, column) - (own - 2.0 * (greatest - own))).abs() < 1e-5);
    }
}

#[test]
fn kernels_start_uniform_within_their_fan_in() {
    let (network, parameters, _) = fresh();
    let slot = network.parameters.slots.iter().find(|slot| slot.name == "backbone.down4.kernel").unwrap();
    let scaled = slot.view(&parameters) * (128f64 * 9.0).sqrt();
    assert!((0.999..=1.0).contains(&scaled.abs().max().double_value(&[])));
    assert!((scaled.square().mean(Kind::Float).double_value(&[]) - 1.0 / 3.0).abs() < 0.01);
}

#[test]
fn one_branch_alone_gives_that_branchs_outputs() {
    let (network, parameters, statistics) = fresh();
    let alone = testing::task_named(TaskName::Obb, 64).head().for_prediction(&network, Branch::OneToOne);

    let [alone, both] = [alone, network].map(|network| forward(network, [&parameters, &statistics], Phase::Inference));
    assert_eq!(alone, both[3..]);
}

#[test]
fn anchors_are_the_centres_of_the_flattened_cells() {
    let rows = anchors(64, Device::Cpu);
    let row = |index| Vec::<f32>::try_from(rows.get(index)).unwrap();
    assert_eq!(
        [row(0), row(1), row(8), row(65), row(83)].concat(),
        [4, 4, 8, 12, 4, 8, 4, 12, 8, 24, 8, 16, 48, 48, 32].map(|v| v as f32)
    );
    assert_eq!(anchors(1024, Device::Cpu).size(), [21504, 3]);
}

const SCALES: [Scale; 5] = [Scale::N, Scale::S, Scale::M, Scale::L, Scale::X];

/// The network for training, and the part of it that predicts.
fn published(task: TaskName, scale: Scale, classes: usize) -> [Network; 2] {
    let config =
        testing::config(&[("preset", "published"), ("task", &task.to_string()), ("scale", &scale.to_string())]);
    let head = testing::task_of(&config, &testing::LabelSchema::plain(classes, 17)).head();
    let network = build(&config.model, head);
    let predicting = head.for_prediction(&network, Branch::OneToOne);
    [network, predicting]
}

fn sizes(task: TaskName, classes: usize, side: usize) -> [String; 5] {
    SCALES.map(|scale| {
        let [network, predicting] = published(task, scale, classes);
        format!("{} {:.4}", network.parameters.count(), predicting.gflops(side))
    })
}

/// The figures that the lucid-YOLO reproduction pins.
#[test]
fn sizes_match_the_published_ones() {
    assert_eq!(
        sizes(TaskName::Detect, 80, 640),
        ["2437552 5.4270", "9609632 21.0023", "20132032 67.8884", "24363712 90.0504", "54672216 201.6605"]
    );
    assert_eq!(
        sizes(TaskName::Obb, 15, 1024),
        ["2563976 14.6771", "10120782 55.9375", "21009774 178.3644", "25241454 235.5899", "56652248 526.5584"]
    );
    assert_eq!(
        sizes(TaskName::Segment, 80, 640),
        ["2717284 8.9974", "10665440 34.9670", "23374848 122.7223", "27606528 144.8843", "61899656 324.5766"]
    );
    assert_eq!(
        sizes(TaskName::Pose, 80, 640),
        ["2548204 5.5508", "9983184 21.3892", "20752880 68.9285", "24984560 91.0905", "56000752 203.8568"]
    );
    assert_eq!(
        sizes(TaskName::Pose, 1, 640),
        ["2524346 5.5135", "9935784 21.3145", "20685256 68.7888", "24916936 90.9508", "55899158 203.6465"]
    );
    let [network, _] = published(TaskName::Pose, Scale::N, 1);
    let slots = network.parameters.slots;
    assert_eq!(slots.iter().filter(|slot| slot.in_loss).map(Slot::len).sum::<usize>(), 26514);
}

#[test]
fn parts_match_the_published_ones() {
    let counts = SCALES.map(|scale| {
        let [network, _] = published(TaskName::Detect, scale, 80);
        let slots = network.parameters.slots;
        let backbone = slots.iter().filter(|slot| slot.name.starts_with("backbone.")).map(Slot::len).sum::<usize>();
        (backbone, slots.iter().filter(|slot| slot.role == Role::Kernel).count())
    });
    assert_eq!(counts, [(1284496, 127), (5118752, 127), (9903936, 127), (11937088, 155), (26832864, 155)]);
}
