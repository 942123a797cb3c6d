//! Large arrays, taken from the operating system a page at a time.
//!
//! Unlike a `Vec` they are aligned for any SIMD load, use huge pages (which spare the gathers
//! most of their TLB misses), go back to the system when dropped, and can live in a file.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytemuck::Pod;
use bytesize::ByteSize;
use memmap2::{Mmap, MmapMut};

use crate::limits::{free_memory, machine_memory};
use crate::{Error, Result};

/// Where large arrays are kept.
#[derive(Clone, Debug, Default)]
pub(crate) enum Space {
    #[default]
    Memory,
    /// For a job that may be larger than memory: an array that would leave less than `reserve`
    /// bytes of it free goes to a nameless file in `folder`.
    Spill { folder: PathBuf, reserve: u64 },
}

impl Space {
    pub fn spilling_to(folder: &Path) -> Self {
        Self::Spill { folder: folder.to_owned(), reserve: machine_memory() / 3 }
    }

    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Pages<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let map = match self {
            // Arrays come in groups, and do not show as used until they are written.
            Self::Spill { folder, reserve } if free_memory() < reserve.saturating_add(4 * bytes as u64) => {
                let map = map_file(folder, bytes).map_err(|error| cannot_spill(folder, error))?;
                return Ok(Pages { map, len, items: PhantomData });
            }
            _ => MmapMut::map_anon(bytes).map_err(|error| {
                Error::out_of_memory(format!("cannot get {} of memory: {error}", ByteSize(bytes as u64)))
            })?,
        };
        // Only a hint: a system without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Pages { map, len, items: PhantomData })
    }
}

fn cannot_spill(folder: &Path, error: io::Error) -> Error {
    Error::io(format!("cannot spill to this folder: {error}")).in_file(folder)
}

fn map_file(folder: &Path, bytes: usize) -> io::Result<MmapMut> {
    let mut file = tempfile::tempfile_in(folder)?;
    // A hole in the file would turn a full disk into a crash, so write every byte.
    io::copy(&mut io::BufReader::with_capacity(1 << 20, io::repeat(0).take(bytes as u64)), &mut file)?;
    // SAFETY: the file has no name, so nothing else can change it while it is mapped.
    unsafe { MmapMut::map_mut(&file) }
}

/// An array that can be written.
pub(crate) struct Pages<T> {
    map: MmapMut,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        Space::Memory.zeroed(len)
    }

    pub fn freeze(self) -> Result<Frozen<T>> {
        let bytes = 0..self.len * size_of::<T>();
        Ok(Frozen { map: Arc::new(self.map.make_read_only()?), file: None, bytes, items: PhantomData })
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.len * size_of::<T>()])
    }
}

/// An array that grows at its end: in memory up to a limit, and then in a nameless file.
pub(crate) struct Spool<T> {
    held: Option<Pages<T>>,
    file: Option<File>,
    folder: PathBuf,
    len: usize,
}

