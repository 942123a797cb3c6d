//! Smoothing, penalties, restarts, given starts, fold-in and comparison.

use ndarray::Array2;
use polyad::{Device, Fit, Loss, Model, Precision, Solver, Tensor};

use crate::support::*;

/// The loss over all cells, straight from its definition.
fn dense_loss(model: &Model, tensor: &Tensor) -> f64 {
    let cell = |(index, &x): (ndarray::IxDyn, &f64)| {
        let m = model.value(ndarray::Dimension::slice(&index)).unwrap();
        match model.training().options.loss {
            Loss::Kl => m - x + if x > 0.0 { x * (x / m).ln() } else { 0.0 },
            Loss::Frobenius => (x - m).powi(2) / 2.0,
            other => panic!("no formula for {other:?}"),
        }
    };
    tensor.to_array().unwrap().indexed_iter().map(cell).sum()
}

#[test]
fn the_reported_loss_is_that_of_the_written_model() {
    let tensor = zipf(&[8, 9, 10], 500);
    let regularized = vec![
        Fit::ntf(3).smoothing(0.3),
        Fit::ntf(3).l1(0.5).l2(0.5),
        Fit::ntf(3).loss(Loss::Frobenius).l1(0.5),
        Fit::parafac(3).l2(0.5),
    ];
    for (fit, name) in everywhere([solvers(3), regularized].concat()) {
        for (precision, iterations) in [(Precision::F32, 0), (Precision::F32, 21), (Precision::Mixed, 7)] {
            let model = fit.clone().precision(precision).iterations(iterations).run(&tensor).unwrap();
            let (training, expected) = (model.training(), dense_loss(&model, &tensor));
            assert_close(training.loss, expected, 2e-5 * expected, &name);
            assert!(
                training.history.last().is_none_or(|&last| last == training.loss)
                    && model.weights().is_sorted_by(|a, b| a >= b),
                "{name}"
            );
        }
    }
}

#[test]
fn smoothing_adds_its_count_to_every_cell() {
    let tensor = Tensor::from_entries(&[2, 2], [([0, 0], 6.0), ([1, 1], 2.0)]).unwrap();
    for (fit, name) in everywhere(vec![Fit::ntf(1).smoothing(1.0)]) {
        let model = fit.run(&tensor).unwrap();
        assert_close(model.factor(0)[[0, 0]], (6.0 + 1.0) / (8.0 + 2.0), 1e-5, &name);
        assert_close(model.weights()[0], 8.0, 1e-4, &name);
    }
}

#[test]
fn penalties_reach_their_known_optima() {
    // One cell x = a·b, with a = b at the optimum.
    let tensor = Tensor::from_entries(&[1, 1], [([0, 0], 9.0)]).unwrap();
    let frobenius = Fit::ntf(1).loss(Loss::Frobenius);
    let optima = [
        // ½(9 − m)² + l2·m, so m = 9 − l2.
        (Fit::parafac(1).l2(2.0), 7.0),
        (frobenius.clone().l2(2.0), 7.0),
        (frobenius.clone().solver(Solver::Mu).l2(2.0), 7.0),
        // ½(9 − a²)² + 2·l1·a, so a·(9 − a²) = l1.
        (frobenius.clone().l1(2.5 * 2.75), 6.25),
        // −9·ln m + m + l2·m, so m = 9/(1 + l2).
        (Fit::ntf(1).l2(2.0), 3.0),
        // −18·ln a + a² + 2·l1·a, so a² + l1·a = 9.
        (Fit::ntf(1).l1(2.5), 4.0),
    ];
    for (fit, optimum) in optima {
        for (fit, name) in everywhere(vec![fit]) {
            assert_close(
                fit.tolerance(0.0).iterations(200).run(&tensor).unwrap().weights()[0],
                optimum,
                1e-3,
                &name,
            );
        }
    }
}

#[test]
fn auto_needs_far_fewer_iterations_than_mu() {
    let tensor = Tensor::read(SHIPPED).unwrap();
    for (loss, iterations) in [(Loss::Kl, 70), (Loss::Frobenius, 50)] {
        let fit = Fit::ntf(50).loss(loss).tolerance(0.0).device(Device::cpu());
        let plain = fit.clone().solver(Solver::Mu).iterations(200).run(&tensor).unwrap();
        assert!(
            fit.iterations(iterations).run(&tensor).unwrap().training().loss < plain.training().loss,
            "{loss:?}"
        );
    }
}

#[test]
fn least_squares_never_loses_ground_to_components_that_cancel() {
    // Three cells around a corner have rank 3, but two components of ever larger weight get ever closer.
    let tensor =
        Tensor::from_entries(&[2, 2, 2], [[1, 0, 0], [0, 1, 0], [0, 0, 1]].map(|index| (index, 1.0)))
            .unwrap();
    for (fit, name) in everywhere(vec![Fit::parafac(2)]) {
        let model = fit.tolerance(0.0).iterations(1000).run(&tensor).unwrap();
        assert!(
            model.training().history.is_sorted_by(|a, b| *b <= a + 1e-4) && model.training().loss < 0.01,
            "{name}"
        );
    }
}

