//! The kernels on every hardware device, and reading a file.

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use polyad::bench::{self, Timings};
use polyad::{Device, DeviceKind, Fit, Loss, Solver, Tensor, TensorFormat, Workload};

fn workload() -> Tensor {
    Workload::named("zipf-1m").expect("a standard workload").generate(0).expect("enough memory")
}

fn kernels(criterion: &mut Criterion) {
    let tensor = workload();
    let gpu = Device::gpu().ok().filter(|gpu| gpu.kind() == DeviceKind::Gpu);
    for (name, device) in [("cpu", Device::cpu())].into_iter().chain(gpu.map(|gpu| ("gpu", gpu))) {
        let mut group = criterion.benchmark_group(name);
        group
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_secs(1));
        group.throughput(Throughput::Elements(tensor.nonzeros() as u64));
        for rank in [32, 128] {
            let frobenius = Fit::ntf(rank).loss(Loss::Frobenius);
            let fits = [
                ("kl", Fit::ntf(rank).solver(Solver::Mu)),
                ("mu", frobenius.clone().solver(Solver::Mu)),
                ("hals", frobenius.solver(Solver::Hals)),
                ("als", Fit::parafac(rank).solver(Solver::Als)),
            ];
            for (method, fit) in fits.map(|(method, fit)| (method, fit.device(device.clone()))) {
                for (step, kernel) in Timings::KERNELS.into_iter().enumerate() {
                    group.bench_function(format!("{method}/{rank}/{kernel}"), |bencher| {
                        bencher.iter_custom(|rounds| {
                            bench::kernels(&fit, &tensor, rounds).expect("a working device")[step]
                        });
                    });
                }
            }
        }
    }
}

fn reading(criterion: &mut Criterion) {
    let (tensor, folder) = (workload(), tempfile::tempdir().expect("a temporary folder"));
    let mut group = criterion.benchmark_group("read");
    group.sample_size(10).throughput(Throughput::Elements(tensor.nonzeros() as u64));
    for (name, format) in
        [("a.tns", TensorFormat::Tns), ("a.tsv", TensorFormat::Tsv), ("a.polyad", TensorFormat::Polyad)]
    {
        let path = folder.path().join(name);
        tensor.write(&path, format).expect("room on the disk");
        group.bench_function(name, |bencher| bencher.iter(|| Tensor::read(&path).expect("a sound file")));
    }
}

criterion_group!(benches, kernels, reading);
criterion_main!(benches);
