//! Each context of `polyad count`, in plain text and in CoNLL-U.

use std::collections::BTreeMap;

use clap::Parser;
use polyad::Counted;
use rand::{Rng, SeedableRng};

use crate::support::*;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    count: polyad::cli::CountArgs,
}

/// Counts the file `a` of a folder, with options as on the command line.
fn count_in(folder: &Folder, options: &str) -> Result<Counted, String> {
    let options = options.replace("STOP", folder.path("stop").to_str().unwrap());
    Arguments::parse_from(["count"].into_iter().chain(options.split(' ')))
        .count
        .count()
        .run(&[folder.path("a")])
        .map_err(message)
}

fn count(text: &str, options: &str) -> String {
    let folder = Folder::new();
    folder.write("a", text);
    folder.write("stop", "\u{feff}THE, a  # articles\r\n");
    let listed = |counted: Counted| counted.tensors.iter().map(listing).collect::<Vec<_>>().join(" | ");
    count_in(&folder, options)
        .map_or_else(|error| error, listed)
        .replace(folder.path("").to_str().unwrap(), "")
}

#[test]
fn giesbrechts_example_has_her_counts() {
    let text = "Paul kicked the ball slowly. Peter kicked the ball slowly. Paul kicked Peter.";
    assert_eq!(
        count(text, "--context trigram --stop-list STOP --case keep"),
        "ball kicked slowly 2; kicked Paul Peter 1; kicked Paul ball 1; kicked Peter ball 1"
    );
    assert_eq!(count("a b c d", "--context trigram --width 2"), "b a c 1; b a d 1; c a d 1; c b d 1");
}

#[test]
fn windows_keep_to_their_side_and_unit() {
    let text = "One two three. Four five.\n\nSix seven.";
    for (options, expected) in [
        ("--window 1 --side right", "four five 1; one two 1; six seven 1; two three 1"),
        ("--window 1 --side left", "five four 1; seven six 1; three two 1; two one 1"),
        ("--window sentence --side right", "four five 1; one three 1; one two 1; six seven 1; two three 1"),
        ("--window paragraph --side left --keep 1,all", "five four 1; five one 1; five three 1; five two 1"),
    ] {
        assert_eq!(count(text, &format!("--context window {options}")), expected, "{options}");
    }
    // A rare word keeps its place.
    assert_eq!(count("a x b\na b", "--context window --window 1 --min-word-count 2"), "a b 1; b a 1");
}

#[test]
fn words_and_sentences_follow_unicode() {
    let pairs = |text| count(text, "--context window --window 1 --side right");
    assert_eq!(
        pairs("“Don’t,” said Zoe\u{308}—3.5 ΟΔΟΣ."),
        "3.5 οδος 1; don't said 1; said zoë 1; zoë 3.5 1"
    );
    assert_eq!(pairs("Pears etc. are ripe!Eat up."), "are ripe 1; eat up 1; etc are 1; pears etc 1");
    assert_eq!(pairs("我们。你好"), "你 好 1; 我 们 1");
    // Wrapped prose runs on over a line's end, but one sentence to a line does not.
    assert_eq!(pairs("Dogs chase\r\ncats."), "chase cats 1; dogs chase 1");
    assert_eq!(pairs("dogs bark\ncats purr\n"), "cats purr 1; dogs bark 1");
}

#[test]
fn documents_are_files_paragraphs_or_lines() {
    let text = "x y\nx\n\n\ny\n";
    assert_eq!(count(text, "--context document"), "x a 2; y a 2");
    assert_eq!(count(text, "--context document --by paragraph"), "x a:1 2; y a:1 1; y a:5 1");
    assert_eq!(count(text, "--context document --by line --keep all,1"), "x a:1 1; y a:1 1");
    let [dog, cat] = ["dog/NOUN/0/root ./PUNCT/1/punct", "cat/NOUN/0/root"].map(conllu);
    let parsed = format!("# newdoc id = first\n{dog}# newpar\n{cat}# newdoc\n{cat}");
    assert_eq!(count(&parsed, "--context document"), "cat a:9 1; cat a:first 1; dog a:first 1");
    assert_mentions(&count(&dog, "--context document --by paragraph"), &["newpar"]);

    let folder = Folder::new();
    std::fs::create_dir_all(folder.path("books/old")).unwrap();
    for (name, text) in [("books/1.txt", "x"), ("books/old/2.txt", "y y"), ("books/.hidden", "z")] {
        folder.write(name, text);
    }
    assert_eq!(
        folder.run("count books --context document"),
        "word\tdocument\tcount\nx\tbooks/1.txt\t1\ny\tbooks/old/2.txt\t2\n"
    );
}

const UNIVERSAL: &str = "Ann/PROPN/2/nsubj give/VERB/0/root Bob/PROPN/2/iobj red/ADJ/5/amod wine/NOUN/2/obj in/ADP/7/case Rome/PROPN/2/obl";
const SPACY: &str = "Ann/PROPN/2/nsubj give/VERB/0/ROOT Bob/PROPN/2/dative red/ADJ/5/amod wine/NOUN/2/dobj in/ADP/2/prep Rome/PROPN/6/pobj";

