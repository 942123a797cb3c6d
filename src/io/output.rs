//! Writes files so that an existing one is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::{Error, ErrorKind, Result};

/// Fails now if writing `path` would fail later, as far as that can be known.
pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    match Target::of(path).map_err(|error| cannot_write(path, error))? {
        Target::File(target) => draft(&target).map(drop).map_err(|error| cannot_write(path, error)),
        Target::Stream => Ok(()),
    }
}

fn cannot_write(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format!("cannot write it: {cause}")).in_file(path)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

enum Target {
    /// Past any links, so that a link stays one.
    File(PathBuf),
    /// Standard output, a pipe or a device, which renaming would destroy.
    Stream,
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        match fs::metadata(path) {
            _ if path == Path::new("-") => Ok(Self::Stream),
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

const DRAFT_SUFFIX: &str = ".partial";

fn draft_prefix(target: &Path) -> String {
    format!(".polyad-{:08x}-", crc32fast::hash(target.file_name().unwrap_or_default().as_encoded_bytes()))
}

/// Removes a file if it exists, and the drafts of it that a killed process left.
pub(crate) fn remove_with_drafts(path: &Path) -> io::Result<()> {
    let prefix = draft_prefix(path);
    let is_draft = |name: &str| name.starts_with(&prefix) && name.ends_with(DRAFT_SUFFIX);
    let drafts = fs::read_dir(folder_of(path))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| is_draft(&entry.file_name().to_string_lossy()));
    for draft in drafts {
        fs::remove_file(draft.path())?;
    }
    if path.exists() {
        fs::remove_file(path)?;
    }
    Ok(())
}

/// An empty file beside the target, with the permissions that the target has or would get.
fn draft(target: &Path) -> io::Result<NamedTempFile> {
    let create = |path: &Path| File::create_new(path);
    let draft = tempfile::Builder::new()
        .prefix(&draft_prefix(target))
        .suffix(DRAFT_SUFFIX)
        .make_in(folder_of(target), create)?;
    if let Ok(metadata) = fs::metadata(target) {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    Ok(draft)
}

/// Files that take their places only once all of them are written.
#[derive(Default)]
pub(crate) struct Outputs(Vec<(PathBuf, Option<(NamedTempFile, PathBuf)>)>);

impl Outputs {
    /// A name that ends in `.gz` or `.zst` is compressed, and `-` is standard output.
    pub fn write(&mut self, path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let written = || -> Result<_> {
            match Target::of(path)? {
                Target::Stream if path == Path::new("-") && io::stdout().is_terminal() => {
                    write_compressed(path, Escaping(io::stdout().lock()), write).map(|()| None)
                }
                Target::Stream if path == Path::new("-") => {
                    write_compressed(path, io::stdout().lock(), write).map(|()| None)
                }
                Target::Stream => {
                    write_compressed(path, File::options().write(true).open(path)?, write).map(|()| None)
                }
                Target::File(target) => {
                    let draft = draft(&target)?;
                    write_compressed(path, draft.as_file(), write)?;
                    draft.as_file().sync_all()?;
                    Ok(Some((draft, target)))
                }
            }
        };
        let draft = written()
            .map_err(|error| if error.kind() == ErrorKind::Io { cannot_write(path, error) } else { error })?;
        self.0.push((path.to_owned(), draft));
        Ok(())
    }

    pub fn commit(self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for (path, draft) in self.0 {
            if let Some((draft, target)) = draft {
                draft.persist(target).map_err(|error| cannot_write(&path, error.error))?;
            }
            paths.push(path);
        }
        Ok(paths)
    }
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
