//! Princeton WordNet's hierarchy, and the two similarities of thesis 5.3.2.

use std::path::Path;

use hashbrown::HashMap;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::io::source::for_each_line;
use crate::semantics::ChosenMode;
use crate::{Choice, Error, Mode, Result, Setting, message};

/// The words that have a hierarchy in WordNet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum WordClass {
    /// Nouns.
    #[default]
    #[strum(to_string = "noun", serialize = "n")]
    Noun,
    /// Verbs.
    #[strum(to_string = "verb", serialize = "v")]
    Verb,
}

impl Choice for WordClass {}

impl WordClass {
    /// The mode named `verb` for verbs, and the first other one for nouns. Failing that, the first.
    pub fn mode_among(self, modes: &[Mode]) -> ChosenMode {
        ChosenMode::best(modes, |mode| usize::from(self.suits(&modes[mode])))
    }

    pub(super) fn suits(self, mode: &Mode) -> bool {
        let holds_verbs = mode.name().eq_ignore_ascii_case("verb");
        match self {
            Self::Noun => !holds_verbs,
            Self::Verb => holds_verbs,
        }
    }
}

/// The nouns or the verbs of a wordnet.
#[derive(Clone, Debug)]
pub struct WordNet {
    /// By a word in small letters, with `_` for a space.
    senses: HashMap<String, Vec<u32>>,
    /// By synset: itself and all above it, sorted, each with the fewest edges that lead there.
    ancestors: Vec<Vec<(u32, u32)>>,
    depths: Vec<u32>,
}

/// −ln of each concept's probability, estimated from a corpus.
#[derive(Clone, Debug)]
pub struct Information(Vec<f64>);

pub(super) fn key(word: &str) -> String {
    word.to_lowercase().replace(' ', "_")
}

/// A line's offset, words and hypernyms: `offset file type count word id … count symbol offset …`.
fn synset(line: &str) -> Option<(&str, Vec<&str>, Vec<&str>)> {
    let fields: Vec<&str> = line.split('|').next()?.split_whitespace().collect();
    let words = usize::from_str_radix(fields.get(3)?, 16).ok()?.min(fields.len());
    let pointers = fields.get(4 + 2 * words)?.parse::<usize>().ok()?.min(fields.len());
    let pointers = fields.get(5 + 2 * words..)?.get(..4 * pointers)?.chunks_exact(4);
    let hypernyms = pointers.filter(|pointer| matches!(pointer[0], "@" | "@i")).map(|pointer| pointer[1]);
    Some((fields[0], fields[4..4 + 2 * words].iter().copied().step_by(2).collect(), hypernyms.collect()))
}

impl WordNet {
    /// The default folder, which is where Debian installs it.
    pub const FOLDER: &str = "/usr/share/wordnet";

    /// Reads `data.noun` or `data.verb` in a folder, or that file itself.
    pub fn read(wordnet: impl AsRef<Path>, pos: WordClass) -> Result<Self> {
        let path = wordnet.as_ref();
        let name = match pos {
            WordClass::Noun => "data.noun",
            WordClass::Verb => "data.verb",
        };
        let file = [path.join(name), path.join("dict").join(name), path.into()]
            .into_iter()
            .find(|file| file.is_file());
        let file = file.ok_or_else(|| {
            Error::io(format!("there is no {name} here")).in_file(path).with_hint(message![
                Setting::Wordnet,
                " names WordNet's database, as Debian's wordnet-base installs it"
            ])
        })?;
        let (mut senses, mut numbers, mut above) =
            (HashMap::<_, Vec<u32>>::new(), HashMap::new(), Vec::new());
        for_each_line(&file, None, |line| {
            // The licence at the top is indented.
            if !line.starts_with(' ') {
                let (offset, words, hypernyms) =
                    synset(line).ok_or_else(|| Error::data("this is not a synset of WordNet's database"))?;
                for word in words {
                    senses.entry(key(word)).or_default().push(above.len() as u32);
                }
                numbers.insert(offset.to_owned(), above.len() as u32);
                above.push(hypernyms.into_iter().map(str::to_owned).collect::<Vec<_>>());
            }
            Ok(())
        })?;
        let number = |offset: &String| {
            numbers
                .get(offset)
                .copied()
                .ok_or_else(|| Error::data(format!("the synset {offset} is missing")).in_file(&file))
        };
        let parents =
            above.iter().map(|offsets| offsets.iter().map(number).collect()).collect::<Result<_>>()?;
        senses.values_mut().for_each(Vec::dedup);
        Ok(Self::new(senses, parents))
    }

