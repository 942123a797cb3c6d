//! Processes that share one fit.

use std::fmt::Debug;

use bytemuck::Pod;

/// The two ways in which the processes of a fit talk. Each makes the same calls in the same order,
/// one at a time, but from any thread. The `mpi` feature has an implementation.
pub trait Group: Debug + Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// Copies the bytes of the process `from` over the others', which have the same length.
    fn broadcast(&self, from: usize, bytes: &mut [u8]);

    /// Sends a part to each process, and gives what all of them sent here, one after another. A
    /// call moves some megabytes at most.
    fn exchange(&self, parts: &[Vec<u32>]) -> Vec<u32>;
}

impl dyn Group {
    /// Calls `visit` with each process's items, in the order of the processes.
    fn for_each_process<T: Pod>(&self, own: &[T], mut visit: impl FnMut(Vec<T>)) {
        for from in 0..self.size() {
            let mut len = own.len() as u64;
            self.broadcast(from, bytemuck::bytes_of_mut(&mut len));
            let mut items = if from == self.rank() { own.to_vec() } else { vec![T::zeroed(); len as usize] };
            self.broadcast(from, bytemuck::cast_slice_mut(&mut items));
            visit(items);
        }
    }

    /// Each process's items.
    pub(crate) fn gather<T: Pod>(&self, own: &[T]) -> Vec<Vec<T>> {
        let mut all = Vec::new();
        self.for_each_process(own, |items| all.push(items));
        all
    }

    /// Sums over the processes, in their order, so that all get the same bits.
    pub(crate) fn sum<T: Pod + std::ops::AddAssign>(&self, items: &mut [T]) {
        let own = items.to_vec();
        items.fill(T::zeroed());
        self.for_each_process(&own, |theirs| {
            items.iter_mut().zip(theirs).for_each(|(sum, item)| *sum += item)
        });
    }

    pub(crate) fn any(&self, own: bool) -> bool {
        let mut count = [u32::from(own)];
        self.sum(&mut count);
        count[0] > 0
    }

    /// Makes every process's rows known to all. `bounds` has each one's first row, and last the end.
    pub(crate) fn share_rows(&self, cells: &mut [f32], bounds: &[usize]) {
        let width = cells.len() / bounds[self.size()];
        for (from, rows) in bounds.windows(2).enumerate() {
            self.broadcast(from, bytemuck::cast_slice_mut(&mut cells[rows[0] * width..rows[1] * width]));
        }
    }
}
