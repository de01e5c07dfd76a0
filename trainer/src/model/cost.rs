//! What a network costs, counted from its description.

use super::{Branch, Network, Op, Value};

impl Network {
    /// Billions of operations for one image through the one-to-one branch, with norms not folded.
    ///
    /// A multiply-add counts as two. Activations, additions, pooling and softmax are free.
    pub fn gflops(&self, side: usize) -> f64 {
        let multiply_adds = self.only(Branch::OneToOne).nodes.into_iter().map(|node| {
            let result = node.outputs[0];
            match node.op {
                Op::Conv { kernel, .. } => self.parameters.slots[kernel].len() * self.cells(result, side),
                Op::Norm(_) => 2 * self.elements(result, side),
                Op::Upsample { .. } => self.elements(result, side),
                // The keys are half as wide as the values.
                Op::Attention { .. } => self.cells(result, side) * self.elements(result, side) * 3 / 2,
                Op::Silu | Op::Add | Op::Concat | Op::Split | Op::MaxPool | Op::Flatten { .. } => 0,
                Op::Detach | Op::Parameters { .. } => 0,
            }
        });
        2e-9 * multiply_adds.sum::<usize>() as f64
    }

    /// A lower bound on the numbers that the backward pass keeps for each image.
    pub fn kept_activations(&self, side: usize) -> usize {
        let kept = self.nodes.iter().map(|node| match node.op {
            Op::Conv { .. } | Op::Norm(_) | Op::Concat => self.elements(node.outputs[0], side),
            // Most feed a convolution, which keeps them; the rest are replaced by a sum or a concatenation.
            Op::Silu => self.elements(node.outputs[0], side) / 2,
            Op::Attention { heads } => heads as usize * self.cells(node.outputs[0], side).pow(2),
            Op::Add | Op::Split | Op::MaxPool | Op::Upsample { .. } | Op::Flatten { .. } => 0,
            Op::Detach | Op::Parameters { .. } => 0,
        });
        kept.sum()
    }

    fn cells(&self, value: Value, side: usize) -> usize {
        (side / self.shapes[value.0].stride as usize).pow(2)
    }

    fn elements(&self, value: Value, side: usize) -> usize {
        self.cells(value, side) * self.shapes[value.0].channels as usize
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::model::{Network, Role, Scale, Slot};
    use crate::task::{Subject, TaskName, task_of};

    const SCALES: [Scale; 5] = [Scale::N, Scale::S, Scale::M, Scale::L, Scale::X];

    fn published(task: TaskName, scale: Scale, classes: usize) -> Network {
        let mut config = Config::default();
        config.set("preset", "published").unwrap();
        (config.model.task, config.model.scale) = (Some(task), Some(scale));
        Network::new(&config.model, task_of(&config, &Subject::plain(classes, 17)).heads())
    }

    fn sizes(task: TaskName, classes: usize, side: usize) -> [String; 5] {
        SCALES.map(|scale| {
            let network = published(task, scale, classes);
            format!("{} {:.4}", network.parameters.count(), network.gflops(side))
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
        let slots = published(TaskName::Pose, Scale::N, 1).parameters.slots;
        assert_eq!(slots.iter().filter(|slot| slot.in_loss).map(Slot::len).sum::<usize>(), 26514);
    }

    #[test]
    fn parts_match_the_published_ones() {
        let counts = SCALES.map(|scale| {
            let slots = published(TaskName::Detect, scale, 80).parameters.slots;
            let backbone = slots.iter().filter(|slot| slot.name.starts_with("backbone.")).map(Slot::len).sum::<usize>();
            (backbone, slots.iter().filter(|slot| slot.role == Role::Kernel).count())
        });
        assert_eq!(counts, [(1284496, 127), (5118752, 127), (9903936, 127), (11937088, 155), (26832864, 155)]);
    }
}
