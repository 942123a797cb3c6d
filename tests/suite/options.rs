//! Which options go together, what they default to, and how a refusal reaches a Rust caller.

use std::ops::ControlFlow;

use polyad::{
    Cause, Choice, Device, Fit, Hint, Kind, Loss, Note, Precision, Setting, Solver, Tensor, Term, Weighting,
};

use crate::support::*;

#[test]
fn every_combination_runs_or_is_refused_with_a_way_out_that_works() {
    let (matrix, mut allowed) = (zipf(&[9, 8], 200), 0);
    let fit_of = |kind, loss, solver| {
        Fit::default().model(kind).rank(2).loss(loss).solver(solver).iterations(3).device(Device::cpu())
    };
    for &kind in Kind::all() {
        for &loss in Loss::all() {
            for &solver in Solver::all() {
                let fit = fit_of(kind, loss, solver);
                let Err(error) = fit.run(&matrix) else {
                    allowed += 1;
                    continue;
                };
                assert!(
                    matches!(error.cause(), Cause::Conflict { .. }) && !error.hints().is_empty(),
                    "{error:?}"
                );
                for hint in error.hints() {
                    let mended = match hint {
                        Hint::Pass(Term::Set(Setting::Loss, polyad::Value::Named { name, .. })) => {
                            fit.clone().loss(Loss::named(name).unwrap())
                        }
                        Hint::LeaveOut(Setting::Solver) => fit_of(kind, loss, Solver::Auto),
                        Hint::Pass(Term::Set(Setting::Model, polyad::Value::Named { name, .. })) => {
                            fit.clone().model(Kind::named(name).unwrap())
                        }
                        _ => continue,
                    };
                    assert!(mended.check().is_ok(), "{error:?}: {hint:?}");
                }
            }
        }
    }
    assert_eq!(allowed, 10);
}

#[test]
fn an_option_that_would_have_no_effect_is_refused_by_its_name() {
    let gibbs = || Fit::ntf(2).solver(Solver::Gibbs);
    for (fit, setting) in [
        (Fit::svd(2).ensemble(2), Setting::Ensemble),
        (Fit::svd(2).precision(Precision::Mixed), Setting::Precision),
        (Fit::tucker(&[2]).smoothing(0.1), Setting::Smoothing),
        (Fit::parafac(2).l1(1.0), Setting::L1),
        (Fit::ntf(2).loss(Loss::Frobenius).smoothing(0.1), Setting::Smoothing),
        (gibbs().restarts(2), Setting::Restarts),
        (gibbs().l2(1.0), Setting::L2),
    ] {
        let error = fit.check().unwrap_err();
        assert!(
            matches!(error.cause(), Cause::Inapplicable { given, .. } if *given == setting.into()),
            "{error:?}"
        );
        assert_eq!(error.hints()[0], Hint::LeaveOut(setting));
    }
    // A value that changes nothing is no mistake.
    assert!(Fit::svd(2).smoothing(0.0).l1(0.0).ensemble(1).precision(Precision::F32).check().is_ok());
}

#[test]
fn a_rust_caller_is_answered_in_rusts_terms() {
    let signed = Tensor::from_entries(&[2, 2], [([0, 0], -1.0), ([1, 1], 1.0)]).unwrap();
    let error = Fit::ntf(1).run(&signed).unwrap_err();
    assert!(matches!(error.cause(), Cause::NegativeValue(-1.0)));
    assert_mentions(&format!("{error:?}"), &["pass `model: Kind::Parafac`"]);
    assert_mentions(&message(error), &["pass --model parafac"]);
}

#[test]
fn what_is_not_set_follows_from_the_solver_and_the_initial_model() {
    let tensor = zipf(&[9, 8, 7], 400);
    let hals = Fit::ntf(3).solver(Solver::Hals).weight(Weighting::Log).run(&tensor).unwrap();
    assert_eq!(hals.training().options.loss, Loss::Frobenius);
    let again = Fit::default().init(hals).run(&tensor).unwrap();
    let options = &again.training().options;
    assert_eq!((options.rank, options.loss, options.weight), (3, Loss::Frobenius, Weighting::Log));
}

#[test]
fn dead_components_and_entries_left_out_are_notes() {
    let model = Fit::ntf(40).smoothing(3.0).run(&zipf(&[9, 8, 7], 400)).unwrap();
    assert!(
        matches!(model.notes()[..], [Note::DeadComponents { dead: 1.., rank: 40 }]),
        "{:?}",
        model.weights()
    );
    let model = Fit::ntf(1).run(&read("a.tsv", "a\tx\t1\nb\ty\t2\n").unwrap()).unwrap();
    let rows = model.transform(&read("b.tsv", "c\tx\t1\nc\tz\t2\n").unwrap(), 0, &Device::cpu()).unwrap();
    assert!(model.notes().is_empty() && matches!(rows.notes()[..], [Note::EntriesLeftOut(1)]));
}

#[test]
fn every_method_reports_its_progress_and_can_be_interrupted() {
    let matrix = zipf(&[400, 500], 5000);
    for fit in
        [Fit::ntf(3), Fit::parafac(3), Fit::svd(3), Fit::tucker(&[3]), Fit::ntf(3).solver(Solver::Gibbs)]
    {
        let watch = |progress: polyad::Progress| {
            assert_eq!((progress.run, progress.runs, progress.limit), (0, 1, 9));
            if progress.iteration == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let error = fit.tolerance(0.0).iterations(9).run_with(&matrix, watch).unwrap_err();
        assert!(matches!(error.cause(), Cause::Interrupted { iterations: 2, .. }), "{error:?}");
    }
}