impl<T: Pod> Spool<T> {
    pub fn new(most_held: usize, folder: &Path) -> Result<Self> {
        Ok(Self { held: Some(Pages::zeroed(most_held)?), file: None, folder: folder.to_owned(), len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn extend(&mut self, items: &[T]) -> Result<()> {
        match self.held.as_mut().and_then(|held| held.get_mut(self.len..self.len + items.len())) {
            Some(room) => room.copy_from_slice(items),
            None => self.write(items).map_err(|error| cannot_spill(&self.folder, error))?,
        }
        self.len += items.len();
        Ok(())
    }

    fn write(&mut self, items: &[T]) -> io::Result<()> {
        if let Some(held) = self.held.take() {
            self.file
                .insert(tempfile::tempfile_in(&self.folder)?)
                .write_all(bytemuck::cast_slice(&held[..self.len]))?;
        }
        if let Some(file) = &mut self.file {
            file.write_all(bytemuck::cast_slice(items))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Frozen<T>> {
        match (self.held, self.file) {
            (Some(held), _) => Pages { len: self.len, ..held }.freeze(),
            (None, Some(file)) => Ok(Frozen::map(&file)?.cast()),
            (None, None) => Err(cannot_spill(&self.folder, io::ErrorKind::NotFound.into())),
        }
    }
}

/// An array that no longer changes. Clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Frozen<T> {
    map: Arc<Mmap>,
    /// If it lies in a file that others can reach.
    file: Option<MappedFile>,
    bytes: Range<usize>,
    items: PhantomData<T>,
}

impl Frozen<u8> {
    pub fn map(file: &File) -> Result<Self> {
        // SAFETY: sound unless another program rewrites the file in place during the run, which a
        // `MappedFile` finds out. This crate writes a new file and renames it, which leaves the mapping whole.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Self { bytes: 0..map.len(), map: Arc::new(map), file: None, items: PhantomData })
    }

    /// For bytes that are kept, while others may change their file.
    pub fn map_watched(file: File, path: &Path) -> Result<Self> {
        let (stamp, mapped) = (Stamp::of(&file)?, Self::map(&file)?);
        Ok(Self { file: Some(MappedFile(Arc::new((file, path.to_owned(), stamp)))), ..mapped })
    }

    /// A copy of a file in memory, which no later change of it can reach.
    pub fn read(mut file: File) -> Result<Self> {
        let stamp = Stamp::of(&file)?;
        let mut bytes = Pages::zeroed(stamp.len as usize)?;
        file.rewind()?;
        let result = file.read_exact(&mut bytes);
        if Stamp::of(&file)? != stamp {
            return Err(changed_in_use());
        }
        result?;
        bytes.freeze()
    }

    /// The array that `part`, a slice of these bytes, holds. `None` if it is misaligned.
    pub fn view<T: Pod>(&self, part: &[u8]) -> Option<Frozen<T>> {
        bytemuck::try_cast_slice::<u8, T>(part).ok()?;
        let start = part.as_ptr().addr().checked_sub(self.map.as_ptr().addr())?;
        Some(self.slice(start - self.bytes.start..start - self.bytes.start + part.len()).cast())
    }
}

impl<T: Pod> Deref for Frozen<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[self.bytes.clone()])
    }
}

/// Cuts `items` into consecutive parts of the given lengths, for threads to fill.
pub(crate) fn parts_mut<T>(mut items: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map_while(|len| items.split_off_mut(..len)).collect()
}

impl<T> Frozen<T> {
    pub fn file(&self) -> Option<&MappedFile> {
        self.file.as_ref()
    }

    pub fn slice(&self, items: Range<usize>) -> Self {
        let [start, end] = [items.start, items.end].map(|at| self.bytes.start + at * size_of::<T>());
        Self { map: self.map.clone(), file: self.file.clone(), bytes: start..end, items: PhantomData }
    }

    /// The same bytes as other items, for which they must be aligned, and of which they must hold a
    /// whole number.
    pub fn cast<U>(self) -> Frozen<U> {
        Frozen { map: self.map, file: self.file, bytes: self.bytes, items: PhantomData }
    }
}

impl AsRef<[u8]> for Frozen<u8> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The prepared file in which a tensor's entries lie. No other program may change it while they are in use.
#[derive(Clone, Debug)]
pub struct MappedFile(Arc<(File, PathBuf, Stamp)>);

impl MappedFile {
    /// Fails if the file has been written to or cut since it was opened. Renaming or removing it does no harm.
    pub fn check(&self) -> Result<()> {
        let (file, path, stamp) = &*self.0;
        if Stamp::of(file)? == *stamp { Ok(()) } else { Err(changed_in_use().in_file(path)) }
    }
}

#[derive(Debug, PartialEq)]
struct Stamp {
    len: u64,
    modified: SystemTime,
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { len: metadata.len(), modified: metadata.modified()? })
    }
}

fn changed_in_use() -> Error {
    Error::data("another program changed the file while it was in use")
        .with_hint("to replace a file that is in use, write the new one under another name and rename it")
}
