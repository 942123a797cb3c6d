//! SVD and Tucker.

use ndarray::Array2;
use polyad::{Device, ErrorKind, Fit, GpuOptions, Model, Stop, Tensor};

use crate::support::*;

fn assert_orthonormal(model: &Model, what: &str) {
    for factor in (0..model.order()).map(|mode| model.factor(mode)) {
        let error = (factor.t().dot(factor) - Array2::<f32>::eye(factor.ncols()))
            .abs()
            .fold(0.0, |a: f32, &b| a.max(b));
        assert!(error < 1e-4, "{what}: {error}");
    }
}

/// ½‖X − M‖², cell by cell.
fn loss(tensor: &Tensor, model: &Model) -> f64 {
    let mut dense = ndarray::ArrayD::<f64>::zeros(tensor.shape());
    for (index, value) in entries(tensor) {
        dense[&index.iter().map(|&at| at as usize).collect::<Vec<_>>()[..]] = value;
    }
    let square = |(index, value): (ndarray::IxDyn, &f64)| {
        (value - model.value(ndarray::Dimension::slice(&index)).unwrap()).powi(2)
    };
    dense.indexed_iter().map(square).sum::<f64>() / 2.0
}

#[test]
fn the_worked_example_has_its_singular_values() {
    let rows = ["10100", "11000", "01000", "00011", "00010", "00011", "10001"];
    let ones = (0..7).flat_map(|word| (0..5).map(move |document| [word, document]));
    let ones = ones.filter(|[word, document]| rows[*word as usize].as_bytes()[*document as usize] == b'1');
    let matrix = Tensor::from_entries(&[7, 5], ones.map(|index| (index, 1.0))).unwrap();
    for (fit, name) in everywhere(vec![Fit::svd(7)]) {
        let model = fit.run(&matrix).unwrap();
        for (&found, expected) in model.weights().iter().zip([2.3028, 1.9319, 1.3028, 1.0, 0.5176, 0.0, 0.0])
        {
            assert_close(found, expected, 1e-4, &name);
        }
        assert_eq!(model.live_components(), 5, "{name}");
        assert_close(loss(&matrix, &model), 0.0, 1e-8, &name);
    }
}

#[test]
fn lanczos_finds_flat_steep_and_exhausted_spectra() {
    let spectra: [(_, fn(u32) -> _); 3] = [
        ("flat", |at| 2.0 - f64::from(at) / 600.0),
        ("steep", |at| 1e4 / f64::from(at + 1).powi(2)),
        ("equal", |_| 3.0),
    ];
    for ((fit, name), (shape, value)) in
        everywhere(vec![Fit::svd(24)]).iter().flat_map(|fit| spectra.map(|spectrum| (fit, spectrum)))
    {
        let diagonal =
            Tensor::from_entries(&[600, 700], (0..600).map(|at| ([at * 7 % 600, at], value(at)))).unwrap();
        let model = fit.run(&diagonal).unwrap();
        for (at, &found) in (0..).zip(model.weights()) {
            assert_close(f64::from(found) / value(at), 1.0, 1e-4, &format!("{shape}, {at}, {name}"));
        }
        assert_eq!(model.training().stop, Stop::Converged, "{shape}, {name}");
        assert_orthonormal(&model, name);
    }
    let blocks = (0..300).flat_map(|row| {
        (0..100).map(move |column| ([row, 100 * (row % 3) + column], f64::from(row % 3 + 1)))
    });
    let model = Fit::svd(10).run(&Tensor::from_entries(&[300, 300], blocks).unwrap()).unwrap();
    assert_eq!((model.live_components(), model.training().stop), (3, Stop::Converged));
    assert_close(model.weights()[2], 100.0, 1e-2, "rank 3");
}

#[test]
fn the_svd_finds_every_copy_of_a_tied_value() {
    let tail = |at: u32| 2.0 - f64::from(at) / 900.0;
    for (ties, tied, step) in [(40, 1.995, 0.0), (75, 3.0, 0.0), (200, 3.0, 0.0), (75, 3.0, 1e-6)] {
        let value = |at| if at < ties { tied + step * f64::from(at) } else { tail(at - ties) };
        let diagonal =
            Tensor::from_entries(&[900, 1000], (0..900).map(|at| ([at * 7 % 900, at], value(at)))).unwrap();
        let mut expected: Vec<f64> = (0..900).map(value).collect();
        expected.sort_by(|a, b| b.total_cmp(a));
        let model = Fit::svd(80).run(&diagonal).unwrap();
        for (at, (&found, expected)) in model.weights().iter().zip(expected).enumerate() {
            assert_close(f64::from(found) / expected, 1.0, 1e-4, &format!("{ties} of {tied}, {at}"));
        }
        assert_eq!(model.training().stop, Stop::Converged);
        assert_orthonormal(&model, "ties");
    }
}

