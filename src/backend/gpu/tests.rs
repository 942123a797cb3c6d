//! What the public interface cannot bring about or see: failures of the device, and its kernels.

mod translation;

use std::ops::ControlFlow;

use super::kernels::Kernel;
use super::*;
use crate::backend::Precision;
use crate::tensor::{Tensor, Workload};
use crate::{Device, ErrorKind};

/// A device of the test's own, since it may be destroyed.
fn card() -> Option<Card> {
    let context = Context::open(0, false);
    assert!(context.is_ok() || std::env::var_os("CI").is_none(), "CI needs an adapter");
    Some(Card { context: context.ok()?, options: GpuOptions::default(), shape: PassShape::default() })
}

fn tensor() -> Tensor {
    Workload { shape: vec![50, 400, 400], draws: 100_000, zipf: true }.generate(0).unwrap()
}

const UPDATES: [(Loss, Rule); 4] = [
    (Loss::Kl, Rule::Multiplicative),
    (Loss::Frobenius, Rule::Multiplicative),
    (Loss::Frobenius, Rule::Hals),
    (Loss::Frobenius, Rule::LeastSquares),
];

fn setup() -> Setup {
    Setup::plain(Loss::Kl, Rule::Multiplicative, 3, 4)
}

fn load(gpu: &mut Gpu) -> Result<()> {
    let (order, rank) = (gpu.held.len(), gpu.kernels.setup.rank);
    let factor = |&rows: &usize| {
        Array2::from_shape_fn((rows, rank), |(row, r)| 1.0 / (50 + row * (r + 1) % 71) as f32)
    };
    gpu.load(&State {
        factors: gpu.held.iter().map(factor).collect(),
        weights: vec![1.0; rank],
        scales: Array2::ones((order, rank)),
        grams: Vec::new(),
        previous: Vec::new(),
    })
}

fn sums(gpu: &mut Gpu) -> Result<Array2<f32>> {
    load(gpu)?;
    gpu.sparse_pass(2, Pass::Sums)?;
    gpu.sums(2)
}

/// `tests/drivers` says what each of its drivers really has.
#[test]
fn the_probe_finds_the_subgroups_that_work() {
    let (Some(card), Ok(expected)) = (card(), std::env::var("POLYAD_SUBGROUP")) else { return };
    assert_eq!(card.context.subgroup_size(), expected.parse().ok());
}

#[test]
fn a_device_that_runs_out_of_memory_streams() {
    let (Some(card), tensor) = (card(), tensor()) else { return };
    let problem = Problem::new(&tensor, &[]);
    let with_capacity = |capacity| {
        let mut memory = Memory::new(&card.context, u64::MAX, None);
        memory.capacity = capacity;
        Gpu::fitted_into(memory, &card, &problem, &setup())
    };
    let (mut roomy, mut cramped) = (with_capacity(u64::MAX).unwrap(), with_capacity(1_800_000).unwrap());
    let (streamed, shards) = cramped.entries.streamed();
    assert!(roomy.entries.streamed().0 == 0 && 0 < streamed && streamed < shards, "{streamed} of {shards}");
    assert_eq!(sums(&mut cramped).unwrap(), sums(&mut roomy).unwrap());
    // Here hardly a shard fits.
    assert_eq!(sums(&mut with_capacity(400_000).unwrap()).unwrap(), sums(&mut roomy).unwrap());
    assert_eq!(with_capacity(10_000).err().map(|error| error.kind()), Some(ErrorKind::OutOfMemory));
}

