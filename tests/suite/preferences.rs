//! Asking a model, and judging it on what it has not seen.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use polyad::eval::{self, Folds, Method, Pseudo, RatingOptions, Rivals};
use polyad::{Cause, Completion, Device, Fit, Loss, Model, Note, ScoreBy, Solver, Tensor};
use rand::{Rng, SeedableRng};

use crate::support::*;

/// Two frames of 12 and 4 occurrences, each an exact product.
const FRAMES: &str = "verb\tsubject\tobject\tcount\neat\tdog\tbone\t6\neat\tdog\tmeat\t3\neat\tcat\tbone\t2\neat\tcat\tmeat\t1\nread\tchild\tbook\t4\n";

fn frames() -> (Tensor, Model) {
    let counts = read("a.tsv", FRAMES).unwrap();
    let model = Fit::ntf(2).restarts(4).device(Device::cpu()).run(&counts).unwrap();
    (counts, model)
}

/// Triples from four frames of 5 verbs, 40 subjects and 40 objects.
fn sampled(draws: usize) -> Tensor {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let draw = |_| {
        let frame = random.random_range(0..4);
        ([5, 40, 40].map(|len| frame * len + random.random_range(0..len)), 1.0)
    };
    Tensor::from_entries(&[20, 160, 160], (0..draws).map(draw)).unwrap()
}

#[test]
fn scores_follow_their_formulas() {
    let (_, model) = frames();
    let score = model.score(&[Some("eat"), Some("dog"), Some("meat")]).unwrap();
    assert_close(score.value, 3.0, 1e-3, "value");
    assert_close(score.probability.unwrap(), 3.0 / 16.0, 1e-4, "probability");
    assert_close(
        score.association.unwrap(),
        (3.0_f64 * 16.0 * 16.0 / (12.0 * 9.0 * 4.0)).ln(),
        1e-3,
        "association",
    );
    let pair = model.score(&[Some("eat"), None, Some("meat")]).unwrap();
    assert_close(pair.value, 4.0, 1e-3, "a pair");
    assert_close(pair.association.unwrap(), (16.0_f64 / 12.0).ln(), 1e-3, "a pair's association");
    assert_mentions(
        &message(model.score(&[Some("aet"), None, None]).unwrap_err()),
        &["no verb \"aet\"", "\"eat\""],
    );
    assert_mentions(&message(model.score(&[None, Some("book"), None]).unwrap_err()), &["known as object"]);
}

#[test]
fn unknown_labels_are_typed_causes_and_notes() {
    let (_, model) = frames();
    let error = model.score(&[Some("aet"), None, None]).unwrap_err();
    let Cause::UnknownLabel { label, mode, suggestions } = error.cause() else { panic!("{error:?}") };
    assert_eq!((label.as_str(), mode.as_deref()), ("aet", Some("verb")));
    assert_eq!(suggestions, &["eat"]);
    assert_mentions(&format!("{:?}", model.score(&[None]).unwrap_err()), &["`None` for an open slot"]);

    let (folder, options) = (Folder::new(), polyad::ReadOptions::default());
    let table = folder.write("a.tsv", "eat\tdog\tbone\n".repeat(1001) + "eat\tcow\tbone\n");
    let streamed = model.write_scores(&table, &options, folder.path("scores.tsv")).unwrap();
    for summary in [model.score_table(&table, &options).unwrap().1, streamed] {
        assert!(matches!(summary.notes[..], [Note::TuplesWithoutScore { unknown: 1, tuples: 1002 }]));
        assert_mentions(&summary.notes[0].to_string(), &["1 of 1,002 tuples"]);
    }
}

