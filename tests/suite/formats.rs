//! Files of indices, what `convert` writes, and arrays in memory. `tests/interop.py` has the
//! formats that need Python to make.

use polyad::{Device, Fit, Model, ReadOptions, Tensor, TensorFormat};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn every_header_style_of_coordinates_reads_the_same() {
    let (from_one, from_zero) = ("1 1 1 1.5\n2 3 4 2\n", "0 0 0 1.5\n1 2 3 2\n");
    for text in [
        from_one.into(),
        from_zero.into(),
        format!("# a comment\n\n{from_one}\n"),
        from_one.replace(' ', "\t").replace('\n', " \r\n"),
        "1.0e+00 1.0e+00 1.0e+00 1.5e+00\n2.0e+00 3.0e+00 4.0e+00 2.0e+00".into(),
        format!("3\n2 3 4\n{from_one}"),
        format!("3 2\n2 3 4\n{from_one}"),
        format!("3\n2 3 4\n2\n{from_one}"),
        format!("3\n2\n2 3 4\n{from_one}"),
        format!("2 3 4\n{from_one}"),
        format!("sptensor\n3\n2 3 4\n2\n{from_one}"),
        format!("sptensor\n3\n2 3 4\n2\n{from_zero}"),
        format!("sptensor indices-start-at-one\n3\n2 3 4\n2\n{from_one}"),
    ] {
        let read = read("a.tns", &text).map(|tensor| (tensor.shape(), listing(&tensor))).map_err(message);
        assert_eq!(read, Ok((vec![2, 3, 4], "1 1 1 1.5; 2 3 4 2".into())), "{text}");
    }
    assert_eq!(read("a.tns", format!("3\n5 5 5\n{from_one}")).unwrap().shape(), [5, 5, 5]);
    assert_eq!(
        read_with("a.tns", from_one, &options(|options| options.index_base = Some(0))).unwrap().shape(),
        [3, 4, 5]
    );
}

#[test]
fn indices_of_every_length_are_read() {
    let indices = [1, 23, 456, 7890, 12_345, 678_901, 2_345_678, 19_876_543];
    let text: String = indices.iter().map(|index| format!("1 {index} 123456789012\n")).collect();
    let tensor = read("a.tns", text).unwrap();
    assert_eq!(
        (tensor.indices(1), tensor.values()[7]),
        (&indices.map(|index| index - 1)[..], 123_456_789_012.0)
    );
}

#[test]
fn the_parts_of_a_tensor_share_one_base() {
    let folder = Folder::new();
    let parts = [folder.write("a.tns", "1 1 5\n"), folder.write("b.tns", "0 1 7\n")];
    assert_eq!(listing(&ReadOptions::default().read(&parts).unwrap()), "1 2 7; 2 2 5");
}

#[test]
fn bad_coordinates_are_refused() {
    let banner = "%%MatrixMarket matrix coordinate real general\n";
    for (text, parts) in [
        ("1 1 1 1\n2 2 2 1\n3 3 1\n".into(), &["line 3", "3 numbers"][..]),
        ("1 1 1\n2 2 2 1\n3 3 3 1\n".into(), &["line 1", "3 numbers"]),
        ("1 1 1 1\n2 x 2 1\n".into(), &["line 2", "\"x\""]),
        ("1 1 1 1\n2 -2 2 1\n".into(), &["line 2", "-2"]),
        ("1 1 1 1\n2 2 2 nan\n".into(), &["line 2", "finite"]),
        ("sptensor\n2\n2 2\n3\n1 1 1\n2 2 1\n".into(), &["declares 3", "cut off"]),
        ("2\n2 2\n1 1 1\n1 3 1\n".into(), &["line 4", "outside"]),
        (format!("{banner}2 2 1\n0 1 1\n"), &["line 3", "index 0"]),
        (format!("{banner}2 2 2\n1 1 1\n"), &["cut off"]),
        (banner.replace("real", "complex"), &["banner"]),
        (banner.replace("coordinate", "array") + "2 2\n1\n2\n3\n", &["fewer values"]),
    ] {
        assert_mentions(
            &message(read("bad.tns", &text).map(|tensor| listing(&tensor)).expect_err(&text)),
            parts,
        );
    }
}

