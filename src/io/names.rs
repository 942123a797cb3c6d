//! What a column's name says about it.

/// Words in the names of columns of values.
const VALUES: &str = "count counts cnt freq frequency frequencies f n value values val weight weights rating score \
    total sum amount quantity qty occurrences tf tfidf pmi ppmi probability aantal anzahl frequentie";
/// Words in the names of columns of labels.
const MODES: &str = "verb verbs subject subjects subj object objects obj noun adjective word words lemma term \
    token context relation rel predicate action agent patient head tail dependent left right user customer author \
    item product sku movie paper venue tag category entity source target src dst from to row col column doc \
    document sentence id idx index key i j k mode year month week day hour date time timestamp s v o p w";

/// As in user_id, userId, "User ID" and word2.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Whether a cell is like a column's name at all.
pub(super) fn is_usual(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, VALUES) || is_among(word, MODES))
}

pub(super) fn is_of_values(name: &str) -> bool {
    let words = words(name);
    words.iter().any(|word| is_among(word, VALUES)) && words.last().is_some_and(|last| last != "id")
}

/// Whether the values must be whole.
pub(super) fn is_of_counts(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, "count counts freq frequency n"))
}

/// The last word decides: `user_id` names labels, and `user_clicks` and `sales_per_day` do not.
pub(super) fn is_of_labels(name: &str) -> bool {
    let words = words(name);
    words.last().is_some_and(|last| is_among(last, MODES)) && !words.iter().any(|word| word == "per")
}