#[test]
fn both_label_sets_give_the_same_dependencies() {
    for (options, expected) in [
        ("svo --with indirect-object", "give Ann wine Bob 1"),
        ("svo --with preposition --case lower", "give ann wine in rome 1"),
        ("verb-preposition", "give+in Rome 1"),
        ("verb-object", "give wine 1"),
        ("syntax --pos noun", "wine amod+red 1; wine obj-of+give 1"),
        ("syntax --tensor --relations prep", "Rome prep:in-of give 1; give prep:in Rome 1"),
        ("window --window 1 --pos NOUN --context-pos ADJ", "wine red 1"),
        (
            "interleaved --pos NOUN --window 1",
            "wine amod+red 1; wine obj-of+give 1 | wine red 1 | amod+red red 1; obj-of+give red 1",
        ),
    ] {
        for sentence in [UNIVERSAL, SPACY] {
            assert_eq!(count(&conllu(sentence), &format!("--context {options}")), expected, "{options}");
        }
    }
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    assert_mentions(&count("a b", "--context document --window 3"), &["--window", "window or trigram"]);
    assert_mentions(&count("a b", "--context window --pos NOUN"), &["plain text"]);
    assert_mentions(&count("a b", "--context window --min-count 9"), &["nothing to count", "--min-count"]);
    assert_mentions(&count(&"a ".repeat(1002), "--context trigram --window sentence"), &["limit is 1000"]);
}

/// Several chunks, some of them inside one line, with counts that spill.
#[test]
fn a_large_text_counts_as_a_plain_loop_does() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let mut line = |len: usize| -> Vec<String> {
        (0..len).map(|_| format!("w{}x", random.random_range(0..400))).collect()
    };
    let lines: Vec<Vec<String>> =
        [400_000].into_iter().chain((0..20_000).map(|at| at % 19 + 1)).map(&mut line).collect();
    let mut expected = BTreeMap::<_, u32>::new();
    for pair in lines.iter().flat_map(|words| words.windows(2)) {
        *expected.entry((&pair[0], &pair[1])).or_default() += 1;
    }
    let expected = expected
        .iter()
        .filter(|entry| *entry.1 >= 2)
        .map(|((word, next), count)| format!("{word} {next} {count}"));
    let (expected, folder) = (expected.collect::<Vec<_>>().join("; "), Folder::new());
    folder.write("a", lines.iter().map(|words| words.join(" ") + "\n").collect::<String>());
    for memory in ["1GiB", "1KiB"] {
        let options = format!("--context window --window 1 --side right --min-count 2 --memory {memory}");
        assert!(listing(&count_in(&folder, &options).unwrap().tensors[0]) == expected, "{memory}");
    }
    let documents = &count_in(&folder, "--context document --by line").unwrap().tensors[0];
    assert_eq!(documents.modes()[1].len(), lines.len());
    assert_eq!(documents.summary().total, lines.iter().map(Vec::len).sum::<usize>() as f64);
    assert_mentions(
        &count_in(&folder, "--context window --memory 1KiB --scratch STOP").unwrap_err(),
        &["cannot spill"],
    );
}

#[test]
fn words_that_are_numbers_come_back_from_the_table() {
    let folder = Folder::new();
    folder.write("a", (0..99).map(|at| format!("0.{at}5 1.{at}5 2,{at}5\n")).collect::<String>());
    for context in ["window", "trigram", "document --by line"] {
        let written = folder.json(&format!("count a --context {context} -o counts.tsv"));
        assert_eq!(folder.json("stats counts.tsv")["shape"], written["shape"], "{context}");
    }
}

#[test]
fn each_sentence_of_a_line_is_a_document() {
    // The line spans several chunks.
    let folder = Folder::new();
    folder.write("a", "Dogs chase cats. ".repeat(200_000));
    let counted = count_in(&folder, "--context document --by sentence").unwrap();
    assert_eq!(counted.tensors[0].shape(), [3, 200_000]);
}

#[test]
fn counts_never_become_part_of_their_corpus() {
    let folder = Folder::new();
    for name in ["books", "treebank"] {
        std::fs::create_dir(folder.path(name)).unwrap();
    }
    folder.write("books/a.txt", "Dogs chase cats.");
    folder.write("stop.txt", "the");
    for output in ["books/a.txt", "books/new.tsv", "stop.txt"] {
        let error = folder.fail(&format!("count books --context window --stop-list stop.txt -o {output}"), 2);
        assert_mentions(&error, &["part of the input"]);
    }
    folder.write("treebank/a.conllu", "1\ta\ta\tX\t_\t_\t0\troot\t_\t_\n2\tb\tb\tX\t_\t_\t1\tdep\t_\t_\n");
    folder.run("count treebank --context window -o treebank/new.tsv");
}

#[test]
fn a_mistyped_tag_is_an_error_and_another_parsers_name_is_not() {
    let folder = Folder::new();
    folder.write("a", "1\teat\teat\tVERB\t_\t_\t0\troot\t_\t_\n2\tfish\tfish\tNOUN\t_\t_\t1\tobj\t_\t_\n");
    assert_eq!(
        count_in(&folder, "--context syntax --pos NOUN,PROPN --relations dobj,amod").unwrap().tensors[0]
            .nonzeros(),
        1
    );
    assert_mentions(&count_in(&folder, "--context syntax --pos NOUN,PROPM").unwrap_err(), &["\"PROPM\""]);
    assert_mentions(&count_in(&folder, "--context syntax --relations obj,amdo").unwrap_err(), &["\"amdo\""]);
    assert_eq!(count("it's it’s", "--context window"), "it's it's 2");
}
