//! Similar words, clusters, expressions and senses, against values worked out from the papers.

use polyad::Choice;
use polyad::eval::{
    self, AssociationOptions, Domains, Idioms, Neighbourhood, Norms, Quality, Strength, ThresholdRule,
    WordClass, WordNet,
};
use polyad::semantics::{
    self, ChosenMode, ClusterMethod, Clusterer, Clustering, Measure, Selection, SenseMethod, SenseOptions,
    SenseSpace, Vectors,
};
use polyad::{Cause, Device, Fit, Note, ReadOptions, Setting, Tensor, Weighting};

use crate::support::*;

const FRUIT: [[f64; 6]; 4] = [
    [200., 24., 129., 0., 289., 0.],
    [1., 152., 87., 1., 214., 1.],
    [120., 74., 0., 98., 1., 386.],
    [67., 44., 0., 37., 0., 175.],
];

fn fruit() -> Tensor {
    Tensor::from_entries(
        &[4, 6],
        (0..24).map(|at| ([at / 6, at % 6], FRUIT[at as usize / 6][at as usize % 6])),
    )
    .unwrap()
}

fn by_formula(measure: Measure, v: &[f64], w: &[f64]) -> f64 {
    let sum = |term: &dyn Fn(f64, f64) -> f64| v.iter().zip(w).map(|(&v, &w)| term(v, w)).sum::<f64>();
    let (v_sum, w_sum) = (sum(&|v, _| v), sum(&|_, w| w));
    let kl = |p: f64, q: f64| if p == 0.0 { 0.0 } else { p * (p / q).ln() };
    let of_fractions = |term: &dyn Fn(f64, f64) -> f64| sum(&|v, w| term(v / v_sum, w / w_sum));
    match measure {
        Measure::Cosine => sum(&|v, w| v * w) / (sum(&|v, _| v * v) * sum(&|_, w| w * w)).sqrt(),
        Measure::Jaccard => sum(&f64::min) / sum(&f64::max),
        Measure::Dice => 2.0 * sum(&f64::min) / (v_sum + w_sum),
        Measure::Manhattan => sum(&|v, w| (v - w).abs()),
        Measure::Euclidean => sum(&|v, w| (v - w).powi(2)).sqrt(),
        Measure::Kl => of_fractions(&kl),
        Measure::JensenShannon => of_fractions(&|p, q| (kl(p, (p + q) / 2.0) + kl(q, (p + q) / 2.0)) / 2.0),
        Measure::Skew => of_fractions(&|p, q| kl(p, 0.99 * q + 0.01 * p)),
        other => panic!("no formula for {other:?}"),
    }
}

#[test]
fn the_worked_example_has_its_cosines() {
    let vectors = Vectors::of_tensor(&fruit(), 0, Weighting::None).unwrap();
    for (a, b, expected) in
        [(0, 1, 0.7414), (0, 2, 0.1645), (0, 3, 0.1966), (1, 2, 0.1033), (1, 3, 0.1285), (2, 3, 0.9960)]
    {
        assert_close(vectors.similarity(a, b, Measure::Cosine).unwrap(), expected, 5e-5, "cosine");
    }
}

#[test]
fn every_measure_follows_its_formula_in_sparse_and_dense_search() {
    let tensor = zipf(&[300, 40], 4000);
    let model =
        Fit::ntf(21).loss(polyad::Loss::Frobenius).iterations(20).device(Device::cpu()).run(&tensor).unwrap();
    let sparse = ndarray::Array2::from_shape_fn((300, 40), |(row, column)| tensor.get(&[row, column]));
    let both = [
        (Vectors::of_tensor(&tensor, 0, Weighting::None), sparse),
        (Vectors::of_model(&model, 0), model.vectors(0).mapv(f64::from)),
    ];
    for (vectors, matrix) in both.map(|(vectors, matrix)| (vectors.unwrap(), matrix)) {
        let row = |word: usize| matrix.row(vectors.label(word).parse::<usize>().unwrap() - 1).to_vec();
        for &measure in Measure::all() {
            let all = vectors.all_neighbours(3, measure).unwrap();
            for word in (0..vectors.len()).step_by(37) {
                let sign = if measure.is_distance() { 1.0 } else { -1.0 };
                let others = (0..vectors.len()).filter(|&other| other != word);
                let mut expected: Vec<f64> = others
                    .map(|other| by_formula(measure, &row(word), &row(other)))
                    .filter(|score| score.is_finite())
                    .collect();
                expected.sort_by(|a, b| (sign * a).total_cmp(&(sign * b)));
                let one = vectors.neighbours(word, 3, measure).unwrap().nearest;
                assert_eq!([one.len(), all[word].len()], [expected.len().min(3); 2], "{measure:?}");
                for (near, expected) in one.iter().zip(&expected).chain(all[word].iter().zip(&expected)) {
                    assert_close(near.score, *expected, 1e-5 * (1.0 + expected), &format!("{measure:?}"));
                    assert_close(
                        vectors.similarity(word, near.word, measure).unwrap(),
                        *expected,
                        1e-5 * (1.0 + expected),
                        "a pair",
                    );
                }
            }
        }
    }
}