#[test]
fn every_kind_sums_out_and_completes_by_its_own_values() {
    let tensor = zipf(&[6, 7, 8], 400);
    for fit in [Fit::ntf(9), Fit::parafac(3), Fit::tucker(&[2, 4, 3]), Fit::ntf(3).ensemble(2)] {
        let model = fit.iterations(20).device(Device::cpu()).run(&tensor).unwrap();
        let fillers: Vec<_> = model.complete(&[None, Some("2"), None]).unwrap().collect();
        assert!(fillers.len() == 6 && fillers.is_sorted_by(|a, b| a.1 >= b.1));
        for (label, value) in fillers {
            let verb = label.parse::<usize>().unwrap() - 1;
            let expected: f64 = (0..8).map(|object| model.value(&[verb, 1, object]).unwrap()).sum();
            assert_close(value, expected, 1e-4, "complete");
            assert_close(
                model.score(&[Some(&label), Some("2"), None]).unwrap().value,
                expected,
                1e-4,
                "score",
            );
        }
    }
}

#[test]
fn completions_can_leave_out_what_was_seen() {
    let (counts, model) = frames();
    let labels = |how| {
        model
            .complete_with(&[Some("eat"), Some("cat"), None], how)
            .unwrap()
            .map(|filler| filler.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(labels(Completion::default()), ["bone", "meat", "book"]);
    assert_eq!(labels(Completion { known: Some(&counts), by: ScoreBy::Association, mode: None }), ["book"]);
}

#[test]
fn the_score_command_keeps_the_order_and_reports_unknown_words() {
    let folder = Folder::new();
    frames().1.save(folder.path("model")).unwrap();
    folder.write("plain", "read child book\neat _ =stone\n\neat dog bone\n");
    folder.write(
        "named",
        "Tuples\r\nObject;note;verb;subject\r\nbook;x;read;child\r\n=stone;y;eat;_\r\nbone;z;eat;dog\r\n",
    );
    let table = folder.run("score model plain");
    assert_eq!(table, folder.run("score model named"));
    let lines: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(lines[0], ["verb", "subject", "object", "value", "probability", "association", "unknown"]);
    assert_eq!(lines[2], ["eat", "_", "'=stone", "NA", "NA", "NA", "'=stone"]);
    assert_close(lines[3][3].parse::<f64>().unwrap(), 6.0, 1e-3, "the last row");
    assert_eq!(folder.json("score model plain")["unknown"], 1);
    assert_mentions(&folder.fail("complete model eat dog", 2), &["verb, subject, object"]);
    assert_mentions(&folder.fail("show model --word Chlid", 1), &["\"child\""]);
    assert_eq!(folder.json("show model --word child")["components"][0]["component"], 2);
}

#[test]
fn an_ensemble_is_the_mean_of_its_seeds() {
    let tensor = zipf(&[10, 12, 14], 900);
    for fit in [Fit::ntf(3), Fit::ntf(3).loss(Loss::Frobenius), Fit::ntf(3).solver(Solver::Gibbs)] {
        let fit = fit.iterations(12).device(Device::cpu());
        let members = [0, 1].map(|seed| fit.clone().seed(seed).run(&tensor).unwrap());
        let mean =
            Model::load(Folder::new().write("model", bytes(&fit.ensemble(2).run(&tensor).unwrap()))).unwrap();
        let expected = members.iter().map(|member| member.value(&[1, 2, 3]).unwrap()).sum::<f64>() / 2.0;
        assert!(mean.rank() == 6 && mean.weights().is_sorted_by(|a, b| a >= b));
        assert_close(mean.value(&[1, 2, 3]).unwrap(), expected, 1e-5, "value");
        // Both losses are convex.
        let losses = members.map(|member| member.training().loss);
        assert!(
            mean.training().loss <= (losses[0] + losses[1]) / 2.0 && mean.training().loss > 0.5 * losses[0]
        );
    }
}

#[test]
fn the_sampler_finds_planted_frames_on_any_number_of_threads() {
    let (tensor, fit) = (sampled(6000), Fit::ntf(6).solver(Solver::Gibbs).ensemble(3).iterations(60));
    let on = |threads| on_threads(threads, || fit.run(&tensor).unwrap());
    let model = on(1);
    assert!(bytes(&model) == bytes(&on(2)));
    assert_close(model.weights().iter().sum::<f32>(), 6000.0, 1.0, "the total");
    assert_close(model.value(&[0, 1, 2]).unwrap(), 6000.0 / 32_000.0, 0.1, "within a frame");
    assert!(model.value(&[0, 41, 2]).unwrap() < 0.02);
    assert_mentions(&message(fit.device(Device::reference()).run(&tensor).unwrap_err()), &["CPU only"]);
}

#[test]
fn only_large_sparse_counts_are_smoothed_by_default() {
    let smoothing =
        |tensor: &Tensor| Fit::ntf(2).iterations(1).run(tensor).unwrap().training().options.smoothing;
    let scaled = |times: f64| {
        Tensor::from_entries(
            &[20, 160, 160],
            entries(&sampled(3000)).into_iter().map(|(index, value)| (index, value * times)),
        )
        .unwrap()
    };
    assert_close(smoothing(&scaled(1.0)), 0.09, 0.005, "counts");
    assert_eq!([smoothing(&scaled(0.5)), smoothing(&scaled(20.0)), smoothing(&frames().0)], [0.0; 3]);
}

#[test]
fn folds_share_nothing_and_rivals_are_never_true() {
    let tensor = sampled(8000);
    let (mut held, mut sizes) = (HashSet::new(), Vec::new());
    for fold in Folds::new(&tensor, 4, 0).unwrap().iter().map(Result::unwrap) {
        sizes.push(fold.held_out);
        assert_eq!(fold.training.nonzeros() + fold.held_out, tensor.nonzeros());
        assert!(fold.trials(Rivals::Uniform).iter().all(|trial| held.insert(trial[0])));
        for rivals in [Rivals::Uniform, Rivals::ByFrequency] {
            for [own, others @ ..] in fold.trials(rivals) {
                assert!(tensor.get(own) > 0.0 && fold.training.get(own) == 0.0);
                assert!(others.iter().all(|other| tensor.get(other) == 0.0));
            }
            // Learning by heart wins nothing, since ties are wrong, but seeing the test would win all.
            assert_eq!(fold.accuracy(rivals, |triple| fold.training.get(&triple)), 0.0);
            assert_eq!(fold.accuracy(rivals, |triple| tensor.get(&triple)), 100.0);
            let random =
                |triple: [usize; 3]| BuildHasherDefault::<DefaultHasher>::default().hash_one(triple) as f64;
            assert_close(fold.accuracy(rivals, random), 25.0, 3.5, "a random scorer");
        }
    }
    assert!(held.len() == tensor.nonzeros() && sizes.iter().all(|size| size.abs_diff(sizes[0]) <= 1));
}

/// A leak through any step, the weights included, would lift a method above chance on noise.
#[test]
fn no_method_beats_chance_on_noise_and_ours_find_frames() {
    let mut pseudo = Pseudo::default();
    (pseudo.ranks, pseudo.folds, pseudo.ensemble, pseudo.iterations) = (vec![12], 2, 2, 40);
    let run = |tensor: &Tensor| {
        pseudo.run(tensor, &Device::cpu(), |_, _, _| std::ops::ControlFlow::Continue(())).unwrap().results
    };
    let noise = polyad::Workload { shape: vec![20, 160, 160], draws: 3000, zipf: false }.generate(0).unwrap();
    let on_noise = run(&noise);
    assert_eq!(on_noise.len(), 8);
    assert!(on_noise.iter().all(|result| result.uniform.mean < 28.5), "{on_noise:?}");
    for result in
        run(&sampled(4000)).iter().filter(|result| matches!(result.method, Method::Kl | Method::Gibbs))
    {
        assert!(
            result.uniform.mean > 65.0 && result.frequency_by_association.unwrap().mean > 65.0,
            "{result:?}"
        );
    }
}

#[test]
fn ranks_are_filtered_and_ties_share_their_place() {
    let (counts, model) = frames();
    let test = read("a.tsv", "verb\tsubject\tobject\neat\tcat\tmeat\neat\tcow\tmeat\n").unwrap();
    let [raw, filtered] =
        [None, Some(&counts)].map(|known| eval::ranking(&model, &test, known, &[2]).unwrap());
    assert_eq!(
        (raw.results[0].model.mrr, raw.results[0].model.hits, raw.coverage),
        (0.5, [0.0, 1.0, 1.0], 0.5)
    );
    assert!(matches!(raw.notes[..], [Note::OnlyTestFiltered]) && filtered.notes.is_empty());
    // Without bone, meat and book are equally frequent.
    assert_eq!((filtered.results[1].model.mrr, filtered.results[1].baseline.mrr), (1.0, 1.0 / 1.5));
}

#[test]
fn ratings_are_read_in_each_shape() {
    let (folder, model) = (Folder::new(), frames().1);
    let evaluate = |files: &[(&str, &str)]| {
        let paths: Vec<_> = files.iter().map(|(name, text)| folder.write(name, text)).collect();
        eval::ratings(&model, &paths, &RatingOptions::default()).map_err(message)
    };
    for (files, items, coverage) in [
        (&[("dobj.txt", "eat\tbone\t9\neat\tMeat\t5\neat\tbook\t1\neat\tstone\t0\n")][..], 3, 0.75),
        (
            &[(
                "a.csv",
                "predicate,argument,role_type,actual_fit\neat,dog,ARG0,7\neat,meat,ARG1,5\neat,book,ARG1,1\neat,x,ARG2,1\n",
            )],
            3,
            0.75,
        ),
        (&[("a.csv", "object;verb;subject;rating\nbone;eat;dog;6,5\nmeat;eat;cat;2,25\n")], 2, 1.0),
        (&[("good", "dog eat bone\n"), ("bad", "dog eat book\n")], 2, 1.0),
    ] {
        let report = evaluate(files).unwrap();
        assert_eq!(
            (report.items, report.coverage, report.results[1].score.name()),
            (items, coverage, "probability"),
            "{files:?}"
        );
        assert!(
            matches!(&report.notes[..], [Note::Read { how, .. }, ..] if *how == report.how.clone().into())
        );
        assert_close(report.results[1].spearman.unwrap(), 1.0, 1e-12, &report.how);
    }
    let paraphrases =
        evaluate(&[("a", "verb subject object landmark input\neat dog bone eat 7\neat dog bone read 1\n")])
            .unwrap();
    assert_eq!(
        (paraphrases.results[1].score.name(), paraphrases.results[1].spearman),
        ("similarity without it", Some(1.0))
    );
    assert_mentions(&evaluate(&[("a", "eat\tbone\t9\neat\tmeat\t5\n")]).unwrap_err(), &["--slots"]);
    assert_close(
        eval::spearman(&[1.0, 2.0, 2.0, 4.0], &[1.0, 3.0, 2.0, 4.0]).unwrap(),
        0.9_f64.sqrt(),
        1e-12,
        "ties",
    );
}

#[test]
fn an_ensemble_above_the_limit_of_one_rank_takes_new_rows() {
    let tensor = zipf(&[6, 7, 8], 300);
    let model = Fit::ntf(350).ensemble(3).iterations(5).device(polyad::Device::cpu()).run(&tensor).unwrap();
    for device in fast_devices() {
        let rows = model.transform(&tensor, 0, &device).unwrap().rows;
        // Under KL, each row comes to its own total.
        let totals = rows.dot(&ndarray::aview1(model.weights()));
        for (&found, &total) in totals.iter().zip(model.totals(0)) {
            assert_close(found, total, 1e-3 * total, "a total");
        }
    }
}

#[test]
fn short_column_names_find_their_slots() {
    let folder = Folder::new();
    folder.run("fit SHIPPED --rank 4 --iterations 10 -o model");
    folder.write("clean.tsv", "take\tman\tplace\n");
    folder.write("short.csv", "Subj;Verb;Obj\nman;take;place\n");
    assert_eq!(folder.run("score model short.csv"), folder.run("score model clean.tsv"));
    let fillers = |more: &str| folder.run(&format!("complete model take man _ --top 100{more}"));
    assert!(fillers("").contains("\nplace ") && !fillers(" --known short.csv").contains("\nplace "));
    assert_mentions(&folder.run("similar model man woman"), &["subject"]);
    folder.fail("score model clean.tsv -o scores.tns", 2);
    folder.fail("similar model man -o near.tsv", 2);
}
