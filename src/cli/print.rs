//! Numbers, facts and tables as text for a terminal.

use unicode_width::UnicodeWidthStr;

/// Users' text stays text: nothing in it may steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// 1,234,567.
pub fn count(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// A count with its noun, which is given in the singular and the plural.
pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// Six significant digits, or all of a large number's.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ ..1e15 if size >= 1e5 || size.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as usize))
        }
        size @ 1e-3..1e5 => {
            let text = format!("{value:.*}", (5 - size.log10().floor() as i32) as usize);
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => format!("{value:.3e}"),
    }
}

/// Four significant digits, which is what a ranking needs.
pub fn rounded(value: f64) -> String {
    match value.abs() {
        size @ 1e-3..1e3 => format!("{value:.*}", (3 - size.log10().floor() as i32) as usize),
        _ => number(value),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// An evaluation's table, and below it how much of the test it covers.
pub fn with_coverage(table: &str, covered: usize, what: &str, fraction: f64) -> String {
    format!("{table}\ncoverage {}: {} {what}", percent(fraction), count(covered))
}

/// `3,780 verb × 16,700 subject`.
pub fn shape(modes: &[polyad::Mode]) -> String {
    modes.iter().map(|mode| format!("{} {}", count(mode.len()), mode.name())).collect::<Vec<_>>().join(" × ")
}

/// The name by which an option's value is given.
pub fn name(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Lines up cells in columns. `alignment` has `<` or `>` for each.
pub fn table<R: AsRef<[String]>>(alignment: &str, rows: impl IntoIterator<Item = R>) -> String {
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.as_ref().iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..alignment.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).zip(alignment.chars()).map(|((cell, width), side)| {
            let padding = " ".repeat(width - cell.width());
            if side == '>' { padding + cell } else { cell.clone() + &padding }
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Facts, each after its name.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    table("<<", facts.into_iter().map(|(name, fact)| [name.to_owned(), fact]))
}

pub fn names(files: &[impl AsRef<std::path::Path>]) -> Vec<String> {
    files.iter().map(|file| file.as_ref().display().to_string()).collect()
}

/// The fields of several JSON objects in one.
pub fn merged(objects: impl IntoIterator<Item = serde_json::Value>) -> serde_json::Value {
    let mut all = serde_json::Map::new();
    for object in objects {
        if let serde_json::Value::Object(fields) = object {
            all.extend(fields);
        }
    }
    all.into()
}
