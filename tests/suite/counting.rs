use polyad::Count;

use crate::support::*;

fn count(text: &str, pronouns: bool) -> Result<String, String> {
    let mut count = Count::default();
    count.pronouns = pronouns;
    count
        .run(&[Folder::new().write("a.conllu", text)])
        .map(|counted| listing(&counted.tensors[0]))
        .map_err(message)
}

#[test]
fn constructions_give_their_triples() {
    for (sentence, expected) in [
        ("dog/NOUN/2/nsubj chase/VERB/0/root cat/NOUN/2/obj", "chase dog cat 1"),
        (
            "cat/NOUN/3/nsubj:pass be/AUX/3/aux:pass chase/VERB/0/root by/ADP/5/case dog/NOUN/3/obl:agent",
            "chase dog cat 1",
        ),
        (
            "cat/NOUN/3/nsubjpass be/AUX/3/auxpass chase/VERB/0/ROOT by/ADP/3/agent dog/NOUN/4/pobj",
            "chase dog cat 1",
        ),
        ("law/NOUN/0/root pass/VERB/1/acl by/ADP/4/case Congress/PROPN/2/obl:agent", "pass Congress law 1"),
        ("Ann/PROPN/2/nsubj give/VERB/0/root up/ADP/2/compound:prt hope/NOUN/2/obj", "give_up Ann hope 1"),
        (
            "Jan/PROPN/2/nsubj op_bellen/VERB/0/root dokter/NOUN/2/obj op/ADP/2/compound:prt",
            "op_bellen Jan dokter 1",
        ),
        (
            "cat/NOUN/4/nsubj and/CCONJ/3/cc dog/NOUN/1/conj eat/VERB/0/root fish/NOUN/4/obj and/CCONJ/7/cc meat/NOUN/5/conj",
            "eat cat fish 1; eat cat meat 1; eat dog fish 1; eat dog meat 1",
        ),
        // The second verb shares the subject, but the first does not get its object.
        (
            "dog/NOUN/2/nsubj bark/VERB/0/root and/CCONJ/4/cc chase/VERB/2/conj cat/NOUN/4/obj",
            "chase dog cat 1",
        ),
        (
            "Ann/PROPN/2/nsubj cook/VERB/0/root and/CCONJ/4/cc eat/VERB/2/conj fish/NOUN/2/obj",
            "cook Ann fish 1; eat Ann fish 1",
        ),
        (
            "Ann/PROPN/2/nsubj eat/VERB/0/root fish/NOUN/2/obj and/CCONJ/5/cc sleep/VERB/2/conj",
            "eat Ann fish 1",
        ),
        (
            "Ann/PROPN/2/nsubj sing/VERB/0/root and/CCONJ/5/cc Bob/PROPN/5/nsubj play/VERB/2/conj drum/NOUN/5/obj",
            "play Bob drum 1",
        ),
        (
            "thief/NOUN/3/nsubj:pass be/AUX/3/aux:pass see/VERB/0/root and/CCONJ/5/cc catch/VERB/3/conj by/ADP/7/case police/NOUN/3/obl:agent",
            "catch police thief 1; see police thief 1",
        ),
        (
            "dog/NOUN/0/root that/PRON/3/nsubj/PronType=Rel chase/VERB/1/acl:relcl cat/NOUN/3/obj",
            "chase dog cat 1",
        ),
    ] {
        assert_eq!(count(&conllu(sentence), false), Ok(expected.into()), "{sentence}");
    }
}

#[test]
fn pronouns_count_only_when_asked() {
    let text = conllu("she/PRON/2/nsubj eat/VERB/0/root fish/NOUN/2/obj");
    assert_mentions(&count(&text, false).unwrap_err(), &["--pronouns"]);
    assert_eq!(count(&text, true), Ok("eat she fish 1".into()));
}

#[test]
fn comments_tokens_and_empty_nodes_are_not_words_and_chunks_keep_sentences_whole() {
    let sentence = conllu("dog/NOUN/2/nsubj chase/VERB/0/root cat/NOUN/2/obj");
    let sentence = format!(
        "# text = x\n1-2\tx{0}\n{1}",
        "\t_".repeat(8),
        sentence.replace("3\tform", &format!("2.1\tx{}\n3\tform", "\t_".repeat(8)))
    );
    for text in [sentence.repeat(20_000), sentence.replace('\n', "\r\n").repeat(20_000).trim_end().into()] {
        assert_eq!(count(&text, false), Ok("chase dog cat 20000".into()));
    }
}

#[test]
fn a_bad_corpus_is_refused_by_its_line() {
    assert_mentions(&count("Plain text.\n", false).unwrap_err(), &["a.conllu, line 1", "10 tab-separated"]);
    assert_mentions(
        &count(&conllu("dog/NOUN/2/nsubj chase/VERB/9/root"), false).unwrap_err(),
        &["line 2", "head"],
    );
    assert_mentions(&count(&conllu("a/X/0/root").replace('1', "2"), false).unwrap_err(), &["line 1", "id"]);
    // A cycle must not hang.
    assert!(count(&conllu("a/VERB/2/conj b/VERB/1/conj"), false).is_err());
}
