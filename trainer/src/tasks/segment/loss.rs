//! Instance masks from prototypes (Bolya et al., arXiv 1904.02689), and the semantic map.

use super::head::MASK_STRIDE;
use crate::data::{Bitmap, Label};
use crate::loss::{BatchCounts, ExtraInputs, ExtraLoss, ExtraTerms, Packed, Reducer};
use crate::model::STRIDES;
use plumbline_accel::kernels::{self, Grid};
use tch::{Kind, Reduction, Tensor};

pub struct MaskLoss {
    pub side: usize,
    pub classes: usize,
    pub mask_gain: f64,
    pub semantic_gain: f64,
    /// The most elements in one (batch, slots, cells) tensor of the plain form.
    pub slice_elements: i64,
}

impl ExtraTerms for MaskLoss {
    fn term_names(&self) -> Vec<&'static str> {
        vec!["mask", "semantic"]
    }

    /// Bitmaps: (batch, objects, bytes) at stride 4, and (batch, classes, bytes) of their unions at stride 8.
    fn pack(&self, images: &[&[Label]], batch_counts: BatchCounts) -> Vec<Packed> {
        let capacity = batch_counts.capacity();
        let [fine, coarse] = [MASK_STRIDE, STRIDES[0]].map(|stride| Bitmap::byte_count(self.side / stride));
        let (mut masks, mut unions) =
            (vec![0; images.len() * capacity * fine], vec![0; images.len() * self.classes * coarse]);
        for (image, labels) in images.iter().enumerate() {
            for (object, label) in labels.iter().enumerate() {
                let mask = label.mask.as_ref().expect("the task rasterises each label");
                masks[(image * capacity + object) * fine..][..fine].copy_from_slice(&mask.bytes);
                mask.pool_into(&mut unions[(image * self.classes + label.class) * coarse..][..coarse]);
            }
        }
        vec![
            Packed::new(&[images.len(), capacity, fine], &masks),
            Packed::new(&[images.len(), self.classes, coarse], &unions),
        ]
    }

    fn loss(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss {
        match inputs.grid {
            Some(grid) => self.with_kernels(inputs, grid),
            None => self.plainly(inputs),
        }
    }
}

/// Both branches' positives, side by side. A slot is one positive anchor of one object.
struct Slots<'a> {
    /// (batch, objects, slots, prototypes), after the tanh.
    coefficients: &'a Tensor,
    /// (batch, objects, slots): each slot's weight in the loss, which is zero for an empty one.
    weights: &'a Tensor,
    /// (batch, cells, prototypes)
    prototypes: &'a Tensor,
    /// (batch, objects, 4) of int64: the cells that count, as left, top, right and bottom, the last two excluded.
    windows: &'a Tensor,
    /// (batch, objects, cells / 8) of bytes.
    masks: &'a Tensor,
}

impl MaskLoss {
    fn with_kernels(&self, inputs: &ExtraInputs<'_>, grid: Grid) -> ExtraLoss {
        let ExtraInputs { outputs, shared, positives, shares, targets, reducer, .. } = inputs;
        let counts = Tensor::stack(&positives.each_ref().map(|branch| branch.anchor_of.ge(0).sum(Kind::Float)), 0);
        let loss = kernels::MaskLoss {
            coefficients: *outputs,
            anchor_of: positives.each_ref().map(|branch| &branch.anchor_of),
            slot_of: positives.each_ref().map(|branch| &branch.slot_of),
            branch_weights: &(Tensor::stack(shares, 0) * self.mask_gain / reducer.total(counts).clamp_min(1.0)),
            prototypes: &shared[0],
            labels: &targets.rows,
            masks: &targets.own[0],
        };
        let [mask, many_grad, one_grad, prototype_grad] = kernels::mask_loss(&loss, grid);
        let gain = reducer.part_of_mean(shares[0].full_like(self.semantic_gain));
        let [semantic, semantic_grad] = kernels::semantic_loss(&shared[1], &targets.own[1], &gain, grid);
        ExtraLoss {
            terms: Tensor::stack(&[mask, semantic], 0),
            grads: vec![many_grad, one_grad, prototype_grad, semantic_grad],
        }
    }

