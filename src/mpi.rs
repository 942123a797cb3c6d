//! A [`Group`] over MPI.

use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Count, Threading};

use crate::{Error, Group, Result};

/// The processes that `mpirun` started. If one fails, it must [abort](Mpi::abort) them all, since
/// the others would wait for it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mpi {
    rank: usize,
    size: usize,
    /// The first process on this one's machine.
    machine: usize,
    /// This process's number among those on its machine.
    pub local_rank: usize,
    /// The number of those.
    pub local_size: usize,
}

impl Mpi {
    /// Starts MPI, which runs until the `Universe` is dropped.
    pub fn start() -> Result<(Self, Universe)> {
        let started = mpi::initialize_with_threading(Threading::Serialized)
            .filter(|(_, level)| *level >= Threading::Serialized);
        let (universe, _) = started
            .ok_or_else(|| Error::device("MPI is running already, or takes calls from one thread only"))?;
        let world = universe.world();
        let local = world.split_shared(world.rank());
        let mut machine = world.rank();
        local.process_at_rank(0).broadcast_into(&mut machine);
        let [rank, size, machine, local_rank, local_size] =
            [world.rank(), world.size(), machine, local.rank(), local.size()].map(|number| number as usize);
        Ok((Self { rank, size, machine, local_rank, local_size }, universe))
    }

    /// Ends all processes with this exit status.
    pub fn abort(&self, status: u8) -> ! {
        SimpleCommunicator::world().abort(status.into())
    }
}

/// The lengths of parts that lie one after another, and where each begins.
fn lengths_and_starts(counts: &[usize]) -> (Vec<Count>, Vec<Count>) {
    let lengths: Vec<Count> = counts.iter().map(|&count| count as Count).collect();
    let starts = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect();
    (lengths, starts)
}

impl Group for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn machine(&self) -> usize {
        self.machine
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8], counts: &[usize]) {
        let (lengths, starts) = lengths_and_starts(counts);
        SimpleCommunicator::world()
            .all_gather_varcount_into(own, &mut PartitionMut::new(all, lengths, starts));
    }

    fn all_to_all(&self, sent: &[u8], sent_counts: &[usize], received: &mut [u8], received_counts: &[usize]) {
        let (sent_lengths, sent_starts) = lengths_and_starts(sent_counts);
        let (received_lengths, received_starts) = lengths_and_starts(received_counts);
        SimpleCommunicator::world().all_to_all_varcount_into(
            &Partition::new(sent, sent_lengths, sent_starts),
            &mut PartitionMut::new(received, received_lengths, received_starts),
        );
    }
}
