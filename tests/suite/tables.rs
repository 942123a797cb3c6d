//! Tables as people save them give the clean table's tensor, or an error that names the cause.

use polyad::{
    Cause, Decimal, ErrorKind, Hint, Note, ReadOptions, Separator, Setting, TableColumn, Term, Value,
    ValueColumn,
};
use proptest::prelude::*;

use crate::support::*;

const CLEAN: &str = "verb\tsubject\tobject\tcount\neat\tdog\tbone\t3\ndrink\tchild\tcafé\t1\neat\tcat\tfish\t2\neat\tdog\tbone\t1\n";
const EXPECTED: &str = "drink child café 1; eat cat fish 2; eat dog bone 4";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_a_table_reads_the_same() {
    let (csv, body) = (CLEAN.replace('\t', ","), CLEAN.split_once('\n').unwrap().1);
    let each_line = |text: &str, change: &dyn Fn(usize, &str) -> String| {
        text.lines().enumerate().map(|(at, line)| change(at, line) + "\n").collect::<String>()
    };
    let quoted = |separator: &str| {
        each_line(CLEAN, &|_, line| format!("\"{}\"", line.replace('\t', &format!("\"{separator}\""))))
    };
    let texts = [
        ("no header", body.into()),
        ("no last line end", CLEAN.trim_end().into()),
        ("commas", csv.clone()),
        ("pipes", CLEAN.replace('\t', "|")),
        ("spaces", CLEAN.replace('\t', "   ")),
        ("a byte order mark", format!("\u{feff}{CLEAN}")),
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("CR", CLEAN.replace('\n', "\r")),
        (
            "decimal commas",
            each_line(&CLEAN.replace('\t', ";"), &|at, line| {
                format!("{line}{}", if at > 0 { ",0" } else { "" })
            }),
        ),
        ("decimal commas after spaces", each_line(&body.replace('\t', " "), &|_, line| format!("{line},00"))),
        ("quoted CSV", quoted(",")),
        ("quoted TSV", quoted("\t")),
        ("blank rows", format!("\n\n{}", csv.replace('\n', "\n\n,,,\n"))),
        ("a title", format!("Counts of May\n\n{CLEAN}")),
        ("a padded title", format!("\"Counts, May\",,,\n,,,\n{csv}")),
        ("a title and no header", format!("Counts\n{body}")),
        ("Excel's separator line", format!("sep=;\n{}", CLEAN.replace('\t', ";"))),
        ("comments", format!("# from a corpus\n{CLEAN}# the end\n")),
        ("spaces around cells", csv.replace(',', " , ").replace('\n', " \n ")),
        ("empty last columns", csv.replace('\n', ",,\n")),
        ("decomposed accents", CLEAN.replace('é', "e\u{301}")),
        ("a header in capitals", format!("VERB\tSubject\tOBJECT\tFreq\n{body}")),
        (
            "the count in the middle",
            "verb,f,subject,object\neat,4,dog,bone\ndrink,1,child,café\neat,2,cat,fish\n".into(),
        ),
        (
            "no count",
            format!(
                "verb,subject,object\ndrink,child,café\n{}{}",
                "eat,cat,fish\n".repeat(2),
                "eat,dog,bone\n".repeat(4)
            ),
        ),
        ("uniq -c", "      1 drink\tchild\tcafé\n      2 eat\tcat\tfish\n      4 eat\tdog\tbone\n".into()),
        ("uniq -c with spaces", "   1 drink child café\n   2 eat cat fish\n   4 eat dog bone\n".into()),
        (
            "pandas' index",
            each_line(&csv, &|at, line| {
                format!("{},{line}", at.checked_sub(1).map(|at| at.to_string()).unwrap_or_default())
            }),
        ),
        (
            "R's row names",
            each_line(&quoted(" "), &|at, line| {
                if at > 0 { format!("\"{at}\" {line}") } else { line.into() }
            }),
        ),
        ("a repeated header", CLEAN.replace("eat\tcat", "verb\tsubject\tobject\tcount\neat\tcat")),
    ];
    let marked = format!("\u{feff}{CLEAN}");
    let encoded =
        [("UTF-16LE", utf16(&marked, u16::to_le_bytes)), ("UTF-16BE", utf16(&marked, u16::to_be_bytes))];
    for (form, bytes) in
        texts.map(|(form, text): (_, String)| (form, text.into_bytes())).into_iter().chain(encoded)
    {
        assert_eq!(
            read("table", bytes).map(|tensor| listing(&tensor)).map_err(message),
            Ok(EXPECTED.into()),
            "{form}"
        );
    }
}