#[test]
fn words_of_a_tensor_are_compared_as_matrices_also_in_a_tucker_model() {
    let tensor = zipf(&[5, 6, 7], 300);
    let model = Fit::tucker(&[4, 3, 3]).device(Device::cpu()).run(&tensor).unwrap();
    type Cell<'a> = &'a dyn Fn(&[usize]) -> f64;
    let cells: [(Vectors, Cell); 2] = [
        (Vectors::of_tensor(&tensor, 1, Weighting::None).unwrap(), &|index| tensor.get(index)),
        (Vectors::of_model(&model, 1).unwrap(), &|index| model.value(index).unwrap()),
    ];
    for (vectors, cell) in cells {
        let slice = |word| (0..35).map(|at| cell(&[at / 7, word, at % 7])).collect::<Vec<_>>();
        assert_close(
            vectors.similarity(0, 3, Measure::Cosine).unwrap(),
            by_formula(Measure::Cosine, &slice(0), &slice(3)),
            1e-5,
            "slices",
        );
    }
    assert_mentions(
        &message(Vectors::of_model(&model, 1).unwrap().neighbours(0, 1, Measure::Dice).unwrap_err()),
        &["negative"],
    );
}

/// Words a0 to f7. Those of one letter share features, and each has one of its own.
fn classes() -> Tensor {
    let row = |(class, word, feature): (char, usize, usize)| {
        let feature = if feature == word { format!("own{class}{word}") } else { format!("{class}{feature}") };
        ([format!("{class}{word}"), feature], 1.0)
    };
    let cells = "abcdef".chars().flat_map(|class| (0..64).map(move |at| (class, at / 8, at % 8)));
    Tensor::from_labels(&["word", "feature"], cells.map(row)).unwrap()
}

#[test]
fn both_methods_find_planted_clusters() {
    let (vectors, folder) = (Vectors::of_tensor(&classes(), 0, Weighting::Pmi).unwrap(), Folder::new());
    let list: String = (0..vectors.len())
        .map(|word| format!("{},{}\n", &vectors.label(word)[..1], vectors.label(word)))
        .collect();
    let (_, list) = Clustering::read(
        folder.write("list", format!("category,word\n{list}z,unknown\nz,\n")),
        &ReadOptions::default(),
    )
    .unwrap()
    .remove(0);
    for method in [ClusterMethod::Bisection, ClusterMethod::Kmeans] {
        let mut clusterer = Clusterer::default();
        clusterer.method = method;
        let report = eval::clusters(&vectors, &list, &clusterer).unwrap();
        assert_eq!((report.classes, report.words, report.quality.entropy), (6, 48, 0.0), "{method:?}");
        assert!(report.baseline.purity < 0.5 && report.coverage == 48.0 / 49.0);
        assert!(clusterer.run(&vectors, Some(48)).unwrap().clusters.iter().all(|members| members.len() == 1));
        report.clustering.write(folder.path("found")).unwrap();
        assert_eq!(
            Clustering::read(folder.path("found"), &ReadOptions::default()).unwrap()[0].1.clusters.len(),
            6
        );
    }
}

