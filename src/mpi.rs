//! A [`Group`] over MPI.

use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Count, Threading};

use crate::{Error, Group, Result};

/// MPI counts in 32 bits.
const MOST_BYTES: usize = 1 << 30;

/// The processes that `mpirun` started. If one fails, it must [abort](Mpi::abort) them all, since
/// the others would wait for it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mpi {
    rank: usize,
    size: usize,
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
        let [rank, size, local_rank, local_size] =
            [world.rank(), world.size(), local.rank(), local.size()].map(|number| number as usize);
        Ok((Self { rank, size, local_rank, local_size }, universe))
    }

    /// Ends all processes with this exit status.
    pub fn abort(&self, status: u8) -> ! {
        SimpleCommunicator::world().abort(status.into())
    }
}

fn starts(counts: &[Count]) -> Vec<Count> {
    counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect()
}

impl Group for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn broadcast(&self, from: usize, bytes: &mut [u8]) {
        let world = SimpleCommunicator::world();
        bytes
            .chunks_mut(MOST_BYTES)
            .for_each(|bytes| world.process_at_rank(from as Count).broadcast_into(bytes));
    }

    fn exchange(&self, parts: &[Vec<u32>]) -> Vec<u32> {
        let (world, words) = (SimpleCommunicator::world(), parts.concat());
        let (sent, mut received): (Vec<Count>, _) =
            (parts.iter().map(|part| part.len() as Count).collect(), vec![0; self.size]);
        world.all_to_all_into(&sent[..], &mut received[..]);
        let mut arrived = vec![0; received.iter().sum::<Count>() as usize];
        world.all_to_all_varcount_into(
            &Partition::new(&words[..], &sent[..], starts(&sent)),
            &mut PartitionMut::new(&mut arrived[..], &received[..], starts(&received)),
        );
        arrived
    }
}
