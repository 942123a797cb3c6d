//! What a caller should know about work that succeeded.

use std::fmt;

use crate::{Error, Message, Setting, Value, message};

/// Something worth knowing about a result. The command prints it, and Python warns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Note {
    /// How one or more files were read, so that a wrong choice shows.
    Read {
        /// The files, as they were named. A table in memory has none.
        files: Vec<String>,
        /// Their format, and each choice that the reader made, in words.
        how: Message,
    },

    /// [`Device::auto`](crate::Device::auto) took the CPU for a job that a GPU was meant for.
    UsedCpu {
        /// Why it could not use the GPU.
        reason: Error,
    },
    /// The device is a driver that runs shaders on the processor.
    SoftwareAdapter {
        /// The adapter's name.
        name: String,
    },
    /// A GPU's subgroups failed the probe that it gets as it opens. Its threads then talk through
    /// workgroup memory, which is as exact but slower.
    FaultySubgroups {
        /// The adapter's name.
        name: String,
    },

    /// Smoothing took all weight from some components.
    DeadComponents {
        /// How many.
        dead: usize,
        /// The model's rank.
        rank: usize,
    },
    /// Tuning found no setting that beats the model of rank 1.
    NoBetterThanFrequency,
    /// Entries were not folded in, because the model lacks one of their other labels.
    EntriesLeftOut(usize),
    /// Entries were not folded in, because the model's training left out those that are so small.
    EntriesTooRare(usize),

    /// Some tuples have no score, because the model lacks one of their labels.
    TuplesWithoutScore {
        /// How many.
        unknown: usize,
        /// The number of all tuples.
        tuples: usize,
    },
    /// The caller named no mode for the words, and this one was chosen.
    ChoseMode {
        /// The mode's name.
        name: String,
    },
    /// A word has no neighbours by KL divergence, because every other word lacks one of its features.
    NoFiniteDivergence,
    /// Some candidates for a fixed expression have no score, because their nouns have no cluster.
    CandidatesWithoutScore {
        /// How many.
        unclustered: usize,
        /// The number of all candidates.
        candidates: usize,
    },
    /// No candidate for a fixed expression was selected.
    NoCandidateLeft,
    /// A ranking was given no known tuples, so those of the training data count as rivals.
    OnlyTestFiltered,
}

impl Note {
    /// The note in words.
    pub fn message(&self) -> Message {
        match self {
            Self::Read { files, how } => {
                let what = match &files[..] {
                    [] => "the table".into(),
                    [only] => only.clone(),
                    [first, others @ ..] => format!("{first} and {} more", others.len()),
                };
                message![format!("read {what}: "), how.clone()]
            }

            Self::UsedCpu { reason } => message!["using the CPU, because ", reason.message()],
            Self::SoftwareAdapter { name } => message![
                format!("{name} is a software adapter, far slower than "),
                Setting::Device.to(Value::cpu())
            ],
            Self::FaultySubgroups { name } => {
                format!("the subgroups of {name} do not work as its driver says, so they are not used").into()
            }

            Self::DeadComponents { dead, rank } => message![
                format!("smoothing let {dead} of {rank} components die, which the data does not support; "),
                Setting::Smoothing.to(0.0),
                " keeps them"
            ],
            Self::NoBetterThanFrequency => message![
                "no setting predicts clearly better than frequency alone, ",
                "so the best is the baseline, a model of rank 1"
            ],
            Self::EntriesLeftOut(entries) => {
                let noun = if *entries == 1 { "entry" } else { "entries" };
                let entries = with_commas(*entries);
                format!("left out {entries} {noun} with a label in another mode that the model lacks").into()
            }
            Self::EntriesTooRare(entries) => {
                let noun = if *entries == 1 { "entry" } else { "entries" };
                message![
                    format!("left out {} {noun} below the model's ", with_commas(*entries)),
                    Setting::MinCount
                ]
            }

            Self::TuplesWithoutScore { unknown, tuples } => {
                let noun = if *tuples == 1 { "tuple" } else { "tuples" };
                let (unknown, tuples) = (with_commas(*unknown), with_commas(*tuples));
                format!("no score for {unknown} of {tuples} {noun}, for a label that the model lacks").into()
            }
            Self::ChoseMode { name } => format!("the words are those of the mode {name}").into(),
            Self::NoFiniteDivergence => message![
                "no other word has all of this one's features, so each is infinitely far; ",
                Setting::Measure.to(crate::semantics::Measure::Skew),
                " avoids that"
            ],
            Self::CandidatesWithoutScore { unclustered, candidates } => {
                let (unclustered, all) = (with_commas(*unclustered), with_commas(*candidates));
                format!("{unclustered} of {all} candidates have no score, since their nouns have no cluster")
                    .into()
            }
            Self::NoCandidateLeft => message![
                "no candidate is left; see ",
                Setting::MinFrequency,
                ", ",
                Setting::Thresholds,
                " and ",
                Setting::Word
            ],
            Self::OnlyTestFiltered => message![
                "only the test's own tuples are filtered out; ",
                Setting::Known,
                " adds the training data's"
            ],
        }
    }
}

/// 1,234,567.
fn with_commas(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", with_commas(number / 1000), number % 1000)
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message().in_rust())
    }
}
