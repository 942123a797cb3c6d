//! Numbers labels in the order in which one thread meets them.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::labels::Strings;

#[derive(Default)]
pub(crate) struct Interner {
    hasher: DefaultHashBuilder,
    table: HashTable<Slot>,
    pub(super) labels: Strings,
}

/// Most words fit in the slot itself, so a lookup misses the cache once, not three times.
struct Slot {
    head: [u64; 2],
    len: u32,
    id: u32,
}

impl Interner {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn get(&self, id: u32) -> &str {
        self.labels.get(id as usize)
    }

    /// A new number for a label that will not be looked up.
    pub fn push(&mut self, label: &str) -> u32 {
        self.labels.push(label);
        self.labels.len() as u32 - 1
    }

    #[inline]
    pub fn id(&mut self, label: &str) -> u32 {
        let Self { hasher, table, labels } = self;
        let (head, len) = (head(label.as_bytes()), label.len() as u32);
        let hash = hasher.hash_one(label);
        let matches = |slot: &Slot| {
            slot.head == head && slot.len == len && (len <= 16 || labels.get(slot.id as usize) == label)
        };
        if let Some(slot) = table.find(hash, matches) {
            return slot.id;
        }
        let id = labels.len() as u32;
        labels.push(label);
        table.insert_unique(hash, Slot { head, len, id }, |slot| {
            hasher.hash_one(labels.get(slot.id as usize))
        });
        id
    }
}

/// With the length, this identifies a label of up to 16 bytes. The two halves may overlap.
#[inline]
fn head(bytes: &[u8]) -> [u64; 2] {
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [first, last].map(u64::from_le_bytes)
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [first, last].map(|half| u32::from_le_bytes(half).into())
    } else {
        [bytes.iter().fold(0, |head, &byte| head << 8 | u64::from(byte)), 0]
    }
}
