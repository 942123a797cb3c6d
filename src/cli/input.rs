//! The files that a command reads, and the options that say how.

use std::path::{Path, PathBuf};

use anyhow::Result;
use polyad::{Decimal, Device, Fit, ReadOptions, Separator, TableColumn, Tensor, ValueColumn};

use super::console::Console;
use super::mapped;
use super::terms::choice;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the input")]
pub struct ReadArgs {
    /// The columns that are modes, in order, by name or by number from 1
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS", value_parser = |word: &str| anyhow::Ok(column(word)))]
    pub modes: Vec<TableColumn>,
    /// The column of values, by name or number, or `none` to count each row as 1
    #[arg(long, value_name = "COLUMN", value_parser = |word: &str| anyhow::Ok(value_column(word)))]
    pub value: Option<ValueColumn>,
    /// Whether the table's first row names its columns
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// What separates cells: a character, `tab` or `space`
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    pub separator: Option<Separator>,
    /// The decimal mark of the values
    #[arg(long, value_name = "MARK", value_parser = choice::<Decimal>())]
    pub decimal: Option<Decimal>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long)]
    pub encoding: Option<String>,
    /// Where the indices of a .tns file start
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u32).range(0..=1))]
    pub index_base: Option<u32>,
    /// Read the indices of a .tns file as labels, so that gaps between them cost nothing
    #[arg(long)]
    pub labels: bool,
    #[arg(skip)]
    pub scratch: Option<PathBuf>,
}

/// A name, or a number from 1 unless the header has that as a name.
pub fn column(word: &str) -> TableColumn {
    let word = word.trim();
    match word.parse::<usize>() {
        Ok(number @ 1..) => TableColumn::NameOrPosition(word.into(), number - 1),
        _ => TableColumn::Name(word.into()),
    }
}

/// `none` always means no column. One that has this name goes by its number.
pub fn value_column(word: &str) -> ValueColumn {
    if word.eq_ignore_ascii_case("none") { ValueColumn::None } else { ValueColumn::Column(column(word)) }
}

fn separator(word: &str) -> Result<Separator, &'static str> {
    match word.to_lowercase().as_str() {
        "tab" | "\\t" => Ok(Separator::Tab),
        "space" => Ok(Separator::Spaces),
        "comma" => Ok(Separator::Comma),
        "semicolon" => Ok(Separator::Semicolon),
        _ => word.parse().map(Separator::Character).map_err(|_| "give one ASCII character, tab or space"),
    }
}

impl ReadArgs {
    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.modes.clone_from(&self.modes);
        options.value = self.value.clone().unwrap_or_default();
        options.header = self.header;
        options.separator = self.separator;
        options.decimal = self.decimal;
        options.encoding.clone_from(&self.encoding);
        options.index_base = self.index_base;
        options.labels = self.labels;
        options.scratch.clone_from(&self.scratch);
        options
    }

    /// Reads files as one tensor, and says how.
    pub fn read(&self, paths: &[impl AsRef<Path>], console: &Console) -> Result<Tensor> {
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Input { paths, options: self.clone() }.read(console)
    }
}

#[derive(clap::Args)]
pub struct Input {
    /// Tables, .tns, .mtx, .npz, .npy, Parquet or .polyad files, plain or compressed; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: ReadArgs,
}

impl Input {
    /// Reads the files, and says how, so that a wrong guess shows.
    pub fn read(&self, console: &Console) -> Result<Tensor> {
        let tensor = self.read_silently(console)?;
        console.notes(tensor.notes());
        Ok(tensor)
    }

    pub fn read_silently(&self, console: &Console) -> Result<Tensor> {
        let _busy = console.busy("reading");
        let tensor = self.read_options().read(&self.paths)?;
        mapped::watch(tensor.mapped_file());
        Ok(tensor)
    }

    /// The command can afford to map any prepared file, since it catches what a change of it would cause.
    fn read_options(&self) -> ReadOptions {
        let mut options = self.options.options();
        options.maps_files = true;
        options
    }

    /// Reads the files as [`Input::read_beside`] does, and says how.
    pub fn read_and_open(
        &self,
        open: impl FnOnce() -> Result<Device> + Send,
        fit: Option<&Fit>,
        console: &Console,
    ) -> Result<(Tensor, Device)> {
        let (tensor, device) = self.read_beside(open, fit, console, |options| options.read(&self.paths))?;
        mapped::watch(tensor.mapped_file());
        console.notes(tensor.notes());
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
        let (found, device) = self.read_options().with_progress(read, warm_up);
        let device = device?;
        Ok((found?, device))
    }
}
