use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use polyad::{Choice, Context, Count, CountProgress, Counted, Tensor, TensorFormat, is_standard_output};
use serde_json::{Value, json};

use super::Usage;
use super::console::{Console, style};
use super::count_args::CountArgs;
use super::output::TensorOutput;
use super::print;
use super::size::Size;

/// Count words in their contexts, in plain text or CoNLL-U
///
/// In a parse, a passive counts as its active, and a particle joins its verb, as in give_up.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad count corpus.conllu --context svo -o svo.tsv.gz
  polyad count treebank/ --context syntax --pos NOUN --min-word-count 5 -o nouns.tsv.gz
  polyad count books/ --context window --window 5 --keep 30000,2000 -o window.tsv.gz
  polyad count news.txt.gz --context document --by line --stop-list stop.txt -o documents.tsv.gz
  polyad count corpus.conllu --context interleaved --keep 5000,80000,2000 -o matrices/")]
pub struct Args {
    /// Files, plain or compressed, or folders of them; - is standard input
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    #[command(flatten)]
    output: TensorOutput,
    #[command(flatten)]
    count: CountArgs,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let mut count = self.count.count();
        let output = &self.output.output;
        count.check_output(&self.corpus, output)?;
        let format = match count.context {
            Context::Interleaved if is_standard_output(output) => {
                return Err(Usage("three matrices need a folder, so name one with -o".into()).into());
            }
            Context::Interleaved => {
                let format = self.output.to.unwrap_or(TensorFormat::Tsv);
                if !matches!(format, TensorFormat::Tsv | TensorFormat::Csv | TensorFormat::Polyad) {
                    return Err(Usage(
                        "the matrices are joined by their labels, so pass --to tsv, csv or polyad".into(),
                    )
                    .into());
                }
                std::fs::create_dir_all(output)
                    .map_err(|error| anyhow::anyhow!("{}: {error}", output.display()))?;
                format
            }
            _ => self.output.check(&self.corpus, console)?,
        };
        count.spill_beside(output)?;
        let Counted { tensors, size, .. } = count_corpus(&count, &self.corpus, console)?;
        let sentences = print::counted(size.sentences as usize, "sentence", "sentences");
        console.say(&format!("read {sentences}, {}", print::counted(size.words as usize, "word", "words")));
        match &tensors[..] {
            [tensor] => self.output.write(tensor, format, json!(size), console),
            several => write_folder(several, &self.output.output, format, &self.corpus, json!(size), console),
        }
    }
}

/// Each tensor under the names of its modes, as in `noun-word.tsv`.
fn write_folder(
    tensors: &[Tensor],
    folder: &Path,
    format: TensorFormat,
    inputs: &[PathBuf],
    more: Value,
    console: &Console,
) -> Result<()> {
    let path = |tensor: &Tensor| {
        let name = tensor.modes().iter().map(polyad::Mode::name).collect::<Vec<_>>().join("-");
        folder.join(name).with_extension(format.name())
    };
    super::output::check_not_inputs(tensors.iter().map(path), inputs)?;
    let (busy, mut files) = (console.busy("writing"), Vec::new());
    for tensor in tensors {
        files.extend(print::names(&tensor.write(path(tensor), format)?));
    }
    drop(busy);
    let sizes = || tensors.iter().map(Size::of);
    console.result(
        || {
            print::merged([
                json!({ "tensors": sizes().map(|size| size.json()).collect::<Value>(), "files": files }),
                more,
            ])
        },
        || print::facts(sizes().map(|size| ("tensor", size.text())).chain([("wrote", files.join(", "))])),
    )
}

fn count_corpus(count: &Count, corpus: &[PathBuf], console: &Console) -> polyad::Result<Counted> {
    let bar = console.busy("reading");
    let counting = std::sync::Once::new();
    bar.set_style(style("{bar:30} {msg} {bytes}, {bytes_per_sec}  {elapsed}"));
    count.run_with(corpus, |progress| {
        match progress {
            CountProgress::Reading { bytes, total } => {
                if let Some(total) = total {
                    bar.set_length(total);
                }
                bar.set_position(bytes);
            }
            CountProgress::Tallying { done, total } => {
                counting.call_once(|| bar.set_style(style("{bar:30} counting {percent}%  {elapsed}")));
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            }
        }
        ControlFlow::Continue(())
    })
}
