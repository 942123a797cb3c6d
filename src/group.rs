//! Processes that run one fit together.

use std::fmt::Debug;
use std::ops::AddAssign;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

/// The most bytes that one process sends or receives in one call, since MPI counts in 32 bits.
pub(crate) const MOST_BYTES: usize = i32::MAX as usize;

/// The two collectives through which the processes of a fit talk. Each process makes the same calls
/// in the same order, one at a time, but from any thread. A call moves less than 2 GiB to or from a
/// process. The `mpi` feature has an implementation.
pub trait Group: Debug + Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// A number that the processes of one machine share with each other, and with no others.
    fn machine(&self) -> usize;

    /// Fills `all` with every process's `own` bytes, one after another. `counts` has their lengths.
    fn all_gather(&self, own: &[u8], all: &mut [u8], counts: &[usize]);

    /// Sends a part of `sent` to each process, and fills `received` with the parts that they send
    /// here. The parts lie one after another, and the counts are their lengths.
    fn all_to_all(&self, sent: &[u8], sent_counts: &[usize], received: &mut [u8], received_counts: &[usize]);
}

/// The processes of a job: this one alone, or a group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Processes(Option<Arc<dyn Group>>);

impl Processes {
    pub fn alone() -> Self {
        Self(None)
    }

    pub fn of(group: Arc<dyn Group>) -> Self {
        Self(Some(group))
    }

    pub fn group(&self) -> Option<&(dyn Group + 'static)> {
        self.0.as_deref()
    }

    pub fn count(&self) -> usize {
        self.group().map_or(1, Group::size)
    }

    /// Whether this process does what only one of them must.
    pub fn is_first(&self) -> bool {
        self.group().is_none_or(|group| group.rank() == 0)
    }

    /// Whether something holds for any process.
    pub fn any(&self, own: bool) -> bool {
        self.group().map_or(own, |group| group.any(own))
    }

    /// Replaces each item by its sum over the processes.
    pub fn all_reduce<T: Pod + AddAssign>(&self, items: &mut [T]) {
        if let Some(group) = self.group() {
            group.all_reduce(items);
        }
    }
}

impl dyn Group {
    /// Each process's items.
    pub(crate) fn gather<T: Pod>(&self, own: &[T]) -> Vec<Vec<T>> {
        let mut lengths = vec![0; self.size()];
        self.all_gather(cast_slice(&[own.len() as u64]), cast_slice_mut(&mut lengths), &vec![8; self.size()]);
        let lengths: Vec<usize> = lengths.into_iter().map(|length: u64| length as usize).collect();
        let mut all: Vec<Vec<T>> = lengths.iter().map(|&length| vec![T::zeroed(); length]).collect();
        self.gather_into(own, all.iter_mut().map(Vec::as_mut_slice).collect());
        all
    }

    /// Copies each process's items to its part, whose length all of them know.
    pub(crate) fn gather_into<T: Pod>(&self, own: &[T], mut parts: Vec<&mut [T]>) {
        // Rounds keep the counts in range, and the buffer in the cache.
        let most = ((1 << 20) / size_of::<T>() / self.size()).max(1 << 14);
        let longest = parts.iter().map(|part| part.len()).max().unwrap_or(0);
        for first in (0..longest).step_by(most) {
            let round = |length: usize| first.min(length)..(first + most).min(length);
            let counts: Vec<usize> = parts.iter().map(|part| round(part.len()).len()).collect();
            let mut all = vec![T::zeroed(); counts.iter().sum()];
            self.all_gather(
                cast_slice(&own[round(own.len())]),
                cast_slice_mut(&mut all),
                &in_bytes::<T>(&counts),
            );
            let mut rest = &all[..];
            for (part, &count) in parts.iter_mut().zip(&counts) {
                let (items, range) = (rest.split_at(count), round(part.len()));
                part[range].copy_from_slice(items.0);
                rest = items.1;
            }
        }
    }

    /// As [`Group::all_to_all`], with counts of items that are each `width` of `T`.
    pub(crate) fn exchange_into<T: Pod>(
        &self,
        width: usize,
        (sent, sent_counts): (&[T], &[usize]),
        (received, received_counts): (&mut [T], &[usize]),
    ) {
        let [sent_counts, received_counts] = [sent_counts, received_counts]
            .map(|counts| counts.iter().map(|count| count * width * size_of::<T>()).collect::<Vec<_>>());
        self.all_to_all(cast_slice(sent), &sent_counts, cast_slice_mut(received), &received_counts);
    }

    /// Sends a part to each process. Gives what they sent here, one after another, and how much each did.
    pub(crate) fn exchange(&self, parts: &[Vec<u32>]) -> (Vec<u32>, Vec<usize>) {
        let (ones, mut received_counts) = (vec![1; self.size()], vec![0; self.size()]);
        let sent_counts: Vec<usize> = parts.iter().map(Vec::len).collect();
        self.exchange_into(1, (&sent_counts, &ones), (&mut received_counts, &ones));
        let mut received = vec![0; received_counts.iter().sum()];
        self.exchange_into(1, (&parts.concat(), &sent_counts), (&mut received, &received_counts));
        (received, received_counts)
    }

    /// Sums over the processes. Each adds up a part of the items, in the order of the processes, so
    /// that all get the same bits in every run. MPI's own reduction promises neither.
    pub(crate) fn all_reduce<T: Pod + AddAssign>(&self, items: &mut [T]) {
        for items in items.chunks_mut(1 << 22) {
            let bound = |process: usize| items.len() * process / self.size();
            let counts: Vec<usize> =
                (0..self.size()).map(|process| bound(process + 1) - bound(process)).collect();
            let own = counts[self.rank()];
            let mut terms = vec![T::zeroed(); own * self.size()];
            self.exchange_into(1, (items, &counts), (&mut terms, &vec![own; self.size()]));
            let mut sums = vec![T::zeroed(); own];
            for terms in terms.chunks_exact(own.max(1)) {
                for (sum, &term) in sums.iter_mut().zip(terms) {
                    *sum += term;
                }
            }
            self.all_gather(cast_slice(&sums), cast_slice_mut(items), &in_bytes::<T>(&counts));
        }
    }

    pub(crate) fn any(&self, own: bool) -> bool {
        let mut all = vec![0; self.size()];
        self.all_gather(&[own.into()], &mut all, &vec![1; self.size()]);
        all.contains(&1)
    }
}

fn in_bytes<T>(counts: &[usize]) -> Vec<usize> {
    counts.iter().map(|count| count * size_of::<T>()).collect()
}
