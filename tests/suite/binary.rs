//! The commands, through the real binary.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const SMALL: &str = "verb\tnoun\tcount\neat\tfish\t5\neat\tbread\t3\nread\tbook\t4\nread\tpaper\t2\n";

#[test]
fn fit_prints_a_summary_and_frames() {
    let output = Folder::new().run("fit SHIPPED --rank 20");
    assert_mentions(
        &output,
        &["absent entries are zeros", "converged after", "component 1,", "  verb  ", "Congress"],
    );
}

#[test]
fn fit_show_and_stats_print_json() {
    let folder = Folder::new();
    folder.write("a.tsv", SMALL);
    let (fit, stats) =
        (folder.json("fit a.tsv --rank 2 --iterations 9 --device cpu -o m"), folder.json("stats a.tsv"));
    for (key, value) in [
        ("shape", json!([2, 4])),
        ("modes", json!(["verb", "noun"])),
        ("nonzeros", json!(4)),
        ("total", json!(14.0)),
    ] {
        assert_eq!((&fit[key], &stats[key]), (&value, &value));
    }
    assert_eq!(
        json!([fit["rank"], fit["iterations"], fit["stop"], fit["device"], fit["loss"]]),
        json!([2, 9, "iteration-limit", "cpu", fit["history"][8]])
    );
    assert!(["read", "prepare", "solve", "write"].iter().all(|step| fit["seconds"][step].is_f64()));
    assert_eq!(folder.json("show m --top 1")["components"][0]["modes"][1]["top"][0]["label"], "fish");
    assert_mentions(&folder.run("show m"), &["reached the limit of 9 iterations", "fish .6"]);
    assert_eq!(folder.names(), ["a.tsv", "m"]);
}

#[test]
fn the_same_seed_writes_the_same_bytes_and_another_does_not() {
    let folder = Folder::new();
    for (name, options) in [("a", "--threads 1"), ("b", "--threads 3"), ("c", "--seed 1")] {
        folder.run(&format!("fit SHIPPED --rank 9 --iterations 12 --device cpu -o {name} {options}"));
    }
    assert!(folder.bytes("a") == folder.bytes("b") && folder.bytes("a") != folder.bytes("c"));
    assert_close(folder.json("compare a b")["score"].as_f64().unwrap(), 1.0, 1e-5, "equal models");
    assert!(folder.json("compare a c")["score"].as_f64().unwrap() < 0.9);
}

#[test]
fn wrong_usage_exits_with_2_before_any_file_is_read() {
    for (arguments, part) in [
        ("fit", "INPUT"),
        ("fit missing --rank 0", "1 to 1024"),
        ("fit missing --loss kl --solver hals", "pass --loss frobenius"),
        ("fit missing --model parafac --loss kl", "pass --model ntf"),
        ("fit missing --loss frobenius --smoothing 1", "does not apply to the Frobenius loss"),
        ("fit missing --tolerance -1", "0 or more"),
        ("fit missing --resume", "--output"),
        ("convert missing -o a.xlsx", "--to"),
    ] {
        assert_mentions(&Folder::new().fail(arguments, 2), &[part]);
    }
}

#[test]
fn devices_are_listed_and_a_missing_one_is_an_error() {
    let folder = Folder::new();
    let listed = folder.json("devices");
    assert!(listed["devices"][0]["name"] == listed["auto"] && listed["devices"][0]["kind"] != "software-gpu");
    for (number, device) in listed["devices"].as_array().unwrap().iter().enumerate() {
        assert_eq!(
            folder.json(&format!("fit SHIPPED --rank 2 --iterations 1 --device {number}"))["device"],
            device["name"]
        );
    }
    assert_mentions(&folder.fail("fit SHIPPED --device voodoo", 1), &["voodoo", "polyad devices"]);
}

#[test]
fn verify_needs_no_input_and_then_takes_no_option_of_a_model() {
    let folder = Folder::new();
    let verdict = folder.json("verify --device cpu");
    assert!(verdict["passed"] == true && verdict["checks"].as_array().unwrap().len() > 200);
    assert_mentions(&folder.fail("verify --loss frobenius", 2), &["<INPUT>"]);
}

#[test]
fn verify_exits_by_its_verdict() {
    let folder = Folder::new();
    assert_mentions(
        &folder.run("verify SHIPPED --rank 5 --device cpu"),
        &["KL pass, verb", "1.0e-5", "gain after 20 iterations", "agrees"],
    );
    // Far above the data's rank, rounding decides which of many exact models a run drifts to.
    folder.write("a.tsv", "a\tx\t3\nb\ty\t2\na\ty\t1\nc\tz\t5\n");
    assert_mentions(
        &folder.fail("verify a.tsv --loss frobenius --rank 500 --device cpu --iterations 200", 1),
        &["past the limit"],
    );
}

