//! What a user may have meant by a label that a mode lacks.

use super::Mode;
use crate::Error;

const MOST_SUGGESTIONS: usize = 4;

/// The error for a label that these modes lack. Of equally near ones, it suggests those with the
/// largest totals.
pub(crate) fn unknown_label(label: &str, among: &[(&Mode, &[f64])]) -> Error {
    let error = Error::data(format!(
        "there is no {} {label:?}",
        if let [(only, _)] = among { only.name() } else { "label" }
    ));
    if let [(Mode { labels: None, len, .. }, _)] = among {
        return error.with_hint(format!("its rows are numbered from 1 to {len}, and some may be empty"));
    }
    let wanted = label.to_lowercase();
    let len = wanted.chars().count();
    let most = if len <= 4 { 1 } else { 2 };
    let near = |(other, &total): (&str, &f64)| {
        let is_candidate = total != 0.0 && other.chars().count().abs_diff(len) <= most && len <= 64;
        if !is_candidate {
            return None;
        }
        let distance = strsim::osa_distance(&wanted, &other.to_lowercase());
        (distance <= most).then(|| (distance, total, format!("{other:?}")))
    };
    let labels = among.iter().filter_map(|(mode, totals)| Some(mode.labels()?.iter().zip(*totals)));
    let mut near: Vec<_> = labels.flatten().filter_map(near).collect();
    near.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let mut seen = std::collections::HashSet::new();
    let names = near.into_iter().map(|near| near.2).filter(|name| seen.insert(name.clone()));
    let names: Vec<String> = names.take(MOST_SUGGESTIONS).collect();
    if names.is_empty() { error } else { error.with_hint(format!("did you mean {}?", names.join(" or "))) }
}
