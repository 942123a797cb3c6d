//! Options that mean the same in several commands.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use polyad::{
    Device, DeviceKind, Fit, GpuOptions, Mode, Model, ReadOptions, Reading, Solver, Tensor, TensorFormat,
};
use serde_json::{Value, json};

use super::Usage;
use super::console::Console;
use super::print;

#[derive(clap::Args)]
pub struct Input {
    /// Tables, .tns, .mtx, .npz, .npy, Parquet or .polyad files, plain or packed; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: ReadOptions,
}

impl Input {
    /// Reads the files, and says how, so that a wrong guess shows.
    pub fn read(&self, console: &Console) -> Result<(Tensor, Vec<Reading>)> {
        let (tensor, readings) = self.read_silently(console)?;
        note_readings(&readings, console);
        Ok((tensor, readings))
    }

    pub fn read_silently(&self, console: &Console) -> Result<(Tensor, Vec<Reading>)> {
        let _busy = console.busy("reading");
        Ok(self.options.read(&self.paths)?)
    }

    /// Opens the device meanwhile, which takes a GPU half a second.
    pub fn read_and_open(&self, device: &DeviceArgs, console: &Console) -> Result<(Tensor, Device)> {
        std::thread::scope(|scope| {
            let opening = scope.spawn(|| device.open(console));
            let read = self.read(console);
            let device = opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((read?.0, device))
        })
    }
}

pub fn read_one(path: &Path, options: &ReadOptions, console: &Console) -> Result<Tensor> {
    Ok(Input { paths: vec![path.into()], options: options.clone() }.read(console)?.0)
}

pub fn note_readings(readings: &[Reading], console: &Console) {
    for same in readings.chunk_by(|a, b| a.how == b.how) {
        let others = if same.len() > 1 { format!(" and {} more", same.len() - 1) } else { String::new() };
        console.note(&format!("read {}{others}: {}", same[0].file, same[0].how));
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Where to run")]
pub struct DeviceArgs {
    /// auto, gpu, cpu, reference, or a name or number from `polyad devices`
    #[arg(long, default_value = "auto")]
    device: String,
    #[command(flatten)]
    pub gpu: GpuArgs,
}

#[derive(Clone, clap::Args)]
pub struct GpuArgs {
    /// The most to keep on the GPU, such as 2GiB. Entries that do not fit are streamed
    #[arg(long, value_name = "BYTES")]
    gpu_memory: Option<ByteSize>,
    /// Use only WebGPU's default limits and no subgroups, if a driver fails `polyad verify` with more
    #[arg(long)]
    gpu_baseline: bool,
}

impl GpuArgs {
    fn options(&self) -> GpuOptions {
        GpuOptions {
            memory: self.gpu_memory.map(|size| size.0),
            baseline: self.gpu_baseline,
            ..GpuOptions::default()
        }
    }

    pub fn open(&self, name: &str, console: &Console) -> Result<Device> {
        let device = Device::named(name, self.options())?;
        if device.kind() == DeviceKind::SoftwareGpu {
            console.note(&format!(
                "note: {} is a software adapter, far slower than --device cpu",
                device.info().name
            ));
        }
        Ok(device)
    }
}

impl DeviceArgs {
    /// Without a word to the user. With a `local_rank`, for that one of a machine's processes.
    pub fn named(&self, local_rank: Option<usize>) -> polyad::Result<Device> {
        match local_rank {
            Some(rank) => Device::named_for_process(&self.device, self.gpu.options(), rank),
            None => Device::named(&self.device, self.gpu.options()),
        }
    }

    /// For the Gibbs sampler, `auto` means the CPU.
    pub fn for_fit(&self, fit: &Fit) -> Self {
        let is_cpu = fit.options().solver == Solver::Gibbs && self.device.eq_ignore_ascii_case("auto");
        Self { device: if is_cpu { "cpu" } else { &self.device }.into(), ..self.clone() }
    }

    pub fn open(&self, console: &Console) -> Result<Device> {
        self.gpu.open(&self.device, console)
    }
}

/// Fails before the work if the output cannot be written, or would replace an input.
pub fn check_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let target = output.canonicalize().ok().filter(|target| target.is_file());
    if target.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == target) {
        return Err(Usage(format!("{} is an input, so it cannot be the output too", output.display())).into());
    }
    Ok(polyad::check_writable(output)?)
}

