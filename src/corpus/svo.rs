//! Finds who does what to whom, in Universal Dependencies or in the labels of spaCy's English.

use super::conllu::Sentence;
use super::dependencies::{plain_relation, prepositional_phrase};
use super::options::Slot;

const SUBJECT: &[&str] = &["nsubj"];
const OBJECT: &[&str] = &["obj", "dobj"];
const PASSIVE_SUBJECT: &[&str] = &["nsubj:pass", "nsubjpass"];
const PASSIVE_AUXILIARY: &[&str] = &["aux:pass", "auxpass"];
const PARTICLE: &[&str] = &["compound:prt", "prt"];
const RELATIVE_CLAUSE: &[&str] = &["acl:relcl", "relcl"];
const CONJUNCT: &[&str] = &["conj"];
/// Bounds the walks along a parse that is not a tree, and the triples of one verb.
const LONGEST_LIST: usize = 64;

/// The words that fill a verb's slots, by their positions. A passive counts as its active.
pub(super) struct Frame {
    pub subjects: Vec<usize>,
    pub objects: Vec<usize>,
    pub indirect_objects: Vec<usize>,
    /// Each preposition with its object.
    pub phrases: Vec<(usize, usize)>,
}

impl Frame {
    /// `None` unless the verb has a subject and an object. Further slots are filled only if wanted.
    pub fn of(sentence: &Sentence, verb: usize, wanted: &[Slot]) -> Option<Self> {
        let clause = Clause { sentence, verb };
        let (subjects, objects) = if clause.is_passive() {
            (clause.agents(), clause.surface_subjects())
        } else {
            (clause.surface_subjects(), clause.objects())
        };
        if subjects.is_empty() || objects.is_empty() {
            return None;
        }
        let (mut indirect_objects, mut phrases) = (Vec::new(), Vec::new());
        if !wanted.is_empty() {
            for (at, word) in sentence.words.iter().enumerate() {
                match prepositional_phrase(sentence, at) {
                    Some((head, preposition)) if head == verb && !clause.agents().contains(&at) => {
                        phrases.extend(clause.nouns(vec![at]).into_iter().map(|noun| (preposition, noun)));
                    }
                    None if word.head == Some(verb) && plain_relation(word.relation) == "iobj" => {
                        indirect_objects.push(at)
                    }
                    _ => {}
                }
            }
        }
        phrases.truncate(LONGEST_LIST);
        let [subjects, objects, indirect_objects] =
            [subjects, objects, indirect_objects].map(|heads| clause.nouns(heads));
        Some(Self { subjects, objects, indirect_objects, phrases })
    }
}

/// The particles that a verb's label needs, as in `give_up`. Dutch and German treebanks may have
/// them in the lemma already.
pub(super) fn particles(sentence: &Sentence, verb: usize, by_lemma: bool) -> impl Iterator<Item = String> {
    // A particle may have several words, as "aan de kaak" has in Dutch.
    let spelled = |at: usize| {
        let words = [at].into_iter().chain(sentence.dependents(at, &["fixed"]));
        words.map(|at| sentence.words[at].lemma.to_lowercase()).collect::<Vec<_>>().join("_")
    };
    let particles = sentence.dependents(verb, PARTICLE).map(spelled);
    particles.filter(move |particle| !by_lemma || !sentence.words[verb].includes_particle(particle))
}

#[derive(Clone, Copy)]
struct Clause<'a> {
    sentence: &'a Sentence<'a>,
    verb: usize,
}

impl Clause<'_> {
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
            if CONJUNCT.contains(&word.relation) { Some(Self { verb: word.head?, ..*clause }) } else { None }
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

    /// These words and those coordinated with them. A relative pronoun stands for
    /// the noun that its clause describes.
    fn nouns(self, mut heads: Vec<usize>) -> Vec<usize> {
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
            nouns.push(if is_relative { described.unwrap_or(at) } else { at });
        }
        nouns
    }
}
