use anyhow::Result;
use polyad::{Marginal, Mode, Note};
use serde::Serialize;
use serde_json::json;

use super::console::Console;
use super::input::Input;
use super::print;
use super::size::Size;
use super::terms::spell;

/// Describe a tensor, and say how its file was read
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad stats svo.tsv.gz
  sort triples.txt | uniq -c | polyad stats -")]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

/// How unevenly a mode's entries are spread over its rows.
#[derive(Serialize)]
struct Skew {
    mode: String,
    empty_rows: usize,
    /// Entries in the median row, and in the fullest.
    median: u64,
    most: u64,
    /// The fraction of all entries in the fullest hundredth of the rows.
    #[serde(rename = "top_percent_share")]
    top_percent_fraction: f64,
    /// The labels with the largest totals.
    heaviest: Vec<String>,
}

impl Skew {
    fn of(mode: &Mode, marginal: &Marginal) -> Self {
        let mut rows: Vec<usize> = (0..mode.len()).filter(|&row| marginal.entries[row] > 0).collect();
        let mut entries: Vec<u64> = rows.iter().map(|&row| marginal.entries[row]).collect();
        entries.sort_unstable_by(|a, b| b.cmp(a));
        rows.sort_by(|&a, &b| marginal.totals[b].abs().total_cmp(&marginal.totals[a].abs()));
        let sum = |entries: &[u64]| entries.iter().sum::<u64>() as f64;
        Self {
            mode: mode.name().into(),
            empty_rows: mode.len() - rows.len(),
            median: entries[entries.len() / 2],
            most: entries[0],
            top_percent_fraction: sum(&entries[..entries.len().div_ceil(100)]) / sum(&entries),
            heaviest: rows.iter().take(5).map(|&row| mode.label(row).into()).collect(),
        }
    }
}

/// How one file was read.
#[derive(Serialize)]
struct Reading<'a> {
    file: &'a str,
    how: String,
}

fn readings(notes: &[Note]) -> Vec<Reading<'_>> {
    let mut readings = Vec::new();
    for note in notes {
        if let Note::Read { files, how } = note {
            readings.extend(files.iter().map(|file| Reading { file, how: how.spell(spell) }));
        }
    }
    readings
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let tensor = self.input.read_silently(console)?;
        let readings = readings(tensor.notes());
        let summary = tensor.summary();
        let skews: Vec<Skew> = tensor
            .modes()
            .iter()
            .zip(&summary.marginals)
            .map(|(mode, marginal)| Skew::of(mode, marginal))
            .collect();
        let density =
            tensor.nonzeros() as f64 / tensor.shape().iter().map(|&len| len as f64).product::<f64>();
        let details = json!({ "smallest": summary.smallest, "largest": summary.largest, "density": density, "skew": skews, "read": readings });
        console.result(
            || print::merged([Size::of(&tensor).json(), details]),
            || {
                let read =
                    readings.iter().map(|reading| ("read", format!("{}: {}", reading.file, reading.how)));
                let facts = read.chain([
                    ("shape", print::shape(tensor.modes())),
                    (
                        "entries",
                        format!(
                            "{}, a fraction of {} of the cells",
                            print::count(tensor.nonzeros()),
                            print::number(density)
                        ),
                    ),
                    (
                        "values",
                        format!(
                            "from {} to {}, total {}",
                            print::number(summary.smallest),
                            print::number(summary.largest),
                            print::number(summary.total)
                        ),
                    ),
                ]);
                let header = ["mode", "empty rows", "median row", "fullest row", "in top 1%", "heaviest"]
                    .map(String::from);
                let row = |skew: &Skew| {
                    let [empty, median, most] =
                        [skew.empty_rows, skew.median as usize, skew.most as usize].map(print::count);
                    [
                        skew.mode.clone(),
                        empty,
                        median,
                        most,
                        format!("{:.0}%", 100.0 * skew.top_percent_fraction),
                        skew.heaviest.join(", "),
                    ]
                };
                print::facts(facts)
                    + "\n"
                    + &print::table("<>>>><", std::iter::once(header).chain(skews.iter().map(row)))
            },
        )
    }
}