#[test]
fn bench_times_and_checks() {
    let result =
        &Folder::new().json("bench SHIPPED --rank 8 --method kl --precision f32 --device cpu")["results"][0];
    assert_eq!(
        (&result["kernels"][0]["name"], &result["verdict"]["checks"][2]["passed"]),
        (&json!("sparse pass"), &json!(true))
    );
    assert!(
        ["iteration", "entries_per_second", "bandwidth_share"]
            .iter()
            .all(|key| result[key].as_f64() > Some(0.0))
    );
}

#[test]
fn transform_finds_the_new_mode_and_says_what_it_left_out() {
    let folder = Folder::new();
    folder.write("a.tsv", SMALL);
    folder.write("b.tsv", "verb\tnoun\tcount\ncook\tfish\t4\ncook\tkettle\t1\n");
    folder.run("fit a.tsv --rank 2 -o m");
    let folded = folder.json("transform m b.tsv");
    assert_eq!(json!([folded["mode"], folded["labels"], folded["skipped"]]), json!(["verb", ["cook"], 1]));
    assert_close(folded["rows"][0][0].as_f64().unwrap(), 4.0 / 8.0, 1e-4, "its share of the component");
    assert_mentions(&folder.run("transform m b.tsv"), &["verb\t1\t2\ncook\t0."]);
}

#[test]
fn standard_input_is_read_compressed_or_not() {
    let folder = Folder::new();
    for (bytes, total) in [
        (SMALL.into(), 14.0),
        (std::fs::read(SHIPPED).unwrap(), polyad::Tensor::read(SHIPPED).unwrap().summary().total),
    ] {
        let mut child = folder.command("stats - --json").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&bytes).unwrap();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&succeeded(child.wait_with_output().unwrap())).unwrap()
                ["total"],
            total
        );
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = Folder::new().command("convert SHIPPED --quiet").current_dir("/").spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn labels_stay_text_on_a_terminal_and_in_tables() {
    let folder = Folder::new();
    folder.write("a.tsv", "=SUM(A1)\t\u{1b}[2Jx\t2\n-LRB-\ty\t1\n");
    folder.run("fit a.tsv --rank 1 -o m");
    assert!(!folder.run("show m").contains('\u{1b}') && !folder.run("stats a.tsv").contains('\u{1b}'));
    for arguments in ["export m --to tsv --mode 1 -o -", "convert a.tsv"] {
        assert_mentions(&folder.run(arguments), &["\n'=SUM(A1)\t", "\n-LRB-\t"]);
    }
}

#[test]
fn every_command_has_help_with_examples() {
    let folder = Folder::new();
    let commands_of = |command: &str| -> Vec<String> {
        let help = folder.run(&format!("{command}--help"));
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        names.map(|name| format!("{command}{name}")).collect()
    };
    let commands = [commands_of(""), commands_of("eval ")].concat();
    assert!(commands.len() >= 29);
    for command in commands {
        assert_mentions(
            &folder.run(&format!("{command} --help")),
            &[&format!("Examples:\n  polyad {command}"), "--json"],
        );
    }
}

#[test]
fn completions_and_man_pages_know_the_options() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(&folder.run(&format!("completions {shell}")), &["smoothing", "gibbs"]);
    }
    folder.run("man -o man1");
    let page = std::fs::read_to_string(folder.path("man1/polyad-eval-pseudo.1")).unwrap();
    assert_mentions(&page, &[".TH", "folds", "Examples"]);
}

#[test]
fn a_table_of_results_has_the_separator_of_its_name() {
    let folder = Folder::new();
    folder.write("pairs.tsv", "verb\tnoun\tcount\neat\t1,5\t9\neat\tpie\t7\nbake\tpie\t8\nbake\tbun\t6\n");
    folder.write("asked.tsv", "verb\tnoun\neat\t1,5\neat\tstone\n");
    folder.write("classes.tsv", "word\tclass\n1,5\ta\npie\ta\nbun\ta\n");
    folder.run("fit pairs.tsv --rank 2 -o model");
    for command in [
        "score model asked.tsv",
        "similar model --mode noun --all",
        "cluster model --mode noun -k 2",
        "transform model pairs.tsv --mode noun",
        "export model --to tsv --mode noun",
        "mwe pairs.tsv --noun-clusters classes.tsv --min-count 1",
    ] {
        let [tabs, commas] = ["out.tsv", "out.CSV"].map(|name| {
            folder.run(&format!("{command} -o {name}"));
            String::from_utf8(folder.bytes(name)).unwrap()
        });
        assert!(tabs.contains("1,5\t"), "{command}: {tabs}");
        assert_eq!(commas, tabs.replace("1,5", "\"1,5\"").replace('\t', ","), "{command}");
    }
}
