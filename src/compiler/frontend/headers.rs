//! Headers that are given as text. clang reads each from a file that exists only in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::Includes;
use crate::compiler::CompileError;

/// Each header's path, as if it lay in the current folder, and its text.
pub struct Headers(Vec<(PathBuf, File)>);

impl Headers {
    pub fn open(given: &[(String, String)]) -> Result<Self, CompileError> {
        let open = |(name, text): &(String, String)| {
            let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            if name.is_empty()
                || name.contains(['\0', ';'])
                || !Path::new(name).components().all(is_plain)
            {
                let reason = format!("header `{name}` needs a relative name, without `..` or `;`");
                return Err(CompileError::Option(reason));
            }
            let file = in_memory(text).map_err(|error| {
                CompileError::Toolchain(format!("cannot hand header `{name}` to clang: {error}"))
            })?;
            Ok((Path::new(".").join(name).components().collect(), file))
        };
        given.iter().map(open).collect::<Result<_, _>>().map(Self)
    }

    /// The flags that let both forms of `#include` find them, while `self` lives.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let remap = |(path, file): &(PathBuf, File)| {
            let (process, descriptor) = (std::process::id(), file.as_raw_fd());
            let mapping = format!("{};/proc/{process}/fd/{descriptor}", path.display());
            ["-Xclang".into(), "-remap-file".into(), "-Xclang".into(), mapping]
        };
        self.0.iter().flat_map(remap).chain(self.0.first().map(|_| "-I.".into()))
    }

    /// Leaves in `includes` only what is on disk.
    pub fn remove_from(&self, includes: &mut Includes) {
        includes.read.retain(|read| self.0.iter().all(|(path, _)| path != read));
    }
}

fn in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("header", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    Ok(file)
}
