//! The learning rate and the branches' shares of the loss, as functions of the progress of a run.

use crate::config::OptimSettings;

/// A linear warm-up and then a linear decay. `update` counts from 0.
pub fn learning_rate(settings: &OptimSettings, update: usize, updates_per_epoch: usize, epochs: usize) -> f64 {
    let (update, total) = (update as f64, (updates_per_epoch * epochs) as f64);
    let warm_up = (settings.warmup_epochs * updates_per_epoch as f64).round();
    if update < warm_up {
        return settings.lr * (update + 1.0) / warm_up;
    }
    let done = ((update - warm_up) / (total - warm_up).max(1.0)).min(1.0);
    settings.lr * (1.0 - (1.0 - settings.final_lr) * done)
}

/// The progressive loss: weight moves towards the one-to-one branch, which is the one that is deployed.
pub fn one_to_many_share(epoch: usize, epochs: usize, final_share: f64) -> f64 {
    final_share + (0.8 - final_share) * (1.0 - epoch as f64 / (epochs - 1).max(1) as f64).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_values() {
        let rate = |update| learning_rate(&crate::testing::config(&[]).optim, update, 925, 50);
        assert!((rate(0) - 0.01 / 2775.0).abs() < 1e-12);
        assert!(rate(2773) < 0.01 && (rate(2774) - 0.01).abs() < 1e-12 && rate(2775) == 0.01 && rate(2776) < 0.01);
        assert!((rate(46_249) - 1e-4).abs() < 1e-6);
        let shares = [0, 25, 49].map(|epoch| one_to_many_share(epoch, 50, 0.1));
        assert!(shares.iter().zip([0.8, 0.442857, 0.1]).all(|(found, expected)| (found - expected).abs() < 1e-5));
    }
}
