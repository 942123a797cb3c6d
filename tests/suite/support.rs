use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use polyad::{Device, Error, Fit, GpuOptions, Loss, Model, ReadOptions, Solver, Tensor, Workload};
use proptest::test_runner::{Config, RngSeed};

pub const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/datasets/english-svo.tsv.gz");

/// Shown even though the test passes.
pub fn skip(reason: &str) {
    std::io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// Any adapter, software or not. In CI there must be one.
pub fn gpu(options: GpuOptions) -> Option<Device> {
    let device = Device::named("gpu", options);
    assert!(device.is_ok() || std::env::var_os("CI").is_none(), "CI needs an adapter: {device:?}");
    device.inspect_err(|error| skip(&error.to_string())).ok()
}

pub fn fast_devices() -> Vec<Device> {
    [Device::cpu()].into_iter().chain(gpu(GpuOptions::default())).collect()
}

pub fn devices() -> Vec<Device> {
    [Device::reference()].into_iter().chain(fast_devices()).collect()
}

/// Every rule of a non-negative model, with and without momentum.
pub fn non_negative(rank: usize) -> Vec<Fit> {
    let (kl, frobenius) = (Fit::ntf(rank), Fit::ntf(rank).loss(Loss::Frobenius));
    vec![
        kl.clone().solver(Solver::Mu),
        kl,
        frobenius.clone().solver(Solver::Mu),
        frobenius.clone().solver(Solver::Hals),
        frobenius,
    ]
}

pub fn solvers(rank: usize) -> Vec<Fit> {
    [non_negative(rank), vec![Fit::parafac(rank)]].concat()
}

/// Each fit on each device, with a name for messages.
pub fn everywhere(fits: Vec<Fit>) -> Vec<(Fit, String)> {
    let on = |device: Device| {
        fits.iter().map(move |fit| (fit.clone().device(device.clone()), format!("{fit:?} on {device}")))
    };
    devices().into_iter().flat_map(on).collect()
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

pub fn zipf(shape: &[usize], draws: usize) -> Tensor {
    Workload { shape: shape.to_vec(), draws, zipf: true }.generate(1).unwrap()
}

pub fn entries(tensor: &Tensor) -> Vec<(Vec<u32>, f64)> {
    let index = |entry: usize| (0..tensor.order()).map(|mode| tensor.indices(mode)[entry]).collect();
    tensor.values().iter().enumerate().map(|(entry, &value)| (index(entry), value)).collect()
}

/// `eat dog bone 3; eat cat fish 2`, in the tensor's order.
pub fn listing(tensor: &Tensor) -> String {
    let entry = |(index, value): (Vec<u32>, f64)| {
        let labels: Vec<_> =
            tensor.modes().iter().zip(index).map(|(mode, row)| mode.label(row as usize)).collect();
        format!("{} {value}", labels.join(" "))
    };
    entries(tensor).into_iter().map(entry).collect::<Vec<_>>().join("; ")
}

pub fn is_finite(model: &Model) -> bool {
    (0..model.order()).flat_map(|mode| model.factor(mode)).chain(model.weights()).all(|cell| cell.is_finite())
        && model.training().loss.is_finite()
}

#[track_caller]
pub fn assert_close(found: impl Into<f64>, expected: f64, tolerance: f64, what: &str) {
    let found = found.into();
    assert!((found - expected).abs() <= tolerance, "{what}: {found} is not within {tolerance} of {expected}");
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    }
}

/// A path in the folder of public data that may lie beside the repository. A test may skip only if the
/// whole folder is absent: a link that leads nowhere, or a data set that is missing, is a failure.
#[track_caller]
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    if folder.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
        skip(&format!("{} is absent", folder.display()));
        return None;
    }
    let path = folder.join(path);
    if let Err(error) = path.metadata() {
        panic!("cannot read {}: {error}", path.display());
    }
    Some(path)
}

pub fn options(change: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    change(&mut options);
    options
}

/// An error with its help.
pub fn message(error: Error) -> String {
    let help = error.help().unwrap_or_default();
    format!("{}; {}", error.message().spell(polyad::cli::spell), help.spell(polyad::cli::spell))
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

/// A temporary folder to work in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .0
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The binary, with arguments split at spaces. `SHIPPED` stands for the shipped data set.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_polyad"));
        command.args(
            arguments.split(' ').map(|argument| if argument == "SHIPPED" { SHIPPED } else { argument }),
        );
        command.current_dir(self.0.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// Standard error, of a command that must end with this status.
    #[track_caller]
    pub fn fail(&self, arguments: &str, status: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {error}");
        error
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn read_with(name: &str, content: impl AsRef<[u8]>, options: &ReadOptions) -> polyad::Result<Tensor> {
    options.read(&[Folder::new().write(name, content)])
}

pub fn read(name: &str, content: impl AsRef<[u8]>) -> polyad::Result<Tensor> {
    read_with(name, content, &ReadOptions::default())
}

pub fn bytes(model: &Model) -> Vec<u8> {
    let folder = Folder::new();
    model.save(folder.path("model")).unwrap();
    folder.bytes("model")
}

/// The model, after another program has changed one of its arrays.
pub fn edited(model: &Model, array: &str, change: impl FnOnce(&mut [f32])) -> Model {
    let mut bytes = bytes(model);
    let (header, metadata) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    let (start, end) = metadata.info(array).unwrap().data_offsets;
    let stored = &mut bytes[8 + header..][start..end];
    let mut cells: Vec<f32> = bytemuck::pod_collect_to_vec(stored);
    change(&mut cells);
    stored.copy_from_slice(bytemuck::cast_slice(&cells));
    Model::load_edited(Folder::new().write("model", bytes)).unwrap()
}

/// Each word as `lemma/part of speech/head/relation`, and perhaps `/features`.
pub fn conllu(sentence: &str) -> String {
    let line = |(word, id): (&str, usize)| {
        let parts: Vec<&str> = word.split('/').chain(["_"]).collect();
        format!("{id}\tform\t{}\t{}\t_\t{}\t{}\t{}\t_\t_\n", parts[0], parts[1], parts[4], parts[2], parts[3])
    };
    sentence.split_whitespace().zip(1..).map(line).collect::<String>() + "\n"
}

pub fn dense(array: &ndarray::ArrayD<f64>) -> Tensor {
    use ndarray::Dimension;
    let index = |index: ndarray::IxDyn| index.slice().iter().map(|&row| row as u32).collect::<Vec<_>>();
    Tensor::from_entries(array.shape(), array.indexed_iter().map(|(at, &value)| (index(at), value))).unwrap()
}

/// Cell by cell.
pub fn frobenius_loss(model: &Model, array: &ndarray::ArrayD<f64>) -> f64 {
    use ndarray::Dimension;
    array.indexed_iter().map(|(index, x)| 0.5 * (x - model.value(index.slice()).unwrap()).powi(2)).sum()
}
