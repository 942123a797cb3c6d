//! Reads files of human ratings, and works out what their rows ask of a model.

use std::path::Path;

use crate::io::rows::Sheet;
use crate::io::source::display_name;

use crate::tensor::{Mode, position_of, slot_name};
use crate::{Error, Hint, Note, ReadOptions, Result, Setting, TableColumn, Value, message};

/// Overrides for what [`ratings`](super::ratings) would work out from a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RatingOptions {
    /// The model's mode for each column of words, by name or by number from 1. Naming one mode twice asks
    /// for the words' similarity. `None` goes by the header, or by the file's name.
    pub slots: Option<Vec<String>>,
    /// The column of ratings. `None` goes by the header and the numbers.
    pub rating: Option<TableColumn>,
    /// The encoding of text that is not UTF-8 and has no byte order mark.
    pub encoding: Option<String>,
}

/// One rating. Each word comes with its mode, unless the model has none for it.
pub(super) struct Item {
    pub words: Vec<(Option<usize>, String)>,
    pub rating: f64,
}

/// What the items of a file are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// How plausible the words are together.
    Plausibility,
    /// How well the last word can stand for the other one of its mode, among the rest.
    Paraphrase,
    /// How similar two words of one mode are.
    Similarity,
}

pub(super) struct Items {
    pub items: Vec<Item>,
    pub task: Task,
    /// How the first file was read, in words.
    pub how: String,
    /// How each was read.
    pub notes: Vec<Note>,
}

const RATINGS: &[&str] = &[
    "rating",
    "score",
    "similarity",
    "sim",
    "plausibility",
    "actual_fit",
    "fit",
    "input",
    "simlex999",
    "human (mean)",
];
const ROLES: &[&str] = &["role", "role_type", "relation", "rel"];
const VERBS: &[&str] = &["verb", "predicate", "head"];
const NOUNS: &[&str] = &["argument", "noun", "dependent", "filler"];

/// The mode that a role or a file's name speaks of.
fn mode_of_role(role: &str, modes: &[Mode]) -> Option<usize> {
    let role = role.to_lowercase();
    let named = |name: &str| modes.iter().position(|mode| mode.name().to_lowercase() == name);
    let speaks_of = |name: &str| {
        role.split(|c: char| !c.is_alphanumeric()).any(|word| word.len() > 1 && slot_name(word) == name)
    };
    let usual = |name, place| named(name).or((modes.len() == 3).then_some(place));
    match named(&role) {
        None if speaks_of("subject") => usual("subject", 1),
        None if speaks_of("object") => usual("object", 2),
        found => found,
    }
}

impl Items {
    /// Two files without ratings list plausible items, and then implausible ones.
    pub fn read(paths: &[impl AsRef<Path>], modes: &[Mode], options: &RatingOptions) -> Result<Self> {
        let mut all: Option<Self> = None;
        for (at, path) in paths.iter().map(AsRef::as_ref).enumerate() {
            let is_name = |cell: &&str| {
                [RATINGS, &["landmark", "word1"]].concat().iter().any(|name| cell.eq_ignore_ascii_case(name))
            };
            let reading = ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() };
            let sheet = Sheet::read(path, &reading, |cells| {
                let has_number = cells.iter().any(|cell| cell.parse::<f64>().is_ok());
                if has_number { Some(false) } else { cells.iter().any(is_name).then_some(true) }
            })?;
            let unrated = (paths.len() == 2).then_some(1.0 - at as f64);
            let own = Self::of_sheet(sheet, modes, options, unrated)
                .map_err(|error| error.in_file(display_name(path)))?;
            match &mut all {
                Some(all) if all.task != own.task => {
                    return Err(
                        Error::data("the files rate different things").with_hint("evaluate them one by one")
                    );
                }
                Some(all) => all.append(own),
                None => all = Some(own),
            }
        }
        all.ok_or_else(|| Error::options("there is no file of ratings"))
    }

    /// Files that were read alike get one note.
    fn append(&mut self, more: Self) {
        self.items.extend(more.items);
        for note in more.notes {
            match (self.notes.last_mut(), note) {
                (Some(Note::Read { files, how }), Note::Read { files: next, how: same }) if *how == same => {
                    files.extend(next)
                }
                (_, note) => self.notes.push(note),
            }
        }
    }

    fn of_sheet(
        mut sheet: Sheet,
        modes: &[Mode],
        options: &RatingOptions,
        unrated: Option<f64>,
    ) -> Result<Self> {
        let has_header = sheet.names.iter().any(|name| !name.is_empty());
        let (numeric, mut words): (Vec<usize>, Vec<usize>) =
            (0..sheet.names.len()).partition(|&column| sheet.is_numeric(column));
        words.retain(|&column| sheet.cells(column).any(|cell| !cell.is_empty()));
        let numeric: Vec<usize> =
            numeric.into_iter().filter(|&column| !has_header || !sheet.names[column].is_empty()).collect();
        let rating = match (&options.rating, sheet.column_named(RATINGS), &numeric[..]) {
            (Some(column), ..) => Some(sheet.find_column(column)?),
            (None, Some(column), _) | (None, None, &[column]) => Some(column),
            (None, None, []) if unrated.is_some() => None,
            (None, None, []) => {
                return Err(Error::data("there is no column of ratings")
                    .with_hint("with none, give two files: plausible items, then implausible ones"));
            }
            _ => {
                return Err(Error::ambiguous("several columns hold numbers")
                    .with_hint(message!["name the ratings with ", Setting::Rating]));
            }
        };
        let (columns, role) = slots(&sheet, &words, modes, options)?;
        sheet.keep_filled(&columns.iter().map(|slot| slot.0).collect::<Vec<_>>());
        let ratings = match rating {
            Some(column) => sheet.numbers(column)?,
            None => vec![unrated.unwrap_or(0.0); sheet.rows.len()],
        };
        let item = |(row, rating): (&Vec<String>, f64)| {
            let word = |&(column, mode): &Slot| {
                (mode.or_else(|| mode_of_role(&row[role?], modes)), row[column].clone())
            };
            Item { words: columns.iter().map(word).collect(), rating }
        };
        let is_repeated =
            columns.split_last().is_some_and(|(last, rest)| rest.iter().any(|slot| slot.1 == last.1));
        let task = match (is_repeated, columns.len()) {
            (false, _) => Task::Plausibility,
            (true, 2) => Task::Similarity,
            (true, _) => Task::Paraphrase,
        };
        let name = |column: usize| {
            if has_header { sheet.names[column].clone() } else { format!("column {}", column + 1) }
        };
        let slot = |&(column, mode): &Slot| {
            format!("{} as {}", name(column), mode.map_or("its role says", |mode| modes[mode].name()))
        };
        let ratings_from = rating.map_or("the first file's items above the second's".into(), |column| {
            format!("ratings from {}", name(column))
        });
        let how = format!("{}; {ratings_from}", columns.iter().map(slot).collect::<Vec<_>>().join(", "));
        let notes =
            vec![Note::Read { files: vec![sheet.path.display().to_string()], how: how.clone().into() }];
        Ok(Self { items: sheet.rows.iter().zip(ratings).map(item).collect(), task, how, notes })
    }
}

