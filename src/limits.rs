//! The stated limits, and the check of a job against the machine's memory.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::{Cause, Error, ErrorKind, Result};

/// The most modes that a tensor may have. The fewest is 2.
pub const MAX_ORDER: usize = 8;
/// The most components that a model may have.
pub const MAX_RANK: usize = 1024;
/// The most components that an ensemble may have in all.
pub const MAX_ENSEMBLE_RANK: usize = 16 * MAX_RANK;
/// The most rows that a mode may have.
pub const MAX_MODE_LEN: usize = 1 << 30;
/// The most rows that a mode in a file of coordinates may have however few its entries are.
pub const MAX_EMPTY_ROWS: usize = 1 << 27;
/// The most rows per entry of a longer mode. Indices with wider gaps are ids, whose empty rows would take all
/// the time and memory.
pub const MAX_ROWS_PER_ENTRY: usize = 10_000;
/// The longest line of a text file, in bytes.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The most cells that a Tucker model's core may have, which allows 160 × 160 × 160.
pub const MAX_CORE_CELLS: usize = 1 << 22;
/// The most words to one side of a word in a window.
pub const MAX_WINDOW: usize = 20_000;
/// The same for trigrams, whose number grows with its square.
pub const MAX_TRIGRAM_WINDOW: usize = 1000;
/// A tensor's largest value must lie between the inverse of this and this, because a model's
/// weights are stored as `f32`.
pub const MAX_VALUE: f64 = 1e28;

/// What `ulimit -v` and `ulimit -d` allow the process in all, and how much of that is left.
#[cfg(unix)]
fn process_limit() -> Option<(u64, u64)> {
    use rustix::process::{Resource, getrlimit};
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

    let (addresses, data) = (getrlimit(Resource::As).current, getrlimit(Resource::Data).current);
    let limit = addresses.into_iter().chain(data).min()?;
    let (mut system, id) = (System::new(), sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[id]),
        false,
        ProcessRefreshKind::nothing().with_memory(),
    );
    let process = system.process(id)?;
    let used = if addresses == Some(limit) { process.virtual_memory() } else { process.memory() };
    Some((limit, limit.saturating_sub(used)))
}

#[cfg(not(unix))]
fn process_limit() -> Option<(u64, u64)> {
    None
}

/// The memory in all and now free: the machine's, the container's or the process's, whichever is least.
fn memory() -> (u64, u64) {
    let ((total, free), (limit, left)) = (system_memory(), process_limit().unwrap_or((u64::MAX, u64::MAX)));
    (total.min(limit), free.min(left))
}

fn system_memory() -> (u64, u64) {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    match (system.total_memory(), system.cgroup_limits()) {
        // A platform that does not tell.
        (0, _) => (u64::MAX, u64::MAX),
        (total, Some(limits)) if limits.total_memory < total => {
            (limits.total_memory, limits.total_memory.saturating_sub(limits.rss))
        }
        (total, _) => (total, system.available_memory()),
    }
}

pub(crate) fn machine_memory() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| memory().0);
    *BYTES
}

pub(crate) fn free_memory() -> u64 {
    memory().1
}

/// Refuses a job that needs more memory than the machine has.
pub(crate) fn ensure_memory(bytes: u64, job: impl FnOnce() -> String) -> Result<()> {
    let present = machine_memory();
    if bytes > present {
        return Err(Error::new(
            ErrorKind::OutOfMemory,
            Cause::OutOfMemory { job: job(), needed: bytes, present },
        ));
    }
    Ok(())
}

pub(crate) fn ensure_order(order: usize) -> Result<()> {
    match order {
        2..=MAX_ORDER => Ok(()),
        0 | 1 => Err(Error::data(format!("a tensor needs at least 2 modes, but this has {order}"))),
        _ => Err(Error::too_large(format!("there are {order} modes, but the limit is {MAX_ORDER}"))),
    }
}
