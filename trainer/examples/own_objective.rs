//! Trains with an objective of one's own: the built-in loss, and a penalty on inverted boxes.
//!
//! `cargo run --example own_objective -- DATA OUT [KEY VALUE]...`
//!
//! On a GPU the network's forward and backward passes are replayed, and the objective runs between them.

use plumbline_trainer::{Batch, Branch, Config, Event, Fit, Objective, Stem, tch::Tensor};
use std::error::Error;

struct NoInvertedBoxes {
    gain: f64,
}

impl Objective for NoInvertedBoxes {
    fn loss(&mut self, batch: &Batch<'_>) -> Result<Tensor, Box<dyn Error>> {
        // (batch, anchors, 4): left, top, right and bottom.
        let distances = batch.output(Branch::OneToOne, Stem::Box).ok_or("every task has a box stem")?;
        let sides = distances.narrow(2, 0, 2) + distances.narrow(2, 2, 2);
        // A boolean index, a host read and a branch: none could be in a graph, and all are fine here.
        let inverted = sides.masked_select(&sides.lt(0.0));
        let penalty = if inverted.numel() == 0 { Tensor::from(0f32) } else { -inverted.mean(None) };
        Ok(batch.built_in_loss() + penalty * self.gain)
    }
}

fn train(data: &str, out: &str, settings: &[String]) -> plumbline_trainer::Result<()> {
    let mut config = Config::default();
    config.set("data.path", data)?;
    for pair in settings.chunks_exact(2) {
        config.set(&pair[0], &pair[1])?;
    }
    let report = |event: Event<'_>| match event {
        Event::Finding(finding) => eprintln!("{finding}"),
        Event::Validated(epoch) => println!("epoch {}: mAP50 {:.3}", epoch.epoch, epoch.metrics["map50"]),
        _ => {}
    };
    let summary = Fit::new(config, out).objective(NoInvertedBoxes { gain: 0.1 }).on_event(report).run()?;
    println!("{} steps replayed, {} eager", summary.steps.replayed, summary.steps.eager);
    Ok(())
}

fn main() {
    let outcome = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [data, out, settings @ ..] if settings.len() % 2 == 0 => {
            train(data, out, settings).map_err(|error| error.to_string())
        }
        _ => Err("usage: own_objective DATA OUT [KEY VALUE]...".to_owned()),
    };
    if let Err(message) = outcome {
        eprintln!("{message}");
        std::process::exit(1);
    }
}