#[test]
fn entropy_and_purity_follow_their_formulas() {
    let Quality { entropy, purity, .. } = Quality::of(&[0, 0, 0, 0, 1, 1], &[0, 0, 0, 1, 2, 2]);
    assert_close(
        entropy,
        -(0.75 * 0.75_f64.ln() + 0.25 * 0.25_f64.ln()) / 3_f64.ln() * 4.0 / 6.0,
        1e-12,
        "entropy",
    );
    assert_close(purity, 5.0 / 6.0, 1e-12, "purity");
}

/// Each synset as its words and the number of its hypernym.
fn wordnet(synsets: &[(&str, usize)]) -> WordNet {
    let line = |((words, above), at): (&(&str, usize), usize)| {
        let pointer = if at == 0 { "000".into() } else { format!("001 @ {above:08} n 0000") };
        format!(
            "{at:08} 03 n {:02x} {} 0 {pointer} | a gloss\n",
            words.split(' ').count(),
            words.replace(' ', " 0 ")
        )
    };
    let folder = Folder::new();
    folder.write(
        "data.noun",
        "  1 a licence\n".to_owned() + &synsets.iter().zip(0..).map(line).collect::<String>(),
    );
    WordNet::read(folder.path(""), WordClass::Noun).unwrap()
}

fn animals() -> WordNet {
    let above = [("entity", 0), ("object", 0), ("being", 1), ("organism", 2), ("animal", 3)];
    wordnet(
        &[
            &above[..],
            &[
                ("mammal", 4),
                ("bear", 5),
                ("polar_bear", 6),
                ("fish", 4),
                ("carp", 8),
                ("goldfish", 9),
                ("share bear", 1),
            ],
        ]
        .concat(),
    )
}

#[test]
fn wu_palmer_and_lin_have_the_thesiss_values() {
    let wordnet = animals();
    assert_close(wordnet.wu_palmer("Polar bear", "goldfish").unwrap(), 8.0 / 14.0, 1e-12, "Wu-Palmer");
    assert_eq!(
        (wordnet.wu_palmer("share", "bear"), wordnet.wu_palmer("share", "unicorn")),
        (Some(1.0), None)
    );
    let fractions = [
        ("polar_bear", 6.27e-7),
        ("goldfish", 1.12e-6),
        ("animal", 4.62e-2 - 1.747e-6),
        ("entity", 1.0 - 4.62e-2),
    ];
    assert_close(
        wordnet.lin("polar_bear", "goldfish", &wordnet.information(fractions)).unwrap(),
        0.220,
        5e-4,
        "Lin",
    );

    let rows = [("bear", "a"), ("polar_bear", "a"), ("carp", "b"), ("goldfish", "b"), ("unicorn", "b")];
    let words = Tensor::from_labels(&["word", "context"], rows.map(|(word, context)| ([word, context], 1.0)))
        .unwrap();
    let report = Neighbourhood::default()
        .wordnet(&Vectors::of_tensor(&words, 0, Weighting::None).unwrap(), &wordnet, &[1])
        .unwrap();
    assert_close(report.results[0].score, 12.0 / 13.0, 1e-12, "neighbours");
    assert!(report.coverage == 0.8 && report.results[0].baseline.mean < 0.9);
}

#[test]
fn coherence_ignores_words_without_domains() {
    let text = "1-n house#n#1 building\n2-n house#n#2 music\n3-n villa#n#1 building town\n- farm#n#1 farming\n4-v hut#v#1 building\n5-n flat#n#1 building music\n";
    let domains = Domains::read(Folder::new().write("a", text), WordClass::Noun, None).unwrap();
    assert_eq!(domains.coherence("house", ["villa", "farm", "hut", "Flat"]), Some(2.0 / 3.0));
    assert_eq!(domains.coherence("hut", ["villa"]), None);
}

