use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use polyad::bench::{self, Timings};
use polyad::{
    Choice, Device, DeviceKind, Fit, Loss, PassShape, Precision, Solver, Tensor, TensorFormat, Workload,
};
use serde::Serialize;
use serde_json::json;

use super::Usage;
use super::console::Console;
use super::device_args::{GpuArgs, with_notes};
use super::input::{Input, ReadArgs};
use super::output::check_output;
use super::print;
use super::terms::choice;

/// Time this machine's devices, and check the results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad bench
  polyad bench --workload zipf,uniform --rank 32,128 --device gpu
  polyad bench svo.tsv.gz --rank 300 --method kl,als
  polyad bench --workload zipf-8m --device gpu --lanes 8,16,32 --segment 64,256")]
pub struct Args {
    /// Your own tensor, in place of a workload
    #[arg(value_name = "INPUT", conflicts_with = "workload")]
    paths: Vec<PathBuf>,
    /// Seeded random tensors [default: one sized for each device]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Workload::NAMES))]
    workload: Vec<String>,
    /// Make the workloads this many times smaller, for a quick trial
    #[arg(long, default_value = "1", value_name = "N", conflicts_with = "paths")]
    shrink: NonZeroUsize,
    /// Write the workload to this file, such as zipf.tns, and time nothing
    #[arg(long, value_name = "OUTPUT", requires = "workload")]
    write: Option<PathBuf>,
    /// The ranks to time
    #[arg(long, short, value_delimiter = ',', default_value = "32,128", value_name = "N")]
    rank: Vec<usize>,
    /// The solvers to time [default: kl,hals; als for signed data]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// The precisions to time
    #[arg(long, value_delimiter = ',', default_value = "f32,mixed", ignore_case = true, value_parser = choice::<Precision>())]
    precision: Vec<Precision>,
    /// The devices to time [default: every hardware GPU, and the CPU]
    #[arg(long, value_delimiter = ',')]
    device: Vec<String>,
    /// On a GPU, the threads that share a row, as far as the row and the registers allow [default: by the rank]
    #[arg(long, value_delimiter = ',', value_name = "N")]
    lanes: Vec<NonZeroUsize>,
    /// On a GPU, the most entries that one team of threads sums [default: 256, or 64 for a small tensor]
    #[arg(long, value_delimiter = ',', value_name = "N")]
    segment: Vec<NonZeroUsize>,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    options: ReadArgs,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// Multiplicative updates under the KL loss
    Kl,
    /// Multiplicative updates under the Frobenius loss
    Mu,
    /// Hierarchical alternating least squares
    Hals,
    /// Alternating least squares
    Als,
}

impl Method {
    fn fit(self, rank: usize) -> Fit {
        match self {
            Self::Kl => Fit::ntf(rank).solver(Solver::Mu),
            Self::Mu => Fit::ntf(rank).loss(Loss::Frobenius).solver(Solver::Mu),
            Self::Hals => Fit::ntf(rank).loss(Loss::Frobenius).solver(Solver::Hals),
            Self::Als => Fit::parafac(rank).solver(Solver::Als),
        }
    }
}

/// How long each measurement is repeated.
const DURATION: Duration = Duration::from_millis(300);

