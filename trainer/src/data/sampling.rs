//! Random draws, and which images an epoch shows.

use plumbline_vision::dataset::Item;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand::seq::SliceRandom;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone)]
pub struct Sampler {
    images: usize,
    /// `None` if all are equally likely.
    weights: Option<Arc<WeightedIndex<f64>>>,
}

impl Sampler {
    /// An image's weight is the number of images that show its rarest class, to the power of −`balance`.
    /// One without objects counts as showing the commonest class.
    pub fn new(items: &[Item], balance: f64) -> Self {
        let classes = |item: &Item| -> BTreeSet<_> {
            item.objects.iter().filter(|object| !object.crowd).map(|object| object.class).collect()
        };
        let weights = (balance > 0.0).then(|| {
            let mut shown = BTreeMap::<usize, usize>::new();
            items.iter().flat_map(classes).for_each(|class| *shown.entry(class).or_default() += 1);
            let commonest = shown.values().copied().max().unwrap_or(1);
            let rarest = |item| classes(item).iter().map(|class| shown[class]).min().unwrap_or(commonest);
            let weights = items.iter().map(|item| (rarest(item) as f64).powf(-balance));
            Arc::new(WeightedIndex::new(weights).expect("there are images, and their weights are positive"))
        });
        Self { images: items.len(), weights }
    }

    pub fn any(&self, random: &mut impl RngExt) -> usize {
        match &self.weights {
            Some(weights) => random.sample(&**weights),
            None => random.random_range(0..self.images),
        }
    }

    /// The images of one epoch. Without weights each comes once; with weights, as many are drawn at random.
    pub fn epoch(&self, random: &mut impl RngExt) -> Vec<u32> {
        if self.weights.is_some() {
            return (0..self.images).map(|_| self.any(random) as u32).collect();
        }
        let mut order: Vec<_> = (0..self.images as u32).collect();
        order.shuffle(random);
        order
    }
}

/// Uniform in ± `reach`.
pub fn within(random: &mut impl RngExt, reach: f64) -> f64 {
    (2.0 * random.random::<f64>() - 1.0) * reach
}

/// A chance of zero draws no random number. So an augmentation that is switched off does not change the others.
pub fn happens(random: &mut impl RngExt, chance: f64) -> bool {
    chance > 0.0 && random.random_bool(chance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::random;
    use plumbline_vision::dataset::Object;
    use plumbline_vision::geometry::Shape;

    #[test]
    fn balance_evens_the_classes_out() {
        let item = |index| {
            Item::new("a".into(), 9, 9, vec![Object::new(usize::from(index < 500), Shape::Quad([[0.0; 2]; 4]))])
        };
        let items: Vec<_> = (0..5000).map(item).collect();
        // The rare class's share of an epoch: 1/10, then √500 / (√500 + √4500), then a half.
        for (balance, expected) in [(0.0, 0.1), (0.5, 0.25), (1.0, 0.5)] {
            let rare = Sampler::new(&items, balance).epoch(&mut random(0)).into_iter().filter(|&item| item < 500);
            assert!((rare.count() as f64 / 5000.0 - expected).abs() < 0.02, "{balance}");
        }
    }
}
