//! Cuts and weightings, against values worked out from their formulas.

use polyad::{Cuts, Device, Fit, Model, Tensor, Weighting};

use crate::support::*;

/// Rows 4 1 0 and 1 1 1.
fn matrix() -> Tensor {
    read("a.tsv", "word\tdocument\tcount\na\tx\t4\na\ty\t1\nb\tx\t1\nb\ty\t1\nb\tz\t1\n").unwrap()
}

#[track_caller]
fn assert_weights(tensor: &Tensor, weighting: Weighting, expected: &[f64]) {
    let weighted = tensor.weighted(weighting).unwrap();
    assert_eq!(weighted.nonzeros(), expected.len(), "{weighting:?}: {}", listing(&weighted));
    for (&found, &expected) in weighted.values().iter().zip(expected) {
        assert_close(found, expected, 1e-12, &format!("{weighting:?}"));
    }
}

#[test]
fn each_weighting_follows_its_formula() {
    let (matrix, four) = (matrix(), 1.0 + 4f64.ln());
    let share = |p: f64| 1.0 + (p * p.ln() + (1.0 - p) * (1.0 - p).ln()) / 3f64.ln();
    assert_weights(&matrix, Weighting::Binary, &[1.0; 5]);
    assert_weights(&matrix, Weighting::Log, &[four, 1.0, 1.0, 1.0, 1.0]);
    // The even row has the greatest entropy, and so no weight.
    assert_weights(&matrix, Weighting::Entropy, &[4.0 * share(0.8), share(0.8)]);
    let of_logs = share(four / (four + 1.0));
    assert_weights(&matrix, Weighting::LogEntropy, &[four * of_logs, of_logs]);
    assert_weights(&matrix, Weighting::Pmi, &[32.0 / 25.0, 8.0 / 6.0, 8.0 / 3.0].map(f64::ln));
    let total = four + 4.0;
    let ratios = [four * total / (four + 1.0).powi(2), total / 6.0, total / 3.0];
    assert_weights(&matrix, Weighting::LogPmi, &ratios.map(f64::ln));
}

#[test]
fn weightings_work_at_order_three() {
    let entries = [([0, 0, 0], 2.0), ([0, 1, 1], 1.0), ([1, 1, 0], 1.0)];
    let tensor = Tensor::from_entries(&[2, 2, 2], entries).unwrap();
    let ratios = [0.5 / (0.75 * 0.5 * 0.75), 0.25 / (0.75 * 0.5 * 0.25), 0.25 / (0.25 * 0.5 * 0.75)];
    assert_weights(&tensor, Weighting::Pmi, &ratios.map(f64::ln));
    let unfolded = tensor.regroup(&[vec![0], vec![1, 2]]).unwrap().weighted(Weighting::Entropy).unwrap();
    assert_weights(&tensor, Weighting::Entropy, unfolded.values());
}

#[test]
fn values_that_are_no_counts_are_refused() {
    let with = |value| Tensor::from_entries(&[2, 2], [([0, 0], value), ([1, 1], 1.0)]).unwrap();
    assert_mentions(&message(with(0.5).weighted(Weighting::Log).unwrap_err()), &["0.5", "1 or more"]);
    assert_mentions(&message(with(-1.0).weighted(Weighting::Pmi).unwrap_err()), &["-1", "0 or more"]);
    let independent = Tensor::from_entries(&[1, 3], [([0, 0], 0.1), ([0, 1], 0.2), ([0, 2], 0.7)]).unwrap();
    assert_mentions(&message(independent.weighted(Weighting::Pmi).unwrap_err()), &["every weight is 0"]);
}

#[test]
fn cuts_go_by_the_whole_tensor_and_ties_by_unicode() {
    let cut = |min_count, keep: &[usize]| matrix().cut(&Cuts { min_count, keep: keep.to_vec() });
    assert_eq!(listing(&cut(0.0, &[0, 2]).unwrap()), "a x 4; a y 1; b x 1; b y 1");
    assert_eq!(cut(2.0, &[]).unwrap().shape(), [1, 1]);
    assert_eq!(listing(&cut(0.0, &[1]).unwrap()), "a x 4");
    assert_mentions(&message(cut(5.0, &[]).unwrap_err()), &["no entries"]);
    assert_mentions(&message(cut(0.0, &[1, 1, 1]).unwrap_err()), &["3 numbers", "2 modes"]);
    let tied = read("a.tsv", "word\tdocument\né\tx\nz\tx\nZ\tx\n").unwrap();
    assert_eq!(listing(&tied.cut(&Cuts { min_count: 0.0, keep: vec![2, 0] }).unwrap()), "Z x 1; z x 1");
    let indexed = Tensor::from_entries(&[3, 2], [([0, 0], 1.0), ([2, 1], 5.0)]).unwrap();
    assert_eq!(listing(&indexed.cut(&Cuts { min_count: 2.0, keep: vec![] }).unwrap()), "3 2 5");
}

#[test]
fn fit_and_convert_cut_and_weight_alike() {
    let (folder, treatment) = (Folder::new(), "--keep 50,200,200 --min-count 2 --weight log-pmi");
    folder.run(&format!("convert SHIPPED {treatment} -o weighted.tsv"));
    let fit = |input: &str| folder.json(&format!("fit {input} --loss frobenius --rank 4 --device cpu"));
    let (direct, converted) = (fit(&format!("SHIPPED {treatment}")), fit("weighted.tsv"));
    assert_eq!((&direct["nonzeros"], &direct["loss"]), (&converted["nonzeros"], &converted["loss"]));
}

#[test]
fn a_few_rows_fold_in_under_the_training_weights() {
    let counts = zipf(&[30, 40], 3000);
    let few = Tensor::from_entries(&[30, 40], entries(&counts).into_iter().filter(|(index, _)| index[1] < 3))
        .unwrap();
    for weighting in [Weighting::LogEntropy, Weighting::Pmi] {
        let stored = Folder::new();
        Fit::svd(5).weight(weighting).run(&counts).unwrap().save(stored.path("model")).unwrap();
        let model = Model::load(stored.path("model")).unwrap();
        let folded = model.transform(&few, 1, &Device::cpu()).unwrap().rows;
        for cell in (0..3).flat_map(|row| (0..5).map(move |r| [row, r])) {
            assert_close(folded[cell], model.factor(1)[cell].into(), 1e-4, &format!("{weighting:?}"));
        }
    }
}
