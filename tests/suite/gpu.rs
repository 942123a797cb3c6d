//! Tensors and factors that are larger than a binding, or than the device's memory.

use polyad::{Fit, GpuOptions, Loss, PassShape, Precision, Solver, Tensor};

use crate::support::*;

#[test]
fn shards_and_streaming_change_no_byte() {
    // About 3.7 MB of entries, and a row long enough for two levels of folds.
    let tensor = zipf(&[40, 900, 900], 130_000);
    let Some(whole) = gpu(GpuOptions::default()) else { return };
    for fit in [Fit::ntf(8), Fit::ntf(8).loss(Loss::Frobenius).precision(Precision::Mixed), Fit::parafac(8)] {
        let fit = fit.iterations(6);
        let expected = bytes(&fit.clone().device(whole.clone()).run(&tensor).unwrap());
        for (memory, binding) in [(None, Some(200_000)), (Some(700_000), None), (Some(2_000_000), None)] {
            let device = gpu(GpuOptions { memory, binding, ..GpuOptions::default() }).unwrap();
            assert!(
                bytes(&fit.clone().device(device).run(&tensor).unwrap()) == expected,
                "{memory:?} {binding:?} {fit:?}"
            );
        }
    }
}

#[test]
fn factors_larger_than_a_binding_agree_with_the_reference() {
    // A binding holds 256 rows. The factors take up to four blocks, then one each but not one in all.
    for tensor in [zipf(&[100, 900, 600], 20_000), zipf(&[200, 200, 200, 50], 9000)] {
        for memory in [None, Some(600_000)] {
            let Some(device) = gpu(GpuOptions { memory, binding: Some(8192), ..GpuOptions::default() })
            else {
                return;
            };
            for fit in [solvers(7), vec![Fit::ntf(7).smoothing(0.1).precision(Precision::Mixed)]].concat() {
                let verdict =
                    polyad::verify::fit(&fit.clone().device(device.clone()).iterations(3), &tensor).unwrap();
                assert!(verdict.passed(), "{fit:?}: {verdict:#?}");
            }
        }
    }
}

#[test]
fn split_factors_of_any_order_need_only_the_default_number_of_bindings() {
    let Some(device) = gpu(GpuOptions { binding: Some(8192), baseline: true, memory: None }) else { return };
    for shape in [&[200, 150, 300, 50][..], &[3, 4, 100, 5, 2, 90, 3, 70]] {
        let mixed = Fit::ntf(7).precision(Precision::Mixed);
        for fit in [mixed, Fit::parafac(7), Fit::tucker(&vec![2; shape.len()])] {
            let verdict =
                polyad::verify::fit(&fit.clone().device(device.clone()).iterations(2), &zipf(shape, 1500))
                    .unwrap();
            assert!(verdict.passed(), "{fit:?}: {verdict:#?}");
        }
    }
}

#[test]
fn an_svd_or_a_tucker_model_has_the_same_bytes_in_any_budget() {
    for (fit, tensor, least) in [
        (Fit::svd(5), zipf(&[900, 1200], 130_000), 1_800_000),
        (Fit::tucker(&[9, 14, 11]).iterations(2), zipf(&[40, 900, 900], 60_000), 1_200_000),
    ] {
        let model = |memory| {
            Some(
                fit.clone()
                    .device(gpu(GpuOptions { memory, ..GpuOptions::default() })?)
                    .run(&tensor)
                    .unwrap(),
            )
        };
        assert!(model(None).as_ref().map(bytes) == model(Some(least)).as_ref().map(bytes), "{fit:?}");
    }
}

#[test]
fn an_svd_whose_basis_is_larger_than_a_binding_agrees_with_the_reference() {
    let Some(device) = gpu(GpuOptions { binding: Some(32_768), ..GpuOptions::default() }) else { return };
    let verdict = polyad::verify::fit(&Fit::svd(5).device(device), &zipf(&[700, 900], 9000)).unwrap();
    assert!(verdict.passed(), "{verdict:#?}");
}

#[test]
fn least_squares_fits_data_of_a_far_lower_rank() {
    // With data of rank 1, H has rank 1 and cells near ±1, which have the largest rounding errors.
    let outer = (0..1200).map(|at| ([at % 30, at / 30], f64::from((1 + at % 30) * (2 + at / 30))));
    let tensor = Tensor::from_entries(&[30, 40], outer).unwrap();
    let squares: f64 = tensor.values().iter().map(|value| value * value).sum();
    for device in fast_devices() {
        let fit = |rank| {
            let plain = Fit::parafac(rank).solver(polyad::Solver::Als).device(device.clone());
            plain.iterations(4).tolerance(0.0).run(&tensor).unwrap()
        };
        // The solution of least norm shares the weight equally.
        for &weight in fit(5).weights() {
            assert_close(weight, squares.sqrt() / 5.0, 0.05, "a weight");
        }
        for rank in [40, 100, 300] {
            assert!(fit(rank).training().loss < 1e-3 * squares / 2.0, "rank {rank} on {device}");
        }
    }
}

#[test]
fn the_shape_of_the_pass_changes_only_the_rounding() {
    let Some(device) = gpu(GpuOptions::default()) else { return };
    for (lanes, segment) in [(1, 1), (4, 1000), (1000, 30)] {
        let device = device.clone().with_pass_shape(PassShape { lanes: Some(lanes), segment: Some(segment) });
        for fit in [Fit::ntf(40), Fit::ntf(40).loss(Loss::Frobenius).solver(Solver::Hals)] {
            let verdict =
                polyad::verify::fit(&fit.device(device.clone()).iterations(1), &zipf(&[20, 60, 70], 3000))
                    .unwrap();
            assert!(verdict.passed(), "{lanes} lanes, segments of {segment}: {verdict:#?}");
        }
    }
}

#[test]
fn a_budget_too_small_for_the_factors_is_refused_with_the_numbers() {
    let Some(device) = gpu(GpuOptions { memory: Some(100_000), ..GpuOptions::default() }) else { return };
    let tensor = zipf(&[900, 900], 20_000);
    for fit in [Fit::ntf(50), Fit::svd(20), Fit::tucker(&[30, 30])].map(|fit| fit.iterations(1)) {
        let refusal = message(fit.clone().device(device.clone()).run(&tensor).unwrap_err());
        assert_mentions(&refusal, &["need at least", "97.7 KiB", "--gpu-memory"]);
        // What it names is enough.
        let needed = refusal.split("at least ").nth(1).unwrap().split(" of ").next().unwrap();
        let memory = Some(needed.parse::<bytesize::ByteSize>().unwrap().0);
        fit.device(gpu(GpuOptions { memory, ..GpuOptions::default() }).unwrap()).run(&tensor).unwrap();
    }
}
