//! Ranking the mistakes in labels.

use crate::support::{random, rect};
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Detection, Shape};
use plumbline_vision::mistakes::{self, Mistake};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

const DAMAGE: [Mistake; 4] = [Mistake::Missed, Mistake::Misplaced, Mistake::WrongClass, Mistake::Doubled];

/// A square of 40 pixels, moved by up to `noise` pixels on each axis.
fn square([x, y]: [f64; 2], noise: f64, random: &mut ChaCha8Rng) -> Shape {
    let [x, y] = [x, y].map(|value| value + random.random_range(-noise..=noise));
    Shape::Upright(rect(x, y, x + 40.0, y + 40.0))
}

#[test]
fn damaged_labels_come_first_whatever_the_models_scores() {
    // A model that is sure of itself, and one that is not. Both miss objects, and see some that are not there.
    for confidence in [1.0, 0.2] {
        let (mut random, mut images, mut damaged) = (random(), Vec::new(), Vec::new());
        for image in 0..40 {
            let (mut labels, mut detections) = (Vec::new(), Vec::new());
            for cell in 0..20 {
                let (at, class) = ([cell % 5, cell / 5].map(|step| 80.0 * f64::from(step)), random.random_range(0..3));
                let damage = (cell == 7).then_some(DAMAGE[image % 4]);
                let mut label = Object::new(class, square(at, 1.0, &mut random));
                match damage {
                    Some(Mistake::Misplaced) => label.shape = square([at[0] + 14.0, at[1] - 9.0], 1.0, &mut random),
                    Some(Mistake::WrongClass) => label.class = (class + 1) % 3,
                    Some(Mistake::Doubled) => labels.push(Object::new(class, square(at, 3.0, &mut random))),
                    _ => {}
                }
                damaged.extend(damage.map(|damage| (image, damage)));
                labels.extend((damage != Some(Mistake::Missed)).then_some(label));
                let guesses = [
                    (0.0, class, 0.95, 0.5..1.0),
                    (0.0, (class + 2) % 3, 0.2, 0.1..0.5),
                    (40.0, class, 0.1, 0.05..0.4),
                ];
                for (offset, class, chance, scores) in guesses {
                    let shape = square(at.map(|value| value + offset), 2.5, &mut random);
                    let found = Detection::new(shape, class, confidence * random.random_range(scores));
                    detections.extend(random.random_bool(chance).then_some(found));
                }
            }
            images.push((labels, detections));
        }
        let ranking =
            mistakes::rank(&Vec::from_iter(images.iter().map(|(labels, found)| (&labels[..], &found[..])))).suspects;
        assert_eq!(ranking.iter().filter(|suspect| suspect.object.is_some()).count(), 800);
        let is_the_damaged_cell = |suspect: &mistakes::Suspect| {
            let shape = suspect.object.map_or_else(
                || suspect.detection.as_ref().unwrap().shape,
                |label| images[suspect.image].0[label].shape,
            );
            shape.envelope().iou(&rect(160.0, 80.0, 200.0, 120.0)) > 0.25
        };
        let found = ranking[..80]
            .iter()
            .filter(|suspect| is_the_damaged_cell(suspect) && damaged.contains(&(suspect.image, suspect.mistake)));
        let found = found.count();
        assert!(found >= 34, "{found} of 40 with the confidence {confidence}");
    }
}

#[test]
fn an_object_in_a_crowd_is_not_missed() {
    let mut crowd = Object::new(0, Shape::Upright(rect(0.0, 0.0, 100.0, 100.0)));
    crowd.crowd = true;
    let found = [10.0, 200.0].map(|left| Detection::new(Shape::Upright(rect(left, 10.0, left + 20.0, 30.0)), 0, 0.9));
    let [suspect] = &mistakes::rank(&[(&[crowd], &found)]).suspects[..] else { panic!("there is not one suspect") };
    assert_eq!((suspect.mistake, suspect.detection.as_ref()), (Mistake::Missed, Some(&found[1])));
}
