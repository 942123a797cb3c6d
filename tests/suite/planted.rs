//! Structure that is planted in the data comes back under the defaults, and no component is wasted.

use ndarray::{Array1, Array2, ArrayD, Dimension, s};
use polyad::{Cuts, Device, Fit, Loss, Model, Solver, Stop, Tensor};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::*;

const LABELS: usize = 30;

/// Frames that share no label, each Zipf over its own, and perhaps one cell apart from them all.
fn frames(count: usize, seed: u64, huge: f64) -> Tensor {
    let (mut random, len) = (Pcg64Mcg::seed_from_u64(seed), count * LABELS);
    let draw = |_| {
        let first = random.random_range(0..count) * LABELS;
        let label = |_| (first as f64 + (LABELS as f64 + 1.0).powf(random.random()) - 1.0) as u32;
        (std::array::from_fn::<_, 3, _>(label), 1.0)
    };
    Tensor::from_entries(&[len + 1; 3], (0..1000 * count).map(draw).chain([([len as u32; 3], huge)])).unwrap()
}

/// The frames that some live component matches in all modes.
fn frames_found(model: &Model, count: usize) -> usize {
    let zipf: Array1<f32> = (1..=LABELS).map(|label| (1.0 + 1.0 / label as f32).ln()).collect();
    let cosine = |frame: usize, r: usize, mode: usize| {
        let column = model.factor(mode).column(r);
        column.slice(s![frame * LABELS..(frame + 1) * LABELS]).dot(&zipf).abs()
            / (column.dot(&column) * zipf.dot(&zipf)).sqrt()
    };
    let is_found = |&frame: &usize| {
        (0..model.live_components()).any(|r| (0..3).map(|mode| cosine(frame, r, mode)).product::<f32>() > 0.9)
    };
    (0..count).filter(is_found).count()
}

fn defaults(rank: usize) -> [Fit; 3] {
    [Fit::ntf(rank), Fit::ntf(rank).loss(Loss::Frobenius), Fit::parafac(rank)]
        .map(|fit| fit.device(Device::cpu()))
}

/// The sum of `rank` products of smooth bumps, which overlap as measured spectra do.
fn spectra(shape: &[usize], rank: usize, seed: u64) -> ArrayD<f64> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let centres = Array2::from_shape_fn((shape.len(), rank), |(_, r)| {
        (r as f64 + random.random::<f64>() * 0.5) / rank as f64
    });
    let bump = |mode: usize, row: usize, r: usize| {
        (-8.0 * (row as f64 / shape[mode] as f64 - centres[[mode, r]]).powi(2)).exp()
    };
    ArrayD::from_shape_fn(shape, |index| {
        (0..rank)
            .map(|r| index.slice().iter().enumerate().map(|(mode, &row)| bump(mode, row, r)).product::<f64>())
            .sum()
    })
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn planted_frames_are_found_beside_any_huge_cell(seed: u64, huge in prop::sample::select(vec![0.0, 300.0, 1e4, 1e6, 1e9])) {
        let tensor = frames(20, seed, huge);
        for fit in defaults(20 + usize::from(huge > 0.0)) {
            let model = fit.clone().seed(seed).run(&tensor).unwrap();
            prop_assert!(frames_found(&model, 20) >= 19, "{} by {fit:?}", frames_found(&model, 20));
        }
    }

    #[test]
    fn dense_collinear_data_is_fitted_down_to_its_noise(seed: u64, order in 3..=4_usize, has_offset: bool) {
        let (clean, mut random) = (spectra(&[14, 12, 10, 8][..order], 3, seed), Pcg64Mcg::seed_from_u64(seed));
        let noise = clean.mapv(|_| 0.02 * random.random::<f64>());
        let array = clean + &noise + if has_offset { 2.0 } else { 0.0 };
        // The fourth component is for the offset and the noise's mean.
        let planted_loss = 0.5 * (noise - 0.01).pow2().sum();
        for fit in [Fit::ntf(4).loss(Loss::Frobenius), Fit::parafac(4), Fit::tucker(&[4])] {
            let model = fit.clone().seed(seed).device(Device::cpu()).run(&dense(&array)).unwrap();
            let (loss, stop) = (frobenius_loss(&model, &array), model.training().stop);
            prop_assert!((model.training().loss / loss - 1.0).abs() < 1e-3);
            prop_assert_eq!(model.live_components(), 4);
            // An offset makes all components alike, and any alternating method then needs thousands of iterations.
            let is_slow = has_offset && stop == Stop::IterationLimit;
            let most = if is_slow { 0.02 * 0.5 * array.var(0.0) * array.len() as f64 } else { 1.05 * planted_loss };
            prop_assert!(loss < most, "{loss} is above {most}: {stop:?} {fit:?}");
        }
    }
}

