//! Options that mean the same in several commands.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use polyad::{
    Cuts, Device, DeviceKind, Fit, GpuOptions, Kind, Loss, Mode, Model, Precision, ReadOptions, Reading,
    Solver, Tensor, TensorFormat, Weighting,
};
use serde_json::{Value, json};

use super::Usage;
use super::print::{self, Console};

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
        for same in readings.chunk_by(|a, b| a.how == b.how) {
            let others = if same.len() > 1 { format!(" and {} more", same.len() - 1) } else { String::new() };
            console.note(&format!("read {}{others}: {}", same[0].file, same[0].how));
        }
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

#[derive(clap::Args)]
#[command(next_help_heading = "Where to run")]
pub struct DeviceArgs {
    /// auto, gpu, cpu, reference, or a name or number from `polyad devices`
    #[arg(long, default_value = "auto")]
    device: String,
    #[command(flatten)]
    pub gpu: GpuArgs,
}

#[derive(clap::Args)]
pub struct GpuArgs {
    /// The most to keep on the GPU, such as 2GiB. Entries that do not fit are streamed
    #[arg(long, value_name = "BYTES")]
    gpu_memory: Option<ByteSize>,
}

impl GpuArgs {
    pub fn open(&self, name: &str, console: &Console) -> Result<Device> {
        let device = Device::named(
            name,
            GpuOptions { memory: self.gpu_memory.map(|size| size.0), ..GpuOptions::default() },
        )?;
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
    pub fn open(&self, console: &Console) -> Result<Device> {
        self.gpu.open(&self.device, console)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelArgs {
    /// The number of components, from 1 to 1024. Tucker may have one per mode, as in 50,100,100
    /// [default: 50, or that of --init]
    #[arg(long, short, value_name = "N", value_delimiter = ',')]
    rank: Vec<usize>,
    /// The family of the model [default: ntf, or that of --init]
    #[arg(long, ignore_case = true)]
    model: Option<Kind>,
    /// What to minimize [default: kl for ntf, or that of --init]
    #[arg(long, ignore_case = true)]
    loss: Option<Loss>,
    /// How to minimize it
    #[arg(long, ignore_case = true, value_enum, default_value_t)]
    solver: Solver,
    /// Under KL, a pseudo-count added to every factor cell
    #[arg(long, default_value_t, value_name = "COUNT", allow_negative_numbers = true)]
    smoothing: f64,
    /// A penalty on the sum of the factors' cells, which makes them sparse
    #[arg(long, default_value_t, value_name = "WEIGHT", allow_negative_numbers = true)]
    l1: f64,
    /// A penalty on half the sum of their squares
    #[arg(long, default_value_t, value_name = "WEIGHT", allow_negative_numbers = true)]
    l2: f64,
    /// Chooses the random start, which is the same on every device
    #[arg(long, default_value_t, value_name = "N")]
    seed: u64,
    /// Start from this model, matching rows by their labels
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    /// Modes of --init to hold fixed, by name or by number from 1
    #[arg(long, value_name = "MODE", value_delimiter = ',', requires = "init")]
    fix: Vec<String>,
    /// What the gathers read
    #[arg(long, ignore_case = true, value_enum, default_value_t)]
    precision: Precision,
    #[command(flatten)]
    treatment: Treatment,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cuts, then weighting")]
pub struct Treatment {
    #[command(flatten)]
    pub cuts: Cuts,
    /// What each count f becomes [default: none]
    #[arg(long, ignore_case = true)]
    pub weight: Option<Weighting>,
}

impl Treatment {
    pub fn apply(&self, tensor: &Tensor) -> polyad::Result<Tensor> {
        tensor.cut(&self.cuts)?.weighted(self.weight.unwrap_or_default())
    }
}

impl ModelArgs {
    pub fn fit(&self) -> Result<Fit> {
        // A start may be anything, such as a model edited in NumPy. A fixed factor is kept for good.
        let load =
            |path: &PathBuf| if self.fix.is_empty() { Model::load_edited(path) } else { Model::load(path) };
        let init = self.init.as_ref().map(load).transpose()?;
        let kind = self.model.or(init.as_ref().map(Model::kind)).unwrap_or_default();
        let weight = self.treatment.weight.or(init.as_ref().map(|init| init.training().options.weight));
        let mut fit = Fit::new(kind, init.as_ref().map_or(50, Model::rank))
            .cuts(self.treatment.cuts.clone())
            .weight(weight.unwrap_or_default());
        if !self.rank.is_empty() {
            fit = fit.ranks(&self.rank);
        }
        let implied = match self.solver {
            Solver::Hals => Some(Loss::Frobenius),
            _ => init.as_ref().filter(|init| init.kind() == kind).map(|init| init.training().options.loss),
        };
        if let Some(loss) = self.loss.or(implied) {
            fit = fit.loss(loss);
        }
        if let Some(init) = init {
            let mut fixed =
                self.fix.iter().map(|mode| init.find_mode(mode)).collect::<polyad::Result<Vec<_>>>()?;
            fixed.sort_unstable();
            fixed.dedup();
            fit = fit.init(init).fixed(fixed);
        }
        Ok(fit
            .solver(self.solver)
            .smoothing(self.smoothing)
            .l1(self.l1)
            .l2(self.l2)
            .seed(self.seed)
            .precision(self.precision))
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

pub fn names(files: &[PathBuf]) -> Vec<String> {
    files.iter().map(|file| file.display().to_string()).collect()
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