#[test]
fn mixed_precision_keeps_the_gain_on_real_data() {
    let tensor = Tensor::read(SHIPPED).unwrap();
    for device in fast_devices() {
        for fit in [Fit::ntf(20), Fit::ntf(20).loss(Loss::Frobenius), Fit::parafac(20)] {
            let gain = |precision| {
                fit.clone()
                    .device(device.clone())
                    .precision(precision)
                    .iterations(60)
                    .run(&tensor)
                    .unwrap()
                    .training()
                    .gain
            };
            assert_close(gain(Precision::Mixed) / gain(Precision::F32), 1.0, 0.005, &device.to_string());
        }
    }
}

#[test]
fn restarts_keep_the_best_run_and_each_seed_repeats_its_own() {
    let tensor = zipf(&[20, 30, 40], 2000);
    for (fit, name) in
        everywhere(vec![Fit::ntf(4).iterations(30), Fit::ntf(4).loss(Loss::Frobenius).iterations(30)])
    {
        let best = fit.clone().seed(7).restarts(3).run(&tensor).unwrap();
        for restart in &best.training().restarts {
            let alone = fit.clone().seed(restart.seed).run(&tensor).unwrap();
            assert!(alone.training().loss == restart.loss && best.training().loss <= restart.loss, "{name}");
            assert_close(best.compare(&alone).unwrap().score, restart.score, 1e-12, &name);
        }
        assert_eq!((best.training().restarts.len(), best.training().stability.len()), (3, 4));
    }
}

#[test]
fn a_given_start_is_matched_by_labels_and_a_fixed_mode_stays() {
    let old =
        read("a.tsv", "verb\tnoun\tn\neat\tfish\t5\neat\tbread\t3\nread\tbook\t4\nread\tpaper\t2\n").unwrap();
    let new = read("b.tsv", "noun\tverb\tn\nfish\tcook\t5\nbread\tcook\t3\nbook\twrite\t2\n").unwrap();
    for (fit, name) in everywhere(solvers(2)) {
        let first = fit.clone().restarts(3).run(&old).unwrap();
        let again = fit.clone().init(first.clone()).iterations(0).run(&old).unwrap();
        assert_close(again.training().loss, first.training().loss, 1e-4, &name);

        let model = fit.clone().init(first.clone()).fix(vec![1]).run(&new).unwrap();
        assert!(model.modes()[1] == first.modes()[1] && model.modes()[0].label(0) == "cook", "{name}");
        assert!(
            (model.factor(1) - first.factor(1)).iter().all(|difference| difference.abs() < 1e-6),
            "{name}"
        );
        assert_mentions(
            &message(fit.clone().init(first.clone()).fix(vec![0]).run(&new).unwrap_err()),
            &["lacks", "write"],
        );
        assert_mentions(&message(fit.init(first).run(&zipf(&[3, 3], 9)).unwrap_err()), &["share no label"]);
    }
}

#[test]
fn folding_the_training_rows_in_gives_them_back() {
    let tensor = zipf(&[12, 30, 30], 3000);
    let some = Tensor::from_entries(
        &tensor.shape(),
        entries(&tensor).into_iter().filter(|(index, _)| index[0] % 3 == 1),
    )
    .unwrap();
    let frobenius = Fit::ntf(3).loss(Loss::Frobenius);
    for fit in [
        Fit::ntf(3),
        Fit::ntf(3).smoothing(0.5),
        frobenius.clone(),
        frobenius.l1(0.3).l2(0.3),
        Fit::parafac(3).l2(0.5),
    ] {
        let model = fit.device(Device::cpu()).tolerance(0.0).iterations(3000).run(&tensor).unwrap();
        let expected =
            Array2::from_shape_fn((12, 3), |cell| if cell.0 % 3 == 1 { model.factor(0)[cell] } else { 0.0 });
        for device in devices() {
            let difference = model.transform(&some, 0, &device).unwrap().rows - &expected;
            assert!(
                difference.iter().all(|cell| cell.abs() < 1e-3),
                "{:?} on {device}: {difference}",
                model.training().options
            );
        }
    }
}

#[test]
fn a_comparison_finds_the_matching_and_ignores_weights() {
    let model = |text: &str, rank| {
        Fit::ntf(rank).device(Device::cpu()).restarts(6).run(&read("a.tsv", text).unwrap()).unwrap()
    };
    let first = model("a\tx\t9\nb\ty\t2\nc\ty\t2\n", 2);
    let comparison = first.compare(&model("a\tx\t1\nb\ty\t5\nd\tz\t3\n", 3)).unwrap();
    assert_eq!(
        comparison.pairs.iter().map(|pair| (pair.first, pair.second)).collect::<Vec<_>>(),
        [(0, 2), (1, 0)]
    );
    assert_close(comparison.score, (1.0 + 0.5f64.sqrt()) / 2.0, 1e-4, "the score");
    assert_mentions(
        &message(first.compare(&model("p\tx\t1\nq\ty\t2\n", 1)).unwrap_err()),
        &["share no label"],
    );
}
