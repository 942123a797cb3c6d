//! Whatever happens to a run, what was on disk stays whole, and the run can go on.

use std::ops::ControlFlow;
use std::time::Duration;

use polyad::{Checkpoints, Device, DeviceKind, ErrorKind, Fit, Loss, Precision, Solver, Tensor};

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
            Fit::tucker(&[3, 5, 4]).restarts(2),
            Fit::ntf(5).solver(Solver::Gibbs).ensemble(3),
        ] {
            let fit = fit.device(device.clone()).tolerance(1e-4).iterations(60);
            // The sampler has no GPU kernels.
            if device.kind() != DeviceKind::Cpu && fit.check().is_err() {
                continue;
            }
            let checkpoints =
                Checkpoints { path: folder.path("checkpoint"), every: Duration::MAX, resume: true };
            let resumable = fit.clone().checkpoints(checkpoints.clone());
            let mut interruptions = 0;
            let fitted = loop {
                match resumable.run_with(&tensor, |progress| {
                    if progress.iteration % 7 == 1 {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                }) {
                    Ok(fitted) => break fitted,
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Interrupted, "{error}"),
                }
                interruptions += 1;
            };
            assert!(
                interruptions > 1 && bytes(&fitted.model) == bytes(&fit.run(&tensor).unwrap()),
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
            fitted.checkpoint.unwrap().discard().unwrap();
            assert!(checkpoints.existing().is_empty());
        }
    }
}

