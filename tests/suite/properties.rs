//! The fast backends against the reference, over order, shape, skew, rank, solver and precision.

use polyad::{Device, GpuOptions, Precision, Tensor, Workload};
use proptest::prelude::*;

use crate::support::*;

fn tensors() -> impl Strategy<Value = Tensor> {
    let len = prop_oneof![1 => 1..4usize, 4 => 4..60usize, 1 => 300..1200usize];
    let shape =
        prop_oneof![3 => prop::collection::vec(len.clone(), 2..=3), 1 => prop::collection::vec(len, 4..=8)];
    (shape, 1..6000usize, any::<bool>(), any::<u64>())
        .prop_map(|(shape, draws, zipf, seed)| Workload { shape, draws, zipf }.generate(seed).unwrap())
}

/// Only the kernels: on such tensors most ranks have many optima, so whole runs may part ways.
fn check(
    device: &Device,
    tensor: &Tensor,
    rank: usize,
    variant: usize,
    mixed: bool,
) -> Result<(), TestCaseError> {
    let fit = solvers(rank).swap_remove(variant % 6);
    let fit = match variant {
        0..6 => fit,
        // The first two solvers are those of KL.
        6 | 7 => fit.smoothing(0.1).l1(0.2),
        _ => fit.l2(1e-6),
    };
    let fit = fit.precision(if mixed { Precision::Mixed } else { Precision::F32 }).iterations(0);
    let verdict = polyad::verify::fit(&fit.device(device.clone()), tensor).unwrap();
    prop_assert!(
        verdict.passed(),
        "{device}: {:#?}",
        verdict.checks.iter().filter(|check| !check.passed).collect::<Vec<_>>()
    );
    Ok(())
}

fn ranks() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..20usize, 3 => 20..140usize]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_instruction_set_agrees(tensor in tensors(), rank in ranks(), variant in 0..12usize, mixed: bool) {
        Device::cpu_variants().iter().try_for_each(|device| check(device, &tensor, rank, variant, mixed))?;
    }

    #[test]
    fn the_gpu_agrees(tensor in tensors(), rank in ranks(), variant in 0..12usize, mixed: bool, baseline: bool) {
        gpu(GpuOptions { baseline, ..GpuOptions::default() }).iter().try_for_each(|device| check(device, &tensor, rank, variant, mixed))?;
    }
}

#[test]
fn large_ranks_agree() {
    let (tensor, plainest) =
        (zipf(&[20, 70, 40], 1500), gpu(GpuOptions { baseline: true, ..GpuOptions::default() }));
    for device in fast_devices().into_iter().chain(plainest) {
        for (rank, variant) in [(300, 1), (301, 4), (1023, 2), (1024, 1), (1024, 3), (257, 5)] {
            check(&device, &tensor, rank, variant, false).unwrap();
        }
    }
}

#[test]
fn whole_runs_agree_on_real_data() {
    let tensor = Tensor::read(SHIPPED).unwrap();
    for device in
        fast_devices().into_iter().chain(gpu(GpuOptions { baseline: true, ..GpuOptions::default() }))
    {
        for fit in [solvers(10), vec![polyad::Fit::ntf(10).precision(Precision::Mixed)]].concat() {
            let verdict =
                polyad::verify::fit(&fit.clone().device(device.clone()).iterations(20), &tensor).unwrap();
            assert!(verdict.passed(), "{device}, {fit:?}: {verdict:#?}");
        }
    }
}
