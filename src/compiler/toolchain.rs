//! Where clang, libclc and LLVM are found, and what to say if they are not.

use std::env;
use std::fmt::{Display, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::CompileError;

/// A file that the compiler needs when it runs.
pub struct Tool {
    usual: &'static str,
    /// Names another place.
    variable: &'static str,
}

pub const CLANG: Tool = Tool { usual: "clang-22", variable: "CRULLER_CLANG" };
pub const LIBCLC: Tool = Tool { usual: "/usr/lib/clc/nvptx64--.bc", variable: "CRULLER_LIBCLC" };
pub const LIBLLVM: Tool = Tool { usual: "libLLVM.so.22.1", variable: "CRULLER_LIBLLVM" };

impl Tool {
    /// A path, or a bare name for the system to look up.
    pub fn place(&self) -> PathBuf {
        let chosen = env::var_os(self.variable).filter(|place| !place.is_empty());
        chosen.map_or(self.usual.into(), PathBuf::from)
    }

    /// The error for a tool that could not be opened.
    pub fn missing(&self, cause: impl Display) -> CompileError {
        CompileError::Toolchain(format!(
            "cannot use {} ({cause}): install the packages clang-22 and libclc-22, or set {}",
            self.place().display(),
            self.variable
        ))
    }
}

/// Text that changes with this crate's compiler and with each tool. It runs and loads none of them.
pub fn identity() -> String {
    let search = env::var_os("PATH").unwrap_or_default();
    let clang = CLANG.place();
    let on_path = env::split_paths(&search).map(|folder| folder.join(&clang)).find(|p| p.is_file());
    let clang = on_path.filter(|_| clang.parent() == Some(Path::new(""))).unwrap_or(clang);
    // A libLLVM that the system looks up is clang's own, and is replaced together with it.
    let mut text = String::from(env!("CRULLER_COMPILER_DIGEST"));
    for path in [clang, LIBCLC.place(), LIBLLVM.place()] {
        let stamp = path.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()));
        _ = write!(text, " {path:?} {stamp:?}");
    }
    text
}
