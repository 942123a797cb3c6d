//! Tuning judges on data that training has not seen, and says how sure it is.

use std::ops::ControlFlow;

use ndarray::Array2;
use polyad::{Device, Fit, Loss, Search, Solver, Tensor, Tuning};
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64Mcg;

use crate::support::*;

/// 120 users and 80 items in four groups. `value` gets a rate, which is high within a group.
fn in_groups(seed: u64, mut value: impl FnMut(f64, &mut Pcg64Mcg) -> f64) -> Tensor {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let cell =
        |(user, item): (usize, usize)| value(if user % 4 == item % 4 { 0.6 } else { 0.03 }, &mut random);
    dense(&Array2::from_shape_fn((120, 80), cell).into_dyn())
}

fn counts(seed: u64) -> Tensor {
    in_groups(seed, |rate, random| Poisson::new(rate).unwrap().sample(random))
}

fn ratings() -> Tensor {
    in_groups(
        0,
        |rate, random| if random.random_bool(rate) { random.random_range(3..=5).into() } else { 0.0 },
    )
}

fn tune(search: Search, fit: Fit, tensor: &Tensor) -> Tuning {
    search.run(&fit.iterations(60).device(Device::cpu()), tensor, |_| ControlFlow::Continue(())).unwrap()
}

fn ranks() -> Search {
    Search { ranks: vec![2, 4, 8, 64], ..Search::default() }
}

#[test]
fn only_counts_under_kl_are_split_and_the_planted_rank_wins() {
    for (tensor, loss, splits) in [
        (counts(0), Loss::Kl, true),
        (counts(0), Loss::Frobenius, false),
        (ratings(), Loss::Kl, false),
        (ratings(), Loss::Frobenius, false),
    ] {
        let tuning = tune(ranks(), Fit::default().loss(loss), &tensor);
        assert_eq!(
            (tuning.best.rank, tuning.splits_counts, tuning.beats_baseline),
            (4, splits, true),
            "{tuning:?}"
        );
    }
}

#[test]
fn the_standard_error_is_the_spread_of_a_lead_over_validation_samples() {
    for loss in [Loss::Kl, Loss::Frobenius] {
        let lead = |seed| {
            let search = Search { ranks: vec![4], validation: Some(counts(seed)), ..Search::default() };
            let smoothings = if loss == Loss::Kl { vec![0.3] } else { Vec::new() };
            let tuning = tune(Search { smoothings, ..search }, Fit::default().loss(loss), &counts(0));
            assert_eq!((tuning.held_out, tuning.folds), (counts(seed).nonzeros(), 1));
            (tuning.best.score - tuning.baseline, tuning.best.standard_error)
        };
        let (leads, errors): (Vec<f64>, Vec<f64>) = (1..30).map(lead).unzip();
        let ratio = ndarray::aview1(&leads).std(1.0) / ndarray::aview1(&errors).mean().unwrap();
        assert!((0.6..1.5).contains(&ratio), "{loss:?}: {ratio}");
    }
}

#[test]
fn where_there_is_no_structure_nothing_beats_the_baseline() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let independent = |_| ([(); 3].map(|()| random.random_range(1.0..31.0_f64).powi(2) as u32 / 100), 1.0);
    let noise = Tensor::from_entries(&[10; 3], (0..800).map(independent)).unwrap();
    let tuning = tune(Search { ranks: vec![2, 5], ..Search::default() }, Fit::default(), &noise);
    assert!(!tuning.beats_baseline && tuning.notes().len() == 1 && tuning.folds > 1, "{tuning:?}");
    assert_eq!((tuning.best.score, tuning.fit.run(&noise).unwrap().rank()), (tuning.baseline, 1));
}

#[test]
fn smoothing_alone_earns_no_higher_rank() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let noise = Array2::from_shape_simple_fn((100, 60), || f64::from(random.random_bool(0.2)));
    assert_eq!(tune(Search::default(), Fit::default(), &dense(&noise.into_dyn())).best.rank, 1);
}

#[test]
fn the_holes_in_a_dense_matrix_are_not_taken_for_zeros() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let [left, right, noise] = [(150, 4), (4, 70), (150, 70)]
        .map(|shape| Array2::from_shape_simple_fn(shape, || random.random::<f64>()));
    let matrix = left.dot(&right) + 0.01 * &noise;
    let part =
        |is_held: bool| dense(&(&matrix * &noise.mapv(|draw| f64::from((draw < 0.1) == is_held))).into_dyn());
    let given = Search { validation: Some(part(true)), ..ranks() };
    assert_eq!(tune(given, Fit::svd(1), &part(false)).best.rank, 4);
    assert_eq!(tune(ranks(), Fit::svd(1), &dense(&matrix.into_dyn())).best.rank, 4);
}

#[test]
fn solvers_and_penalties_are_searched() {
    let search = Search {
        ranks: vec![4],
        solvers: vec![Solver::Auto, Solver::Hals],
        l2: vec![0.1, 1e4],
        ..Search::default()
    };
    let tuning = tune(search.clone(), Fit::default().loss(Loss::Frobenius), &ratings());
    assert_eq!((tuning.trials.len(), tuning.best.l2), (4, 0.1));
    assert_mentions(&message(search.check(&Fit::default()).unwrap_err()), &["different losses", "--loss"]);
}

#[test]
fn the_command_fits_the_best_setting() {
    let folder = Folder::new();
    for (name, seed) in [("train.tsv", 0), ("valid.tsv", 1)] {
        counts(seed).write(folder.path(name), polyad::TensorFormat::Tsv).unwrap();
    }
    let tune = "tune train.tsv --validation valid.tsv --rank 2,4,8 --l2 0.1,1 --solver auto,mu";
    let (found, options) =
        (folder.json(&format!("{tune} -o model")), folder.json("show model")["options"].clone());
    for name in ["rank", "smoothing", "solver", "l2"] {
        assert_eq!(options[name], found["best"][name]);
    }
    assert_eq!((&options["rank"], &found["held_out"]), (&4.into(), &counts(1).nonzeros().into()));
    assert_mentions(&folder.run(tune), &["±", "--solver mu --l2 0.1", "best  --rank 4"]);
    assert_mentions(&folder.fail(&format!("{tune} -o valid.tsv"), 2), &["is an input"]);
}
