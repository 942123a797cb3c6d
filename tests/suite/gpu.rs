//! Tensors and factors that are larger than a binding, or than the device's memory.

use polyad::{Fit, GpuOptions, Loss, Precision};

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
                "{memory:?} {binding:?} {:?}",
                fit.options()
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
                let verdict = fit.clone().device(device.clone()).iterations(3).verify(&tensor).unwrap();
                assert!(verdict.passed(), "{:?}: {verdict:#?}", fit.options());
            }
        }
    }
}

#[test]
fn a_budget_too_small_for_the_factors_is_refused_with_the_numbers() {
    let Some(device) = gpu(GpuOptions { memory: Some(100_000), ..GpuOptions::default() }) else { return };
    let error = Fit::ntf(50).device(device).run(&zipf(&[900, 900], 20_000)).unwrap_err();
    assert_mentions(&message(error), &["need at least", "97.7 KiB", "--gpu-memory"]);
}
