//! How this process came to run: alone, or as one of several that `mpirun` started.

use std::sync::Arc;

use polyad::Group;

/// One process's place among several.
#[derive(Clone)]
pub struct Place {
    pub group: Arc<dyn Group>,
    /// Its number on its own machine, and how many processes that has.
    pub local_rank: usize,
    pub local_size: usize,
}

/// Whether a launcher started several processes. Open MPI's and MPICH's say so, and Slurm's with PMIx.
pub fn is_one_of_several() -> bool {
    let is_above_one =
        |name| std::env::var(name).is_ok_and(|size| size.parse().is_ok_and(|size: usize| size > 1));
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().any(is_above_one)
        || std::env::var_os("PMIX_RANK").is_some() && is_above_one("SLURM_STEP_NUM_TASKS")
}

/// Runs `work` as one of the processes. `report` prints an error, and gives the exit status.
#[cfg(feature = "mpi")]
pub fn together(work: impl FnOnce(Place) -> anyhow::Result<()>, report: impl Fn(&anyhow::Error) -> u8) -> u8 {
    let (mpi, _running) = match polyad::Mpi::start() {
        Ok(started) => started,
        Err(error) => return report(&error.into()),
    };
    let place = Place { group: Arc::new(mpi), local_rank: mpi.local_rank, local_size: mpi.local_size };
    // Unwinding would end MPI, which waits for processes that in turn wait for this one.
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(place))) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => {
            // Most errors strike every process. The first one's abort then spares the others' messages.
            std::thread::sleep(std::time::Duration::from_secs(mpi.rank().min(2) as u64));
            mpi.abort(report(&error).max(1))
        }
        Err(_) => mpi.abort(1),
    }
}

#[cfg(not(feature = "mpi"))]
pub fn together(_: impl FnOnce(Place) -> anyhow::Result<()>, report: impl Fn(&anyhow::Error) -> u8) -> u8 {
    report(&anyhow::anyhow!(
        "this build has no MPI, so each process would do the whole fit: install it with `--features mpi`"
    ))
}
