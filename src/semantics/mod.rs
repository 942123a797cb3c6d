//! What word vectors are good for: similar words, clusters, fixed expressions and senses.

mod centroids;
mod chosen_mode;
mod clustering;
mod committees;
mod expressions;
mod kmeans;
mod measure;
mod neighbours;
mod postings;
mod senses;
mod vectors;

pub use chosen_mode::ChosenMode;
pub use clustering::{ClusterMethod, Clusterer, Clustering};
pub use expressions::{Expression, ExpressionScore, Expressions, Selection, Thresholds, expressions};
pub use measure::Measure;
pub use neighbours::{Neighbour, Neighbours};
pub use senses::{Inventory, Sense, SenseMethod, SenseOptions, SenseSpace};
pub use vectors::Vectors;
