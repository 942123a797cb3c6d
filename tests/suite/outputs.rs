//! What a command writes replaces what it should, and nothing else. What it reads is whole.

use polyad::{Model, Tensor};

use crate::support::*;

const PAIRS: &str = "verb\tobject\tcount\neat\tbread\t3\ndrink\tmilk\t2\neat\tmilk\t1\n";

fn names_in(folder: &Folder, name: &str) -> String {
    let files = folder.path(name).read_dir().unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn an_export_leaves_nothing_of_another_model_in_its_folder() {
    let folder = Folder::new();
    folder.write("pairs.tsv", PAIRS);
    folder.run("fit SHIPPED --model tucker --rank 2 --iterations 2 -o old");
    folder.run("fit pairs.tsv --rank 2 -o new");
    folder.run("export old --to npy -o out");
    folder.write("out/notes.txt", "mine");
    folder.run("export new --to npy -o out");
    assert_eq!(
        names_in(&folder, "out"),
        "factor.0.npy factor.1.npy labels.0.txt labels.1.txt notes.txt weights.npy"
    );
    // One model may be there in both formats.
    folder.run("export new --to tsv -o out");
    assert_mentions(&names_in(&folder, "out"), &["weights.npy", "weights.tsv"]);
    folder.run("export old --to tsv -o out");
    assert_eq!(names_in(&folder, "out"), "core.tsv factor.0.tsv factor.1.tsv factor.2.tsv notes.txt");
}

#[test]
fn indices_are_never_left_beside_the_labels_of_another_tensor() {
    let folder = Folder::new();
    folder.write("pairs.tsv", PAIRS);
    folder.write("plain.tns", "1 1 2.0\n2 2 3.0\n");
    folder.run("convert SHIPPED -o x.tns");
    folder.run("convert pairs.tsv -o x.tns");
    assert_eq!(folder.names()[2..], ["x.tns", "x.tns.labels.0.txt", "x.tns.labels.1.txt"]);
    folder.run("convert plain.tns -o x.tns");
    assert_eq!(folder.names()[2..], ["x.tns"]);
}

#[test]
fn an_input_with_the_name_of_a_derived_output_survives() {
    let folder = Folder::new();
    for name in ["z.checkpoint", "x.tns.labels.1.txt"] {
        folder.write(name, PAIRS);
    }
    folder.run("fit z.checkpoint --rank 2 --checkpoint-every 0 -o z");
    folder.fail("fit z.checkpoint --rank 2 --resume -o z", 1);
    assert_mentions(&folder.fail("convert x.tns.labels.1.txt -o x.tns", 2), &["is an input"]);
    std::fs::rename(folder.path("z"), folder.path("core.npy")).unwrap();
    assert_mentions(&folder.fail("export core.npy --to npy -o .", 2), &["is an input"]);
    assert_eq!(folder.names(), ["core.npy", "x.tns.labels.1.txt", "z.checkpoint"]);
    assert!(folder.bytes("z.checkpoint") == PAIRS.as_bytes());
}

#[test]
fn an_abandoned_draft_goes_and_one_in_use_stays() {
    let folder = Folder::new();
    folder.write("pairs.tsv", PAIRS);
    let [abandoned, in_use] = ["a", "b"].map(|name| {
        folder.write(&format!(".polyad-{:08x}-{name}.partial", crc32fast::hash(b"x.csv")), "half")
    });
    let writer = std::fs::File::options().write(true).open(&in_use).unwrap();
    writer.lock().unwrap();
    folder.run("convert pairs.tsv -o x.csv");
    assert!(!abandoned.exists() && in_use.exists());
}

fn renamed(mut bytes: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    let at = memchr::memmem::find(&bytes, format!("\"{old}\":").as_bytes()).unwrap() + 1;
    bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
    bytes
}

#[test]
fn a_damaged_name_of_an_array_is_found_out() {
    let folder = Folder::new();
    folder.write("pairs.tsv", PAIRS);
    folder.run("fit pairs.tsv --rank 2 --l2 0.1 -o model");
    folder.run("convert pairs.tsv -o x.polyad");
    let old =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ntf-v1.safetensors")).unwrap();
    for bytes in [
        renamed(folder.bytes("model"), "labels.1", "labels.3"),
        renamed(folder.bytes("model"), "scales", "scaler"),
        renamed(old, "labels.0", "labels,0"),
    ] {
        assert_mentions(&message(Model::load(folder.write("bad", bytes)).unwrap_err()), &["damaged"]);
    }
    let bad = folder.write("bad", renamed(folder.bytes("x.polyad"), "labels.1", "labels.3"));
    assert_mentions(&message(Tensor::read(bad).unwrap_err()), &["damaged"]);
}

#[cfg(unix)]
mod in_a_shell {
    use std::process::{Command, Output};

    use super::*;

    /// `$0` is the binary.
    fn shell(folder: &Folder, script: &str) -> Output {
        Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_polyad")])
            .current_dir(folder.path(""))
            .output()
            .unwrap()
    }

    #[test]
    fn a_file_that_the_shell_opened_is_written_as_a_stream() {
        let folder = Folder::new();
        folder.write("pairs.tsv", PAIRS);
        let table = folder.run("convert pairs.tsv");
        for redirection in ["/dev/stdout >> log", "/dev/fd/1 >> log", "/dev/fd/3 3>> log"] {
            folder.write("log", "earlier\n");
            succeeded(shell(&folder, &format!("\"$0\" convert pairs.tsv -o {redirection}")));
            assert_eq!(String::from_utf8(folder.bytes("log")).unwrap(), format!("earlier\n{table}"));
        }
        for command in ["fit pairs.tsv --rank 2 --json", &format!("tune {SHIPPED} --keep 50 --rank 2")] {
            succeeded(shell(&folder, &format!("\"$0\" {command} -o /dev/stdout | cat > piped")));
            folder.run(&format!("{command} -o model"));
            assert!(folder.bytes("piped") == folder.bytes("model"));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_huge_index_is_refused_within_any_limit_on_memory() {
        let folder = Folder::new();
        for (index, command) in [(1_000_000_000, "stats"), (1_000_000_000, "fit"), (120_000_000, "fit -r 2")]
        {
            folder.write("x.tns", format!("1 1 2.0\n{index} 2 3.0\n"));
            let output = shell(&folder, &format!("ulimit -v 2000000; \"$0\" {command} x.tns --threads 2"));
            assert_eq!(output.status.code(), Some(1), "{output:?}");
            assert_mentions(&String::from_utf8_lossy(&output.stderr), &["of memory", "--labels"]);
        }
    }
}
