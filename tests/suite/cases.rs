//! Inputs with known answers, and inputs that other factorization tools got wrong, on every backend.

use polyad::{Device, ErrorKind, Fit, Loss, Model, Precision, Solver, Stop, Tensor};

use crate::support::*;

#[test]
fn the_words_by_documents_example_has_its_known_optimum() {
    let words = [
        ("tulip", "10100"),
        ("garden", "11000"),
        ("park", "01000"),
        ("egg", "00011"),
        ("cheese", "00010"),
        ("butter", "00011"),
        ("flower", "10001"),
    ];
    let cells = words.iter().flat_map(|(word, row)| {
        row.match_indices('1').map(move |(document, _)| ([word.to_string(), document.to_string()], 1.0))
    });
    let tensor = Tensor::from_labels(&["word", "document"], cells).unwrap();
    for (fit, name) in everywhere(vec![Fit::ntf(2), Fit::ntf(2).solver(Solver::Mu)]) {
        let model = fit.restarts(8).tolerance(1e-9).run(&tensor).unwrap();
        assert_close(model.training().loss, 4.68213, 1e-4, &name);
        let cell = |word, component| model.factor(0)[[model.modes()[0].find(word).unwrap(), component]];
        let garden = usize::from(cell("tulip", 1) > cell("tulip", 0));
        for (word, sixths) in [
            ("tulip", [2, 0]),
            ("garden", [2, 0]),
            ("park", [1, 0]),
            ("flower", [1, 1]),
            ("egg", [0, 2]),
            ("cheese", [0, 1]),
            ("butter", [0, 2]),
        ] {
            assert_close(cell(word, garden), f64::from(sixths[0]) / 6.0, 1e-3, &name);
            assert_close(cell(word, 1 - garden), f64::from(sixths[1]) / 6.0, 1e-3, &name);
        }
    }
}

#[test]
fn rank_one_under_kl_is_the_product_of_the_marginals() {
    let (identity, tensor) =
        (Tensor::from_entries(&[2, 2], [([0, 0], 1.0), ([1, 1], 1.0)]).unwrap(), zipf(&[9, 8, 7, 6], 900));
    for (fit, name) in everywhere(vec![Fit::ntf(1), Fit::ntf(1).solver(Solver::Mu)]) {
        let model = fit.run(&identity).unwrap();
        assert_close(model.value(&[0, 1]).unwrap(), 0.5, 1e-6, &name);
        assert_close(model.training().loss, 2.0 * 2f64.ln(), 1e-5, &name);

        let (model, total) = (fit.run(&tensor).unwrap(), tensor.summary().total);
        assert_eq!(model.training().stop, Stop::Converged, "{name}");
        assert_close(model.training().gain, 0.0, 1e-5 * total, &name);
        let expected: f64 =
            tensor.summary().marginals.iter().map(|marginal| marginal.totals[2] / total).product();
        assert_close(model.value(&[2; 4]).unwrap(), total * expected, 1e-5 * total * expected, &name);
    }
}

/// Three blocks of 4 × 4 × 4, each an outer product.
fn planted() -> Tensor {
    let cells = (0..3 * 64).map(|cell| {
        let (block, within) = (cell / 64, [cell % 4, cell / 4 % 4, cell / 16 % 4]);
        (
            within.map(|row| 4 * block + row),
            f64::from((block + 4) * within.iter().map(|row| row + 1).product::<u32>()),
        )
    });
    Tensor::from_entries(&[12; 3], cells).unwrap()
}

#[test]
fn a_planted_model_is_recovered() {
    let tensor = planted();
    for (fit, name) in everywhere(solvers(3)) {
        let model = fit.restarts(6).tolerance(1e-8).iterations(200).run(&tensor).unwrap();
        assert!(model.training().loss < 1e-5 * model.training().gain, "{name}: {:?}", model.training().loss);
        for (index, value) in entries(&tensor) {
            let index: Vec<usize> = index.into_iter().map(|row| row as usize).collect();
            assert_close(model.value(&index).unwrap(), value, 1e-2 * value, &name);
        }
        assert_close(model.value(&[0, 4, 8]).unwrap(), 0.0, 1e-3, &name);
    }
}

