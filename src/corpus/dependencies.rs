//! A parse as relations between content words, named alike for Universal Dependencies and for the
//! labels of spaCy's English.

use super::conllu::Sentence;

pub(super) struct Dependency<'a> {
    pub head: usize,
    pub dependent: usize,
    /// `prep` if there is a preposition.
    pub relation: &'a str,
    pub preposition: Option<usize>,
}

/// A relation without any subtype. A passive counts as its active.
pub(super) fn plain_relation(relation: &str) -> &str {
    match relation {
        "nsubj:pass" | "nsubjpass" | "dobj" => "obj",
        "obl:agent" => "nsubj",
        "dative" => "iobj",
        "nmod:poss" | "poss" => "poss",
        "relcl" => "acl",
        relation => relation.bytes().position(|byte| byte == b':').map_or(relation, |end| &relation[..end]),
    }
}

/// If a word is the object of a preposition: what the phrase depends on, and the preposition.
pub(super) fn prepositional_phrase(sentence: &Sentence, at: usize) -> Option<(usize, usize)> {
    let (words, head) = (&sentence.words, sentence.words[at].head?);
    match words[at].relation {
        // spaCy hangs the noun under its preposition, and one preposition under another in "out of".
        "pobj" => {
            let above = words[head].head?;
            Some(if words[above].relation == "prep" { (words[above].head?, head) } else { (above, head) })
        }
        "nmod:poss" => None,
        relation if relation.starts_with("obl") || relation.starts_with("nmod") => {
            let is_preposition = |&case: &usize| words[case].part_of_speech != "PART";
            sentence.dependents(at, &["case"]).filter(is_preposition).last().map(|case| (head, case))
        }
        _ => None,
    }
}

impl<'a> Dependency<'a> {
    /// The dependency in which this word is the dependent, unless it says nothing about meaning.
    pub fn of(sentence: &Sentence<'a>, dependent: usize) -> Option<Self> {
        let (words, word) = (&sentence.words, &sentence.words[dependent]);
        let direct = |head, relation| Some(Self { head, dependent, relation, preposition: None });
        let (head, relation) = (word.head?, plain_relation(word.relation));
        match prepositional_phrase(sentence, dependent) {
            Some((head, by)) if relation == "nsubj" || words[by].relation == "agent" => direct(head, "nsubj"),
            Some((head, at)) => Some(Self { head, dependent, relation: "prep", preposition: Some(at) }),
            None => match relation {
                "dep" | "parataxis" | "punct" | "list" | "reparandum" | "goeswith" | "prep" | "_" => None,
                // In "apples are tasty", spaCy hangs both words under the copula.
                "nsubj" if words[head].part_of_speech == "AUX" => {
                    direct(sentence.dependents(head, &["attr", "acomp"]).next()?, relation)
                }
                _ if word.relation == "compound:prt" || relation == "prt" => None,
                _ => direct(head, relation),
            },
        }
    }
}
