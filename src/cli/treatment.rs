//! The options that cut and weight a tensor.

use polyad::{Cuts, Result, Tensor, Weighting};

use super::terms::choice;

#[derive(clap::Args)]
pub struct CutArgs {
    /// Drop the entries that are smaller than this, once repeated tuples are summed
    #[arg(long, value_name = "COUNT")]
    min_count: Option<f64>,
    /// Keep only the most frequent labels: one number for all modes, or one for each, as in
    /// 1000,10000,10000. `all` or 0 leaves a mode whole
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = number_or_all)]
    keep: Vec<usize>,
}

impl CutArgs {
    pub fn cuts(&self) -> Cuts {
        Cuts { min_count: self.min_count.unwrap_or(0.0), keep: self.keep.clone() }
    }

    pub fn are_given(&self) -> bool {
        self.min_count.is_some() || !self.keep.is_empty()
    }
}

fn number_or_all(text: &str) -> Result<usize, std::num::ParseIntError> {
    if text.trim().eq_ignore_ascii_case("all") { Ok(0) } else { text.trim().parse() }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cuts, then weighting")]
pub struct Treatment {
    #[command(flatten)]
    pub cuts: CutArgs,
    /// What each count f becomes [default: none]
    #[arg(long, ignore_case = true, value_parser = choice::<Weighting>())]
    pub weight: Option<Weighting>,
}

impl Treatment {
    pub fn apply(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.cut(&self.cuts.cuts())?.weighted(self.weight.unwrap_or_default())
    }
}