#[test]
fn an_empty_slice_gets_a_row_of_zeros() {
    let tensor = Tensor::from_entries(&[4, 3], [([0, 0], 1.0), ([3, 2], 2.0), ([0, 2], 3.0)]).unwrap();
    for (fit, name) in everywhere([solvers(2), vec![Fit::ntf(2).smoothing(0.5)]].concat()) {
        let model = fit.run(&tensor).unwrap();
        let is_zero = |mode: usize| {
            model
                .factor(mode)
                .rows()
                .into_iter()
                .map(|row| row.iter().all(|&cell| cell == 0.0))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (is_zero(0), is_zero(1)),
            (vec![false, true, true, false], vec![false, true, false]),
            "{name}"
        );
        assert!(is_finite(&model), "{name}");
    }
}

#[test]
fn a_rank_above_the_datas_gives_a_finite_and_close_model() {
    let tensor = zipf(&[2, 3, 3], 200);
    for (fit, name) in everywhere(solvers(20)) {
        let model = fit.run(&tensor).unwrap();
        assert!(is_finite(&model), "{name}");
        assert!(model.training().loss < 1e-3 * tensor.summary().total, "{name}: {}", model.training().loss);
    }
}

#[test]
fn a_penalty_can_kill_components_and_they_are_counted() {
    for (fit, name) in everywhere(vec![Fit::ntf(8).loss(Loss::Frobenius).l1(300.0)]) {
        let model = fit.run(&planted()).unwrap();
        assert!((3..8).contains(&model.live_components()), "{name}: {:?}", model.weights());
        assert_close(model.factor(0).column(7).sum(), 1.0, 1e-5, &name);
    }
}

fn start(fit: &Fit, tensor: &Tensor) -> Model {
    fit.clone().iterations(0).run(tensor).unwrap()
}

#[test]
fn least_squares_goes_on_from_two_identical_components() {
    let tensor = zipf(&[10, 12, 14], 1500);
    let twin = |model, mode| {
        edited(&model, &format!("factor.{mode}"), |cells| cells.chunks_mut(4).for_each(|row| row[1] = row[0]))
    };
    let twins = (0..3).fold(start(&Fit::parafac(4).device(Device::cpu()), &tensor), twin);
    for (fit, name) in everywhere(vec![Fit::parafac(4).solver(Solver::Als)]) {
        let history = fit
            .init(twins.clone())
            .iterations(20)
            .tolerance(0.0)
            .run(&tensor)
            .unwrap()
            .training()
            .history
            .clone();
        assert!(
            history.is_sorted_by(|a, b| *b <= a * 1.0001) && history[19] < 0.99 * history[0],
            "{name}: {history:?}"
        );
    }
}

#[test]
fn a_start_of_zero_where_there_is_data_recovers_under_kl() {
    let tensor = zipf(&[10, 12, 14], 1500);
    let zeroed = |model, mode| edited(&model, &format!("factor.{mode}"), |cells| cells[..8].fill(0.0));
    let blind = (0..3).fold(start(&Fit::ntf(4).device(Device::cpu()), &tensor), zeroed);
    for (fit, name) in everywhere(vec![Fit::ntf(4), Fit::ntf(4).precision(Precision::Mixed)]) {
        let model = fit.init(blind.clone()).run(&tensor).unwrap();
        assert!(model.training().gain > 0.0 && model.training().loss < model.training().history[0], "{name}");
    }
}

#[test]
fn scaling_the_data_by_a_power_of_two_scales_only_the_weights() {
    let tensor = zipf(&[10, 12, 14], 600);
    for (fit, name) in everywhere(solvers(3)) {
        let (fit, times) = (fit.tolerance(1e-3), [2f64.powi(30), 2f64.powi(-30)]);
        let plain = fit.run(&tensor).unwrap();
        for times in times {
            let scaled = entries(&tensor).into_iter().map(|(index, value)| (index, value * times));
            let model = fit.run(&Tensor::from_entries(&tensor.shape(), scaled).unwrap()).unwrap();
            assert_eq!(model.training().history.len(), plain.training().history.len(), "{name}");
            assert!((0..3).all(|mode| model.factor(mode) == plain.factor(mode)), "{name}");
            assert_eq!(model.weights()[0], plain.weights()[0] * times as f32, "{name}");
        }
    }
}

