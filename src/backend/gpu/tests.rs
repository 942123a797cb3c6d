//! Failures of the device, which the public interface cannot bring about.

use super::*;
use crate::ErrorKind;
use crate::tensor::{Tensor, Workload};

/// A device of the test's own, since it may be destroyed.
fn context() -> Option<Arc<Context>> {
    let context = Context::open(0, false);
    assert!(context.is_ok() || std::env::var_os("CI").is_none(), "CI needs an adapter");
    context.ok().map(Arc::new)
}

fn tensor() -> Tensor {
    Workload { shape: vec![50, 400, 400], draws: 100_000, zipf: true }.generate(0).unwrap()
}

fn setup() -> Setup {
    Setup::plain(Rule::Kl, 3, 4)
}

fn sums(gpu: &mut Gpu) -> Result<Array2<f32>> {
    let factors = gpu
        .shape
        .iter()
        .map(|&rows| Array2::from_shape_fn((rows, 4), |(row, r)| 1.0 / (50 + row + r) as f32))
        .collect();
    gpu.load(&State {
        factors,
        weights: vec![1.0; 4],
        scales: Array2::ones((3, 4)),
        grams: Vec::new(),
        previous: Vec::new(),
    })?;
    gpu.sparse_pass(2, Pass::Sums)?;
    gpu.sums(2)
}

#[test]
fn a_device_that_runs_out_of_memory_streams() {
    let (Some(context), tensor) = (context(), tensor()) else { return };
    let problem = Problem::new(&tensor, &[]);
    let with_capacity = |capacity| {
        let mut memory = Memory::new(&context, None, None);
        memory.capacity = capacity;
        Gpu::fitted_into(memory, &context, &problem, &setup())
    };
    let (mut roomy, mut cramped) = (with_capacity(u64::MAX).unwrap(), with_capacity(1_800_000).unwrap());
    let (streamed, shards) = cramped.entries.streamed();
    assert!(roomy.entries.streamed().0 == 0 && 0 < streamed && streamed < shards, "{streamed} of {shards}");
    assert_eq!(sums(&mut cramped).unwrap(), sums(&mut roomy).unwrap());
    // Here not even the first shard fits.
    assert_eq!(sums(&mut with_capacity(400_000).unwrap()).unwrap(), sums(&mut roomy).unwrap());
    assert_eq!(with_capacity(10_000).err().map(|error| error.kind()), Some(ErrorKind::TooLarge));
}

#[test]
fn a_dropped_submission_and_a_lost_device_are_errors() {
    let (Some(context), tensor) = (context(), tensor()) else { return };
    let new = || Gpu::new(&context, GpuOptions::default(), &Problem::new(&tensor, &[]), &setup()).unwrap();
    let (mut skipping, mut lost) = (new(), new());
    skipping.recorder.lose_a_submission();
    assert!(sums(&mut skipping).unwrap_err().to_string().contains("dropped some of its work"));

    assert!(sums(&mut lost).is_ok());
    context.device.destroy();
    assert_eq!(sums(&mut lost).unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn short_submissions_change_no_result() {
    let (Some(usual), Some(mut hurried), tensor) = (context(), context(), tensor()) else { return };
    Arc::get_mut(&mut hurried).unwrap().work_limit = 1 << 18;
    let [mut usual, mut hurried] = [usual, hurried].map(|context| {
        Gpu::new(&context, GpuOptions::default(), &Problem::new(&tensor, &[]), &setup()).unwrap()
    });
    assert!(hurried.entries.streamed().1 > 5 * usual.entries.streamed().1);
    assert_eq!(sums(&mut hurried).unwrap(), sums(&mut usual).unwrap());
}
