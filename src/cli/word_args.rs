//! The options of clusters, senses, expressions and evaluations, which Python takes too.

use polyad::Choice;
use polyad::eval::{AssociationOptions, Method, Neighbourhood, Pseudo, RatingOptions};
use polyad::semantics::{
    ClusterMethod, Clusterer, ExpressionScore, Measure, Selection, SenseOptions, Thresholds,
};

use super::terms::choice;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// How to find the clusters
    #[arg(long, default_value = Clusterer::default().method.name(), ignore_case = true, value_parser = choice::<ClusterMethod>())]
    method: ClusterMethod,
    /// The starts, of which the best is kept [default: 6 per bisection; 2 to 20 for kmeans, by size]
    #[arg(long, value_name = "N")]
    restarts: Option<usize>,
    /// Chooses the starts
    #[arg(long, default_value_t = Clusterer::default().seed, value_name = "N")]
    seed: u64,
}

impl ClusterArgs {
    pub fn clusterer(&self) -> Clusterer {
        Clusterer { method: self.method, restarts: self.restarts, seed: self.seed }
    }
}

#[derive(clap::Args)]
pub struct SelectionArgs {
    /// What to rank by
    #[arg(long, default_value = Selection::default().by.name(), ignore_case = true, value_parser = choice::<ExpressionScore>())]
    by: ExpressionScore,
    /// The least A(v→n), R(v→n), A(n→v) and R(n→v), as in 0.1,0.8
    #[arg(long, value_name = "NUMBERS")]
    thresholds: Option<Thresholds>,
    /// Only the expressions with this verb or noun
    #[arg(long)]
    word: Option<String>,
}

impl SelectionArgs {
    pub fn selection(&self) -> Selection {
        Selection { by: self.by, thresholds: self.thresholds.unwrap_or_default(), word: self.word.clone() }
    }
}

#[derive(clap::Args)]
pub struct SenseArgs {
    /// The number of k-means clusters [default: 12 per 100 nouns]
    #[arg(long, short = 'k', value_name = "N")]
    clusters: Option<usize>,
    /// A dimension is subtracted if it explains more than this fraction of a cluster
    #[arg(long, default_value_t = SenseOptions::default().salience, value_name = "FRACTION")]
    salience: f32,
    /// Chooses the starts
    #[arg(long, default_value_t = SenseOptions::default().seed, value_name = "N")]
    pub seed: u64,
}

impl SenseArgs {
    pub fn options(&self) -> SenseOptions {
        SenseOptions { clusters: self.clusters, salience: self.salience, seed: self.seed }
    }
}

#[derive(clap::Args)]
pub struct NeighbourhoodArgs {
    /// Take this many of the most frequent words
    #[arg(long, default_value_t = Neighbourhood::default().words, value_name = "N")]
    words: usize,
    /// How neighbours are found
    #[arg(long, default_value = Neighbourhood::default().measure.name(), ignore_case = true, value_parser = choice::<Measure>())]
    measure: Measure,
    /// Chooses the baseline's random neighbours
    #[arg(long, default_value_t = Neighbourhood::default().seed, value_name = "N")]
    seed: u64,
}

impl NeighbourhoodArgs {
    pub fn neighbourhood(&self) -> Neighbourhood {
        Neighbourhood { words: self.words, measure: self.measure, seed: self.seed }
    }
}

#[derive(clap::Args)]
pub struct AssociationArgs {
    /// The least total of both words of a pair
    #[arg(long, default_value_t = AssociationOptions::default().min_word_count, value_name = "COUNT")]
    min_word_count: f64,
    /// Chooses the hapax and the random pairs
    #[arg(long, default_value_t = AssociationOptions::default().seed, value_name = "N")]
    seed: u64,
}

impl AssociationArgs {
    pub fn options(&self) -> AssociationOptions {
        AssociationOptions { min_word_count: self.min_word_count, seed: self.seed }
    }
}

#[derive(clap::Args)]
pub struct RatingArgs {
    /// The model's mode for each column of words, as in verb,object. Naming one mode twice asks
    /// for the words' similarity [default: by the header, or by the file's name]
    #[arg(long, value_delimiter = ',', value_name = "MODES")]
    slots: Option<Vec<String>>,
    /// The column of ratings, by name or number
    #[arg(long, value_name = "COLUMN")]
    rating: Option<String>,
}

impl RatingArgs {
    pub fn options(&self, encoding: Option<&str>) -> RatingOptions {
        RatingOptions {
            slots: self.slots.clone(),
            rating: self.rating.as_deref().map(super::input::column),
            encoding: encoding.map(str::to_owned),
        }
    }
}

#[derive(clap::Args)]
pub struct PseudoArgs {
    /// The ranks to fit
    #[arg(long = "rank", short, value_delimiter = ',', value_name = "N", default_values_t = Pseudo::default().ranks)]
    ranks: Vec<usize>,
    /// The parts, each of which is held out in turn
    #[arg(long, default_value_t = Pseudo::default().folds, value_name = "N")]
    pub folds: usize,
    /// Only these rows of the table [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = choice::<Method>())]
    methods: Option<Vec<Method>>,
    /// The models in the ensemble
    #[arg(long, default_value_t = Pseudo::default().ensemble, value_name = "N")]
    pub ensemble: usize,
    /// The ranks of the ensemble's models [default: the middle one of --rank]
    #[arg(long = "ensemble-rank", value_delimiter = ',', value_name = "N")]
    ensemble_ranks: Option<Vec<usize>>,
    /// The smoothing of kl and gibbs [default: as for `polyad fit`]
    #[arg(long, value_name = "COUNT")]
    smoothing: Option<f64>,
    /// The most iterations of each fit
    #[arg(long, default_value_t = Pseudo::default().iterations, value_name = "N")]
    iterations: usize,
    /// Chooses the folds, the rivals and the starts
    #[arg(long, default_value_t = Pseudo::default().seed, value_name = "N")]
    seed: u64,
}

impl PseudoArgs {
    pub fn pseudo(&self) -> Pseudo {
        Pseudo {
            ranks: self.ranks.clone(),
            folds: self.folds,
            methods: self.methods.clone().unwrap_or(Pseudo::default().methods),
            ensemble: self.ensemble,
            ensemble_ranks: self.ensemble_ranks.clone(),
            smoothing: self.smoothing,
            iterations: self.iterations,
            seed: self.seed,
        }
    }
}
