//! OpenCL C source, with its name, options and headers.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::api::{Error, Result};
use crate::compiler::{CompileError, ZERO_STRAY_READS};
use crate::program::{Recipe, Switches};

const DEFAULT_NAME: &str = "source.cl";
const BYTE_ORDER_MARK: char = '\u{feff}';
const UTF16_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];
const MAX_FILE_BYTES: u64 = 64 << 20;

/// OpenCL C text with its file name and build options. A string converts into one.
///
/// ```
/// use cruller::{Context, Source};
///
/// let source = Source::new("kernel void set(global int *data) { data[0] = VALUE; }")
///     .name("set.cl")
///     .options("-D 'VALUE=(1 + 2)' -cl-std=CL2.0");
/// let program = Context::new()?.build(source).wait()?;
/// assert_eq!(program.signatures().len(), 1);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    text: String,
    name: String,
    folder: Option<PathBuf>,
    /// The words so far, or the first option string that could not be split.
    options: Result<Vec<String>, String>,
    headers: Vec<(String, String)>,
    switches: String,
    cached: bool,
}

impl Source {
    /// Source from a string. It lies in the current folder, unless its [`name`](Self::name) has another.
    pub fn new(text: impl Into<String>) -> Self {
        let mut text = text.into();
        if text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        Self {
            text,
            name: DEFAULT_NAME.into(),
            folder: Some(PathBuf::new()),
            options: Ok(Vec::new()),
            headers: Vec::new(),
            switches: String::new(),
            cached: true,
        }
    }

    /// Source from a file of up to 64 MiB. Bytes that are not UTF-8 may appear in its comments.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |reason: String| Error::File { path: path.into(), reason };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        if UTF16_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
            return Err(refuse("it is UTF-16; save it as UTF-8".into()));
        }
        let source = Self::new(String::from_utf8_lossy(&bytes)).name(path.to_string_lossy());
        Ok(Self { folder: path.parent().map(Path::to_owned), ..source })
    }

    /// Sets the file name that messages show. `#include "..."` looks first in its folder.
    pub fn name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Self { folder: Path::new(&name).parent().map(Path::to_owned), name, ..self }
    }

    /// Adds OpenCL build options, split into words as a shell would split them.
    pub fn options(self, options: &str) -> Self {
        match shlex::split(&options.replace('\r', " ")) {
            Some(words) => self.option_words(words),
            None => Self { options: self.options.and(Err(options.into())), ..self },
        }
    }

    /// Adds OpenCL build options that are already split into words.
    pub fn option_words(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Ok(options) = &mut self.options {
            options.extend(words.into_iter().map(Into::into));
        }
        self
    }

    /// Adds a header, which `#include` finds as if it were a file of this name beside the source.
    ///
    /// ```
    /// let source = cruller::Source::new(r#"#include "maths/two.h"
    ///                                      kernel void set(global int *data) { *data = TWO; }"#)
    ///     .header("maths/two.h", "#define TWO 2");
    /// cruller::Context::new()?.build(source).wait()?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    #[doc(alias = "clCompileProgram")]
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, text.into()));
        self
    }

    /// Has this source neither read from the disk cache nor written to it.
    pub fn uncached(self) -> Self {
        Self { cached: false, ..self }
    }

    /// Favours a short build over fast kernels, which suits those that run only a few times. They
    /// get no variants for their launches, and each lane runs one work-item.
    ///
    /// ```
    /// let source = cruller::Source::new("kernel void once(global int *data) { *data = 1; }");
    /// cruller::Context::new()?.build(source.quick_build()).wait()?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn quick_build(self) -> Self {
        self.with_switches("generic,tile1x1")
    }

    /// Has a read outside a buffer or an array give zero, rather than fail the launch. That suits code
    /// for GPUs which reads past the end and relies on the value not mattering.
    ///
    /// No such read touches memory, so this is safe. A stray write is still a fault, and so is a null
    /// or misaligned pointer, or a read outside an image. It is the option `-cl-zero-stray-reads`.
    ///
    /// ```
    /// use cruller::{Context, In, InOut, Source};
    ///
    /// let ctx = Context::new()?;
    /// let source = Source::new("kernel void pairs(global const int *from, global int *to) {
    ///     size_t i = get_global_id(0);
    ///     to[i] = from[i] + from[i + 1];
    /// }");
    /// let program = ctx.build(source.zero_stray_reads()).wait()?;
    /// let pairs = program.kernel::<(In<i32>, InOut<i32>)>("pairs")?;
    /// let (from, mut to) = (ctx.svm_from(&[1, 2, 3])?, ctx.svm(3)?);
    /// ctx.queue().launch(&pairs, 3, (&from, &mut to))?;
    /// assert_eq!(to.read().wait()?, [3, 5, 3]);
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn zero_stray_reads(self) -> Self {
        self.option_words([ZERO_STRAY_READS])
    }

    /// For tests: adds to the switches in `CRULLER_DEBUG`, for this source alone.
    #[cfg(feature = "test-hooks")]
    pub fn debug(self, switches: &str) -> Self {
        self.with_switches(switches)
    }

    fn with_switches(self, switches: &str) -> Self {
        Self { switches: format!("{},{switches}", self.switches), ..self }
    }

    /// The text, without any byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn into_recipe(self, unchecked: bool) -> Result<Recipe, CompileError> {
        let unclosed = |text| CompileError::Option(format!("`{text}` has an unclosed quote"));
        let options = self.options.map_err(unclosed)?;
        let mut switches = Switches::read(&self.switches).map_err(CompileError::Option)?;
        if unchecked {
            switches.settings.checking = crate::compiler::Checking::Off;
        }
        Ok(Recipe {
            text: self.text,
            name: self.name,
            folder: self.folder,
            options,
            headers: self.headers,
            switches,
            cached: self.cached,
        })
    }
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Source {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