#[test]
fn values_from_a_millionth_to_a_billion_stay_in_range() {
    let spread = entries(&zipf(&[20, 20, 20], 900))
        .into_iter()
        .zip((-6..=9).cycle())
        .map(|((index, _), power)| (index, 10f64.powi(power)));
    let tensor = Tensor::from_entries(&[20; 3], spread).unwrap();
    for (fit, name) in everywhere(solvers(3)) {
        for precision in [Precision::F32, Precision::Mixed] {
            let model = fit.clone().precision(precision).iterations(40).run(&tensor).unwrap();
            assert!(is_finite(&model) && model.training().gain > 0.0, "{name} {precision:?}");
        }
    }
}

#[test]
fn multiplicative_updates_never_raise_the_loss_or_go_denormal() {
    let tensor = zipf(&[15, 20, 25], 500);
    for (fit, name) in
        everywhere([Loss::Kl, Loss::Frobenius].map(|loss| Fit::ntf(4).loss(loss).solver(Solver::Mu)).into())
    {
        let model = fit.iterations(2000).tolerance(0.0).run(&tensor).unwrap();
        assert!(model.training().history.is_sorted_by(|a, b| *b <= a * (1.0 + 1e-5)), "{name}");
        // Cubes of the cells are normal numbers, so no product slows a late iteration down.
        let used = (0..3).flat_map(|mode| model.factor(mode)).filter(|&&cell| cell != 0.0);
        assert!(used.into_iter().all(|cell| cell.powi(3).is_normal()), "{name}");
    }
}

#[test]
fn odd_shapes_work() {
    let one_entry = Tensor::from_entries(&[3, 3, 3], [([1, 1, 1], 5.0)]).unwrap();
    for (fit, name) in everywhere(solvers(2)) {
        assert_close(fit.run(&one_entry).unwrap().value(&[1, 1, 1]).unwrap(), 5.0, 1e-3, &name);
        for tensor in [zipf(&[1, 9, 9], 200), zipf(&[4, 5, 2, 6, 3], 400)] {
            assert!(fit.clone().iterations(30).run(&tensor).unwrap().training().gain > 0.0, "{name}");
        }
    }
}

#[test]
fn a_shape_of_more_than_2_to_the_64_cells_works() {
    let far = [2_999_999, 1_999_999, 4_999_999];
    let tensor =
        Tensor::from_entries(&[3_000_000, 2_000_000, 5_000_000], [(far, 2.0), ([0, 1, 2], 1.0), (far, 2.0)])
            .unwrap();
    assert_eq!(entries(&tensor), [(vec![0, 1, 2], 1.0), (far.to_vec(), 4.0)]);
    for (fit, name) in everywhere(vec![Fit::ntf(2)]) {
        assert_close(
            fit.run(&tensor).unwrap().value(&far.map(|row| row as usize)).unwrap(),
            4.0,
            1e-3,
            &name,
        );
    }
}

#[test]
fn a_very_sparse_tensor_of_order_8_does_not_underflow() {
    let tensor = polyad::Workload { shape: vec![20_000; 8], draws: 30_000, zipf: false }.generate(0).unwrap();
    for device in fast_devices() {
        for fit in [Fit::ntf(2), Fit::ntf(2).loss(Loss::Frobenius).solver(Solver::Mu)] {
            let verdict = polyad::verify::fit(&fit.device(device.clone()).iterations(2), &tensor).unwrap();
            assert!(verdict.passed(), "{device}: {verdict:#?}");
        }
    }
}

#[test]
fn a_row_with_half_of_all_entries_loses_no_count() {
    // The row's sum passes 2^24 at its first entry, after which an f32 sum would drop each 1.
    let heavy = (0..300_000).map(|at| ([0, at], if at == 0 { 2f64.powi(25) } else { 1.0 }));
    let tensor = Tensor::from_entries(
        &[1001, 300_000],
        heavy.chain((0..300_000).map(|at| ([1 + at % 1000, at], 1.0))),
    )
    .unwrap();
    for (fit, name) in everywhere(vec![Fit::ntf(1).smoothing(0.0).iterations(2)]) {
        let model = fit.run(&tensor).unwrap();
        assert_close(model.weights()[0] * model.factor(0)[[0, 0]], 2f64.powi(25) + 299_999.0, 600.0, &name);
    }
}

