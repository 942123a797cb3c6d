//! What a user may have meant by a label that a mode lacks.

use super::Mode;
use crate::{Cause, Error, ErrorKind};

const MOST_SUGGESTIONS: usize = 4;
/// An edit distance costs the product of two lengths, and nobody types a longer label.
const LONGEST_LABEL: usize = 64;

/// The error for a label that these modes lack. Each mode comes with its rows' totals.
pub(crate) fn unknown_label(label: &str, among: &[(&Mode, &[f64])]) -> Error {
    let suggestions = suggestions(label, among);
    let quoted: Vec<String> = suggestions.iter().map(|label| format!("{label:?}")).collect();
    let mode = if let [(only, _)] = among { Some(only.name().to_owned()) } else { None };
    let error = Error::new(ErrorKind::Data, Cause::UnknownLabel { label: label.into(), mode, suggestions });
    if let [(Mode { labels: None, len, .. }, _)] = among {
        return error.with_hint(format!("its rows are numbered from 1 to {len}, and some may be empty"));
    }
    if quoted.is_empty() { error } else { error.with_hint(format!("did you mean {}?", quoted.join(" or "))) }
}

/// The nearest labels by edit distance. Of equally near ones, those with the largest totals come first.
fn suggestions(label: &str, among: &[(&Mode, &[f64])]) -> Vec<String> {
    let wanted = label.to_lowercase();
    let len = wanted.chars().count();
    if len > LONGEST_LABEL {
        return Vec::new();
    }
    let most_edits = if len <= 4 { 1 } else { 2 };
    let mut near = Vec::new();
    for &(mode, totals) in among {
        let Some(labels) = mode.labels() else { continue };
        for (other, &total) in labels.iter().zip(totals) {
            if total != 0.0 && other.chars().count().abs_diff(len) <= most_edits {
                let edits = strsim::osa_distance(&wanted, &other.to_lowercase());
                if edits <= most_edits {
                    near.push((edits, total, other));
                }
            }
        }
    }
    near.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let mut seen = std::collections::HashSet::new();
    let distinct = near.into_iter().map(|(_, _, label)| label).filter(|&label| seen.insert(label));
    distinct.take(MOST_SUGGESTIONS).map(str::to_owned).collect()
}
