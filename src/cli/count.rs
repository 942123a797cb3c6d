use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use polyad::{Context, Count, CountProgress, Counted, Tensor, TensorFormat};
use serde_json::{Value, json};

use super::Usage;
use super::console::{Console, style};
use super::print;
use super::shared::{self, Size, TensorOutput};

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
    /// Files, plain or packed, or folders of them; - is standard input
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    #[command(flatten)]
    output: TensorOutput,
    #[command(flatten)]
    count: Count,
}

impl Args {
    pub fn run(mut self, console: &Console) -> Result<()> {
        let output = &self.output.output;
        self.count.check_output(&self.corpus, output)?;
        let format = match self.count.context {
            Context::Interleaved if shared::is_standard_output(output) => {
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
        // The system's temporary folder is often small, or in memory.
        if self.count.scratch.is_none()
            && !shared::is_standard_output(output)
            && (output.is_file() || !output.exists())
        {
            self.count.scratch = std::path::absolute(output)?.parent().map(Into::into);
        }
        let Counted { tensors, size, .. } = self.count(console)?;
        let sentences = print::counted(size.sentences as usize, "sentence", "sentences");
        console.note(&format!("read {sentences}, {}", print::counted(size.words as usize, "word", "words")));
        match &tensors[..] {
            [tensor] => self.output.write(tensor, format, json!(size), console),
            several => write_folder(several, &self.output.output, format, json!(size), console),
        }
    }

    fn count(&self, console: &Console) -> polyad::Result<Counted> {
        let bar = console.busy("reading");
        let counting = std::sync::Once::new();
        bar.set_style(style("{bar:30} {msg} {bytes}, {bytes_per_sec}  {elapsed}"));
        self.count.run_with(&self.corpus, |progress| {
            match progress {
                CountProgress::Reading { bytes, total } => {
                    total.into_iter().for_each(|total| bar.set_length(total));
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
}

/// Each tensor under the names of its modes, as in `noun-word.tsv`.
fn write_folder(
    tensors: &[Tensor],
    folder: &Path,
    format: TensorFormat,
    more: Value,
    console: &Console,
) -> Result<()> {
    let (busy, mut files) = (console.busy("writing"), Vec::new());
    for tensor in tensors {
        let name = tensor.modes().iter().map(polyad::Mode::name).collect::<Vec<_>>().join("-");
        files.extend(shared::names(
            &tensor.write(folder.join(name).with_extension(print::name(format)), format)?,
        ));
    }
    drop(busy);
    let sizes = || tensors.iter().map(Size::of);
    console.result(
        || {
            shared::merged([
                json!({ "tensors": sizes().map(|size| size.json()).collect::<Value>(), "files": files }),
                more,
            ])
        },
        || print::facts(sizes().map(|size| ("tensor", size.text())).chain([("wrote", files.join(", "))])),
    )
}
