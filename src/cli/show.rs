use std::path::PathBuf;

use anyhow::Result;
use polyad::{Choice, Kind, Loss, Model, Solver, Stop, Weighting};
use serde_json::{Value, json};

use super::console::Console;
use super::print;
use super::size::Size;

/// Print a model's components as ranked labels
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad show svo.safetensors
  polyad show svo.safetensors --top 15 --components 5
  polyad show svo.safetensors --word bank")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// The labels to print for each mode of a component
    #[arg(long, default_value_t = Model::TOP_ROWS, value_name = "N")]
    top: usize,
    /// Print only the heaviest components [default: all]
    #[arg(long, value_name = "N")]
    components: Option<usize>,
    /// Print the components that this word takes part in, by its fraction in each
    #[arg(long)]
    word: Option<String>,
    /// The mode of --word [default: each that has it]
    #[arg(long, requires = "word")]
    mode: Option<String>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let model = Model::load(&self.model)?;
        let mut view = View::new(&model, self.top, self.components.unwrap_or(usize::MAX));
        if let Some(word) = &self.word {
            view.listed = self.components_of(&model, word)?;
            return console.result(
                || json!({ "word": word, "components": view.json() }),
                || view.text().trim_start().into(),
            );
        }
        console.result(
            || {
                print::merged([
                    Size::of_model(&model).json(),
                    json!({ "components": view.json() }),
                    training_json(&model),
                ])
            },
            || {
                print::facts(
                    [("tensor", print::shape(model.modes()))].into_iter().chain(training_facts(&model)),
                ) + &view.text()
            },
        )
    }

    fn components_of(&self, model: &Model, word: &str) -> Result<Vec<Listed>> {
        let modes = self.mode.iter().map(|mode| model.find_mode(mode)).collect::<polyad::Result<Vec<_>>>()?;
        let mut listed = Vec::new();
        for (mode, row) in model.find_among(&modes, word)? {
            let fractions = model.components_of(mode, row);
            let least = fractions.first().map_or(0.0, |largest| largest.1 / 10.0);
            let large = fractions.iter().take_while(|(_, fraction)| *fraction >= least).count().min(5);
            let fractions = fractions.into_iter().take(self.components.unwrap_or(large));
            listed.extend(
                fractions.map(|(component, fraction)| Listed { component, word: Some((mode, fraction)) }),
            );
        }
        Ok(listed)
    }
}

struct Listed {
    component: usize,
    /// The mode of the word that was asked about, and the fraction of it that the component explains.
    word: Option<(usize, f64)>,
}

pub fn leading_components(model: &Model) -> String {
    let view = View::new(model, Model::TOP_ROWS, 12);
    let rest = model.live_components() - view.listed.len();
    let hint = format!("\n… and {rest} more. Write the model with -o, and `polyad show` prints them all.");
    view.text() + if rest > 0 { &hint } else { "" }
}

struct View<'a> {
    model: &'a Model,
    /// By mode, then by component.
    tops: Vec<Vec<Vec<(usize, f32)>>>,
    listed: Vec<Listed>,
}

impl<'a> View<'a> {
    fn new(model: &'a Model, top: usize, components: usize) -> Self {
        Self {
            model,
            tops: (0..model.order()).map(|mode| model.top_rows(mode, top)).collect(),
            listed: (0..components.min(model.live_components()))
                .map(|component| Listed { component, word: None })
                .collect(),
        }
    }

    fn text(&self) -> String {
        let (model, total) = (self.model, self.model.weights().iter().copied().map(f64::from).sum::<f64>());
        let component = |&Listed { component: r, word }: &Listed| {
            let of_word = word.map(|(mode, fraction)| {
                format!(
                    ": {} of the word as {}",
                    print::percent(fraction),
                    print::printable(model.modes()[mode].name())
                )
            });
            let weight = f64::from(model.weights()[r]);
            let detail = match model.kind() {
                Kind::Ntf => format!(" ({:.1}%)", 100.0 * weight / total),
                Kind::Tucker => {
                    let columns = (0..model.order()).map(|mode| (model.column(mode, r) + 1).to_string());
                    format!(" (core cell {})", columns.collect::<Vec<_>>().join(", "))
                }
                Kind::Parafac | Kind::Svd => String::new(),
            };
            let stability = model
                .training()
                .stability
                .get(r)
                .map(|stability| format!(", stability {stability:.2}"))
                .unwrap_or_default();
            let rows = model.modes().iter().zip(&self.tops).map(|(mode, tops)| {
                // Labels too light to show in two decimals of the heaviest are noise.
                let visible = tops[r].iter().take_while(|(_, cell)| cell.abs() >= 0.005 * tops[r][0].1.abs());
                let labels: Vec<String> =
                    visible.map(|&(row, cell)| format!("{} {}", mode.label(row), loading(cell))).collect();
                [format!("  {}", mode.name()), labels.join(", ")]
            });
            format!(
                "\ncomponent {}, weight {}{detail}{stability}{}\n{}",
                r + 1,
                print::number(weight),
                of_word.unwrap_or_default(),
                print::table("<<", rows)
            )
        };
        self.listed.iter().map(component).collect()
    }