    /// Several hierarchies, as verbs have, get one root above them.
    fn new(senses: HashMap<String, Vec<u32>>, mut parents: Vec<Vec<u32>>) -> Self {
        let tops: Vec<usize> = (0..parents.len()).filter(|&synset| parents[synset].is_empty()).collect();
        let root = if let [only] = tops[..] { only } else { parents.len() };
        for top in tops {
            if top != root {
                parents[top].push(root as u32);
            }
        }
        parents.resize(parents.len().max(root + 1), Vec::new());
        let climb = |synset: u32| {
            let (mut found, mut next) = (vec![(synset, 0)], 0);
            while let Some(&(synset, edges)) = found.get(next) {
                for &parent in &parents[synset as usize] {
                    if found.iter().all(|known| known.0 != parent) {
                        found.push((parent, edges + 1));
                    }
                }
                next += 1;
            }
            found.sort_unstable();
            found
        };
        let ancestors: Vec<Vec<(u32, u32)>> = (0..parents.len() as u32).map(climb).collect();
        let depth = |own: &Vec<(u32, u32)>| {
            own.iter().find(|above| above.0 as usize == root).map_or(0, |root| root.1)
        };
        Self { senses, depths: ancestors.iter().map(depth).collect(), ancestors }
    }

    /// The synsets of a word, in any letter case.
    pub(super) fn senses(&self, word: &str) -> &[u32] {
        self.senses.get(&key(word)).map_or(&[], Vec::as_slice)
    }

    /// Each synset above both, with the edges from one to the other through it.
    fn subsumers(&self, a: u32, b: u32) -> impl Iterator<Item = (usize, u32)> {
        let others = &self.ancestors[b as usize];
        let common = |&(synset, edges): &(u32, u32)| {
            Some((
                synset as usize,
                edges + others[others.binary_search_by_key(&synset, |above| above.0).ok()?].1,
            ))
        };
        self.ancestors[a as usize].iter().filter_map(common)
    }

    pub(super) fn wu_palmer_of(&self, a: u32, b: u32) -> f64 {
        let least_common =
            self.subsumers(a, b).min_by_key(|&(synset, edges)| (edges, u32::MAX - self.depths[synset]));
        least_common.map_or(0.0, |(synset, edges)| match (2.0 * f64::from(self.depths[synset]), edges) {
            (_, 0) => 1.0,
            (twice, _) => twice / (f64::from(edges) + twice),
        })
    }

    fn best(&self, a: &str, b: &str, similarity: impl Fn(u32, u32) -> f64) -> Option<f64> {
        let (others, similarity) = (self.senses(b), &similarity);
        self.senses(a).iter().flat_map(|&a| others.iter().map(move |&b| similarity(a, b))).reduce(f64::max)
    }

    /// 2·depth / (path + 2·depth) at the least common subsumer of two words' nearest senses, counting
    /// edges. `None` if WordNet lacks one of them.
    pub fn wu_palmer(&self, a: &str, b: &str) -> Option<f64> {
        self.best(a, b, |a, b| self.wu_palmer_of(a, b))
    }

    /// Each word counts once for every concept above any of its senses.
    pub fn information<S: AsRef<str>>(&self, frequencies: impl IntoIterator<Item = (S, f64)>) -> Information {
        let (mut counts, mut total) = (vec![0.0; self.ancestors.len()], 0.0);
        for (word, frequency) in frequencies {
            let senses = self.senses(word.as_ref()).iter();
            let mut above: Vec<u32> =
                senses.flat_map(|&sense| &self.ancestors[sense as usize]).map(|above| above.0).collect();
            above.sort_unstable();
            above.dedup();
            total += if above.is_empty() { 0.0 } else { frequency };
            for synset in above {
                counts[synset as usize] += frequency;
            }
        }
        Information(counts.into_iter().map(|count: f64| (total / count).ln()).collect())
    }

    /// Twice the information of two senses' most informative subsumer over the sum of their own, for
    /// the nearest senses. It is 0 for a word that the corpus lacks.
    pub fn lin(&self, a: &str, b: &str, Information(information): &Information) -> Option<f64> {
        self.best(a, b, |a, b| {
            let of = |synset: usize| information.get(synset).copied().unwrap_or(f64::INFINITY);
            let common = self.subsumers(a, b).map(|(synset, _)| of(synset)).fold(0.0, f64::max);
            if a == b { 1.0 } else { (2.0 * common / (of(a as usize) + of(b as usize))).max(0.0) }
        })
    }
}