#[derive(Serialize)]
struct Measured {
    device: String,
    /// In bytes per second.
    bandwidth: f64,
    workload: String,
    nonzeros: usize,
    rank: usize,
    method: Method,
    precision: Precision,
    /// The longest segment, if one was asked for.
    segment: Option<usize>,
    /// The entries over the time of an iteration.
    entries_per_second: f64,
    /// The sparse pass's bytes per second over `bandwidth`. Caches can lift it above 1.
    bandwidth_share: f64,
    #[serde(flatten)]
    timings: Timings,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        for &rank in &self.rank {
            Fit::ntf(rank).check()?;
        }
        if let Some(path) = &self.write {
            return self.write_workload(path, console);
        }
        let input = Input { paths: self.paths.clone(), options: self.options.clone() };
        let own = self
            .paths
            .first()
            .map(|path| input.read(console).map(|tensor| (path.display().to_string(), tensor)))
            .transpose()?;
        let (mut results, mut text) = (Vec::new(), String::new());
        for device in self.devices(console)? {
            let (first, bandwidth) = (results.len(), device.bandwidth()?);
            let is_fast = matches!(device.kind(), DeviceKind::Gpu | DeviceKind::Cpu);
            let workloads = if self.workload.is_empty() {
                vec![Workload::sized_for(is_fast).to_owned()]
            } else {
                self.workload.clone()
            };
            if let Some((name, tensor)) = &own {
                self.measure(&device, bandwidth, name, tensor, &mut results, console)?;
            } else {
                for name in workloads {
                    self.measure(&device, bandwidth, &name, &self.generate(&name)?, &mut results, console)?;
                }
            }
            text += &format!(
                "{device}: memory bandwidth {:.0} GB/s\n\n{}\n",
                bandwidth / 1e9,
                table(&results[first..])
            );
        }
        text += "Times are milliseconds, over all modes. Bandwidth is the sparse pass's part of the memory's;\n\
                 caches can lift it past 100%. The error is that pass's largest against the f64 reference.";
        let printed = console.result(|| json!({ "results": results }), || text);
        results
            .iter()
            .try_for_each(|result| super::verify::ensure_passed(&result.timings.verdict))
            .and(printed)
    }

    fn generate(&self, name: &str) -> Result<Tensor> {
        let workload = Workload::named(name).ok_or_else(|| Usage(format!("there is no workload {name}")))?;
        Ok(workload.shrunk(self.shrink).generate(0)?)
    }

    fn write_workload(&self, path: &Path, console: &Console) -> Result<()> {
        let ([name], Some(format)) = (&self.workload[..], TensorFormat::of_path(path)) else {
            return Err(
                Usage("--write takes one workload, and a file whose name tells a format".into()).into()
            );
        };
        check_output(path, &[])?;
        console.wrote(&self.generate(name)?.write(path, format)?)
    }

    /// Every pair of the lanes and the segments that were asked for.
    fn shapes(&self, device: &Device) -> Vec<PassShape> {
        let is_gpu = matches!(device.kind(), DeviceKind::Gpu | DeviceKind::SoftwareGpu);
        let choices = |given: &[NonZeroUsize]| {
            if is_gpu && !given.is_empty() {
                given.iter().map(|number| Some(number.get())).collect()
            } else {
                vec![None]
            }
        };
        let mut shapes = Vec::new();
        for lanes in choices(&self.lanes) {
            shapes.extend(choices(&self.segment).into_iter().map(|segment| PassShape { lanes, segment }));
        }
        shapes
    }

    fn devices(&self, console: &Console) -> Result<Vec<Device>> {
        let mut names = self.device.clone();
        if names.is_empty() {
            let fast = polyad::devices()
                .into_iter()
                .take_while(|device| matches!(device.kind, DeviceKind::Gpu | DeviceKind::Cpu));
            names = (0..fast.count()).map(|number| number.to_string()).collect();
        }
        names
            .iter()
            .map(|name| Ok(with_notes(Device::named(name, self.gpu.options())?.for_large_jobs(), console)))
            .collect()
    }

    fn measure(
        &self,
        device: &Device,
        bandwidth: f64,
        workload: &str,
        tensor: &Tensor,
        results: &mut Vec<Measured>,
        console: &Console,
    ) -> Result<()> {
        let usual: &[Method] =
            if tensor.summary().smallest < 0.0 { &[Method::Als] } else { &[Method::Kl, Method::Hals] };
        let (shapes, busy) = (self.shapes(device), console.busy("timing"));
        let variants: Vec<_> = self
            .precision
            .iter()
            .flat_map(|&precision| shapes.iter().map(move |&shape| (precision, shape)))
            .collect();
        for &rank in &self.rank {
            for &method in if self.method.is_empty() { usual } else { &self.method } {
                for &(precision, shape) in &variants {
                    busy.set_message(format!(
                        "timing {workload}, rank {rank}, {} on {device}",
                        print::name(method)
                    ));
                    let fit =
                        method.fit(rank).precision(precision).device(device.clone().with_pass_shape(shape));
                    let timings = bench::fit(&fit, tensor, DURATION)?;
                    results.push(Measured {
                        device: device.info().name,
                        bandwidth,
                        workload: workload.into(),
                        nonzeros: tensor.nonzeros(),
                        rank,
                        method,
                        precision,
                        segment: shape.segment,
                        entries_per_second: tensor.nonzeros() as f64 / timings.iteration,
                        bandwidth_share: timings.pass_bytes / timings.kernels[0].seconds / bandwidth,
                        timings,
                    });
                }
            }
        }
        Ok(())
    }
}

fn table(results: &[Measured]) -> String {
    let header = [
        "workload",
        "rank",
        "method",
        "precision",
        "pass",
        "update",
        "normalize",
        "iteration",
        "M entries/s",
        "bandwidth",
        "error",
        "",
    ];
    let row = |result: &Measured| {
        let Timings { kernels, iteration, verdict, .. } = &result.timings;
        let error = verdict.checks.iter().map(|check| check.error).fold(0.0, f64::max);
        let mut row = vec![
            result.workload.clone(),
            result.rank.to_string(),
            print::name(result.method),
            result.precision.name().to_owned(),
        ];
        row.extend(
            kernels
                .iter()
                .map(|kernel| kernel.seconds)
                .chain([*iteration])
                .map(|seconds| format!("{:.2}", seconds * 1e3)),
        );
        row.extend([
            format!("{:.0}", result.entries_per_second / 1e6),
            format!("{:.0}%", result.bandwidth_share * 100.0),
        ]);
        row.push(format!("{error:.0e} {}", if verdict.passed() { "ok" } else { "FAILED" }));
        let (lanes, segment) = (result.timings.lanes, result.segment);
        let shape = [
            lanes.map(|lanes| format!("{lanes} lanes")),
            segment.map(|entries| format!("segments of {entries}")),
        ];
        row.push(shape.into_iter().flatten().collect::<Vec<_>>().join(", "));
        row
    };
    print::table(
        "<><<>>>>>>><",
        std::iter::once(header.map(String::from).to_vec()).chain(results.iter().map(row)),
    )
}
