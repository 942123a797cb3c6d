//! Whatever happens to a run, what was on disk stays whole, and the run can go on.

use std::ops::ControlFlow;
use std::time::Duration;

use polyad::{Checkpoints, ErrorKind, Fit, Loss, Precision};

use crate::support::*;

#[test]
fn a_run_interrupted_again_and_again_ends_with_the_same_bytes() {
    let (folder, tensor) = (Folder::new(), zipf(&[20, 60, 60], 3000));
    let frobenius = Fit::ntf(5).loss(Loss::Frobenius);
    for device in fast_devices() {
        for fit in [
            Fit::ntf(5).smoothing(0.1).restarts(2),
            frobenius.clone().l1(0.1).precision(Precision::Mixed),
            frobenius.clone(),
            Fit::parafac(5),
        ] {
            let fit = fit.device(device.clone()).tolerance(1e-4).iterations(60);
            let checkpoints =
                Checkpoints { path: folder.path("checkpoint"), every: Duration::MAX, resume: true };
            let resumable = fit.clone().checkpoints(checkpoints.clone());
            let mut interruptions = 0;
            let model = loop {
                match resumable.run_with(&tensor, |progress| {
                    if progress.iteration % 7 == 1 {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                }) {
                    Ok(fitted) => break fitted.model,
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Interrupted, "{error}"),
                }
                interruptions += 1;
            };
            assert!(
                interruptions > 1 && bytes(&model) == bytes(&fit.run(&tensor).unwrap()),
                "{device}: {fit:?}"
            );

            assert_mentions(
                &message(resumable.clone().seed(9).run(&tensor).unwrap_err()),
                &["other options", "seed was 0 and is now 9"],
            );
            assert_mentions(
                &message(resumable.run(&zipf(&[20, 60, 60], 3001)).unwrap_err()),
                &["other data"],
            );
            checkpoints.discard().unwrap();
        }
    }
}

#[test]
fn bad_input_leaves_an_existing_output_as_it_was() {
    let folder = Folder::new();
    folder.write("bad.tsv", "a\tx\t1\nb\ty\t-2\nc\tz\tnan\n");
    folder.write("out.tsv", "precious");
    for command in ["fit", "convert", "count"] {
        assert_mentions(&folder.fail(&format!("{command} bad.tsv -o out.tsv"), 1), &["error: bad.tsv, line"]);
    }
    assert_mentions(&folder.fail("fit out.tsv -o ./out.tsv", 2), &["is an input"]);
    assert_eq!((folder.bytes("out.tsv"), folder.names().len()), (b"precious".into(), 2));
}

#[test]
fn an_unwritable_output_fails_before_the_input_is_opened() {
    for output in ["no/such/folder/m", "."] {
        assert_mentions(&Folder::new().fail(&format!("fit missing.tsv -o {output}"), 1), &["cannot write"]);
    }
}

#[cfg(unix)]
mod signals {
    use std::process::{Child, Command};

    use super::*;

    const LONG_RUN: &str = "fit SHIPPED --rank 20 --tolerance 0 --iterations 1500 --device cpu --quiet";

    fn start_and_await_a_checkpoint(folder: &Folder, options: &str) -> Child {
        let modified =
            || folder.path("m.checkpoint").metadata().and_then(|metadata| metadata.modified()).ok();
        let (before, mut child) =
            (modified(), folder.command(&format!("{LONG_RUN} -o m {options}")).spawn().unwrap());
        while modified() == before {
            assert!(child.try_wait().unwrap().is_none(), "the run ended before its first checkpoint");
            std::thread::sleep(Duration::from_millis(1));
        }
        child
    }

    #[test]
    fn a_killed_run_resumes_to_the_same_bytes() {
        let folder = Folder::new();
        folder.run(&format!("{LONG_RUN} -o whole"));
        folder.write("m", "the model of last week");
        // With a checkpoint after every iteration, most kills land in the middle of writing one.
        for (signal, delay) in [("-KILL", 0), ("-TERM", 2), ("-KILL", 7), ("-INT", 5), ("-KILL", 13)] {
            let child = start_and_await_a_checkpoint(&folder, "--resume --checkpoint-every 0");
            std::thread::sleep(Duration::from_millis(delay));
            Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap();
            let output = child.wait_with_output().unwrap();
            assert!(!output.status.success() && folder.bytes("m") == b"the model of last week");
            assert!(
                signal == "-KILL" || String::from_utf8_lossy(&output.stderr).contains("--resume"),
                "{output:?}"
            );
        }
        folder.run(&format!("{LONG_RUN} -o m --resume"));
        assert!(folder.bytes("m") == folder.bytes("whole"));
        assert_eq!(folder.names(), ["m", "whole"]);
    }

    /// A limit on the size of files fails a write just as a full disk does.
    #[test]
    fn a_full_disk_damages_neither_model_nor_checkpoint() {
        let folder = Folder::new();
        let mut child = start_and_await_a_checkpoint(&folder, "--checkpoint-every 0");
        child.kill().and_then(|()| child.wait()).unwrap();
        folder.write("m", "the model of last week");
        let checkpoint = folder.bytes("m.checkpoint");
        for options in ["--checkpoint-every 0", "--checkpoint-every 1000"] {
            let polyad = folder.command(&format!("{LONG_RUN} -o m --resume {options}"));
            let mut limited = Command::new("sh");
            limited
                .args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh"])
                .arg(polyad.get_program())
                .args(polyad.get_args());
            let output = limited.current_dir(folder.path("")).output().unwrap();
            assert_eq!(output.status.code(), Some(1));
            assert_mentions(&String::from_utf8_lossy(&output.stderr), &["cannot write"]);
            assert!(
                folder.bytes("m") == b"the model of last week" && folder.bytes("m.checkpoint") == checkpoint
            );
        }
    }
}