#[test]
fn a_heavy_block_or_row_or_tied_cells_take_only_their_own_components() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let clean =
        spectra(&[60, 40], 5, 0).mapv(|rate| (20.0 * rate * (0.9 + 0.2 * random.random::<f64>())).round());
    let [mut block, mut row, mut cells] = [(); 3].map(|()| clean.clone());
    block.slice_mut(s![2..5, 2..5]).mapv_inplace(|count| count + 1e6);
    row.slice_mut(s![3, ..]).mapv_inplace(|count| count * 1e4);
    // At this size, rounding the row to `f32` would itself be half of the Frobenius loss.
    let mut heavier = row.clone();
    heavier.slice_mut(s![3, ..]).mapv_inplace(|count| count * 100.0);
    let kl = |rank, array| Fit::ntf(rank).device(Device::cpu()).run(&dense(array)).unwrap().training().loss;
    assert!(kl(6, &heavier) < 1.2 * kl(5, &clean));
    for at in 1..=3 {
        cells[[10 * at, 7 * at]] = 1e7;
    }
    for (name, array, more) in [("block", block, 1), ("row", row, 1), ("cells", cells, 3)] {
        for (fit, without) in defaults(5 + more).into_iter().zip(defaults(5)) {
            let (loss, expected) = (
                fit.run(&dense(&array)).unwrap().training().loss,
                without.run(&dense(&clean)).unwrap().training().loss,
            );
            assert!(loss < 1.2 * expected, "{name}: {loss} for {expected} by {fit:?}");
        }
    }
}

#[test]
fn parafac_fits_columns_of_very_different_sizes() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let table = ArrayD::from_shape_fn(&[100, 12][..], |index| {
        (1.0 + random.random::<f64>()) * 3_f64.powi(index[1] as i32)
    });
    for seed in 0..3 {
        let [found, best] = [Fit::parafac(9), Fit::svd(9)]
            .map(|fit| frobenius_loss(&fit.seed(seed).run(&dense(&table)).unwrap(), &table));
        assert_close(found, best, 0.01 * best, "the loss");
    }
}

#[test]
fn fifty_frames_are_found_too() {
    for (seed, huge) in [(0, 0.0), (1, 1e6)] {
        let tensor = frames(50, seed, huge);
        for fit in defaults(50 + usize::from(huge > 0.0)) {
            assert!(frames_found(&fit.clone().seed(seed).run(&tensor).unwrap(), 50) >= 48, "{fit:?}");
        }
    }
}

#[test]
fn moves_work_on_every_device_and_repeat_to_the_bit() {
    let tensor = frames(6, 0, 1e6);
    for fit in defaults(7) {
        for device in devices() {
            let model = fit.clone().device(device.clone()).run(&tensor).unwrap();
            assert_eq!(
                (frames_found(&model, 6), model.training().stop),
                (6, Stop::Converged),
                "{fit:?} on {device}"
            );
        }
        let [one, three] = [1, 3].map(|threads| bytes(&on_threads(threads, || fit.run(&tensor)).unwrap()));
        assert!(one == three, "{fit:?}");
    }
}

#[test]
fn a_run_that_is_interrupted_around_its_moves_ends_with_the_same_bytes() {
    let (folder, tensor) = (Folder::new(), frames(8, 0, 1e6));
    for fit in defaults(9) {
        let checkpoints =
            polyad::Checkpoints { path: folder.path("c"), every: std::time::Duration::MAX, resume: true };
        let resumable = fit.clone().checkpoints(checkpoints);
        let stop_now_and_then = |progress: polyad::Progress| match progress.iteration % 12 {
            0 | 4 | 5 | 8 => std::ops::ControlFlow::Break(()),
            _ => std::ops::ControlFlow::Continue(()),
        };
        let whole = fit.run(&tensor).unwrap();
        let mut attempts =
            (0..=whole.training().history.len()).map(|_| resumable.run_with(&tensor, stop_now_and_then));
        let fitted = attempts.find_map(Result::ok).unwrap();
        assert!(bytes(&fitted.model) == bytes(&whole), "{fit:?}");
        fitted.checkpoint.unwrap().discard().unwrap();
    }
}

#[test]
fn one_large_count_takes_one_component_and_leaves_the_rest_as_good() {
    let table = Tensor::read(SHIPPED).unwrap();
    let shape: Vec<usize> = table.shape().iter().map(|len| len + 1).collect();
    let cell: Vec<u32> = table.shape().iter().map(|&len| len as u32).collect();
    for huge in [1e4, 1e6] {
        let tensor =
            Tensor::from_entries(&shape, entries(&table).into_iter().chain([(cell.clone(), huge)])).unwrap();
        for (fit, without) in defaults(30).into_iter().zip(defaults(29)) {
            let model = fit.run(&tensor).unwrap();
            let on_cell =
                |&r: &usize| (0..3).all(|mode| model.factor(mode)[[cell[mode] as usize, r]].abs() > 0.1);
            assert_eq!((0..model.live_components()).filter(on_cell).count(), 1, "{huge}: {fit:?}");
            if model.training().options.loss == Loss::Frobenius {
                let without = without.run(&table).unwrap().training().clone();
                assert_close(model.training().loss, without.loss, 0.1 * without.gain, "the loss");
            }
        }
    }
}

