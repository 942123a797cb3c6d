//! Finds modes and columns by their names.

use crate::{Error, Result};

/// Where a name stands among `names`. An exact match comes before one in another letter case.
pub(crate) fn position_of_name(wanted: &str, names: &[&str]) -> Option<usize> {
    let wanted = wanted.trim();
    let exact = names.iter().position(|&name| name == wanted);
    exact.or_else(|| names.iter().position(|name| name.to_lowercase() == wanted.to_lowercase()))
}

/// Finds a column or mode that a user gave by name, in any letter case, or by number from 1.
pub(crate) fn position_of<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
    what: &str,
) -> Result<usize> {
    let names: Vec<&str> = names.into_iter().collect();
    let wanted = wanted.trim();
    let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < names.len());
    position_of_name(wanted, &names).or_else(by_number).ok_or_else(|| {
        let named: Vec<&str> = names.iter().copied().filter(|name| !name.is_empty()).collect();
        let or_name =
            if named.is_empty() { String::new() } else { format!(", or one of: {}", named.join(", ")) };
        Error::options(format!("there is no {what} {wanted:?}"))
            .with_hint(format!("give a number from 1 to {}{or_name}", names.len()))
    })
}

/// Where each of `wanted` stands in `names`, if the two hold the same names in any letter case.
pub(crate) fn matching_order(wanted: &[impl AsRef<str>], names: &[impl AsRef<str>]) -> Option<Vec<usize>> {
    if wanted.len() != names.len() {
        return None;
    }
    let mut left: Vec<Option<String>> = names.iter().map(|name| Some(name.as_ref().to_lowercase())).collect();
    let mut positions = Vec::new();
    for name in wanted {
        let name = Some(name.as_ref().to_lowercase());
        let position = left.iter().position(|other| *other == name)?;
        left[position] = None;
        positions.push(position);
    }
    Some(positions)
}

/// The full name of a slot that people often shorten.
pub(crate) fn slot_name(name: &str) -> String {
    match &*name.to_lowercase() {
        "v" | "pred" | "predicate" => "verb".into(),
        "s" | "su" | "subj" | "nsubj" | "agent" | "arg0" => "subject".into(),
        "o" | "obj" | "obj1" | "dobj" | "patient" | "arg1" => "object".into(),
        name => name.into(),
    }
}

/// A place among `names` for each of `wanted`, as far as they last: that of its namesake, or else the
/// first that is left.
pub(crate) fn places_among(wanted: &[&str], names: &[&str]) -> Vec<usize> {
    let mut left: Vec<(usize, String)> = names.iter().map(|name| slot_name(name)).enumerate().collect();
    let namesake =
        |name: &&str| Some(left.remove(left.iter().position(|(_, own)| *own == slot_name(name))?).0);
    let found: Vec<Option<usize>> = wanted.iter().map(namesake).collect();
    let mut left = left.into_iter().map(|(place, _)| place);
    found.into_iter().map_while(|place| place.or_else(|| left.next())).collect()
}
