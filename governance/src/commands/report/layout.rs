//! Places the nodes of a dependency graph in rows, each below all that it depends on.

/// A row never holds more, so that a graph of any size grows downwards only.
pub const COLUMNS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub row: usize,
    pub column: usize,
}

/// A place for each node, given the nodes that each depends on. Only an edge that closes a cycle points upwards.
pub fn places(dependencies: &[Vec<usize>]) -> Vec<Place> {
    let mut places: Vec<Option<Place>> = vec![None; dependencies.len()];
    let mut taken: Vec<[bool; COLUMNS]> = Vec::new();
    for node in dependencies_first(dependencies) {
        let above: Vec<Place> = dependencies[node].iter().filter_map(|other| places[*other]).collect();
        let lowest = above.iter().map(|place| place.row + 1).max().unwrap_or(0);
        let row = (lowest..taken.len()).find(|row| taken[*row].contains(&false)).unwrap_or(taken.len());
        taken.resize(taken.len().max(row + 1), [false; COLUMNS]);
        // Under its dependencies, which keeps edges short and upright.
        let distance = |column: &usize| above.iter().map(|place| place.column.abs_diff(*column).pow(2)).sum::<usize>();
        let column = (0..COLUMNS).filter(|column| !taken[row][*column]).min_by_key(distance).unwrap_or(0);
        taken[row][column] = true;
        places[node] = Some(Place { row, column });
    }
    places.into_iter().flatten().collect()
}

/// Depth first, with a stack of our own: a chain can be thousands long.
fn dependencies_first(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; dependencies.len()]);
    let mut stack: Vec<(usize, bool)> = (0..dependencies.len()).rev().map(|node| (node, false)).collect();
    while let Some((node, is_expanded)) = stack.pop() {
        if is_expanded {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            stack.extend(dependencies[node].iter().rev().map(|other| (*other, false)));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, seq::SliceRandom};
    use std::collections::BTreeSet;

    #[test]
    fn every_node_has_a_place_of_its_own_below_its_dependencies() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for size in (0..60).chain([2000]) {
            let mut names: Vec<usize> = (0..size).collect();
            names.shuffle(&mut random);
            let mut dependencies = vec![Vec::new(); size];
            for rank in 1..size {
                let count = random.random_range(0..4);
                dependencies[names[rank]] = (0..count).map(|_| names[random.random_range(0..rank)]).collect();
            }
            let places = places(&dependencies);
            assert_eq!(places.iter().map(|place| (place.row, place.column)).collect::<BTreeSet<_>>().len(), size);
            for (node, needs) in dependencies.iter().enumerate() {
                assert!(needs.iter().all(|other| places[*other].row < places[node].row));
            }
        }
    }

    #[test]
    fn a_cycle_is_still_drawn() {
        let rows: Vec<_> = places(&[vec![1], vec![2], vec![0, 2]]).iter().map(|place| place.row).collect();
        assert_eq!(rows, [2, 1, 0]);
    }
}
