//! The library's defaults that Python's signatures show.

use polyad::eval::{AssociationOptions, FILLERS, Neighbourhood, SenseReport, WordClass, WordNet};
use polyad::semantics::{Expressions, Measure, Neighbours, Selection, SenseMethod};
use polyad::{Choice, Completion, Model, ScoreBy, Weighting};
use pyo3::prelude::*;
use serde_json::json;

/// By function, then by keyword.
#[pyfunction]
pub fn defaults() -> String {
    let (associations, pos) = (AssociationOptions::default(), WordClass::default().name());
    let defaults = json!({
        "complete": { "top": Completion::TOP, "by": ScoreBy::default().name() },
        "frames": { "top": Model::TOP_ROWS },
        "vectors": { "weight": Weighting::default().name() },
        "similar": { "top": Neighbours::TOP, "measure": Measure::default().name() },
        "expressions": { "min_frequency": Expressions::MIN_FREQUENCY, "by": Selection::default().by.name() },
        "mwe": { "fillers": FILLERS },
        "senses": { "method": SenseMethod::default().name(), "thresholds": SenseReport::THRESHOLDS },
        "wordnet": { "wordnet": WordNet::FOLDER, "pos": pos, "top": Neighbourhood::WORDNET_TOP },
        "domains": { "pos": pos, "top": Neighbourhood::DOMAINS_TOP },
        "associations": { "min_word_count": associations.min_word_count, "seed": associations.seed },
    });
    defaults.to_string()
}