#[test]
fn expressions_follow_the_four_measures() {
    let text = "verb\tnoun\tcount\nfall+in\ttaste\t4\nfall+in\twell\t2\nfall+in\thole\t2\nlook+at\thole\t1\nlook+at\tsmell\t7\n";
    let (pairs, folder) = (read("a.tsv", text).unwrap(), Folder::new());
    let cluster = |words: &[&str]| words.iter().map(|&word| (word.to_owned(), 1.0)).collect();
    let nouns =
        Clustering { clusters: vec![cluster(&["taste", "smell", "sight"]), cluster(&["well", "hole"])] };
    let found = semantics::expressions(&pairs, Some(&nouns), 2.0).unwrap().candidates;
    let [hole, taste, well] = [&found[0], &found[1], &found[2]];
    let (ln_2, ln_hole) = (2_f64.ln(), (4.0_f64 / 3.0).ln());
    let strength = 0.75 * ln_2 + 0.25 * ln_hole;
    assert_close(taste.verb_preference, 0.5 * ln_2 / strength, 1e-12, "A(v→n)");
    assert_eq!((taste.verb_ratio, taste.noun_preference, taste.noun_ratio), (1.0, 1.0, 1.0));
    assert_close(well.verb_ratio, ln_2 / (ln_2 + ln_hole), 1e-12, "R(v→n)");
    let of_hole = 2.0 * ln_hole / (2.0 * ln_hole + (2.0_f64 / 3.0).ln());
    assert_close(hole.noun_preference, of_hole, 1e-12, "A(n→v)");
    assert_close(well.noun_ratio, 1.0 / (1.0 + of_hole), 1e-12, "R(n→v)");
    assert_close(taste.fixedness, 2.0 / 3_f64.sqrt(), 1e-12, "fixedness");

    let idioms = Idioms::read(
        folder.write("a", "\"Fall in the taste\"\nlook at wells\nkick the bucket"),
        &["the"],
        None,
    )
    .unwrap();
    let report = idioms.evaluate(&pairs, &found).unwrap();
    let first = &report.results[0];
    assert_eq!(
        (report.idioms, first.found, first.precision, first.recall, first.f),
        (2, 2, 50.0, 50.0, 50.0)
    );
}

#[test]
fn expressions_cluster_their_nouns_unless_given_clusters_and_say_what_they_leave_out() {
    let pairs = classes();
    let nouns =
        Clusterer::default().run(&Vectors::of_tensor(&pairs, 1, Weighting::Pmi).unwrap(), None).unwrap();
    let [own, given] = [None, Some(&nouns)].map(|nouns| semantics::expressions(&pairs, nouns, 1.0).unwrap());
    assert_eq!(serde_json::json!(own.candidates), serde_json::json!(given.candidates));
    assert!(own.candidates.len() == 384 && own.notes.is_empty());

    let one_noun = Clustering { clusters: vec![vec![("a0".into(), 1.0)]] };
    let mut selection = Selection::default();
    selection.word = Some("b1".into());
    assert!(own.select(&selection).candidates.iter().all(|found| found.verb == "b1" || found.noun == "b1"));
    let notes = semantics::expressions(&pairs, Some(&one_noun), 1.0).unwrap().select(&selection).notes;
    assert!(matches!(
        notes[..],
        [Note::CandidatesWithoutScore { unclustered: 377, candidates: 384 }, Note::NoCandidateLeft]
    ));
}

#[test]
fn the_library_notes_the_mode_that_it_chose_and_a_word_that_kl_leaves_alone() {
    let triples = read("a.tsv", "verb\tsubject\tobject\neat\tdog\tfish\nswim\tfish\tlap\n").unwrap();
    let modes = triples.modes();
    let chosen =
        |chosen: ChosenMode| (chosen.mode, chosen.notes.iter().map(Note::to_string).collect::<String>());
    assert_eq!(chosen(ChosenMode::having(modes, &["fish", "lap"])), (2, String::new()));
    for subject in [ChosenMode::having(modes, &["fish"]), WordClass::Noun.mode_among(modes)] {
        assert_eq!(chosen(subject), (1, "the words are those of the mode subject".into()));
    }
    let vectors = Vectors::of_tensor(&triples, 0, Weighting::None).unwrap();
    assert!(matches!(vectors.neighbours(0, 3, Measure::Kl).unwrap().notes[..], [Note::NoFiniteDivergence]));
    assert!(vectors.neighbours(0, 3, Measure::Cosine).unwrap().notes.is_empty());
    let error = Clusterer::default().run(&vectors, Some(3)).unwrap_err();
    assert!(matches!(error.cause(), Cause::OutOfRange { setting: Setting::Clusters, .. }));
}