#[test]
fn the_iteration_limit_is_never_called_convergence() {
    for (fit, name) in everywhere(solvers(3)) {
        let training = fit.iterations(5).run(&zipf(&[10, 12, 14], 600)).unwrap().training().clone();
        assert_eq!((training.stop, training.history.len()), (Stop::IterationLimit, 5), "{name}");
    }
}

#[test]
fn the_thread_count_changes_no_byte() {
    let tensor = zipf(&[300, 3000, 2000], 60_000);
    for device in fast_devices() {
        for fit in [
            Fit::ntf(20).smoothing(0.1),
            Fit::ntf(20).loss(Loss::Frobenius),
            Fit::parafac(20).precision(Precision::Mixed),
        ] {
            let fit = fit.device(device.clone()).iterations(18);
            let on = |threads| on_threads(threads, || bytes(&fit.run(&tensor).unwrap()));
            assert!(on(1) == on(5), "{device}: {fit:?}");
        }
    }
}

#[test]
fn explicit_zeros_and_the_order_of_rows_change_no_byte() {
    let fit =
        |text: &str| bytes(&Fit::ntf(2).device(Device::cpu()).run(&read("a.tsv", text).unwrap()).unwrap());
    assert!(
        fit("a\tx\t0.1\na\tx\t0.2\na\tx\t0.3\nb\ty\t3\n")
            == fit("b\ty\t3\nc\tz\t0\na\tx\t0.3\na\ty\t0\na\tx\t0.2\na\tx\t0.1\n")
    );
}

#[test]
fn a_negative_value_is_refused_by_its_line() {
    for (name, text) in [("a.tsv", "a\tx\t1\n\nb\ty\t-3\nb\ty\t5\n"), ("a.tns", "1 1 1\n# note\n2 2 -3\n")] {
        let tensor = read(name, text).unwrap();
        assert_mentions(
            &message(Fit::ntf(1).run(&tensor).unwrap_err()),
            &[name, "line 3", "-3", "--model parafac"],
        );
        assert!(Fit::parafac(1).device(Device::cpu()).run(&tensor).is_ok());
    }
}

#[test]
fn what_is_past_a_limit_is_refused_with_the_numbers() {
    assert_mentions(
        &message(read("a.tns", "1 1 1 1\n2 4000000000 1 1\n3 1 1 1\n").unwrap_err()),
        &["line 2", "GiB", "--labels"],
    );
    assert_eq!(
        read_with("a.tns", "1 4000000000 1\n", &options(|options| options.labels = true)).unwrap().shape(),
        [1, 1]
    );
    assert_mentions(
        &message(read("a.tns", "1 1 1 1 1 1 1 1 1 1\n").unwrap_err()),
        &["9 modes", "limit is 8"],
    );
    assert_mentions(
        &message(read("a.tsv", format!("a\tb\n{}\tb\n", "x".repeat(3 << 20))).unwrap_err()),
        &["line 2", "1048576"],
    );
    assert_mentions(&message(Fit::ntf(1025).check().unwrap_err()), &["1025", "1024"]);
    assert_eq!(
        Fit::ntf(1).run(&read("a.tns", "1 1 1e200\n").unwrap()).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    let error = Fit::ntf(1024).restarts(1 << 40).device(Device::cpu()).run(&zipf(&[9, 9], 50)).unwrap_err();
    assert_mentions(&message(error), &["needs", "this machine has"]);
}

#[test]
fn labels_come_back_unchanged_from_a_model_file() {
    let labels = [
        "two words",
        "say \"hi\"",
        "<script>alert(1)</script>",
        "=1+1",
        "nan",
        "null",
        "tab\there",
        "naïve",
        "日本語",
    ];
    let tensor =
        Tensor::from_labels(&["odd \"name\"", "b"], labels.map(|label| ([label, "x"], 1.0))).unwrap();
    let saved = bytes(&Fit::ntf(1).device(Device::cpu()).run(&tensor).unwrap());
    let model = Model::load(Folder::new().write("model", &saved)).unwrap();
    assert!(
        model.modes() == tensor.modes() && labels.iter().all(|label| model.modes()[0].find(label).is_some())
    );
    assert!(bytes(&model) == saved);
}
