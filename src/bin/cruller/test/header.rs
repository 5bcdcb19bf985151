//! The header of a test in piglit's program-test format.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::argument::Argument;

const OPEN: &str = "/*!";
const CLOSE: &str = "!*/";

/// A whole test file.
#[derive(Default)]
pub struct Header {
    pub source_file: Option<PathBuf>,
    pub build_options: String,
    pub expect_build_fail: bool,
    pub needs: Needs,
    /// The newest language version that the source allows, as 12 for 1.2.
    pub version_max: Option<u32>,
    /// What a case is unless it says otherwise.
    defaults: Case,
    pub cases: Vec<Case>,
}

/// What the device must be or have.
#[derive(Default)]
pub struct Needs {
    pub version_min: u32,
    pub extensions: Vec<String>,
    pub device_regex: Option<regex_lite::Regex>,
}

/// One `[test]` section.
#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub kernel: Option<String>,
    pub dimensions: usize,
    pub global_size: Vec<usize>,
    pub local_size: Option<Vec<usize>>,
    pub global_offset: Option<Vec<usize>>,
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub expect_fail: bool,
}

impl Default for Case {
    fn default() -> Self {
        Self {
            name: String::new(),
            kernel: None,
            dimensions: 1,
            global_size: vec![1; 3],
            local_size: None,
            global_offset: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            expect_fail: false,
        }
    }
}

impl Header {
    /// Parses the file at `path`, whose contents are `text`. A source with no header only builds.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (before, body) = if is_all_header(path) {
            ("", &*text)
        } else if let Some((before, rest)) = text.split_once(OPEN) {
            (before, rest.split_once(CLOSE).context("the header has no closing `!*/`")?.0)
        } else {
            return Ok(Self::default());
        };
        let mut header = Self::default();
        for (number, line) in logical_lines(body, before.matches('\n').count() + 1) {
            header.read_line(&line).with_context(|| format!("line {number}"))?;
        }
        ensure!(
            header.source_file.is_some() || !is_all_header(path),
            "a .program_test file needs `program_source_file`"
        );
        Ok(header)
    }

    /// Whether the build allows denormals to be flushed to zero, which it never demands.
    pub fn may_flush(&self) -> bool {
        self.build_options.split_whitespace().any(|option| option == "-cl-denorms-are-zero")
    }

    fn read_line(&mut self, line: &str) -> Result<()> {
        match line {
            "[config]" => ensure!(self.cases.is_empty(), "[config] must come before every [test]"),
            "[test]" => {
                let name = format!("test {}", self.cases.len() + 1);
                self.cases.push(Case { name, ..self.defaults.clone() });
            }
            _ => {
                let (key, value) = line
                    .split_once(':')
                    .with_context(|| format!("`{line}` is not [config], [test] or `key: value`"))?;
                let (key, value) = (key.trim(), value.trim());
                self.set(key, value).with_context(|| key.to_owned())?;
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match (self.cases.last_mut(), key) {
            (Some(case), "arg_in") => case.inputs.push(Argument::parse(value)?),
            (Some(case), "arg_out") => case.outputs.push(Argument::parse(value)?),
            (Some(case), _) => case.set(key, value)?,
            (None, "program_source_file") => self.source_file = Some(value.into()),
            (None, "build_options") => self.build_options = value.into(),
            (None, "expect_build_fail") => self.expect_build_fail = value.parse()?,
            (None, "clc_version_min") => self.needs.version_min = value.parse()?,
            (None, "clc_version_max") => self.version_max = Some(value.parse()?),
            (None, "need_image_support") => _ = value.parse::<bool>()?,
            (None, "device_regex") => self.needs.device_regex = Some(value.parse()?),
            (None, "require_device_extensions") => {
                self.needs.extensions.extend(value.split_whitespace().map(String::from));
            }
            (None, _) => self.defaults.set(key, value)?,
        }
        Ok(())
    }
}

impl Case {
    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let sizes = || value.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>();
        let optional_sizes = || (!value.eq_ignore_ascii_case("null")).then(sizes).transpose();
        match key {
            "name" => self.name = value.into(),
            "kernel_name" => self.kernel = Some(value.into()),
            "expect_test_fail" => self.expect_fail = value.parse()?,
            "global_size" => self.global_size = sizes()?,
            "local_size" => self.local_size = optional_sizes()?,
            "global_offset" => self.global_offset = optional_sizes()?,
            "dimensions" => {
                self.dimensions = value.parse()?;
                ensure!((1..=3).contains(&self.dimensions), "it must be 1, 2 or 3");
            }
            _ => bail!("this section has no such key"),
        }
        Ok(())
    }
}

fn is_all_header(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "program_test")
}

/// The lines that say something, with continuations joined, by the number of their first line.
fn logical_lines(text: &str, first_number: usize) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continued = false;
    for (line, number) in text.lines().zip(first_number..) {
        let line = line.split_once('#').map_or(line, |(code, _comment)| code).trim();
        let words = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut() {
            Some((_, joined)) if continued => joined.extend([" ", words]),
            _ => lines.push((number, words.to_owned())),
        }
        continued = words.len() < line.len();
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_KEY: &str = "/*!
        [config]
        name: all # of them
        clc_version_min: 11
        device_regex: .*a{2}
        require_device_extensions: cl_khr_fp64
        build_options: -D N=4
        dimensions: 2
        global_size: 4 2 0
        [test]
        kernel_name: k
        local_size: NULL
        arg_in: 0 buffer float3[2] 1 -0x1.8p1 nan \\
            inf 1e-40 0
        arg_in: 1 long2 -0x10 18446744073709551615
        arg_in: 2 buffer uchar[9] NULL
        arg_in: 3 sampler normalized_coords 0 addressing_mode CLAMP filter_mode LINEAR
        arg_in: 4 image uchar4 repeat 7 image_type 2d image_width 3 image_height 2 \\
            image_channel_order RGBA image_channel_data_type UNORM_INT8
        arg_out: 5 buffer half[4] repeat 0.5 0x0.1p-3 tolerance 2 ulp
        arg_out: 6 buffer double[1] 2.5 tolerance 0.25
        !*/";

    #[test]
    fn mutated_headers_are_read_or_refused() {
        const SMALL: usize = 1 << 16;
        crate::mutate::fuzz_text(&[EVERY_KEY], |text| {
            let Ok(header) = Header::parse(Path::new("a.cl"), text) else { return false };
            let arguments =
                header.cases.iter().flat_map(|case| case.inputs.iter().chain(&case.outputs));
            for argument in arguments.filter(|argument| argument.size() < SMALL) {
                argument.check(&argument.bytes(), true).unwrap();
            }
            true
        });
    }
}