/// Three topics of 12 nouns. `bank` is of the first two.
fn topics() -> [Tensor; 3] {
    let nouns = |topic: usize| {
        (0..12).map(move |at| format!("n{topic}-{at}")).chain((topic < 2).then(|| "bank".into()))
    };
    let others = |kind: &'static str| move |topic: usize| (0..8).map(move |at| format!("{kind}{topic}-{at}"));
    fn matrix<A: Iterator<Item = String>, B: Iterator<Item = String>>(
        names: [&str; 2],
        rows: impl Fn(usize) -> A,
        columns: impl Fn(usize) -> B,
    ) -> Tensor {
        let mut entries = Vec::new();
        for topic in 0..3 {
            for row in rows(topic) {
                entries.extend(columns(topic).map(|column| ([row.clone(), column], 3.0)));
            }
        }
        Tensor::from_labels(&names, entries).unwrap()
    }
    let lone = |topic| others("d")(topic).chain(["only-here".into()]);
    [
        matrix(["noun", "dependency"], nouns, others("d")),
        matrix(["noun", "word"], nouns, others("w")),
        matrix(["dependency", "word"], lone, others("w")),
    ]
}

#[test]
fn interleaving_aligns_three_modes_and_subtraction_finds_a_second_sense() {
    let matrices = topics();
    let on = |device| {
        Fit::ntf(5)
            .iterations(80)
            .tolerance(0.0)
            .device(device)
            .interleave(matrices.each_ref(), |_| std::ops::ControlFlow::Continue(()))
            .unwrap()
    };
    let model = on(Device::reference());
    for device in fast_devices() {
        assert_close(on(device).training().gain / model.training().gain, 1.0, 1e-4, "the gain");
    }
    for component in (0..5).filter(|&component| model.weights()[component] > 50.0) {
        let topic = |mode: usize| {
            model.top_rows(mode, 2)[component]
                .iter()
                .map(|top| model.modes()[mode].label(top.0))
                .find(|label| label != "bank")
                .unwrap()
                .as_bytes()[1]
        };
        assert_eq!([topic(1), topic(2)], [topic(0); 2]);
    }
    let (space, mut options) = (SenseSpace::new(&matrices[0], &model).unwrap(), SenseOptions::default());
    options.clusters = Some(3);
    let [bank, plain] = ["bank", "n2-3"].map(|noun| space.nouns().find(noun).unwrap());
    for (method, inventory) in
        SenseMethod::all().iter().zip(space.inventories(SenseMethod::all(), &options).unwrap())
    {
        let topics = |word: usize| {
            let topic =
                |&sense| space.nouns().label(inventory.members(word, sense).next().unwrap())[..2].to_owned();
            inventory.senses[word]
                .iter()
                .map(topic)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect::<Vec<_>>()
        };
        assert_eq!(topics(plain), ["n2"], "{method:?}");
        assert_eq!(topics(bank).len(), if *method == SenseMethod::Kmeans { 1 } else { 2 }, "{method:?}");
    }
}

#[test]
fn a_sense_counts_once_and_only_above_the_threshold() {
    let clusters = [vec!["polar_bear", "unicorn", "mammal"], vec!["mammal"], vec!["entity"], vec!["share"]];
    assert_eq!(animals().evaluate_senses("bear", &clusters, 0.6), Some((0.5, 1.0)));
    assert_eq!(animals().evaluate_senses("bear", &clusters[..1], 0.95), Some((0.0, 0.0)));
}

