//! One module per evaluation. Each gives its coverage and a trivial baseline beside its result.

mod associations;
mod clusters;
mod folds;
mod idioms;
mod neighbours;
mod pair_counts;
mod pseudo;
mod ranking;
mod rated_items;
mod ratings;
mod senses;
mod statistics;
mod wordnet;

pub use associations::{
    AssociationOptions, AssociationReport, Discrimination, Norms, Strength, ThresholdRule,
};
pub use clusters::{ClusterReport, Quality, clusters, mode_of_classes};
pub use folds::{Fold, Folds, Rivals};
pub use idioms::{FILLERS, IdiomReport, Idioms, Retrieval};
pub use neighbours::{Domains, NeighbourMeasure, NeighbourReport, NeighbourScore, Neighbourhood};
pub use pseudo::{Method, Pseudo, PseudoReport, PseudoResult};
pub use ranking::{Ranking, RankingReport, Ranks, ranking};
pub use rated_items::RatingOptions;
pub use ratings::{Correlation, ItemScore, RatingsReport, ratings, similarity_ratings};
pub use senses::{SenseReport, SenseScore, senses};
pub use statistics::{Spread, spearman};
pub use wordnet::{Information, WordClass, WordNet};
