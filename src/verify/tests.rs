//! `verify` must catch what it is there to catch.

use ndarray::Array2;

use super::verdict::row_sizes;
use super::*;
use crate::Loss;
use crate::backend::{Backend, Device, Measure, Pass, Regularization, Rule, State};
use crate::tensor::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// One cell of one row of the sums is off by 0.01%.
    Sum,
    NotANumber,
    /// Updates lose their momentum, late in the run, where no check of a kernel looks.
    LateUpdate,
    Loss,
    /// The run starts from another seed.
    Start,
}

struct Faulty<'a> {
    sound: Box<dyn Backend + 'a>,
    fault: Fault,
    other_start: State,
    loads: usize,
    passes: usize,
    measures: Vec<Measure>,
}

impl Backend for Faulty<'_> {
    fn load(&mut self, state: &State) -> Result<()> {
        self.loads += 1;
        self.sound.load(if self.fault == Fault::Start && self.loads > 3 { &self.other_start } else { state })
    }

    fn set_rule(&mut self, rule: Rule, regularization: Regularization) {
        self.sound.set_rule(rule, regularization);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        self.sound.state(resumable)
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        self.passes += 1;
        self.sound.sparse_pass(mode, pass)
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        let mut sums = self.sound.sums(mode)?;
        let largest = row_sizes(&sums)[5];
        match self.fault {
            Fault::Sum => sums[[5, 1]] += 1e-4 * largest,
            Fault::NotANumber => sums[[5, 1]] = f32::NAN,
            _ => {}
        }
        Ok(sums)
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.sound.system(mode)
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        let is_wrong = self.fault == Fault::LateUpdate && self.passes > 55;
        self.sound.update_rows(mode, if is_wrong { 0.0 } else { momentum }, inverse)
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        self.sound.normalize(mode)
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        self.sound.measure(mode, with_penalty)
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        self.measures = self.sound.measures(count)?.to_vec();
        if self.fault == Fault::Loss {
            for measure in &mut self.measures {
                measure.loss *= 1.001;
            }
        }
        Ok(&self.measures)
    }
}

#[test]
fn planted_faults_are_caught_by_the_right_check() {
    let tensor = Workload { shape: vec![30, 40, 50], draws: 5000, zipf: true }.generate(0).unwrap();
    for (loss, pass) in [(Loss::Kl, "KL pass, mode1"), (Loss::Frobenius, "MTTKRP, mode1")] {
        let factor = "mode2 factor, every 4 iterations";
        let faults = [
            (Fault::Sum, pass),
            (Fault::NotANumber, pass),
            (Fault::Loss, "loss, mode1"),
            (Fault::LateUpdate, factor),
            (Fault::Start, factor),
        ];
        let verdict = |fault| {
            let fit = Fit::ntf(6).loss(loss).iterations(20).tolerance(0.0).device(Device::cpu());
            let job = job_of(&fit, &tensor).unwrap();
            let Checked::Alternating(method) = &job.plan.checked else {
                panic!("ntf refits its modes in turn")
            };
            let updates = method.updates(&job);
            let (sound, other_start) = (job.backend(&updates.setup).unwrap().0, updates.start(1));
            let mut faulty = Faulty { sound, fault, other_start, loads: 0, passes: 0, measures: Vec::new() };
            alternating::verify(&updates, &mut faulty).unwrap()
        };
        assert!(verdict(Fault::None).passed());
        for (fault, check) in faults {
            let verdict = verdict(fault);
            assert!(
                !verdict.passed() && verdict.checks.iter().any(|found| found.name == check && !found.passed),
                "{fault:?}: {verdict:#?}"
            );
        }
    }
}