#[test]
fn associates_are_cut_by_both_rules() {
    use Strength::*;
    let classes = [First, First, Hapax, First, Hapax, Random, First, Hapax, Random, Hapax, Random, Random];
    let pairs: Vec<(Strength, f64)> = classes.into_iter().zip((0..12).rev().map(f64::from)).collect();
    let [equal, growing] = [ThresholdRule::Equal, ThresholdRule::Growing].map(|rule| rule.evaluate(&pairs));
    assert_eq!(
        (equal.by_class, equal.thresholds, equal.first_or_not),
        ([75.0, 50.0, 75.0], [8.0, 4.0], 1000.0 / 12.0)
    );
    assert_eq!((growing.by_class, growing.total), ([200.0 / 3.0, 25.0, 60.0], 50.0));

    let mut any_word = AssociationOptions::default();
    any_word.min_word_count = 1.0;
    let vertices: String = "abcdef"
        .chars()
        .zip(0..)
        .map(|(class, at)| {
            format!("{} \"{}0\"\r\n{} \"{class}1\"\r\n", 2 * at + 1, class.to_uppercase(), 2 * at + 2)
        })
        .collect();
    let arcs: String = (0..6)
        .map(|at| format!("{0} {1} 9\r\n{0} {2} 1\r\n", 2 * at + 1, 2 * at + 2, (2 * at + 3) % 12 + 1))
        .collect();
    let norms = Norms::read(
        Folder::new().write("a.net", format!("% notes\r\n*Vertices 12\r\n{vertices}*Arcs\r\n{arcs}")),
        None,
    )
    .unwrap();
    let report = norms
        .evaluate(&Vectors::of_tensor(&self::classes(), 0, Weighting::None).unwrap(), &any_word)
        .unwrap();
    assert_eq!((report.pairs, report.coverage, report.results[0].first_or_not), (18, 1.0, 100.0));

    let rows: String = "abcdef"
        .chars()
        .zip("bcdefa".chars())
        .map(|(own, next)| format!("{own}1,x,{}0,9\n{next}0,y,{own}0,1\n", own.to_uppercase()))
        .collect();
    let table =
        Norms::read(Folder::new().write("a.csv", format!("Response,note,Stimulus,count\n{rows}")), None);
    let again = table
        .unwrap()
        .evaluate(&Vectors::of_tensor(&self::classes(), 0, Weighting::None).unwrap(), &any_word)
        .unwrap();
    assert_eq!((again.pairs, again.results[0].first_or_not), (18, 100.0));
}

#[test]
fn the_commands_take_tables_and_models() {
    let folder = Folder::new();
    folder.run("fit SHIPPED --rank 8 --iterations 20 -o model");
    for source in ["model", "SHIPPED --weight pmi --keep 200"] {
        assert_eq!(
            folder.json(&format!("similar {source} take --top 3"))["results"].as_array().unwrap().len(),
            3
        );
        assert!(
            folder
                .run(&format!("similar {source} --all --top 1"))
                .starts_with("verb\tneighbour\tsimilarity\n")
        );
        folder.run(&format!("cluster {source} --mode object --words 200 -o clusters.tsv"));
    }
    assert_mentions(&folder.fail("similar model taek", 1), &["\"take\""]);
    assert_mentions(
        &folder.run("mwe SHIPPED --modes verb,object --noun-clusters clusters.tsv --word take --top 1"),
        &["take place"],
    );
    std::fs::create_dir(folder.path("matrices")).unwrap();
    for (matrix, name) in topics().iter().zip(["noun-dependency", "noun-word", "dependency-word"]) {
        matrix.write(folder.path(&format!("matrices/{name}.tsv")), polyad::TensorFormat::Tsv).unwrap();
    }
    let senses = folder.run("senses matrices bank --rank 5 --clusters 3 --save dimensions");
    assert_mentions(&senses, &["bank 1", "bank 2"]);
    assert_eq!(senses, folder.run("senses matrices bank --clusters 3 --load dimensions"));
    for output in ["--save matrices/noun-word.tsv", "-o matrices/noun-word.tsv", "--save same -o same"] {
        folder.fail(&format!("senses matrices {output}"), 2);
    }
    assert_mentions(&folder.fail("cluster model --restarts 0", 2), &["--restarts is 0"]);
    for dimension in [0, 6] {
        assert_mentions(
            &folder.fail(&format!("senses matrices bank --load dimensions --subtract {dimension}"), 2),
            &["--subtract"],
        );
    }
    let notes = folder
        .command("mwe SHIPPED --modes verb,object --noun-clusters clusters.tsv --word unheard")
        .output()
        .unwrap()
        .stderr;
    assert_mentions(
        &String::from_utf8(notes).unwrap(),
        &["nouns have no cluster", "note: no candidate is left; see --min-frequency"],
    );
}
