//! What word vectors are good for: similar words, clusters, fixed expressions and senses.

mod centroids;
mod clustering;
mod committees;
mod expressions;
mod kmeans;
mod measure;
mod neighbours;
mod postings;
mod senses;
mod vectors;

pub use clustering::{ClusterMethod, Clusterer, Clustering};
pub use expressions::{Expression, ExpressionScore, Thresholds, expressions};
pub use measure::Measure;
pub use neighbours::Neighbour;
pub use senses::{Inventory, Sense, SenseMethod, SenseOptions, SenseSpace};
pub use vectors::Vectors;