pub fn check_table_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if TensorFormat::of_path(output)
        .is_some_and(|format| !matches!(format, TensorFormat::Tsv | TensorFormat::Csv))
    {
        return Err(
            Usage(format!("this is a table, so {} must end in .tsv or .csv", output.display())).into()
        );
    }
    check_output(output, inputs)
}

pub fn check_model_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_standard_output(output) {
        return Err(Usage("a model is a binary file, so -o needs a file's name".into()).into());
    }
    check_output(output, inputs)
}

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// Where a command writes a tensor.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct TensorOutput {
    /// The file to write, packed if its name ends in .gz or .zst; - is standard output
    #[arg(long, short, value_name = "OUTPUT", default_value = "-")]
    pub output: PathBuf,
    /// The format [default: by the output's name; tsv for standard output and .txt]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub to: Option<TensorFormat>,
}

impl TensorOutput {
    /// The format, once the output is known to be writable.
    pub fn check(&self, inputs: &[PathBuf], console: &Console) -> Result<TensorFormat> {
        if console.json && is_standard_output(&self.output) {
            return Err(Usage("--json takes standard output, so name a file with -o".into()).into());
        }
        let format = self.to.or_else(|| TensorFormat::of_path(&self.output));
        let format = format.ok_or_else(|| {
            Usage(format!("the name {} does not tell a format, so pass --to", self.output.display()))
        })?;
        check_output(&self.output, inputs).map(|()| format)
    }

    /// Writes the tensor and reports it. `more` adds to the JSON object.
    pub fn write(&self, tensor: &Tensor, format: TensorFormat, more: Value, console: &Console) -> Result<()> {
        let busy = console.busy("writing");
        let files = tensor.write(&self.output, format)?;
        drop(busy);
        if is_standard_output(&self.output) {
            return Ok(());
        }
        let size = Size::of(tensor);
        console.result(
            || merged([size.json(), json!({ "files": names(&files) }), more]),
            || print::facts([("tensor", size.text()), ("wrote", names(&files).join(", "))]),
        )
    }
}

pub fn names(files: &[impl AsRef<Path>]) -> Vec<String> {
    files.iter().map(|file| file.as_ref().display().to_string()).collect()
}

/// How large a tensor is.
pub struct Size<'a> {
    modes: &'a [Mode],
    nonzeros: usize,
    total: f64,
}

impl<'a> Size<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        Self { modes: tensor.modes(), nonzeros: tensor.nonzeros(), total: tensor.summary().total }
    }

    /// Of the tensor that a model was fitted to, after its cuts and weighting.
    pub fn of_model(model: &'a Model) -> Self {
        Self {
            modes: model.modes(),
            nonzeros: model.training().nonzeros as usize,
            total: model.training().total,
        }
    }

    pub fn text(&self) -> String {
        let entries = print::counted(self.nonzeros, "entry", "entries");
        format!("{}; {entries}, total {}", print::shape(self.modes), print::number(self.total))
    }

    pub fn json(&self) -> Value {
        let (modes, shape): (Vec<_>, Vec<_>) =
            self.modes.iter().map(|mode| (mode.name(), mode.len())).unzip();
        json!({ "shape": shape, "modes": modes, "nonzeros": self.nonzeros, "total": self.total })
    }
}

/// The fields of several objects in one.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    objects
        .into_iter()
        .filter_map(|object| if let Value::Object(fields) = object { Some(fields) } else { None })
        .flatten()
        .collect()
}