#[test]
fn a_dropped_submission_and_a_lost_device_are_errors() {
    let (Some(card), tensor) = (card(), tensor()) else { return };
    let new = || Gpu::new(&card, &Problem::new(&tensor, &[]), &setup()).unwrap();
    let (mut skipping, mut lost) = (new(), new());
    // The host counts a submission that the device never sees, as when a watchdog drops one.
    skipping.recorder.marks += 1;
    assert!(sums(&mut skipping).unwrap_err().to_string().contains("dropped some of its work"));

    assert!(sums(&mut lost).is_ok());
    card.context.device.destroy();
    assert_eq!(sums(&mut lost).unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn the_pace_of_submissions_changes_no_bit() {
    let (Some(card), tensor) = (card(), tensor()) else { return };
    for (loss, rule) in UPDATES {
        let refitted = |limit: u64| {
            let (problem, setup) = (Problem::new(&tensor, &[]), Setup::plain(loss, rule, 3, 12));
            let mut gpu = Gpu::new(&card, &problem, &setup).unwrap();
            load(&mut gpu).unwrap();
            gpu.recorder.pace = pace::Pace::starting_at(limit);
            gpu.pass_and_update(2, 0.0).and_then(|()| gpu.normalize(2)).unwrap();
            (gpu.recorder.marks, gpu.state(false).unwrap().factors)
        };
        let ((few_marks, usual), (many_marks, hurried)) = (refitted(pace::LEAST_WORK), refitted(1 << 12));
        assert!(many_marks > few_marks + 2 && usual == hurried, "{rule:?}: {few_marks}, {many_marks}");
    }
}

#[test]
fn the_mirror_holds_no_subnormal_and_loses_no_positive_cell() {
    let Some(card) = card() else { return };
    for order in [2, 3, 5, 8] {
        let tensor = Tensor::from_entries(&vec![1; order], [(vec![0; order], 1.0)]).unwrap();
        let setup =
            Setup { precision: Precision::Mixed, ..Setup::plain(Loss::Kl, Rule::Multiplicative, order, 4) };
        let mut gpu = Gpu::new(&card, &Problem::new(&tensor, &[]), &setup).unwrap();
        let factors = vec![ndarray::array![[1.0, 1e-9, setup.floor(), 0.0]]; order];
        let scales = Array2::ones((order, 4));
        gpu.load(&State { factors, weights: vec![1.0; 4], scales, grams: vec![], previous: vec![] }).unwrap();
        let words = gpu.recorder.download(&gpu.model.factors.mirrors[0].rows(&(0..1))).unwrap();
        let cells: &[half::f16] = bytemuck::cast_slice(&words);
        assert!(cells.iter().all(|cell| cell.is_normal()) && cells[2] > cells[3], "order {order}: {cells:?}");
    }
}

/// The files of `shaders/` that are part of none of these kernels.
fn unused_shaders(sources: impl IntoIterator<Item = String>) -> Vec<String> {
    let (sources, mut unused): (Vec<String>, _) = (sources.into_iter().collect(), Vec::new());
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders")).unwrap() {
        let path = file.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        if !sources.iter().any(|source| source.contains(&text)) {
            unused.push(path.file_name().unwrap().to_string_lossy().into_owned());
        }
    }
    unused
}

#[test]
fn the_built_in_cases_pass_and_use_every_shader() {
    let Ok(device) = Device::gpu() else { return drop(card()) };
    let cases = crate::verify::device(&device, |_, _, _| ControlFlow::Continue(())).unwrap();
    let failed: Vec<_> = cases.iter().filter(|case| !case.verdict.passed()).collect();
    assert!(failed.is_empty(), "{failed:#?}");

    let contexts = [false, true].map(|baseline| Context::shared(0, baseline).unwrap());
    let unused =
        unused_shaders(contexts.iter().flat_map(|context| context.dispatched.lock().unwrap().clone()));
    let needs_subgroups =
        |name: &String| name.contains("subgroup") || ["vote.wgsl", "probe.wgsl"].contains(&&**name);
    let is_excused = |name| contexts[0].subgroup_size().is_none() && needs_subgroups(name);
    assert!(unused.iter().all(is_excused), "no case uses {unused:?}");
}

#[test]
fn a_run_needs_no_kernel_that_was_not_compiled_before_it() {
    let (Some(card), tensor) = (card(), tensor()) else { return };
    for (loss, rule) in UPDATES {
        let setup = Setup { precision: Precision::Mixed, l2: 0.1, ..Setup::plain(loss, rule, 3, 40) };
        card.compile(3, &setup);
        let before = card.context.compiled();
        let mut gpu = Gpu::new(&card, &Problem::new(&tensor, &[]), &setup).unwrap();
        load(&mut gpu).unwrap();
        gpu.pass_and_update(0, 0.0).and_then(|()| gpu.normalize(0)).unwrap();
        for pass in [Pass::Measured, Pass::Exact] {
            gpu.sparse_pass(0, pass).and_then(|()| gpu.measure(0, true)).unwrap();
        }
        gpu.finish().unwrap();
        assert!(
            before.contains(&gpu.kernels.source(Kernel::Update(gpu.kernels.update(rule))))
                && card.context.compiled() == before,
            "{rule:?}"
        );
    }
}
