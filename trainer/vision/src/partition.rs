//! Disjoint sets of indices (union-find).

pub(crate) struct Partition {
    parents: Vec<usize>,
}

impl Partition {
    /// Each index starts in a set of its own.
    pub fn new(count: usize) -> Self {
        Self { parents: (0..count).collect() }
    }

    /// The lowest index in the set that holds `index`.
    pub fn find(&mut self, mut index: usize) -> usize {
        while self.parents[index] != index {
            self.parents[index] = self.parents[self.parents[index]];
            index = self.parents[index];
        }
        index
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.parents[a.max(b)] = a.min(b);
    }

    /// The sets, each in rising order, in the order of their first index.
    pub fn sets(mut self) -> Vec<Vec<usize>> {
        let mut sets = vec![Vec::new(); self.parents.len()];
        for index in 0..sets.len() {
            sets[self.find(index)].push(index);
        }
        sets.retain(|set| !set.is_empty());
        sets
    }
}
