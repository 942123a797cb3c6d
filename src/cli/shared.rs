//! Options that mean the same in several commands.

use std::path::{Path, PathBuf};

use anyhow::Result;
use polyad::{Device, Fit, Mode, Model, ReadOptions, Reading, Tensor, TensorFormat};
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

    /// Reads the files as [`Input::read_beside`] does, and says how.
    pub fn read_and_open(
        &self,
        open: impl FnOnce() -> Result<Device> + Send,
        fit: Option<&Fit>,
        console: &Console,
    ) -> Result<(Tensor, Device)> {
        let ((tensor, readings), device) =
            self.read_beside(open, fit, console, |options| options.read(&self.paths))?;
        note_readings(&readings, console);
        Ok((tensor, device))
    }

    /// Has `read` read the files, while another thread opens the device and compiles a fit's kernels.
    pub fn read_beside<T>(
        &self,
        open: impl FnOnce() -> Result<Device> + Send,
        fit: Option<&Fit>,
        console: &Console,
        read: impl FnOnce(&ReadOptions) -> polyad::Result<T>,
    ) -> Result<(T, Device)> {
        let warm_up = |reports| -> Result<Device> {
            let device = open()?;
            if let Some(fit) = fit {
                fit.clone().device(device.clone()).warm_up(reports);
            }
            Ok(device)
        };
        let _busy = console.busy("reading");
        let (found, device) = self.options.with_progress(read, warm_up);
        let device = device?;
        Ok((found?, device))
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
