//! Sorts entries by their indices and sums repeated tuples.

use bytemuck::Pod;
use rayon::prelude::*;

use super::builder::{Batch, Batches};
use crate::pages::{Frozen, Space, parts_mut};
use crate::{Error, Result};

type Sorted = (Vec<Frozen<u32>>, Frozen<f64>);

/// Gives the indices by mode, and the values. Tuples that sum to zero are dropped.
pub(super) fn sort_and_sum(shape: &[usize], collected: Vec<Batches>) -> Result<Sorted> {
    let space = collected.first().map(|batches| batches.space.clone()).unwrap_or_default();
    let batches: Vec<Batch> = collected.into_iter().flat_map(|collected| collected.batches).collect();
    let keys = Keys::of(shape);
    match keys.words {
        1 => sort_records::<u128>(&keys, batches, &space),
        2 => sort_records::<[u64; 3]>(&keys, batches, &space),
        _ => sort_records::<[u64; 5]>(&keys, batches, &space),
    }
}

/// Where each mode's index lies in a key of up to four words, the first mode highest.
struct Keys {
    fields: Vec<Field>,
    words: usize,
}

struct Field {
    word: usize,
    shift: u32,
    mask: u64,
}

impl Keys {
    fn of(shape: &[usize]) -> Self {
        let (mut word, mut free) = (0, u64::BITS);
        let field = |&len: &usize| {
            let bits = len.max(2).next_power_of_two().ilog2();
            if bits > free {
                (word, free) = (word + 1, u64::BITS);
            }
            free -= bits;
            Field { word, shift: free, mask: (1 << bits) - 1 }
        };
        Self { fields: shape.iter().map(field).collect(), words: word + 1 }
    }
}

/// A key, then the value's bits. Ordering by both makes each sum independent of the input's order.
trait Record: Pod + Ord + Send + Sync {
    fn new(key: [u64; 4], value: f64) -> Self;
    fn word(&self, word: usize) -> u64;
    fn value(&self) -> f64;
    fn same_key(&self, other: &Self) -> bool;
}

/// The common case compares without a branch.
impl Record for u128 {
    fn new(key: [u64; 4], value: f64) -> Self {
        Self::from(key[0]) << 64 | Self::from(value.to_bits())
    }

    fn word(&self, _: usize) -> u64 {
        (self >> 64) as u64
    }

    fn value(&self) -> f64 {
        f64::from_bits(*self as u64)
    }

    fn same_key(&self, other: &Self) -> bool {
        self.word(0) == other.word(0)
    }
}

impl<const N: usize> Record for [u64; N] {
    fn new(key: [u64; 4], value: f64) -> Self {
        std::array::from_fn(|word| if word + 1 < N { key[word] } else { value.to_bits() })
    }

    fn word(&self, word: usize) -> u64 {
        self[word]
    }

    fn value(&self) -> f64 {
        f64::from_bits(self[N - 1])
    }

    fn same_key(&self, other: &Self) -> bool {
        self[..N - 1] == other[..N - 1]
    }
}

fn sort_records<R: Record>(keys: &Keys, batches: Vec<Batch>, space: &Space) -> Result<Sorted> {
    let mut records = space.zeroed::<R>(batches.iter().map(|batch| batch.len).sum())?;
    let parts = parts_mut(&mut records, batches.iter().map(|batch| batch.len));
    batches.into_par_iter().zip(parts).for_each(|(batch, records)| {
        let entries = batch.indices.chunks_exact(keys.fields.len()).zip(&*batch.values);
        for (record, (index, &value)) in records.iter_mut().zip(entries) {
            let mut key = [0; 4];
            for (field, &at) in keys.fields.iter().zip(index) {
                key[field.word] |= u64::from(at) << field.shift;
            }
            *record = R::new(key, value);
        }
    });
    if !records.is_sorted() {
        sort(&mut records, rayon::current_num_threads());
    }

    let parts = whole_runs(&records);
    let counts: Vec<usize> = parts.par_iter().map(|part| sums(part).count()).collect();
    let len = counts.iter().sum();
    let mut values = space.zeroed::<f64>(len)?;
    let mut indices = keys.fields.iter().map(|_| space.zeroed::<u32>(len)).collect::<Result<Vec<_>>>()?;
    let mut outputs: Vec<_> =
        parts_mut(&mut values, counts.clone()).into_iter().map(|values| (values, Vec::new())).collect();
    for mode in &mut indices {
        for ((_, indices), part) in outputs.iter_mut().zip(parts_mut(mode, counts.clone())) {
            indices.push(part);
        }
    }
    parts.into_par_iter().zip(outputs).try_for_each(|(part, (values, mut indices))| {
        for (entry, (record, sum)) in sums(part).enumerate() {
            if !sum.is_finite() {
                return Err(Error::data("the values of a repeated tuple sum to infinity"));
            }
            values[entry] = sum;
            for (mode, field) in indices.iter_mut().zip(&keys.fields) {
                mode[entry] = (record.word(field.word) >> field.shift & field.mask) as u32;
            }
        }
        Ok(())
    })?;
    Ok((indices.into_iter().map(|mode| mode.freeze()).collect::<Result<_>>()?, values.freeze()?))
}

/// Splits at medians, then gives each thread the standard sort, which beats rayon's.
fn sort<R: Record>(records: &mut [R], threads: usize) {
    if threads == 1 || records.len() < 1 << 14 {
        return records.sort_unstable();
    }
    let (left_threads, middle) = (threads / 2, records.len() / threads * (threads / 2));
    let (left, _, right) = records.select_nth_unstable(middle);
    rayon::join(|| sort(left, left_threads), || sort(right, threads - left_threads));
}

/// Cuts sorted records into parts for the threads, never inside a run of one tuple.
fn whole_runs<R: Record>(mut records: &[R]) -> Vec<&[R]> {
    let mut parts = Vec::new();
    while let Some(last) = records.get((1 << 18).min(records.len().saturating_sub(1))) {
        let end = records.partition_point(|record| record <= last || record.same_key(last));
        parts.extend(records.split_off(..end));
    }
    parts
}

fn sums<R: Record>(records: &[R]) -> impl Iterator<Item = (&R, f64)> {
    let runs = records.chunk_by(R::same_key);
    runs.map(|run| (&run[0], run.iter().map(R::value).sum())).filter(|&(_, sum)| sum != 0.0)
}
