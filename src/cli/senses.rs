use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use polyad::semantics::{Inventory, Neighbours, Sense, SenseMethod, SenseSpace};
use polyad::{Choice, Fit, Model, Tensor};
use serde_json::{Value, json};

use super::console::Console;
use super::device_args::DeviceArgs;
use super::input::ReadArgs;
use super::output::{check_model_output, check_table_output};
use super::print;
use super::terms::choice;
use super::word_args::SenseArgs;

/// Find the senses of nouns
///
/// Factorizes three matrices together, so that each dimension has its nouns, its dependencies and its
/// window words. A noun joins its nearest cluster, loses that cluster's dimensions, and looks again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad senses matrices/ bank plant --save dimensions.safetensors
  polyad senses matrices/ --load dimensions.safetensors -o senses.tsv
  polyad senses matrices/ bank --load dimensions.safetensors --subtract 7")]
pub struct Args {
    #[command(flatten)]
    space: Space,
    /// The nouns to print [default: all, as a table]
    nouns: Vec<String>,
    /// How to find senses
    #[arg(long, default_value = SenseMethod::default().name(), ignore_case = true, help_heading = None, value_parser = choice::<SenseMethod>())]
    method: SenseMethod,
    /// Only print the nouns' neighbours with these dimensions switched off, as `polyad show` numbers them
    #[arg(long, value_delimiter = ',', value_name = "N", requires = "nouns", conflicts_with = "output", help_heading = None)]
    subtract: Vec<NonZeroUsize>,
    /// The table of all nouns' senses; - is standard output
    #[arg(long, short, help_heading = None)]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Space {
    /// The folder that `polyad count --context interleaved` wrote
    matrices: PathBuf,
    /// The number of dimensions [default: 50]
    #[arg(long, short, value_name = "N", conflicts_with = "load")]
    rank: Option<usize>,
    /// The most iterations of the factorization [default: 200]
    #[arg(long, value_name = "N", conflicts_with = "load")]
    iterations: Option<usize>,
    /// Write the dimensions as a model, which `polyad show` and `polyad report` take too
    #[arg(long, value_name = "MODEL", conflicts_with = "load")]
    save: Option<PathBuf>,
    /// Take the dimensions from such a model
    #[arg(long, value_name = "MODEL")]
    load: Option<PathBuf>,
    #[command(flatten)]
    pub options: SenseArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

const MATRICES: [&str; 3] = ["noun-dependency", "noun-word", "dependency-word"];

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.to_string_lossy().starts_with(&format!("{name}.")))
}

impl Space {
    fn files(&self) -> Result<Vec<PathBuf>> {
        let files = self.matrices.read_dir().with_context(|| {
            format!("{} must be the folder of `polyad count --context interleaved`", self.matrices.display())
        })?;
        Ok(files.flatten().map(|file| file.path()).collect())
    }

    /// The files that an output must not replace.
    fn inputs(&self) -> Result<Vec<PathBuf>> {
        let matrices =
            self.files()?.into_iter().filter(|path| MATRICES.iter().any(|name| is_named(path, name)));
        Ok(matrices.chain(self.load.clone()).collect())
    }

    fn matrix(&self, at: usize, console: &Console) -> Result<Tensor> {
        let name = MATRICES[at];
        let paths: Vec<PathBuf> = self.files()?.into_iter().filter(|path| is_named(path, name)).collect();
        anyhow::ensure!(
            paths.len() == 1,
            "{}: there must be one table named {name}, such as {name}.tsv, but there are {}",
            self.matrices.display(),
            paths.len()
        );
        ReadArgs::default().read(&[&paths[0]], console)
    }

    /// An unknown noun fails before the work.
    pub fn build(&self, nouns: &[String], console: &Console) -> Result<SenseSpace> {
        if let Some(path) = &self.save {
            if polyad::is_standard_output(path) {
                return Err(super::Usage("--save needs a file's name".into()).into());
            }
            check_model_output(path, &self.inputs()?)?;
        }
        let counts = self.matrix(0, console)?;
        if !nouns.is_empty() {
            let known = polyad::semantics::Vectors::of_tensor(&counts, 0, polyad::Weighting::None)?;
            for noun in nouns {
                known.find(noun)?;
            }
        }
        let model = match &self.load {
            Some(path) => Model::load(path)?,
            None => self.factorize(&counts, console)?,
        };
        if let Some(path) = &self.save {
            model.save(path)?;
        }
        Ok(SenseSpace::new(&counts, &model)?)
    }

