//! Writes files so that an existing one is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::draft::Draft;
use crate::{Error, ErrorKind, Result};

/// Fails now if writing `path` would fail later, as far as that can be known.
pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    match Target::of(path).map_err(|error| cannot_write(path, error))? {
        Target::File(target) => Draft::of(&target).map(drop).map_err(|error| cannot_write(path, error)),
        Target::StandardOutput | Target::Stream => Ok(()),
    }
}

/// Whether a path is `-`, or another name of standard output, such as `/dev/stdout`.
pub fn is_standard_output(path: impl AsRef<Path>) -> bool {
    matches!(Target::of(path.as_ref()), Ok(Target::StandardOutput))
}

/// Whether a path names a file in a folder, beside which others can lie, and not a stream or a device.
pub fn is_plain_file(path: impl AsRef<Path>) -> bool {
    !matches!(Target::of(path.as_ref()), Ok(Target::StandardOutput | Target::Stream))
}

pub(crate) fn cannot_write(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format!("cannot write it: {cause}")).in_file(path)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

enum Target {
    /// Past any links, so that a link stays one.
    File(PathBuf),
    StandardOutput,
    /// A pipe, a device or a file that the process was given open, which renaming would destroy.
    Stream,
}

/// The number of the open file that a path such as `/dev/stdout` or `/dev/fd/3` stands for.
fn descriptor(path: &Path) -> Option<u32> {
    const MOST_LINKS: usize = 8;
    let (descriptors, mut path) = (fs::canonicalize("/dev/fd").ok()?, path.to_owned());
    for _ in 0..MOST_LINKS {
        if fs::canonicalize(folder_of(&path)).ok()? == descriptors {
            return path.file_name()?.to_str()?.parse().ok();
        }
        path = folder_of(&path).join(fs::read_link(&path).ok()?);
    }
    None
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        match fs::metadata(path) {
            _ if path == Path::new("-") || descriptor(path) == Some(1) => Ok(Self::StandardOutput),
            Ok(_) if descriptor(path).is_some() => Ok(Self::Stream),
            Ok(metadata) if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(metadata) if !metadata.is_file() => Ok(Self::Stream),
            Ok(metadata) if metadata.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
            Ok(_) => fs::canonicalize(path).map(Self::File),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Err(error)
                if path.file_name().is_none()
                    || path.to_string_lossy().ends_with(std::path::is_separator) =>
            {
                Err(error)
            }
            Err(_) => Ok(Self::File(path.to_owned())),
        }
    }
}

/// Files that take their places only once all of them are written.
#[derive(Default)]
pub(crate) struct Outputs {
    written: Vec<(PathBuf, Option<Draft>)>,
    outdated: Vec<PathBuf>,
}

impl Outputs {
    /// A name that ends in `.gz` or `.zst` is compressed, and `-` is standard output.
    pub fn write(&mut self, path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let written = || -> Result<_> {
            match Target::of(path)? {
                Target::StandardOutput if io::stdout().is_terminal() => {
                    write_compressed(path, Escaping(io::stdout().lock()), write).map(|()| None)
                }
                Target::StandardOutput => write_compressed(path, io::stdout().lock(), write).map(|()| None),
                Target::Stream => {
                    write_compressed(path, File::options().append(true).open(path)?, write).map(|()| None)
                }
                Target::File(target) => write_draft(path, &target, write).map(Some),
            }
        };
        let draft = written()
            .map_err(|error| if error.kind() == ErrorKind::Io { cannot_write(path, error) } else { error })?;
        self.written.push((path.to_owned(), draft));
        Ok(())
    }

    /// Names files that an earlier run may have written. Those that this one does not write are removed.
    pub fn outdate(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.outdated.extend(paths);
    }

    pub fn commit(self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for (path, draft) in self.written {
            if let Some(draft) = draft {
                draft.commit().map_err(|error| cannot_write(&path, error))?;
            }
            paths.push(path);
        }
        for path in self.outdated.iter().filter(|path| !paths.contains(path) && path.is_file()) {
            fs::remove_file(path).map_err(|error| {
                Error::io(format!("this is left from an earlier run, and cannot be removed: {error}"))
                    .in_file(path)
            })?;
        }
        Ok(paths)
    }
}

/// A draft of `target`, on the disk. The caller's `path` tells the compression.
pub(crate) fn write_draft(
    path: &Path,
    target: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Draft> {
    let draft = Draft::of(target)?;
    write_compressed(path, draft.file(), write)?;
    draft.file().sync_all()?;
    Ok(draft)
}

/// Spells out control characters, so that no label steers a terminal.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let steers = |byte: &u8| byte.is_ascii_control() && !b"\t\n".contains(byte);
        match bytes.iter().position(steers) {
            Some(0) => write!(self.0, "{}", bytes[0].escape_ascii()).map(|()| 1),
            first => self.0.write(&bytes[..first.unwrap_or(bytes.len())]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes through the compression that the name asks for, if any.
fn write_compressed(
    path: &Path,
    mut file: impl Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let buffered = |sink: &mut dyn Write| {
        let mut buffer = BufWriter::with_capacity(1 << 16, sink);
        write(&mut buffer).and_then(|()| Ok(buffer.flush()?))
    };
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "gz" => {
            let mut encoder = flate2::write::GzEncoder::new(file, flate2::Compression::default());
            buffered(&mut encoder).and_then(|()| Ok(encoder.finish()?.flush()?))
        }
        Some(extension) if extension == "zst" => {
            let mut encoder = zstd::Encoder::new(file, 0)?;
            encoder.include_checksum(true)?;
            buffered(&mut encoder).and_then(|()| Ok(encoder.finish()?.flush()?))
        }
        _ => buffered(&mut file),
    }
}

/// Writes `count` lines in order, formatting them in parallel.
pub(crate) fn write_lines(
    file: &mut dyn Write,
    count: usize,
    line: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> Result<()> {
    const BLOCK: usize = 2048;
    let mut blocks = vec![Vec::new(); 8 * rayon::current_num_threads()];
    for first in (0..count).step_by(BLOCK * blocks.len()) {
        blocks.par_iter_mut().enumerate().try_for_each(|(block, text)| {
            text.clear();
            (first + block * BLOCK..count).take(BLOCK).try_for_each(|at| line(at, text))
        })?;
        for text in &blocks {
            file.write_all(text)?;
        }
    }
    Ok(())
}
