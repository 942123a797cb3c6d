//! A file that is written beside its target, and takes a name only once it is whole.
//!
//! On Linux it has no name until then, so a run that is killed leaves nothing. Elsewhere, and on file
//! systems that lack such files, it has a hidden name. A draft is locked for as long as its writer lives,
//! so the next writer of the same target can tell which were abandoned, and removes them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::output::folder_of;

const SUFFIX: &str = ".partial";

pub(crate) struct Draft {
    file: File,
    name: Option<TempPath>,
    target: PathBuf,
}

fn prefix(target: &Path) -> String {
    format!(".polyad-{:08x}-", crc32fast::hash(target.file_name().unwrap_or_default().as_encoded_bytes()))
}

/// Has `make` create a file under a hidden name that no other has.
fn with_hidden_name<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new()
        .prefix(&prefix(target))
        .suffix(SUFFIX)
        .make_in(folder_of(target), make)?
        .into_parts())
}

impl Draft {
    /// An empty file, with the permissions that the target has or would get.
    pub fn of(target: &Path) -> io::Result<Self> {
        remove_abandoned(target);
        let (file, name) = match unnamed::create(folder_of(target)) {
            Ok(file) => (file, None),
            Err(_) => with_hidden_name(target, |path| File::create_new(path))
                .map(|(file, name)| (file, Some(name)))?,
        };
        // Where there are no locks, no other writer gets one either, and so none removes this.
        let _ = file.lock();
        if let Ok(metadata) = fs::metadata(target) {
            file.set_permissions(metadata.permissions())?;
        }
        Ok(Self { file, name, target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    fn into_named(self) -> io::Result<(File, TempPath)> {
        let name = match self.name {
            Some(name) => name,
            None => with_hidden_name(&self.target, |path| unnamed::link(&self.file, path))?.1,
        };
        Ok((self.file, name))
    }

    /// Takes the target's place in one step.
    pub fn commit(self) -> io::Result<()> {
        let target = self.target.clone();
        self.replace(&target).map(drop)
    }

    /// Takes the place of a file in the target's folder.
    pub fn replace(self, path: &Path) -> io::Result<File> {
        let (file, name) = self.into_named()?;
        name.persist(path)?;
        let _ = file.unlock();
        Ok(file)
    }

    /// Takes the first of some names in the target's folder that no file has.
    pub fn take_free_name(self, paths: impl Iterator<Item = PathBuf>) -> io::Result<(File, PathBuf)> {
        let (file, mut name) = self.into_named()?;
        for path in paths {
            match name.persist_noclobber(&path) {
                Ok(()) => {
                    let _ = file.unlock();
                    return Ok((file, path));
                }
                Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => name = refusal.path,
                Err(refusal) => return Err(refusal.error),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

/// This only tidies up, so a draft that cannot be removed stays. An empty one may be about to be locked.
fn remove_abandoned(target: &Path) {
    let prefix = prefix(target);
    for entry in fs::read_dir(folder_of(target)).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX))
            && entry.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
            && File::options().write(true).open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    fn path_of(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
        // Without /proc it could never get a name.
        std::fs::metadata(path_of(&file)).map(|_| file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path_of(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
