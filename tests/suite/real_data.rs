//! Public data sets, where they lie beside the repository.

use polyad::{Count, ErrorKind, Fit, Loss, Tensor, ValueColumn};

use crate::support::*;

#[test]
fn public_tensors_have_their_stated_shapes() {
    for (path, shape, nonzeros) in [
        ("tensors/bnc-verb-noun.tsv.gz", &[10_990, 2, 3156, 2][..], 250_117),
        ("tensors/svo-wikipedia/svo-300k.tsv.gz", &[3780, 16_700, 16_850], 300_000),
        ("tensors/splatt/med.tns.gz", &[2425, 10_816, 29_567], 100_000),
        ("tensors/splatt/small.tns", &[2, 3, 2], 6),
        ("tensors/splatt/small4.tns", &[2, 2, 3, 3], 8),
        ("tensors/splatt/small4_zeroidx.tns", &[3, 3, 4, 3], 8),
        ("tensors/genten/aminoacid_data.txt.gz", &[5, 201, 61], 61_305 - 23),
        ("tensors/genten/aminoacid_data_nn.txt.gz", &[5, 201, 61], 61_305 - 23),
        ("tensors/kinship/train.txt", &[104, 25, 104], 8544),
        ("tensors/umls/train.txt", &[135, 46, 132], 5216),
        ("formats/matrix-market/nist_ex1.mtx", &[5, 5], 8),
        ("formats/matrix-market/eye3_pattern.mtx", &[3, 3], 3),
        ("formats/matrix-market/2col_array.mtx", &[3, 2], 6),
        ("formats/tensor-toolbox/sptensor.tns", &[5, 4, 3], 18),
        ("formats/tensor-toolbox/ktensor.tns", &[4, 5, 3], 60),
    ] {
        let Some(file) = shared(path) else { return };
        let tensor = Tensor::read(file).unwrap();
        assert_eq!((&tensor.shape()[..], tensor.nonzeros()), (shape, nonzeros), "{path}");
    }
}

#[test]
fn twins_read_the_same() {
    let general = [
        "coordinate_symmetric_row",
        "coordinate_skew_symmetric_row",
        "coordinate_pattern_symmetric_row",
        "array_symmetric",
    ];
    let general = general
        .map(|name| [format!("matrix-market/{name}.mtx"), format!("matrix-market/{name}_general.mtx")]);
    let others = [
        ["matrix-market/nist_ex1.mtx", "matrix-market/nist_ex1_freeformat.mtx"],
        ["tensor-toolbox/sptensor.tns", "tensor-toolbox/sptensor_0_based.tns"],
    ];
    let Some(formats) = shared("formats") else { return };
    for twins in general.into_iter().chain(others.map(|twins| twins.map(String::from))) {
        let [first, second] =
            twins.each_ref().map(|name| listing(&Tensor::read(formats.join(name)).unwrap()));
        assert_eq!(first, second, "{twins:?}");
    }
}

#[test]
fn bare_ids_are_never_read_as_values() {
    for (path, order, rows) in [
        ("tensors/jf17k/KG_JF17K_3_ids_1based.tns", 4, 34_544.0),
        ("tensors/jf17k/KG_JF17K_4_ids_1based.tns", 5, 9509.0),
        ("tensors/svo-wikipedia/svo_data_valid_50000.dat", 3, 50_000.0),
        ("tensors/svo-wikipedia/svo_data_test_250000.dat.gz", 3, 250_000.0),
    ] {
        let Some(file) = shared(path) else { return };
        assert_eq!(Tensor::read(&file).unwrap_err().kind(), ErrorKind::Ambiguous, "{path}");
        let tensor = options(|options| options.value = ValueColumn::None).read(&[file]).unwrap();
        assert_eq!((tensor.order(), tensor.summary().total), (order, rows), "{path}");
    }
}

#[test]
fn the_wikipedia_triples_verify() {
    let Some(file) = shared("tensors/svo-wikipedia/svo-300k.tsv.gz") else { return };
    let tensor = Tensor::read(file).unwrap();
    for device in fast_devices() {
        for loss in [Loss::Kl, Loss::Frobenius] {
            let verdict =
                polyad::verify::fit(&Fit::ntf(50).loss(loss).iterations(20).device(device.clone()), &tensor)
                    .unwrap();
            assert!(verdict.passed(), "{device}: {verdict:#?}");
        }
    }
}

#[test]
fn least_squares_never_loses_ground_on_the_wikipedia_triples() {
    let Some(file) = shared("tensors/svo-wikipedia/svo-300k.tsv.gz") else { return };
    let model = Fit::parafac(50)
        .device(polyad::Device::cpu())
        .tolerance(0.0)
        .iterations(250)
        .run(&Tensor::read(file).unwrap())
        .unwrap();
    assert!(model.training().history.is_sorted_by(|a, b| *b <= a + 5e-4 * model.training().gain));
}

#[test]
fn treebanks_are_counted() {
    for (path, sentences, words) in [
        ("ud/en_ewt-ud-dev.conllu.gz", 2001, 25_147),
        ("ud/en_gum-ud-dev.conllu.gz", 1575, 28_119),
        ("ud/nl_alpino-ud-dev.conllu", 718, 11_541),
    ] {
        let Some(file) = shared(path) else { return };
        let polyad::Counted { tensors, size, .. } = Count::default().run(&[file]).unwrap();
        assert_eq!((size.sentences, size.words), (sentences, words), "{path}");
        assert!(tensors[0].nonzeros() > 100, "{path}");
    }
}