/// A column with its mode, unless a column of roles gives that.
type Slot = (usize, Option<usize>);

/// The columns of words, and the one of roles if there is one.
fn slots(
    sheet: &Sheet,
    words: &[usize],
    modes: &[Mode],
    options: &RatingOptions,
) -> Result<(Vec<Slot>, Option<usize>)> {
    let plain = |columns: &[usize], modes: &[usize]| {
        Ok((columns.iter().zip(modes).map(|(&column, &mode)| (column, Some(mode))).collect(), None))
    };
    let pair = sheet.column_named(&["word1", "word 1"]).zip(sheet.column_named(&["word2", "word 2"]));
    if let Some(slots) = &options.slots {
        let mode = |name: &String| position_of(name, modes.iter().map(Mode::name), "mode");
        let columns = pair.map_or(words.to_vec(), |pair| vec![pair.0, pair.1]);
        if columns.len() != slots.len() {
            let cause =
                format!(" names {} modes, but there are {} columns of words", slots.len(), columns.len());
            return Err(Error::options(message![Setting::Slots, cause]));
        }
        return plain(&columns, &slots.iter().map(mode).collect::<Result<Vec<_>>>()?);
    }
    let known = |column: usize, mode: usize| {
        sheet.cells(column).filter(|word| modes[mode].find(word).is_some()).count()
    };
    if let Some((first, second)) = pair {
        // Of modes that know the words alike, the first is the one whose labels have contexts.
        let mut mode = 0;
        for other in 1..modes.len() {
            if known(first, other) > 3 * known(first, mode) / 2 {
                mode = other;
            }
        }
        return plain(&[first, second], &[mode, mode]);
    }
    let verb_mode = modes.iter().position(|mode| mode.name().eq_ignore_ascii_case("verb")).unwrap_or(0);
    if let (Some(verb), Some(noun), Some(role)) =
        (sheet.column_named(VERBS), sheet.column_named(NOUNS), sheet.column_named(ROLES))
    {
        return Ok((vec![(verb, Some(verb_mode)), (noun, None)], Some(role)));
    }
    let named = |(at, mode): (usize, &Mode)| Some((sheet.column_named(&[mode.name()])?, Some(at)));
    let mut named: Vec<Slot> = modes.iter().enumerate().filter_map(named).collect();
    let by_file_name = mode_of_role(&sheet.path.file_name().unwrap_or_default().to_string_lossy(), modes);
    match (named.len(), words, by_file_name) {
        (2.., ..) => {
            if let Some(column) = sheet.column_named(&["landmark"]) {
                named.push((column, Some(verb_mode)));
            }
            Ok((named, None))
        }
        (_, [_, _], _) if modes.len() == 1 => plain(words, &[0, 0]),
        (_, [_, _], Some(mode)) if modes.len() > 2 => plain(words, &[verb_mode, mode]),
        // Such lists are often in the order of a sentence, with the verb second.
        (_, &[first, second, _], _) if modes.len() == 3 && known(second, 0) > known(first, 0) => {
            plain(words, &[1, 0, 2])
        }
        _ if words.len() == modes.len() && modes.len() > 2 => {
            plain(words, &(0..modes.len()).collect::<Vec<_>>())
        }
        _ => {
            let [first, last] = [&modes[0], &modes[modes.len() - 1]].map(Mode::name);
            let slots = |names: [&str; 2]| {
                Hint::pass(Setting::Slots.to(Value::List(names.map(|name| Value::Text(name.into())).into())))
            };
            Err(Error::ambiguous(format!(
                "nothing says what the {} columns of words are to the model",
                words.len()
            ))
            .with_hint(slots([first, last]).when("to name their modes"))
            .with_hint(slots([first, first]).when("for similarity")))
        }
    }
}