#[test]
fn odd_labels_and_values_are_read_as_meant() {
    for (text, expected) in [
        ("nan\tnull\t1\ninf\tNA\t2\n", "inf NA 2; nan null 1"),
        ("\"\tsaid\t\"\t1\n\"hi\"\tsaid\tx\t2\na\tb\tc\t3\n", "\" said \" 1; \"hi\" said x 2; a b c 3"),
        ("a,\"b, \"\"c\"\"\",1\n\"two\nlines\",d,2\n", "a b, \"c\" 1; two\nlines d 2"),
        ("#tag\tx\t1\n#other\ty\t2\n", "#other y 2; #tag x 1"),
        ("new york\t1,5\t2\nsan jose\ta,b\t3\nrome\tc,d\t1\n", "new york 1,5 2; rome c,d 1; san jose a,b 3"),
        ("word,year,n\na,1999,2\nb,2001,3\n", "a 1999 2; b 2001 3"),
        ("user,item,year\na,x,1999\nb,y,2001\n", "a x 1999 1; b y 2001 1"),
        ("userId,movieId,rating\n007,10,4.5\n7,10,1\n", "007 10 4.5; 7 10 1"),
        ("      2 1 2\n      3 5 6\n", "1 2 2; 5 6 3"),
        ("# made today\na b c\nd e f\n", "a b c 1; d e f 1"),
        ("1\t2\n3\t4\n", "1 2 1; 3 4 1"),
        ("a;x;1.234,5\nb;y;2.000\n", "a x 1234.5; b y 2000"),
        ("a\tx\t1,234.5\nb\ty\t2,000\nc\tz\t1 000\n", "a x 1234.5; b y 2000; c z 1000"),
        ("object\tcourt\tsubject\neat\tdog\tsubject\n", "eat dog subject 1; object court subject 1"),
    ] {
        assert_eq!(
            read("table", text).map(|tensor| listing(&tensor)).map_err(message),
            Ok(expected.into()),
            "{text}"
        );
    }
}