#[test]
fn a_higher_rank_gives_no_poorer_a_model() {
    let table = Tensor::read(SHIPPED).unwrap();
    let [low, middle, high] =
        [30, 100, 300].map(|rank| Fit::ntf(rank).device(Device::cpu()).run(&table).unwrap());
    assert!(
        low.live_components() < middle.live_components()
            && middle.live_components() <= high.live_components()
    );
    assert!(low.training().gain < middle.training().gain.min(high.training().gain));
    assert!(high.training().gain > 0.99 * middle.training().gain);
}

#[test]
fn cells_at_zero_do_not_hold_an_unsmoothed_fit_back() {
    // pyttb's multiplicative updates, which lift such cells, gain some 38,200 here.
    let fit = Fit::ntf(10).smoothing(0.0).device(Device::cpu());
    assert!(fit.run(&Tensor::read(SHIPPED).unwrap()).unwrap().training().gain > 38_500.0);
}

#[test]
fn the_reported_loss_is_the_written_models_however_large_one_value_is() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let counts = ArrayD::from_shape_simple_fn(&[40, 30][..], || f64::from(random.random_range(0..5_u8) / 3));
    for huge in [1e4, 1e6, 1e9] {
        let mut array = counts.clone();
        array[[3, 4]] = huge;
        let frobenius = Fit::ntf(4).loss(Loss::Frobenius);
        let mut fits = vec![frobenius.clone().ensemble(2), frobenius.clone().solver(Solver::Hals), frobenius];
        fits.extend([Fit::parafac(4), Fit::svd(4), Fit::tucker(&[4])]);
        for fit in fits {
            for device in fast_devices() {
                let model = fit.clone().iterations(30).device(device).run(&dense(&array)).unwrap();
                let loss = frobenius_loss(&model, &array);
                assert_close(model.training().loss, loss, 2e-3 * loss, &format!("{huge}: {fit:?}"));
            }
        }
    }
}

#[test]
fn a_start_brings_its_objective_along() {
    let tensor = zipf(&[20, 30, 40], 3000);
    let kl = Fit::ntf(3).smoothing(0.3).l1(0.2).l2(0.1).penalty_shares(vec![1.0, 2.0, 1.0]);
    let model = kl.cuts(Cuts { min_count: 0.0, keep: vec![15] }).run(&tensor).unwrap();
    let (trained, from) = (model.training(), Fit::default().init(model.clone()));
    let again = from.run(&tensor).unwrap().training().clone();
    let objective =
        |of: &polyad::OptionsV1| (of.smoothing, of.l1, of.l2, of.penalty_shares.clone(), of.cuts.clone());
    assert_eq!(objective(&again.options), objective(&trained.options));
    assert_close(again.loss, trained.loss, 0.01 * trained.gain, "the loss");

    let plain = from.clone().smoothing(0.0).l1(0.0).l2(0.0).cuts(Cuts::default()).run(&tensor).unwrap();
    let other_loss = from.loss(Loss::Frobenius).cuts(Cuts::default()).run(&tensor).unwrap();
    for model in [plain, other_loss] {
        assert_eq!(objective(&model.training().options), (0.0, 0.0, 0.0, Vec::new(), Cuts::default()));
    }
}

#[test]
fn the_training_rows_of_an_ensemble_and_of_a_cut_tensor_come_back() {
    let (tensor, folder) = (frames(4, 0, 0.0), Folder::new());
    let frobenius = Fit::ntf(4).loss(Loss::Frobenius);
    for fit in [
        Fit::ntf(3).smoothing(0.1).ensemble(3),
        frobenius.clone().l2(1.0).ensemble(3),
        Fit::parafac(4).ensemble(2),
        Fit::ntf(4).cuts(Cuts { min_count: 3.0, keep: Vec::new() }),
        frobenius.cuts(Cuts { min_count: 2.0, keep: vec![0, 60, 60] }),
    ] {
        fit.clone()
            .tolerance(1e-7)
            .device(Device::cpu())
            .run(&tensor)
            .unwrap()
            .save(folder.path("m"))
            .unwrap();
        let model = Model::load(folder.path("m")).unwrap();
        let rows = model.transform(&tensor, 0, &Device::cpu()).unwrap().rows;
        let error = (&rows - model.factor(0)).pow2().sum() / model.factor(0).pow2().sum();
        assert!(error.sqrt() < 0.01, "{} for {fit:?}", error.sqrt());
    }
}