    /// The reference, on libtorch's operators.
    fn plainly(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss {
        let ExtraInputs { outputs, shared, positives, shares, targets, reducer, .. } = inputs;
        let boxes = targets.boxes() / MASK_STRIDE as f64;
        let sides = boxes.narrow(2, 2, 2) - boxes.narrow(2, 0, 2);
        let area = (sides.narrow(2, 0, 1) * sides.narrow(2, 1, 1)).clamp_min(1.0);
        let coefficients = Tensor::cat(&[0, 1].map(|branch| positives[branch].pick(outputs[branch])), 2).tanh();
        let weights = [0, 1].map(|branch| {
            let filled = positives[branch].anchor_of.ge(0).to_kind(coefficients.kind());
            &filled * (&shares[branch] * self.mask_gain / reducer.total(filled.sum(None)).clamp_min(1.0)) / &area
        });
        let [mask, coefficient_grad, prototype_grad] = self.in_slices(&Slots {
            coefficients: &coefficients,
            weights: &Tensor::cat(&weights, 2),
            prototypes: &shared[0],
            // The cells whose centres lie in the box.
            windows: &(boxes - 0.5).ceil().to_kind(Kind::Int64).contiguous(),
            masks: &targets.own[0],
        });
        let before_tanh = coefficient_grad * (1f64 - coefficients.square());
        let slot_grads = before_tanh.split_with_sizes(positives.each_ref().map(|branch| branch.slots()), 2);
        let [many_grad, one_grad] = [0, 1].map(|branch| positives[branch].spread(&slot_grads[branch]));
        let [semantic, semantic_grad] = self.semantic(&shared[1], &targets.own[1], reducer);
        ExtraLoss {
            terms: Tensor::stack(&[mask, semantic], 0),
            grads: vec![many_grad, one_grad, prototype_grad, semantic_grad],
        }
    }

    /// The mask term, and its gradient by the coefficients and by the prototypes. It takes a few objects at a time.
    fn in_slices(&self, &Slots { coefficients, weights, prototypes, windows, masks }: &Slots<'_>) -> [Tensor; 3] {
        let (batch, objects, slots) = weights.size3().expect("a weight for each slot");
        let side = (self.side / MASK_STRIDE) as i64;
        let places = Tensor::arange(side, (Kind::Int64, coefficients.device()));
        let slice_len = (self.slice_elements / (batch * slots * side * side)).max(1);
        // The results are allocated first. On the CPU, a tensor kept from a slice would stop the heap from reusing the
        // slice's memory.
        let (mut loss, coefficient_grad, mut prototype_grad) = (
            Tensor::zeros([], (coefficients.kind(), coefficients.device())),
            coefficients.zeros_like(),
            prototypes.zeros_like(),
        );
        for start in (0..objects).step_by(slice_len as usize) {
            let [coefficients, weights, windows, masks, mut coefficient_grad] =
                [coefficients, weights, windows, masks, &coefficient_grad]
                    .map(|all| all.narrow(1, start, slice_len.min(objects - start)));
            let [columns, rows] = [0, 1].map(|axis| {
                places.ge_tensor(&windows.narrow(2, axis, 1)).logical_and(&places.lt_tensor(&windows.narrow(
                    2,
                    axis + 2,
                    1,
                )))
            });
            // All are (batch, objects, slots, cells), or broadcast to that.
            let weights =
                rows.unsqueeze(3).logical_and(&columns.unsqueeze(2)).flatten(2, 3).unsqueeze(2) * weights.unsqueeze(3);
            let logits = coefficients.flatten(1, 2).bmm(&prototypes.transpose(1, 2)).view_as(&weights);
            let wanted = bits(&masks, logits.kind()).unsqueeze(2).expand_as(&logits);
            loss += logits.binary_cross_entropy_with_logits(&wanted, Some(&weights), None, Reduction::Sum);
            let errors = ((logits.sigmoid() - wanted) * weights).flatten(1, 2);
            coefficient_grad.copy_(&errors.bmm(prototypes).view_as(&coefficients));
            prototype_grad += errors.transpose(1, 2).bmm(&coefficients.flatten(1, 2));
        }
        [loss, coefficient_grad, prototype_grad]
    }

    /// Cross-entropy and Dice, and their gradient.
    fn semantic(&self, logits: &Tensor, unions: &Tensor, reducer: &Reducer) -> [Tensor; 2] {
        let (logits, wanted) = (logits.detach().set_requires_grad(true), bits(unions, logits.kind()).transpose(1, 2));
        let (found, over_cells) = (logits.sigmoid(), |map: &Tensor| map.sum_dim_intlist(1, false, None));
        let dice =
            1f64 - (over_cells(&(&found * &wanted)) * 2.0 + 1.0) / (over_cells(&found) + over_cells(&wanted) + 1.0);
        let entropy = logits.binary_cross_entropy_with_logits::<Tensor>(&wanted, None, None, Reduction::Mean);
        let loss = reducer.part_of_mean(entropy + dice.mean(None)) * self.semantic_gain;
        [loss.detach(), Tensor::run_backward(&[loss], &[logits], false, false).remove(0)]
    }
}

/// From (…, bytes) to (…, 8 × bytes) of 0 and 1.
fn bits(bytes: &Tensor, kind: Kind) -> Tensor {
    let shifts = Tensor::arange(8, (Kind::Uint8, bytes.device()));
    bytes.unsqueeze(-1).bitwise_right_shift(&shifts).bitwise_and(1).flatten(-2, -1).to_kind(kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, uniform};
    use plumbline_accel::Trace;

    #[test]
    fn slices_bound_the_memory_and_change_nothing() {
        let [coefficients, weights, prototypes] =
            [&[2, 7, 11, 32][..], &[2, 7, 11], &[2, 256, 32]].map(|shape| uniform(1, shape, 0.0..0.5));
        let (windows, masks) = (
            Tensor::from_slice(&[1i64, 2, 12, 9]).repeat([2, 7, 1]),
            uniform(2, &[2, 7, 32], 0.0..255.0).to_kind(Kind::Uint8),
        );
        let slots = Slots {
            coefficients: &coefficients,
            weights: &weights,
            prototypes: &prototypes,
            windows: &windows,
            masks: &masks,
        };
        let run = |objects: i64| {
            MaskLoss {
                side: 64,
                classes: 1,
                mask_gain: 1.0,
                semantic_gain: 1.0,
                slice_elements: objects * 2 * 11 * 256,
            }
            .in_slices(&slots)
        };
        run(3).iter().zip(run(7)).for_each(|(sliced, whole)| assert_close(sliced, &whole, 1e-12));
        let trace = Trace::of(|| drop(run(3))).unwrap();
        let touches = |shape: &str| trace.calls().any(|call| call.contains(shape));
        assert!(touches("[2, 3, 11, 256]") && !touches("[2, 7, 11, 256]"));
    }
}
