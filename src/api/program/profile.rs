//! What a run has learnt about a program, for a bundle to be made from.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::api::{Error, ProfileError, Result};
use crate::binary::ProfileContents;

/// No profile is this large, and a longer file is cut short here.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The variants that a program's launches used, and how each was tuned.
///
/// [`Program::profile`](crate::Program::profile) records one, and `Bundler::profile` compiles the
/// same code into a bundle. It holds names, sizes and integer arguments: no code, data, address or
/// path.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Bundler, Context, InOut, Profile};
///
/// let source = "kernel void clear(global int *data) { data[get_global_id(0)] = 0; }";
/// let ctx = Context::new()?;
/// let program = ctx.build(source).wait()?;
/// let clear = program.kernel::<(InOut<i32>,)>("clear")?;
/// ctx.queue().launch(&clear, 1000, (&mut ctx.svm(1000)?,))?.wait()?;
/// let saved = program.profile().to_bytes();
///
/// let bundler = Bundler::new(source).targets([ctx.info().target]);
/// let (_bundle, _warnings) = bundler.profile(Profile::from_bytes(&saved)?).build()?;
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(pub(super) ProfileContents);

impl Profile {
    /// Its stored form, which later releases will read.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.write()
    }

    /// Undoes [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let contents = ProfileContents::read(bytes).map_err(ProfileError::Unreadable);
        contents.map(Self).map_err(Error::Profile)
    }

    /// The same, from a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|error| Error::File { path: path.into(), reason: error.to_string() })?;
        Self::from_bytes(&bytes)
    }
}