    fn factorize(&self, counts: &Tensor, console: &Console) -> Result<Model> {
        let mut fit = Fit::default()
            .ranks(self.rank.as_slice())
            .seed(self.options.seed)
            .device(self.device.open(console)?);
        if let Some(iterations) = self.iterations {
            fit = fit.iterations(iterations);
        }
        fit.check()?;
        let matrices = [counts, &self.matrix(1, console)?, &self.matrix(2, console)?];
        let bar = console.busy("preparing");
        Ok(fit.interleave(matrices, |progress| super::fit::show_progress(&bar, progress))?)
    }

    pub fn inventories(
        &self,
        space: &SenseSpace,
        methods: &[SenseMethod],
        console: &Console,
    ) -> Result<Vec<Inventory>> {
        let _busy = console.busy("clustering");
        Ok(space.inventories(methods, &self.options.options())?)
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        if let Some(output) = &self.output {
            check_table_output(output, &self.space.inputs()?)?;
        }
        if self.output.is_some() && self.output == self.space.save {
            return Err(super::Usage("--save and -o need two files".into()).into());
        }
        let space = self.space.build(&self.nouns, console)?;
        let nouns = space.nouns();
        let words = self.nouns.iter().map(|noun| nouns.find(noun)).collect::<polyad::Result<Vec<_>>>()?;
        if !self.subtract.is_empty() {
            return self.print_subtracted(&space, &words, console);
        }
        let inventory = self.space.inventories(&space, &[self.method], console)?.remove(0);
        let table = self.output.clone().or((words.is_empty() && !console.json).then(|| "-".into()));
        if let Some(path) = &table {
            inventory.write(nouns, path)?;
        }
        let words = match table {
            Some(path) if words.is_empty() => return console.wrote(&[&path]),
            _ if words.is_empty() => (0..nouns.len()).collect(),
            _ => words,
        };
        let senses = || {
            words.iter().flat_map(|&word| {
                inventory.senses[word].iter().zip(1..).map(move |(&sense, number)| (word, sense, number))
            })
        };
        let members = |word, sense| {
            inventory
                .members(word, sense)
                .take(Inventory::LISTED_MEMBERS)
                .map(|member| nouns.label(member))
                .collect::<Vec<_>>()
        };
        let as_json = |(word, sense, number): (usize, Sense, usize)| json!({ "word": nouns.label(word), "sense": number, "similarity": sense.similarity, "members": members(word, sense) });
        let as_row = |(word, sense, number): (usize, Sense, usize)| {
            [
                format!("{} {number}", nouns.label(word)),
                format!("{:.3}", sense.similarity),
                members(word, sense).join(", "),
            ]
        };
        console.result(
            || json!({ "results": senses().map(as_json).collect::<Value>() }),
            || print::table("<><", senses().map(as_row)),
        )
    }

    fn print_subtracted(&self, space: &SenseSpace, words: &[usize], console: &Console) -> Result<()> {
        let nouns = space.nouns();
        let dimensions: Vec<usize> = self.subtract.iter().map(|number| number.get() - 1).collect();
        let (mut results, mut rows) = (Vec::new(), Vec::new());
        for &word in words {
            let near = |subtract: &[usize]| -> Result<Vec<_>> {
                let nearest = space.neighbours_without(word, subtract, Neighbours::TOP)?;
                Ok(nearest.iter().map(|near| nouns.label(near.word)).collect())
            };
            let (label, before, after) = (nouns.label(word), near(&[])?, near(&dimensions)?);
            rows.push([format!("{label} before"), before.join(", ")]);
            rows.push([format!("{label} after"), after.join(", ")]);
            results.push(json!({ "word": label, "before": before, "after": after }));
        }
        console.result(|| json!({ "results": results }), || print::table("<<", rows))
    }
}
