//! Finds who does what to whom, in Universal Dependencies or in the labels of spaCy's English.

use super::conllu::Sentence;
use crate::Result;

pub(super) const MODES: [&str; 3] = ["verb", "subject", "object"];

const SUBJECT: &[&str] = &["nsubj"];
const OBJECT: &[&str] = &["obj", "dobj"];
const PASSIVE_SUBJECT: &[&str] = &["nsubj:pass", "nsubjpass"];
const PASSIVE_AUXILIARY: &[&str] = &["aux:pass", "auxpass"];
const PARTICLE: &[&str] = &["compound:prt", "prt"];
const RELATIVE_CLAUSE: &[&str] = &["acl:relcl", "relcl"];
const CONJUNCT: &[&str] = &["conj"];
/// Bounds the walks along a parse that is not a tree, and the triples of one verb.
const LONGEST_LIST: usize = 64;

/// Calls `visit` with each (verb, subject, object) of a sentence. A passive counts as its active.
pub(super) fn for_each_triple(
    sentence: &Sentence,
    pronouns: bool,
    mut visit: impl FnMut([&str; 3]) -> Result<()>,
) -> Result<()> {
    for verb in (0..sentence.words.len()).filter(|&at| sentence.words[at].part_of_speech == "VERB") {
        let clause = Clause { sentence, verb };
        let (subjects, objects) = if clause.is_passive() {
            (clause.agents(), clause.surface_subjects())
        } else {
            (clause.surface_subjects(), clause.objects())
        };
        if subjects.is_empty() || objects.is_empty() {
            continue;
        }
        let (subjects, objects, verb) =
            (clause.nouns(subjects, pronouns), clause.nouns(objects, pronouns), clause.lemma());
        for subject in &subjects {
            objects.iter().try_for_each(|object| visit([&verb, subject, object]))?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Clause<'a> {
    sentence: &'a Sentence<'a>,
    verb: usize,
}

impl<'a> Clause<'a> {
    fn with(self, relations: &[&str]) -> Vec<usize> {
        self.sentence.dependents(self.verb, relations).collect()
    }

    fn has(self, relations: &[&str]) -> bool {
        self.sentence.dependents(self.verb, relations).next().is_some()
    }

    /// This clause, then those that it is coordinated with, back to the first.
    fn and_earlier(self) -> impl Iterator<Item = Self> {
        let earlier = |clause: &Self| {
            let word = &clause.sentence.words[clause.verb];
            word.head.filter(|_| CONJUNCT.contains(&word.relation)).map(|verb| Self { verb, ..*clause })
        };
        std::iter::successors(Some(self), earlier).take(LONGEST_LIST)
    }

    /// In "was seen and caught by the police", the second verb is passive too.
    fn is_passive(self) -> bool {
        let decides = |clause: Self| {
            let is_marked = clause.has(PASSIVE_SUBJECT)
                || clause.has(PASSIVE_AUXILIARY)
                || clause.has(&["obl:agent", "agent"]);
            let is_active = clause.has(SUBJECT)
                || clause.has(OBJECT)
                || clause.sentence.words[clause.verb].features.contains("VerbForm=Fin");
            (is_marked || is_active).then_some(is_marked)
        };
        self.and_earlier().find_map(decides).unwrap_or(false)
    }

    /// In "dogs bark and chase cats", the second verb shares the first one's. In "a law passed by
    /// Congress", it is the noun that the verb describes.
    fn surface_subjects(self) -> Vec<usize> {
        let own = |clause: Self| {
            let word = &clause.sentence.words[clause.verb];
            let mut subjects = [clause.with(SUBJECT), clause.with(PASSIVE_SUBJECT)].concat();
            if subjects.is_empty() && word.relation == "acl" && clause.is_passive() {
                subjects.extend(word.head);
            }
            (!subjects.is_empty() || clause.has(&["csubj", "csubj:pass", "csubjpass", "expl"]))
                .then_some(subjects)
        };
        self.and_earlier().find_map(own).unwrap_or_default()
    }

    fn objects(self) -> Vec<usize> {
        self.own_or_shared(|clause| clause.with(OBJECT))
    }

    /// spaCy hangs the agent under its preposition.
    fn agents(self) -> Vec<usize> {
        self.own_or_shared(|clause| {
            let under_preposition =
                clause.with(&["agent"]).into_iter().flat_map(|by| clause.sentence.dependents(by, &["pobj"]));
            under_preposition.chain(clause.with(&["obl:agent"])).collect()
        })
    }

    /// In "cooks and eats fish", the object hangs on the first verb from beyond the second, which
    /// shares it. An object on the second verb is never shared, as "barks and chases cats" shows.
    fn own_or_shared(self, find: impl Fn(Self) -> Vec<usize>) -> Vec<usize> {
        let beyond = |clause: Self| find(clause).into_iter().filter(|&at| at > self.verb).collect();
        let shared = self.and_earlier().skip(1).map(beyond);
        std::iter::once(find(self)).chain(shared).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The lemmas of these words and of those coordinated with them. A relative pronoun stands for
    /// the noun that its clause describes.
    fn nouns(self, mut heads: Vec<usize>, pronouns: bool) -> Vec<&'a str> {
        let words = &self.sentence.words;
        let described = self
            .and_earlier()
            .map(|clause| &words[clause.verb])
            .find(|verb| RELATIVE_CLAUSE.contains(&verb.relation))
            .and_then(|verb| verb.head);
        let mut nouns = Vec::new();
        for _ in 0..LONGEST_LIST {
            let Some(at) = heads.pop() else { break };
            heads.extend(self.sentence.dependents(at, CONJUNCT));
            let is_relative = words[at].features.contains("PronType=Rel")
                || words[at].part_of_speech == "PRON" && matches!(words[at].lemma, "who" | "whom" | "which");
            let word = &words[described.filter(|_| is_relative).unwrap_or(at)];
            if !word.lemma.is_empty()
                && (matches!(word.part_of_speech, "NOUN" | "PROPN")
                    || pronouns && word.part_of_speech == "PRON")
            {
                nouns.push(word.lemma);
            }
        }
        nouns
    }

    /// `give_up`. Dutch and German treebanks may have the particle in the lemma already.
    fn lemma(self) -> String {
        let words = &self.sentence.words;
        let mut lemma = words[self.verb].lemma.to_owned();
        for particle in self.with(PARTICLE).into_iter().map(|at| words[at].lemma.to_lowercase()) {
            if !words[self.verb].includes_particle(&particle) {
                lemma = format!("{lemma}_{particle}");
            }
        }
        lemma
    }
}
