//! Reading and writing files, with errors that name them.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use cruller::{Error, Profile, Source};

/// The text of a file, read by the same rules as a kernel's source.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(Source::from_file(path)?.text().to_owned())
}

pub fn read_profile(path: &Path) -> Result<Profile> {
    Profile::from_file(path).map_err(|error| match error {
        Error::File { .. } => error.into(),
        _ => anyhow::anyhow!("{}: {error}", path.display()),
    })
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes).with_context(|| format!("could not write {}", path.display()))
}

pub fn write_json(path: Option<&Path>, report: &serde_json::Value) -> Result<()> {
    path.map_or(Ok(()), |path| write(path, format!("{report:#}\n").as_bytes()))
}