    fn json(&self) -> Value {
        let component = |&Listed { component: r, word }: &Listed| {
            let of_word = word.map(
                |(mode, fraction)| json!({ "mode": self.model.modes()[mode].name(), "share": fraction }),
            );
            let modes = self.model.modes().iter().zip(&self.tops).enumerate().map(|(at, (mode, tops))| {
                let top: Value = tops[r]
                    .iter()
                    .map(|&(row, cell)| json!({ "label": mode.label(row), "value": cell }))
                    .collect();
                json!({ "mode": mode.name(), "column": self.model.column(at, r) + 1, "top": top })
            });
            let (weight, stability) = (self.model.weights()[r], self.model.training().stability.get(r));
            print::merged([
                json!({ "component": r + 1, "weight": weight, "stability": stability, "modes": modes.collect::<Value>() }),
                json!(of_word),
            ])
        };
        self.listed.iter().map(component).collect()
    }
}

/// `.21`, and `.004` where two decimals would show nothing.
fn loading(cell: f32) -> String {
    let decimals = (-cell.abs().log10()).ceil().clamp(2.0, 9.0) as usize;
    format!("{cell:.decimals$}").replacen("0.", ".", 1)
}

pub fn training_facts(model: &Model) -> Vec<(&'static str, String)> {
    let (training, dead) = (model.training(), model.rank() - model.live_components());
    let options = &training.options;
    let ranks = model.core().map_or(vec![model.rank()], |core| core.shape().to_vec());
    let mut parts = vec![
        options.model.name().to_owned(),
        format!("rank {}", ranks.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")),
        format!("{} loss", options.loss.name()),
    ];
    if !options.model.is_orthogonal() {
        parts.push(format!("solver {}", options.solver.name()));
    }
    if options.weight != Weighting::None {
        parts.push(format!("{} weighting", options.weight.name()));
    }
    if options.ensemble > 1 {
        parts.push(format!("the mean of {} runs", options.ensemble));
    }
    for (name, value) in [("smoothing", options.smoothing), ("l1", options.l1), ("l2", options.l2)] {
        if value > 0.0 {
            parts.push(format!("{name} {}", print::number(value)));
        }
    }
    if options.precision == polyad::Precision::Mixed {
        parts.push("mixed precision".into());
    }
    for mode in options.fixed.iter().filter_map(|&mode| model.modes().get(mode)) {
        parts.push(format!("{} fixed", mode.name()));
    }
    if dead > 0 {
        parts.push(print::counted(dead, "dead component", "dead components"));
    }

    let iterations = print::counted(training.history.len(), "iteration", "iterations");
    let stop = match training.stop {
        Stop::Converged => format!("converged after {iterations}"),
        Stop::IterationLimit if options.solver == Solver::Gibbs => format!("sampled for {iterations}"),
        Stop::IterationLimit => format!("reached the limit of {iterations}"),
    };
    let trivial = match options.loss {
        Loss::Kl => "the best model of rank 1",
        Loss::Frobenius => "the zero model",
    };
    let loss = format!(
        "{}, a gain of {} over {trivial}",
        print::number(training.loss),
        print::number(training.gain)
    );
    let mut facts = vec![("model", parts.join(", ")), ("stop", stop), ("loss", loss)];
    for (at, run) in training.restarts.iter().enumerate() {
        let (seed, loss, score) = (run.seed, print::number(run.loss), run.score);
        let name = if at == 0 { "restarts" } else { "" };
        facts.push((name, format!("seed {seed}: loss {loss}, factor match score {score:.3}")));
    }
    facts
}

pub fn training_json(model: &Model) -> Value {
    let training = model.training();
    json!({
        "rank": model.rank(),
        "iterations": training.history.len(),
        "stop": training.stop,
        "loss": training.loss,
        "gain": training.gain,
        "dead": model.rank() - model.live_components(),
        "options": training.options,
        "restarts": training.restarts,
        "stability": training.stability,
    })
}
