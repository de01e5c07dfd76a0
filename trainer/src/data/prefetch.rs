//! Work done ahead on other threads and delivered in order.

use std::ops::Range;
use std::sync::mpsc;
use std::thread::Scope;

/// Yields `make(index)` for each index in order, with about `ahead` results waiting.
///
/// Each worker has a clone of `make`. They stop when the iterator is dropped. With no workers, `next` does the work.
pub fn prefetch<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    indices: Range<usize>,
    workers: usize,
    ahead: usize,
    make: impl FnMut(usize) -> T + Clone + Send + 'scope,
) -> Box<dyn Iterator<Item = T> + 'scope> {
    let workers = workers.min(indices.len());
    if workers == 0 {
        return Box::new(indices.map(make));
    }
    let spawn = |worker| {
        let (sender, receiver) = mpsc::sync_channel(ahead.div_ceil(workers));
        let mut share = indices.clone().skip(worker).step_by(workers).map(make.clone());
        scope.spawn(move || share.try_for_each(|result| sender.send(result)).is_ok());
        receiver
    };
    let receivers: Vec<_> = (0..workers).map(spawn).collect();
    Box::new((0..indices.len()).map(move |turn| receivers[turn % workers].recv().expect("a loader thread panicked")))
}