#[test]
fn bad_tables_are_refused_by_line_and_cause() {
    for (text, parts) in [
        ("a\tx\t1\nb\ty\tnan\n", &["line 2", "finite"][..]),
        ("a\tx\tinf\nb\ty\t1\n", &["line 1", "finite"]),
        ("a\tx\t1\nb\ty\t1e999\n", &["line 2", "finite"]),
        ("v\to\tcount\na\tx\tnan\n", &["line 2", "finite"]),
        ("a\tx\t1\nb\ty\t2\nc\tz\tmany\n", &["line 3", "many"]),
        ("a\tx\tmany\na\ty\t2\nc\tx\t3\n", &["line 1", "many"]),
        ("a\tx\t1\nb\ty\t\nc\tz\t1\n", &["line 2", "missing"]),
        ("a\tx\t1\nb\ty\t1\nc\t2\n", &["line 3", "2 cells"]),
        ("a\tx\nb\ty\t1\nc\tz\t2\n", &["line 1", "2 cells"]),
        ("a,x,1\nb,y,1\nc,z,w,2\n", &["line 3", "4 cells"]),
        ("a,x,1\nb,y,1\nTotal,,2\n", &["line 3", "empty"]),
        ("a,x,1\nb,y,1\n\"c,z,2\n", &["line 3", "quote"]),
        ("a;x;1,5\nb;y;2.25\n", &["line 2", "decimal mark"]),
        ("", &["no entries"]),
        ("verb\tobject\tcount\n", &["no entries"]),
        ("a\tx\t0\nb\ty\t0\n", &["only zeros"]),
        ("one\ntwo\n", &["2 modes"]),
    ] {
        let result = read("bad.tsv", text).map(|tensor| listing(&tensor)).map_err(message);
        assert_mentions(&result.expect_err(text), &[&["bad.tsv"], parts].concat());
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let ids: String =
        (0..200).map(|row| format!("{}\t{}\t{}\n", row * 7 % 190, row * 11 % 150, row * 13 % 170)).collect();
    let value = |column: ValueColumn| options(|options| options.value = column);
    let cases: [(&str, &str, ReadOptions, usize, f64); 6] = [
        (
            "a\tx\t1.200\nb\ty\t2\n",
            "--decimal",
            options(|options| options.decimal = Some(Decimal::Comma)),
            2,
            1202.0,
        ),
        (
            "a\tx\t1,234\nb\ty\t2\n",
            "--decimal",
            options(|options| options.decimal = Some(Decimal::Point)),
            2,
            1236.0,
        ),
        (
            "a;x;1.500\nb;y;2\n",
            "--decimal",
            options(|options| options.decimal = Some(Decimal::Point)),
            2,
            3.5,
        ),
        ("a\tx\t1999\nb\ty\t2004\n", "--value", value(ValueColumn::None), 3, 2.0),
        (&ids, "--value none", value(ValueColumn::None), 3, 200.0),
        ("verb,noun,count,pmi\na,x,2,1\nb,y,3,1\n", "--value", value("Count".into()), 3, 5.0),
    ];
    for (text, option, options, order, total) in cases {
        let error = read("table", text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Ambiguous, "{text}");
        assert_mentions(&message(error), &[option]);
        let tensor = read_with("table", text, &options).unwrap();
        assert_eq!((tensor.order(), tensor.summary().total), (order, total), "{text}");
    }
}

#[test]
fn long_tables_are_judged_by_names_and_spread() {
    // One cell of each kind, for a row's number.
    let cell = |kind: &str, row: usize| match kind {
        "word" => format!("w{}x", row * 7 % 41),
        "count" => (1 + (row % 64).trailing_zeros().min(6) * 3).to_string(),
        "huge" => ((1 + u64::from((row % 64).trailing_zeros().min(6))) << 30).to_string(),
        "id" => (1 + row * 7919 % 9001).to_string(),
        "month" => (1 + row % 12).to_string(),
        "date" => (20_240_101 + row % 28).to_string(),
        _ => (1990 + row % 30).to_string(),
    };
    for (header, kinds, expected) in [
        ("", "word word count", Ok("values from column 3")),
        ("", "word word huge", Ok("values from column 3")),
        ("", "word count word year", Ok("values from column 2")),
        ("", "id id count", Ok("values from column 3")),
        ("user,item,user_clicks\n", "word word count", Ok("values from column 3")),
        ("user,item,sales_per_day\n", "word word count", Ok("values from column 3")),
        ("user,item,month\n", "word word month", Ok("each row counts 1")),
        ("age_rating,item,count\n", "month word count", Ok("values from column 3")),
        ("Unnamed: 0,verb,noun,n\n", "id word word count", Ok("columns verb, noun;")),
        ("0,1,2\n", "word word count", Ok("a header")),
        ("w1,w2\n", "word word", Ok("a header")),
        ("user,item,2020\n", "word word count", Err("--header")),
        ("user,item,time\n", "word word count", Err("--value")),
        ("", "word word date", Err("--value")),
        ("", "word word id", Err("--value")),
        ("", "id word word", Err("--value")),
        ("", "id id month date", Err("--value")),
        ("", "count id month", Err("--value")),
    ] {
        let line = |row| kinds.split(' ').map(|kind| cell(kind, row)).collect::<Vec<_>>().join(",") + "\n";
        let folder = Folder::new();
        let read = ReadOptions::default()
            .read(&[folder.write("table", header.to_owned() + &(1..500).map(line).collect::<String>())]);
        match (
            read.map(|tensor| tensor.notes()[0].message().spell(polyad::cli::spell)).map_err(message),
            expected,
        ) {
            (Ok(found), Ok(part)) | (Err(found), Err(part)) => assert_mentions(&found, &[part]),
            (found, _) => panic!("{header}{kinds}: {found:?}"),
        }
    }
}

#[test]
fn text_that_is_not_utf8_is_never_decoded_with_loss() {
    let encoding = |name: &str| options(|options| options.encoding = Some(name.into()));
    let latin: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    assert_mentions(&message(read("a.csv", &latin).unwrap_err()), &["line 3", "--encoding"]);
    assert_eq!(listing(&read_with("a.csv", &latin, &encoding("windows-1252")).unwrap()), EXPECTED);
    assert_mentions(
        &message(read("a.csv", utf16(CLEAN, u16::to_le_bytes)).unwrap_err()),
        &["--encoding utf-16le"],
    );
    assert_eq!(
        listing(&read_with("a.csv", utf16(CLEAN, u16::to_le_bytes), &encoding("utf-16le")).unwrap()),
        EXPECTED
    );
    assert_mentions(
        &message(read_with("a.csv", &latin, &encoding("shift_jis")).unwrap_err()),
        &["line 3", "Shift_JIS"],
    );
}

#[test]
fn columns_are_chosen_by_name_or_number() {
    let tensor =
        read_with("a.tsv", CLEAN, &options(|options| options.modes = vec!["OBJECT".into(), 0.into()]))
            .unwrap();
    assert_eq!(
        (listing(&tensor).as_str(), tensor.modes()[0].name()),
        ("bone eat 4; café drink 1; fish eat 2", "object")
    );
    let error = read_with("a.tsv", CLEAN, &options(|options| options.value = "weight".into())).unwrap_err();
    assert_mentions(&message(error), &["weight", "verb, subject, object, count"]);
}

#[test]
fn a_name_is_never_a_position_and_the_command_tries_the_name_first() {
    let folder = Folder::new();
    let path = folder.write("a.csv", "word,1,none,2020\na,x,2,5\nb,y,3,7\n");
    for (mode, value, expected) in [
        (TableColumn::Position(0), ValueColumn::from("none"), "a 5 2; b 7 3"),
        (TableColumn::from("1"), ValueColumn::None, "x 5 1; y 7 1"),
    ] {
        let options = options(|options| {
            (options.header, options.modes, options.value) = (Some(true), vec![mode, "2020".into()], value)
        });
        assert_eq!(listing(&options.read(&[&path]).unwrap()), expected);
    }
    assert!(
        options(|options| (options.header, options.value) = (Some(true), "3".into())).read(&[&path]).is_err()
    );

    for (columns, modes, total) in [
        ("--modes word,1 --value 2020", ["word", "1"], 12.0),
        ("--modes 2,4 --value 3", ["1", "2020"], 5.0),
        ("--modes none,word --value NONE", ["none", "word"], 2.0),
    ] {
        let found = folder.json(&format!("stats a.csv --header yes {columns}"));
        assert_eq!(
            (&found["modes"], &found["total"]),
            (&modes.as_slice().into(), &total.into()),
            "{columns}"
        );
    }
    assert_mentions(&folder.fail("stats a.csv --header yes --value 5", 2), &["\"5\"", "from 1 to 4"]);
}

#[test]
fn separators_are_named_or_spelled() {
    let folder = Folder::new();
    for (word, between) in
        [("TAB", "\t"), ("\\t", "\t"), ("space", "  "), ("comma", ","), ("semicolon", ";"), ("X", "X")]
    {
        folder.write("a", ["a", "b", "3\nc", "d", "4\n"].join(between));
        assert_eq!(folder.json(&format!("stats a --separator {word}"))["total"], 7.0, "{word}");
    }
    for word in ["ab", "é", "\""] {
        assert_mentions(&folder.fail(&format!("stats a --separator {word}"), 2), &["--separator", "ASCII"]);
    }
}

#[test]
fn errors_are_typed_and_in_the_terms_of_rust() {
    let error = read("a", "a\tx\t1999\nb\ty\t2004\n").unwrap_err();
    assert_mentions(&format!("{error:?}"), &["column 2 ", "`value: 2`", "`value: ValueColumn::None`"]);
    assert_mentions(&message(error), &["column 3 ", "--value 3"]);

    let quote = options(|options| options.separator = Some(Separator::Character('"')));
    let error = read_with("a", CLEAN, &quote).unwrap_err();
    assert!(matches!(error.cause(), Cause::OutOfRange { setting: Setting::Separator, .. }));

    let from = |base| read_with("a.tns", "0 1 2.5\n", &options(|options| options.index_base = Some(base)));
    assert!(matches!(from(2).unwrap_err().cause(), Cause::OutOfRange { setting: Setting::IndexBase, .. }));
    let error = from(1).unwrap_err();
    let [Hint::Conditional { hint, .. }] = error.hints() else { panic!("{error:?}") };
    assert_eq!(**hint, Hint::Pass(Term::Set(Setting::IndexBase, Value::Number(0.0))));
}

#[test]
fn a_tensor_says_how_each_file_was_read() {
    let folder = Folder::new();
    let files =
        [folder.write("a", CLEAN), folder.write("b", CLEAN), folder.write("c", CLEAN.replace('\t', ","))];
    let tensor = ReadOptions::default().read(&files).unwrap();
    let [Note::Read { files: alike, how }, Note::Read { .. }] = tensor.notes() else {
        panic!("{:?}", tensor.notes())
    };
    let expected = "tab-separated, a header; modes from columns verb, subject, object; values from column";
    assert_eq!((alike.len(), how.in_rust()), (2, format!("{expected} 3 (count)")));

    let read = &folder.json("stats a b c")["read"];
    assert_eq!(read[1], serde_json::json!({ "file": "b", "how": format!("{expected} 4 (count)") }));
    assert_eq!(read[2]["file"], "c");
    let notes = folder.command("convert a b c").output().unwrap().stderr;
    assert_mentions(
        &String::from_utf8(notes).unwrap(),
        &[&format!("read a and 1 more: {expected} 4"), "read c: comma"],
    );
}

#[test]
fn several_files_make_one_tensor_by_their_headers() {
    let folder = Folder::new();
    let files =
        [folder.write("a.tsv", CLEAN), folder.write("b.csv", "n,Object,verb,subject\n5,fish,eat,cat\n")];
    assert_eq!(listing(&ReadOptions::default().read(&files).unwrap()), EXPECTED.replace("fish 2", "fish 7"));
    for (other, part) in
        [("user,item,day,n\na,b,c,1\n", "--modes"), ("a,b,1\n", "2 modes"), ("1 1 1 1\n", "--labels")]
    {
        let error =
            ReadOptions::default().read(&[files[0].clone(), folder.write("other", other)]).unwrap_err();
        assert_mentions(&message(error), &["other", part]);
    }
}

#[test]
fn chunks_of_a_long_file_keep_quoted_lines_whole_and_count_lines() {
    let rows: String =
        (0..200_000).map(|row| format!("\"verb\n{}\",noun {},2\n", row % 100, row % 1001)).collect();
    let tensor = read("long.csv", &rows).unwrap();
    assert_eq!((tensor.shape(), tensor.summary().total), (vec![100, 1001], 400_000.0));
    assert_mentions(
        &message(read("long.csv", format!("{rows}a,b,bad\n{rows}a,b,worse\n")).unwrap_err()),
        &["line 400001", "bad"],
    );
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_text_makes_a_reader_panic(
        start in prop::sample::select(vec!["", "sptensor\n", "ktensor\n2\n2 2\n", "tensor\n2\n1 2\n", "%%MatrixMarket matrix coordinate real symmetric\n", "%%MatrixMarket matrix array real skew-symmetric\n", "a,b,n\n"]),
        pieces in prop::collection::vec(prop::sample::select(vec!["0", "1", "2", "3", "-1", "1.5", "1e9", "é", "a", "\"", "#", " ", " ", "\t", ",", ";", "\n", "\n", "\r"]), 0..40),
        name in prop::sample::select(vec!["a.tns", "a.csv"]),
    ) {
        if let Ok(tensor) = read(name, start.to_owned() + &pieces.concat()) {
            prop_assert!(entries(&tensor).iter().all(|(index, value)| *value != 0.0 && index.iter().zip(tensor.shape()).all(|(&row, len)| (row as usize) < len)));
        }
    }
}
