//! Sends entries to the processes that are to hold them, in rounds of bounded size.

use super::Batches;
use crate::pages::Space;
use crate::{Group, Result};

/// The entries that all processes together send in one exchange.
const ROUND_ENTRIES: usize = 1 << 17;

/// Spreads tuples evenly, and repeated ones alike.
pub(crate) fn scatter(words: impl IntoIterator<Item = u32>) -> u32 {
    let mix =
        |hash: u64, word: u32| (hash.rotate_left(29) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (words.into_iter().fold(1, mix) >> 32) as u32
}

/// Has `pack` fill a part for each process and `unpack` take what arrives, until no process has more.
pub(super) fn route(
    group: &(dyn Group + 'static),
    mut pack: impl FnMut(usize, &mut [Vec<u32>]) -> bool,
    mut unpack: impl FnMut(&[u32]) -> Result<()>,
) -> Result<()> {
    let mut parts = vec![Vec::new(); group.size()];
    loop {
        for part in &mut parts {
            part.clear();
        }
        let has_more = pack((ROUND_ENTRIES / group.size()).max(1 << 14), &mut parts);
        unpack(&group.exchange(&parts).0)?;
        if !group.any(has_more) {
            return Ok(());
        }
    }
}

/// Brings the copies of each tuple to one process.
pub(super) fn gather_repeats(
    order: usize,
    collected: Vec<Batches>,
    group: &(dyn Group + 'static),
) -> Result<Batches> {
    let (mut batches, mut done) = (collected.into_iter().flat_map(|own| own.batches).collect::<Vec<_>>(), 0);
    let pack = |most: usize, parts: &mut [Vec<u32>]| {
        let Some(batch) = batches.last() else { return false };
        let entries = batch.indices.chunks_exact(order).zip(&batch.values[..batch.len]).skip(done).take(most);
        for (index, &value) in entries {
            let part =
                &mut parts[((u64::from(scatter(index.iter().copied())) * parts.len() as u64) >> 32) as usize];
            part.extend(index.iter().chain(&bytemuck::cast::<f64, [u32; 2]>(value)));
        }
        done += most;
        if done >= batch.len {
            (_, done) = (batches.pop(), 0);
        }
        true
    };
    let mut own = Batches::new(order, Space::Memory);
    let mut push =
        |entry: &[u32]| own.push(&entry[..order], bytemuck::cast([entry[order], entry[order + 1]]));
    route(group, pack, |words| words.chunks_exact(order + 2).try_for_each(&mut push))?;
    Ok(own)
}