#[test]
fn chains_that_were_paused_side_by_side_go_on_one_at_a_time() {
    let (folder, tensor) = (Folder::new(), zipf(&[20, 60, 60], 3000));
    let fit = Fit::ntf(20).solver(Solver::Gibbs).ensemble(4).iterations(30);
    let checkpoints = Checkpoints { path: folder.path("checkpoint"), every: Duration::MAX, resume: true };
    let resumable = fit.clone().checkpoints(checkpoints);
    for (threads, run, iteration) in [(3, 0, 19), (1, 1, 25)] {
        let watch = |progress: polyad::Progress| {
            assert!(threads == 3 || progress.iteration > 19, "a chain began again");
            if (progress.run, progress.iteration) == (run, iteration) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        assert_eq!(
            on_threads(threads, || resumable.run_with(&tensor, watch)).unwrap_err().kind(),
            ErrorKind::Interrupted
        );
    }
    assert!(bytes(&on_threads(2, || resumable.run(&tensor)).unwrap()) == bytes(&fit.run(&tensor).unwrap()));
}

/// Each holds a finished run, and a second after 22 iterations. The losses are those of that release.
#[test]
fn checkpoints_of_format_version_1_go_on() {
    let fixture = |name: &str| format!("{}/tests/fixtures/checkpoint-{name}", env!("CARGO_MANIFEST_DIR"));
    let (folder, tensor) = (Folder::new(), Tensor::read(fixture("input-v1.polyad")).unwrap());
    for (name, fit, losses) in [
        ("kl", Fit::ntf(3).smoothing(0.1), [510.483_737, 490.738_147]),
        ("frobenius", Fit::ntf(3).loss(Loss::Frobenius).l2(0.1), [716.248_507, 715.396_007]),
    ] {
        let path =
            folder.write("checkpoint", std::fs::read(fixture(&format!("{name}-v1.safetensors"))).unwrap());
        let fit = fit.restarts(2).iterations(40).tolerance(0.0).device(Device::cpu());
        let mut seen = Vec::new();
        let watch = |progress: polyad::Progress| {
            seen.push((progress.run, progress.iteration));
            ControlFlow::Continue(())
        };
        let resumed = fit.checkpoints(Checkpoints { path, every: Duration::MAX, resume: true });
        let model = resumed.run_with(&tensor, watch).unwrap().model;
        assert_eq!(seen, (23..=40).map(|iteration| (1, iteration)).collect::<Vec<_>>(), "{name}");
        for (run, loss) in losses.into_iter().enumerate() {
            assert_close(model.training().restarts[run].loss, loss, 1e-5 * loss, name);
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
        for (name, delay) in [("-KILL", 0), ("-TERM", 2), ("-KILL", 7), ("-INT", 5), ("-KILL", 13)] {
            let child = start_and_await_a_checkpoint(&folder, "--resume --checkpoint-every 0");
            std::thread::sleep(Duration::from_millis(delay));
            signal(name, &child);
            let output = child.wait_with_output().unwrap();
            assert!(!output.status.success() && folder.bytes("m") == b"the model of last week");
            assert!(
                name == "-KILL" || String::from_utf8_lossy(&output.stderr).contains("--resume"),
                "{output:?}"
            );
        }
        folder.run(&format!("{LONG_RUN} -o m --resume"));
        assert!(folder.bytes("m") == folder.bytes("whole"));
        assert_eq!(folder.names(), ["m", "whole"]);
    }

    fn signal(name: &str, child: &Child) {
        Command::new("kill").args([name, &child.id().to_string()]).status().unwrap();
    }

    /// Waits until the fit has begun, which is when it listens for signals.
    #[cfg(target_os = "linux")]
    fn await_the_handler(child: &Child) {
        let has_thread = || {
            let threads = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
            threads
                .filter_map(|thread| std::fs::read(thread.path().join("comm")).ok())
                .any(|name| name == b"ctrl-c\n")
        };
        while !has_thread() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn two_signals_at_once_still_leave_a_checkpoint() {
        let folder = Folder::new();
        // At this rank, writing the checkpoint takes long enough for the second signal to come.
        let child = folder.command("fit SHIPPED --rank 600 --tolerance 0 --device cpu -o m").spawn().unwrap();
        await_the_handler(&child);
        signal("-TERM", &child);
        signal("-TERM", &child);
        let error = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert_mentions(&error, &["saved m.checkpoint", "--resume"]);
        assert_eq!(folder.names(), ["m.checkpoint"]);
    }

    #[test]
    fn no_run_destroys_a_checkpoint_that_is_not_its_own() {
        let folder = Folder::new();
        let child = start_and_await_a_checkpoint(&folder, "--checkpoint-every 0");
        signal("-TERM", &child);
        child.wait_with_output().unwrap();
        let checkpoint = folder.bytes("m.checkpoint");
        folder.write("other.tsv", "a\tx\t1\nb\ty\t2\n");

        folder.run("fit SHIPPED --rank 2 --iterations 5 --checkpoint-every 0 -o m");
        folder.run("fit other.tsv --rank 2 --device reference -o m");
        let error = folder.fail("fit other.tsv --rank 2 --device reference --resume -o m", 2);
        assert_mentions(&error, &["other data"]);
        assert_eq!(folder.names(), ["m", "m.checkpoint", "other.tsv"]);
        assert!(folder.bytes("m.checkpoint") == checkpoint);
    }

    #[test]
    fn two_runs_on_one_output_keep_out_of_each_others_way() {
        let folder = Folder::new();
        let first = start_and_await_a_checkpoint(&folder, "--checkpoint-every 0 --seed 1");
        for _ in 0..3 {
            folder.run("fit SHIPPED --rank 20 --iterations 10 --checkpoint-every 0 -o m");
        }
        let second =
            folder.command(&format!("{LONG_RUN} -o m --checkpoint-every 0 --seed 2")).spawn().unwrap();
        while !folder.path("m.checkpoint.2").exists() {
            std::thread::sleep(Duration::from_millis(1));
        }
        for (child, name) in [(first, "m.checkpoint. "), (second, "m.checkpoint.2. ")] {
            signal("-TERM", &child);
            assert_mentions(&String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr), &[name]);
        }
        // Each finds its own.
        folder.run(&format!("{LONG_RUN} -o m --resume --seed 2"));
        assert_eq!(folder.names(), ["m", "m.checkpoint"]);
    }

    #[test]
    fn a_prepared_file_that_changes_during_a_fit_ends_it_with_a_message() {
        use std::os::unix::fs::FileExt;

        let changes: [fn(std::fs::File); 3] = [
            |file| file.set_len(1000).unwrap(),
            |file| file.write_all_at(&vec![0; 400_000], 400_000).unwrap(),
            |file| file.write_all_at(&vec![0xff; 600_000], 300_000).unwrap(),
        ];
        for change in changes {
            let folder = Folder::new();
            folder.run("convert SHIPPED -o x.polyad");
            let copy = Tensor::read(folder.path("x.polyad")).unwrap();
            let fit = "fit x.polyad --tolerance 0 --iterations 100000 --device cpu --checkpoint-every 0 -o m";
            let child = folder.command(fit).spawn().unwrap();
            while !folder.path("m.checkpoint").exists() {
                std::thread::sleep(Duration::from_millis(1));
            }
            change(std::fs::File::options().write(true).open(folder.path("x.polyad")).unwrap());
            let output = child.wait_with_output().unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(1) && !error.contains("panicked"), "{output:?}");
            assert_mentions(&error, &["error: ", "while it was in use"]);
            assert!(!folder.path("m").exists());
            assert_eq!(entries(&copy), entries(&Tensor::read(SHIPPED).unwrap()));
        }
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