#[test]
fn tucker_reports_its_true_loss_at_any_order() {
    for (shape, ranks) in
        [(&[12, 9][..], &[3, 3][..]), (&[9, 14, 11], &[2, 5, 3]), (&[5, 6, 7, 4], &[2, 3, 5, 2])]
    {
        let tensor = zipf(shape, 600);
        for (fit, name) in everywhere(vec![Fit::tucker(ranks).iterations(12)]) {
            let model = fit.run(&tensor).unwrap();
            assert_eq!(model.core().unwrap().shape(), ranks);
            assert_close(model.training().loss / loss(&tensor, &model), 1.0, 1e-4, &name);
            assert_orthonormal(&model, &name);
            assert!(model.training().history.is_sorted_by(|a, b| *b <= a * (1.0 + 1e-5)), "{name}");
        }
    }
}

#[test]
fn ranks_above_the_datas_give_an_exact_finite_model() {
    let blocks = (0..2).flat_map(|block| {
        (0..27).map(move |at| ([at % 3, at / 3 % 3, at / 9].map(|row| row + 3 * block), 2.0))
    });
    let (planted, single) = (
        Tensor::from_entries(&[7, 6, 6], blocks).unwrap(),
        Tensor::from_entries(&[1, 1, 2], [([0, 0, 1], 3.0)]).unwrap(),
    );
    for (fit, name) in everywhere(vec![Fit::tucker(&[4, 50, 5])]) {
        for tensor in [&planted, &single] {
            let model = fit.run(tensor).unwrap();
            assert!(is_finite(&model), "{name}");
            assert_close(loss(tensor, &model), 0.0, 1e-6, &name);
        }
    }
}

#[test]
fn devices_agree_with_the_reference_also_when_they_stream_and_tile() {
    let cramped = GpuOptions { memory: Some(1 << 20), binding: Some(32 << 10), baseline: true };
    for device in fast_devices().into_iter().chain(gpu(cramped)) {
        for (fit, shape) in [(Fit::svd(5), &[300, 700][..]), (Fit::tucker(&[3, 2, 9]), &[40, 700, 600])] {
            let verdict =
                polyad::verify::fit(&fit.iterations(4).device(device.clone()), &zipf(shape, 60_000)).unwrap();
            assert!(verdict.passed(), "{device}: {verdict:?}");
        }
    }
}

#[test]
fn training_rows_fold_back_in_and_threads_change_no_byte() {
    for (fit, tensor) in
        [(Fit::svd(4), zipf(&[3000, 200], 20_000)), (Fit::tucker(&[3, 4, 2]), zipf(&[20, 30, 3000], 20_000))]
    {
        let (fit, last) = (fit.device(Device::cpu()).tolerance(1e-9), tensor.order() - 1);
        let on = |threads| on_threads(threads, || fit.run(&tensor).unwrap());
        let model = on(1);
        assert!(bytes(&model) == bytes(&on(3)));
        for device in devices() {
            let difference =
                (model.transform(&tensor, last, &device).unwrap().rows - model.factor(last)).abs();
            assert!(difference.iter().all(|&cell| cell < 1e-3), "{device}");
        }
    }
}

#[test]
fn what_cannot_be_done_is_refused() {
    let tensor = zipf(&[300, 300, 300], 5000);
    for (fit, kind, part) in [
        (Fit::svd(2), ErrorKind::Options, "--model tucker"),
        (Fit::tucker(&[2, 2]), ErrorKind::Options, "3 modes"),
        (Fit::ntf(2).ranks(&[2, 2, 2]), ErrorKind::Options, "only a Tucker"),
        (Fit::tucker(&[2]).l2(1.0), ErrorKind::Options, "--l2"),
        (Fit::tucker(&[200]), ErrorKind::TooLarge, "8000000 cells"),
    ] {
        let error = fit.run(&tensor).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_mentions(&message(error), &[part]);
    }
}

#[test]
fn commands_take_every_kind_of_model() {
    let folder = Folder::new();
    for (options, weights) in
        [("--model svd --modes verb,object -r 4", "weights"), ("--model tucker -r 4,2,3", "core")]
    {
        folder.run(&format!("fit SHIPPED {options} --weight pmi --keep 100 --restarts 2 -o model"));
        assert_eq!(folder.json("show model")["components"].as_array().unwrap().len(), 4);
        assert_close(folder.json("compare model model")["score"].as_f64().unwrap(), 1.0, 1e-5, options);
        assert_mentions(&folder.run("export model --to tsv -o out"), &[&format!("{weights}.tsv")]);
        assert!(folder.run("export model --to word2vec -o -").lines().next().unwrap().ends_with(" 4"));
    }
}