#[test]
fn matrix_market_mirrors_and_reads_arrays_by_column() {
    for (kind, body, expected) in [
        ("coordinate pattern symmetric", "2 2 2\n1 1\n2 1\n", "1 1 1; 1 2 1; 2 1 1"),
        ("coordinate integer skew-symmetric", "% note\n2 2 1\n2 1 3\n", "1 2 -3; 2 1 3"),
        ("array real general", "2 2\n1\n2\n0\n4\n", "1 1 1; 2 1 2; 2 2 4"),
        ("array real symmetric", "2 2\n1\n2\n3\n", "1 1 1; 1 2 2; 2 1 2; 2 2 3"),
        ("array real skew-symmetric", "2 2\n5\n", "1 2 -5; 2 1 5"),
    ] {
        assert_eq!(
            listing(&read("a.mtx", format!("%%MatrixMarket matrix {kind}\n{body}")).unwrap()),
            expected,
            "{kind}"
        );
    }
}

#[test]
fn a_file_that_is_cut_off_or_damaged_is_an_error() {
    let (folder, tensor) = (Folder::new(), Tensor::read(SHIPPED).unwrap());
    Fit::ntf(2).device(Device::cpu()).iterations(2).run(&tensor).unwrap().save(folder.path("model")).unwrap();
    for name in ["a.tsv.gz", "a.tsv.zst", "a.polyad", "model"] {
        let opens = |bytes: &[u8]| {
            if name == "model" {
                Model::load(folder.write("copy", bytes)).is_ok()
            } else {
                read(name, bytes).is_ok()
            }
        };
        if name != "model" {
            tensor.write(folder.path(name), TensorFormat::of_path(name.as_ref()).unwrap()).unwrap();
        }
        let whole = folder.bytes(name);
        assert!(opens(&whole), "{name}");
        for at in [120, whole.len() / 3, whole.len() / 2, whole.len() - 3] {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            assert!(!opens(&whole[..at]) && !opens(&flipped), "{name} at {at}");
        }
    }
}

#[test]
fn a_prepared_file_gives_the_same_model() {
    let (folder, tensor) = (Folder::new(), zipf(&[30, 500, 4000], 5000));
    tensor.write(folder.path("a.polyad"), TensorFormat::Polyad).unwrap();
    let prepared = Tensor::read(folder.path("a.polyad")).unwrap();
    for (fit, name) in everywhere(vec![Fit::ntf(4).iterations(5)]) {
        let model = fit.run(&tensor).unwrap();
        assert!(bytes(&fit.run(&prepared).unwrap()) == bytes(&model), "{name}");
        let fixed = fit.init(model).fix(vec![2]);
        assert!(bytes(&fixed.run(&prepared).unwrap()) == bytes(&fixed.run(&tensor).unwrap()), "{name}");
    }
}

#[test]
fn modes_are_selected_reordered_and_unfolded() {
    let labelled = read("a.tsv", "a+b\tc\tx\t1\na\tb+c\tx\t2\na\tb+c\ty\t4\n").unwrap();
    assert_eq!(listing(&labelled.regroup(&[vec![1], vec![0]]).unwrap()), "b+c a 6; c a+b 1");
    assert_eq!(
        listing(&labelled.regroup(&[vec![2], vec![0, 1]]).unwrap()),
        r"x a+b\+c 2; x a\+b+c 1; y a+b\+c 4"
    );
    let unfolded = read("a.tns", "1 2 3 5\n2 1 1 6\n").unwrap().regroup(&[vec![0], vec![1, 2]]).unwrap();
    assert_eq!((unfolded.shape(), listing(&unfolded).as_str()), (vec![2, 6], "1 6 5; 2 1 6"));
    assert!(labelled.regroup(&[vec![0], vec![0]]).is_err() && labelled.regroup(&[vec![0], vec![3]]).is_err());
}

