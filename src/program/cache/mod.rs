//! The disk cache: a program's base variants in one entry, each variant in another, and for each
//! kernel one that says how far its variants have been tuned.
//!
//! An entry is named by the hash of its key and also holds the key, so a collision is a miss. So is
//! any damage, and a failure to write is only logged.

mod folder;
mod headers;

use std::env;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Recipe;
use super::variants::Standing;
use crate::binary::stored::Format;
use crate::binary::{Choice, CompiledKernel, Facts, ProgramData, Target};
use crate::compiler::{self, CompileError, Includes};
use folder::Folder;
use headers::{Headers, Moment, is_repeatable};

const VARIABLE: &str = "CRULLER_CACHE";
const MAX_BYTES: u64 = 256 << 20;
const MAX_STANDINGS: usize = 24;
/// Sweeps delete files, so entries have a folder to themselves within the one that is named.
const ENTRIES: &str = "kernels";
/// Keys name the compiler, so the version need never change.
const FORMAT: Format = Format { magic: b"CRULCACH", version: 1 };

/// What a build leaves for the next.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    /// The base variants, in source order.
    pub kernels: Vec<CompiledKernel>,
    /// What they and their variants share.
    pub data: Arc<ProgramData>,
    /// Why each of the other kernels could not be compiled.
    pub refused: Vec<CompileError>,
    pub warnings: String,
    /// What clang made of the source, from which variants are compiled whatever the headers become.
    #[serde(with = "serde_bytes")]
    pub bitcode: Vec<u8>,
}

/// One program's place in the cache, where its variants are kept.
pub struct Shelf {
    cache: Cache,
    /// Random, and new each time the program is stored, so that the variants of an earlier build of
    /// it are never found.
    label: u64,
}

impl Shelf {
    /// The place of the program's wide kernels.
    pub fn wide(&self) -> Self {
        Self { cache: self.cache.clone(), label: !self.label }
    }

    pub fn fetch(&self, kernel: &str, facts: &Facts, choices: &[Choice]) -> Option<CompiledKernel> {
        self.cache.get(&self.key((kernel, facts, choices)))
    }

    pub fn store(&self, variant: &CompiledKernel, choices: &[Choice]) {
        let kernel = variant.signature.name.as_str();
        self.cache.put(&self.key((kernel, &variant.facts, choices)), variant);
    }

    /// How far each of a kernel's variants has been tuned, the latest first.
    pub fn standings(&self, kernel: &str) -> Vec<Standing> {
        self.cache.get(&self.key(kernel)).unwrap_or_default()
    }

    /// Saves how far one variant has been tuned. Of two processes that do this at once, one may lose
    /// its change.
    pub fn keep(&self, kernel: &str, standing: Standing) {
        let mut standings = self.standings(kernel);
        standings.retain(|old| old.facts != standing.facts);
        standings.truncate(MAX_STANDINGS - 1);
        standings.insert(0, standing);
        self.cache.put(&self.key(kernel), &standings);
    }

    fn key(&self, within: impl Debug) -> String {
        format!("{:016x} {within:?}", self.label)
    }
}

/// The cache's folder. It is opened for each use, so that a program holds no descriptor.
#[derive(Clone)]
pub struct Cache(Arc<Path>);

impl Cache {
    /// Opens the folder that the environment chooses. It is `None` if the cache is off.
    pub fn open() -> Result<Option<(Self, PathBuf)>, String> {
        let Some(path) = root()?.map(|root| root.join(ENTRIES)) else { return Ok(None) };
        match Folder::make(&path, MAX_BYTES).and_then(|_| path::absolute(&path)) {
            Ok(absolute) => Ok(Some((Self(absolute.into()), path))),
            Err(error) => Err(format!("cannot keep kernels in {}: {error}", path.display())),
        }
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let bytes = Folder::open(&self.0, MAX_BYTES).ok()?.read(file_number(key)).ok()?;
        let ((stored_key, value), _): ((String, T), _) = FORMAT.read(&bytes).ok()?;
        (stored_key == key).then_some(value)
    }

    fn put(&self, key: &str, value: &impl Serialize) {
        let write = |folder: Folder| folder.write(file_number(key), &FORMAT.write(&(key, value)));
        if let Err(error) = Folder::open(&self.0, MAX_BYTES).and_then(write) {
            tracing::warn!("could not write to the kernel cache: {error}");
        }
    }
}

/// Where one build's outcome is, or will be.
pub struct Slot {
    cache: Cache,
    /// Everything but its headers that shapes the code.
    key: String,
    start: Moment,
}

impl Slot {
    /// The slot of a build that is about to start, if it may use the cache.
    pub fn of(recipe: &Recipe, target: Target) -> Option<Self> {
        let source = recipe.source();
        if !recipe.cached || !source.texts().all(is_repeatable) {
            return None;
        }
        let (cache, _) = Cache::open().inspect_err(|why| tracing::warn!("{why}")).ok()??;
        let switches = (&recipe.switches.settings, recipe.switches.builds_generic());
        let shaping = (compiler::identity(), target, source, switches);
        Some(Self { cache, key: format!("{shaping:?}"), start: Moment::now() })
    }

    /// What an earlier build stored, if this one would do the same.
    pub fn fetch(&self) -> Option<(Compiled, Shelf)> {
        let (label, headers, compiled): (_, Headers, _) = self.cache.get(&self.key)?;
        headers.are_unchanged().then(|| (compiled, Shelf { cache: self.cache.clone(), label }))
    }

    /// Stores the outcome, unless the headers may have changed since the start.
    pub fn store(self, includes: &Includes, compiled: &Compiled) -> Option<Shelf> {
        let label = RandomState::new().hash_one(std::process::id());
        self.cache.put(&self.key, &(label, Headers::record(includes, self.start)?, compiled));
        Some(Shelf { cache: self.cache, label })
    }
}

fn file_number(key: &str) -> u128 {
    xxh3_128(key.as_bytes())
}

fn root() -> Result<Option<PathBuf>, String> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    match env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        Some(value) => Ok((value != "off").then(|| value.into())),
        None => match absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
        {
            Some(caches) => Ok(Some(caches.join("cruller"))),
            None => Err(format!("there is no folder for the kernel cache: set HOME or {VARIABLE}")),
        },
    }
}
