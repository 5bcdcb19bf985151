//! A private folder of files, bounded in size, that many processes share without locks.

use std::ffi::CString;
use std::fs::{DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, openat, renameat, statat, unlinkat};

/// Space is counted in these, as a file system hands it out.
const BLOCK_BYTES: u64 = 4096;
/// The file that has one byte for each block in use, so that no writer need list the folder.
const TALLY: &str = "tally";
/// No file may take more than this share of the limit, and a sweep frees as much.
const SHARES: u64 = 4;
/// A file's time says when it was last used, to within this.
const FRESH_FOR: Duration = Duration::from_secs(600);

/// An open folder that only this user can reach.
pub struct Folder {
    handle: File,
    max_blocks: u64,
}

impl Folder {
    /// Opens or makes the folder. What it holds will be run, so it is refused if others can reach it.
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(Mode::RWXU.bits()).create(path)?;
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let about = handle.metadata()?;
        if about.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        if about.mode() & (Mode::RWXG | Mode::RWXO).bits() != 0 {
            return Err(io::Error::other("other users can reach it; give it mode 700"));
        }
        Ok(Self { handle, max_blocks: max_bytes / BLOCK_BYTES })
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.file(name, OFlags::RDONLY)?;
        let about = file.metadata()?;
        if about.modified()?.elapsed().is_ok_and(|age| age > FRESH_FOR) {
            _ = file.set_modified(SystemTime::now());
        }
        let length = about.len().min(self.max_blocks / SHARES * BLOCK_BYTES);
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A reader sees the old file or the new one, and never a part.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let blocks = (bytes.len() as u64).div_ceil(BLOCK_BYTES);
        if blocks > self.max_blocks / SHARES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.reserve(blocks)?;
        let draft = format!("{name}.{:016x}", RandomState::new().hash_one(name));
        let mut file = self.file(&draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        let publish = |()| Ok(renameat(&self.handle, &draft, &self.handle, name)?);
        file.write_all(bytes).and_then(publish).inspect_err(|_| {
            _ = unlinkat(&self.handle, &draft, AtFlags::empty());
        })
    }

    fn reserve(&self, blocks: u64) -> io::Result<()> {
        let mut tally = self.file(TALLY, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)?;
        let used = tally.metadata()?.len();
        if used == 0 || used + blocks > self.max_blocks {
            tally.set_len(self.sweep()?)?;
        }
        tally.write_all(&vec![0; blocks as usize])
    }

    /// Removes the files that were used longest ago, and returns the blocks that are left.
    fn sweep(&self) -> io::Result<u64> {
        let describe = |name: CString| {
            let about = statat(&self.handle, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            let blocks = (about.st_size as u64).div_ceil(BLOCK_BYTES);
            Some(((about.st_mtime, about.st_mtime_nsec), blocks, name))
        };
        let names = Dir::read_from(&self.handle)?.flatten().map(|it| it.file_name().to_owned());
        let is_entry = |name: &CString| name.as_bytes().first().is_some_and(u8::is_ascii_hexdigit);
        let mut files: Vec<_> = names.filter(is_entry).filter_map(describe).collect();
        files.sort_unstable();
        let mut used: u64 = files.iter().map(|(_, blocks, _)| blocks).sum();
        for (_, blocks, name) in files {
            if used <= self.max_blocks - self.max_blocks / SHARES {
                break;
            }
            _ = unlinkat(&self.handle, &name, AtFlags::empty());
            used -= blocks;
        }
        Ok(used)
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const LIMIT: u64 = 16 * BLOCK_BYTES;

    #[test]
    fn the_least_used_files_make_room() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        let path = root.path().join("cache");
        let folder = Folder::open(&path, LIMIT)?;
        for count in 0..100 {
            let name = format!("{count:02}");
            folder.write(&name, &[count; 5000])?;
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(count.into());
            File::open(path.join(name))?.set_modified(long_ago)?;
            assert_eq!(folder.read("00")?, [0; 5000]);
            assert!(fs::read_dir(&path)?.count() <= 8 + 1);
        }
        assert!(folder.read("01").is_err() && folder.read("99").is_ok());
        assert!(folder.write("ff", &[0; LIMIT as usize]).is_err());
        Ok(())
    }

    #[test]
    fn a_folder_that_others_can_reach_is_refused() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        let path = root.path().join("made/here");
        Folder::open(&path, LIMIT)?;
        assert_eq!(path.metadata()?.mode() & 0o777, 0o700);
        fs::set_permissions(&path, Permissions::from_mode(0o770))?;
        assert!(Folder::open(&path, LIMIT).is_err_and(|error| error.to_string().contains("700")));
        Ok(())
    }
}