#[test]
fn arrays_go_in_and_out() {
    let array = ndarray::array![[1.0f32, 0.0, 2.0], [0.0, 0.0, 3.0]];
    let tensor = Tensor::from_array(&array.t()).unwrap();
    assert_eq!(tensor.to_array().unwrap(), array.t().mapv(f64::from).into_dyn());
    let by_columns = tensor.to_sparse_matrix().unwrap().to_csc();
    assert_eq!(listing(&Tensor::from_sparse_matrix(by_columns.view()).unwrap()), "1 1 1; 3 1 2; 3 2 3");
    assert!(
        Tensor::from_array(&ndarray::array![[f64::NAN]]).is_err()
            && Tensor::from_array(&ndarray::array![1.0]).is_err()
    );
}

#[test]
fn models_of_format_version_1_open() {
    let pmi = |verb| f64::ln(14.0 / if verb == "eat" { 8.0 } else { 6.0 });
    for name in ["ntf", "parafac", "svd", "tucker", "ensemble", "weighted"] {
        let model =
            Model::load(format!("{}/tests/fixtures/{name}-v1.safetensors", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        for (verb, noun, count) in [("eat", "fish", 5.0), ("read", "paper", 2.0), ("eat", "book", 0.0)] {
            let index = [model.modes()[0].find(verb).unwrap(), model.modes()[1].find(noun).unwrap()];
            let expected = if name == "weighted" && count > 0.0 { pmi(verb) } else { count };
            assert_close(model.value(&index).unwrap(), expected, 1e-2, name);
        }
    }
    assert_eq!(
        Tensor::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tensor-v1.polyad"))
            .unwrap()
            .summary()
            .total,
        14.0
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn labelled_tensors_survive_a_table(
        rows in prop::collection::vec((prop::array::uniform3("[a-c1é\"'=#,;]|[a-c\"'=+#,;(][a-c\"' \t\n,;|(]{0,3}[a-c\"',;]"), prop_oneof![1.0..9.0f64, Just(2.0), -1e20..1e20f64]), 1..12),
        name in prop::sample::select(vec!["a.tsv", "a.csv", "a.csv.gz"]),
    ) {
        let (folder, tensor) = (Folder::new(), Tensor::from_labels(&["verb", "subject", "object"], rows).unwrap());
        tensor.write(folder.path(name), TensorFormat::of_path(name.as_ref()).unwrap()).unwrap();
        let again = Tensor::read(folder.path(name)).unwrap();
        prop_assert_eq!((again.modes(), entries(&again)), (tensor.modes(), entries(&tensor)));
    }

    #[test]
    fn indexed_tensors_survive_coordinates(
        order in 2..=8usize,
        rows in prop::collection::vec((prop::array::uniform8(prop_oneof![0..3u32, 0..70_000u32]), prop_oneof![(1..500).prop_map(f64::from), -1e-9..1e-9f64]), 1..80),
        name in prop::sample::select(vec!["a.tns", "a.sptensor", "a.tns.zst"]),
    ) {
        let mut sums = std::collections::BTreeMap::new();
        rows.iter().for_each(|(index, value)| *sums.entry(index[..order].to_vec()).or_insert(0.0) += value);
        let (folder, tensor) = (Folder::new(), Tensor::from_entries(&vec![70_000; order], sums.clone()).unwrap());
        tensor.write(folder.path(name), TensorFormat::of_path(name.as_ref()).unwrap()).unwrap();
        prop_assert_eq!(entries(&Tensor::read(folder.path(name)).unwrap()), sums.into_iter().collect::<Vec<_>>());
    }
}
