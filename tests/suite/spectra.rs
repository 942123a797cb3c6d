//! SVD and Tucker where some values dwarf the rest, against spectra that are known without their method.

use faer_ext::IntoFaer;
use ndarray::{Array2, ArrayD, Ix2};
use polyad::{Device, Fit, Model, Stop};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::support::*;

fn normal(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    ArrayD::from_shape_simple_fn(shape, || random.sample(StandardNormal))
}

/// By a dense method in `f64`.
fn singular_values(matrix: &ArrayD<f64>) -> Vec<f64> {
    matrix.view().into_dimensionality::<Ix2>().unwrap().into_faer().singular_values().unwrap()
}

#[track_caller]
fn assert_values(model: &Model, expected: &[f64], tolerance: f64) {
    assert_eq!(model.training().stop, Stop::Converged);
    for (r, (found, &expected)) in model.weights().iter().zip(expected).enumerate() {
        assert_close(found.abs(), expected, tolerance * expected, &format!("value {r}"));
    }
    for mode in 0..2 {
        let off = model.factor(mode).t().dot(model.factor(mode)) - Array2::<f32>::eye(model.rank());
        assert!(off.iter().all(|cell| cell.abs() < 1e-4), "mode {mode} is not orthonormal");
    }
}

#[test]
fn an_offset_or_a_huge_cell_costs_no_singular_value() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let mut counts =
        ArrayD::from_shape_simple_fn(&[500, 400][..], || Poisson::new(0.05).unwrap().sample(&mut random));
    counts[[7, 9]] = 1e6;
    for matrix in [normal(&[300, 200], 0) + 1000.0, normal(&[300, 40], 1) + 1e4, counts] {
        let (tensor, expected) = (dense(&matrix), singular_values(&matrix));
        for device in devices() {
            assert_values(&Fit::svd(10).device(device).run(&tensor).unwrap(), &expected, 1e-5);
        }
    }
}

/// Between these, one search goes from right to slightly off, and then to values that are all rounding.
#[test]
fn no_size_of_an_offset_slips_through() {
    for step in 0..16 {
        let matrix = normal(&[300, 200], step) + 10.0 * 1.8_f64.powi(step as i32);
        let model = Fit::svd(10).seed(step).device(Device::cpu()).run(&dense(&matrix)).unwrap();
        assert_values(&model, &singular_values(&matrix), 1e-4);
    }
}

#[test]
fn an_svd_that_is_cut_short_before_the_small_values_does_not_say_converged() {
    let model = Fit::svd(10).iterations(1).run(&dense(&(normal(&[300, 200], 0) + 1000.0))).unwrap();
    assert_eq!(model.training().stop, Stop::IterationLimit);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn every_value_is_right_at_any_ratio(seed: u64, exponents in prop::collection::vec(0.0..7.0_f64, 1..5), rank in 5..25_usize) {
        let mut matrix = normal(&[160, 130], seed);
        for (at, exponent) in exponents.into_iter().enumerate() {
            let [left, right] = [&[160, 1], &[1, 130]].map(|shape| normal(shape, seed ^ (shape[0] + at) as u64));
            // Heavy cells and heavy dense parts, by turns.
            if at % 2 == 0 { matrix += &(left * right * 10_f64.powf(exponent - 1.0)) } else { matrix[[at, at]] = 10_f64.powf(exponent + 1.0) }
        }
        let (tensor, expected) = (dense(&matrix), singular_values(&matrix));
        assert_values(&Fit::svd(rank).seed(seed).device(Device::cpu()).run(&tensor).unwrap(), &expected, 1e-4);
        if expected[0] < 1e5 * expected[rank - 1] {
            assert_values(&Fit::tucker(&[rank]).seed(seed).device(Device::cpu()).run(&tensor).unwrap(), &expected, 1e-3);
        }
    }
}

#[test]
fn tucker_finds_what_lies_beneath_an_offset_or_a_huge_cell() {
    let factors = [(20, 0), (15, 1), (12, 2)].map(|(rows, seed)| normal(&[rows, 5], seed));
    let signal = ArrayD::from_shape_fn(&[20, 15, 12][..], |index| {
        (0..5).map(|r| (0..3).map(|mode| factors[mode][[index[mode], r]]).product::<f64>()).sum::<f64>()
    });
    let mut with_cell = signal.clone();
    with_cell[[0, 0, 0]] = 1e7;
    for array in [&signal + 1000.0, with_cell] {
        for device in devices() {
            let model = Fit::tucker(&[6]).device(device.clone()).run(&dense(&array)).unwrap();
            let loss = frobenius_loss(&model, &array);
            assert!(
                loss < 1e-5 * signal.pow2().sum() && model.training().stop == Stop::Converged,
                "{loss} on {device}"
            );
        }
    }
}
