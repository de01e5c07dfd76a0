//! Clipping, MuSGD and the moving average: `kernels/update.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Device, Kind, Tensor};

/// Elements in a block.
const SPAN: i64 = 4096;

/// The constants of an update.
#[allow(missing_docs, reason = "each is the trainer's setting of that name")]
pub struct UpdateRule {
    pub clip_norm: f64,
    pub momentum: f64,
    pub sgd_weight: f64,
    pub weight_decay: f64,
    pub ema_decay: f64,
    pub ema_ramp: f64,
}

/// What an update reads and writes.
pub struct UpdateBuffers<'a> {
    /// Flat fp32 of one length: the weights, their gradient, momentum and average. The gradient ends as zero.
    pub parameters: [&'a Tensor; 4],
    /// Flat fp32 of one length: the norm statistics, their last good values and their average.
    pub statistics: [&'a Tensor; 3],
    /// int64 scalars: updates made, skipped, and skipped in a row.
    pub counts: [&'a Tensor; 3],
    /// A bool for each output of the network: whether the loss has depended on it. They end as false.
    pub reached: &'a Tensor,
    /// An fp32 scalar.
    pub learning_rate: &'a Tensor,
}

/// One update of flat buffers in five launches, around the caller's orthogonalisation.
pub struct Update {
    rule: UpdateRule,
    feeds: Tensor,
    rates: Tensor,
    group_of: Tensor,
    grid: Grid,
}

impl Update {
    /// `group_of` has a group for each weight, and `feeds` for each group a flag for each output that depends on it.
    /// `rates` has a factor of the learning rate for each group.
    pub fn new(
        rule: UpdateRule,
        feeds: &[Vec<bool>],
        rates: &[f32],
        group_of: &[u8],
        device: Device,
        grid: Grid,
    ) -> Self {
        assert!(rates.len() == feeds.len() && group_of.iter().all(|&group| usize::from(group) < feeds.len()));
        let [feeds, rates, group_of] =
            [Tensor::from_slice2(feeds), Tensor::from_slice(rates), Tensor::from_slice(group_of)]
                .map(|on_host| on_host.to_device(device));
        Self { rule, feeds, rates, group_of, grid }
    }

    /// `orthogonalise` takes the flat direction. It returns Muon's part of the step for the weight matrices, which
    /// come first in the buffer.
    pub fn run(&self, buffers: &UpdateBuffers<'_>, orthogonalise: impl FnOnce(&Tensor) -> Tensor) {
        let &UpdateBuffers { parameters, statistics, counts, reached, learning_rate } = buffers;
        let (count, statistic_count) = (self.group_of.size()[0], statistics[0].size()[0]);
        let (groups, outputs) = (self.feeds.size()[0], self.feeds.size()[1]);
        parameters.iter().for_each(|buffer| assert_dense(buffer, &[count]));
        statistics.iter().for_each(|buffer| assert_dense(buffer, &[statistic_count]));
        counts.iter().chain([&learning_rate]).for_each(|scalar| assert_dense(scalar, &[]));
        assert_dense(reached, &[outputs]);

        let ([weights, gradient, momentum, average], [live, kept, averaged]) = (parameters, statistics);
        let (rule, group_of, blocks) = (&self.rule, &self.group_of, blocks(count.max(statistic_count), SPAN));
        let partial = &Tensor::empty([blocks], (Kind::Double, weights.device()));
        let decision = &Tensor::empty([3 + groups], (Kind::Float, weights.device()));
        let run = |name, blocks, arguments: &[_]| {
            // SAFETY: each buffer has the length that is passed with it, and `new` has checked the groups.
            unsafe { launch(Module::Update, name, blocks, self.grid.threads(MOST_THREADS), arguments) }
        };
        run(c"update_squares", blocks, &arguments![gradient, count, live, statistic_count, partial, SPAN]);
        #[rustfmt::skip]
        run(c"update_decide", 1, &arguments![
            partial, blocks, &self.feeds, &self.rates, groups, reached, outputs, counts[0], counts[1], counts[2], decision,
            rule.clip_norm, rule.ema_decay, rule.ema_ramp,
        ]);
        run(
            c"update_direction",
            blocks,
            &arguments![gradient, momentum, group_of, decision, count, SPAN, rule.momentum],
        );
        let orthogonal = &orthogonalise(gradient).contiguous();
        #[rustfmt::skip]
        run(c"update_weights", blocks, &arguments![
            gradient, orthogonal, orthogonal.numel() as i64, weights, average, group_of, decision, learning_rate,
            count, SPAN, rule.sgd_weight, rule.weight_decay,
        ]);
        let arguments = arguments![live, kept, averaged, decision, statistic_count, SPAN];
        run(c"update_statistics", super::blocks(statistic_count, SPAN), &arguments);
    }
}
