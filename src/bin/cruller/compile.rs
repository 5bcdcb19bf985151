//! `cruller compile`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use cruller::{
    Bundler, Compilation, CompileError, Error, Grid, LaunchShape, Listing, Source, Target,
};
use rayon::prelude::*;

use crate::{WrongCall, complain, files, open, progress};

#[derive(Args)]
pub struct Options {
    /// An OpenCL C source file
    file: PathBuf,
    /// What to write [default: a line per kernel, with the size of its code]
    #[arg(long)]
    emit: Option<Emit>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT", requires = "emit")]
    output: Option<PathBuf>,
    /// Compile only this kernel
    #[arg(long, value_name = "K")]
    kernel: Option<String>,
    /// Compile for these targets instead of the device
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = target_parser())]
    target: Vec<Target>,
    /// Leave out bounds checks
    #[arg(long)]
    unchecked: bool,
    /// Leave the text of source lines out of a bundle
    #[arg(long)]
    without_source: bool,
    /// Give a bundle a variant for this launch, such as `blur:640x480/16x16,radius=2,out=307200`
    #[arg(long, value_name = "K:GRID[/GROUP][,ARG=N...]", value_parser = parse_shape)]
    shape: Vec<LaunchShape>,
    /// Give a bundle the variants of this profile
    #[arg(long, value_name = "F")]
    profile: Vec<PathBuf>,
    /// OpenCL build options, such as -I and -D
    #[arg(last = true, value_name = "OPTIONS")]
    build_options: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Emit {
    /// The lane IR that the back end receives
    Lanes,
    /// Assembly, or PTX
    Asm,
    /// The source lines where a kernel loses speed
    Notes,
    /// One kernel's raw code: Gen instructions, PTX or an ELF object
    Bin,
    /// Every kernel for every target, in one file that runs with no compiler
    Bundle,
}

fn target_parser() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::ALL.map(Target::name)).try_map(|name| {
        Target::ALL.into_iter().find(|target| target.name() == name).ok_or("no such target")
    })
}

fn parse_shape(text: &str) -> Result<LaunchShape, String> {
    let sizes = |text: &str| {
        let sizes: Result<Vec<usize>, _> = text.split('x').map(str::parse).collect();
        sizes.map_err(|_| format!("`{text}` is not a size such as 640x480"))
    };
    let (kernel, rest) =
        text.split_once(':').ok_or("it must start with a kernel's name and `:`")?;
    let mut parts = rest.split(',');
    let grid = parts.next().unwrap_or_default();
    let grid = match grid.split_once('/') {
        Some((global, group)) => Grid::new(&sizes(global)?[..]).group(&sizes(group)?[..]),
        None => Grid::new(&sizes(grid)?[..]),
    };
    parts.try_fold(LaunchShape::new(kernel, grid), |shape, part| {
        let pair =
            part.split_once('=').and_then(|(name, it)| Some((name, it.parse::<i128>().ok()?)));
        let (name, number) =
            pair.ok_or_else(|| format!("`{part}` is not a name, `=` and an integer"))?;
        Ok(shape.argument(name, number))
    })
}

/// Reports every kernel that fails, and then writes nothing.
pub fn run(options: &Options, device: Option<&str>) -> Result<bool> {
    for (flag, is_given) in [
        ("--without-source", options.without_source),
        ("--shape", !options.shape.is_empty()),
        ("--profile", !options.profile.is_empty()),
    ] {
        if is_given && options.emit != Some(Emit::Bundle) {
            return Err(WrongCall(format!("{flag} is for --emit bundle")).into());
        }
    }
    let targets = match &options.target[..] {
        [] => vec![open(device)?.info().target],
        targets => targets.to_vec(),
    };
    let source = Source::from_file(&options.file)?.option_words(&options.build_options);
    let spinner = progress::spinner(format!("compiling {}", options.file.display()));
    if options.emit == Some(Emit::Bundle) {
        return options.write(&options.bundle(source, targets)?).map(|()| true);
    }
    let parse = |&target| options.parse(source.clone(), target).map(|parsed| (target, parsed));
    let compilations: Vec<_> = targets.iter().map(parse).collect::<Result<_>>()?;
    if let Some((_, first)) = compilations.iter().find(|(_, c)| !c.warnings().is_empty()) {
        complain(first.warnings().trim_end());
    }

    let mut jobs = Vec::new();
    for (target, compilation) in &compilations {
        jobs.extend(options.kernels(compilation)?.into_iter().map(|k| (*target, compilation, k)));
    }
    options.check_binary_output(jobs.len())?;
    let titled = jobs.len() > 1;
    let emit =
        |&(target, compilation, kernel): &_| options.emit(compilation, target, kernel, titled);
    drop(spinner);
    let bar = progress::bar(jobs.len());
    let results: Vec<_> = jobs.par_iter().map(emit).inspect(move |_| bar.inc(1)).collect();

    let mut output = Vec::new();
    for ((target, _, kernel), result) in jobs.iter().zip(&results) {
        match result {
            Ok(bytes) => output.extend_from_slice(bytes),
            Err(error) => {
                complain(format_args!("cruller: kernel `{kernel}` for {target}: {error}"))
            }
        }
    }
    if results.iter().any(Result::is_err) {
        return Ok(false);
    }
    options.write(&output).map(|()| true)
}

/// Marks the errors that the command line itself caused.
fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::Compile(CompileError::Option(_))
        | Error::UnknownKernel { .. }
        | Error::Argument { .. }
        | Error::Grid { .. } => WrongCall(error.to_string()).into(),
        _ => error.into(),
    }
}

impl Options {
    fn parse(&self, source: Source, target: Target) -> Result<Compilation> {
        let compilation = Compilation::new(source, target).map_err(classify)?;
        Ok(if self.unchecked { compilation.unchecked() } else { compilation })
    }

    fn bundle(&self, source: Source, targets: Vec<Target>) -> Result<Vec<u8>> {
        self.check_binary_output(1)?;
        let bundler = self.kernel.iter().fold(Bundler::new(source).targets(targets), Bundler::only);
        let bundler = if self.unchecked { bundler.unchecked() } else { bundler };
        let bundler = if self.without_source { bundler.without_source() } else { bundler };
        let mut bundler = self.shape.iter().cloned().fold(bundler, Bundler::shape);
        for path in &self.profile {
            bundler = bundler.profile(files::read_profile(path)?);
        }
        let (bytes, warnings) = bundler.build().map_err(classify)?;
        if !warnings.is_empty() {
            complain(warnings);
        }
        Ok(bytes)
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        match &self.output {
            Some(path) => files::write(path, bytes),
            None => Ok(progress::aside(|| {
                io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
            })?),
        }
    }

    fn kernels<'a>(&'a self, compilation: &'a Compilation) -> Result<Vec<&'a str>> {
        let refused = compilation.refused().iter().filter_map(CompileError::kernel);
        let names: Vec<&str> =
            compilation.signatures().map(|kernel| &*kernel.name).chain(refused).collect();
        match self.kernel.as_deref() {
            None => Ok(names),
            Some(name) if names.contains(&name) => Ok(vec![name]),
            Some(name) => {
                let known = names.into_iter().map(String::from).collect();
                Err(classify(Error::UnknownKernel { name: name.into(), known }))
            }
        }
    }

    fn check_binary_output(&self, kernels: usize) -> Result<(), WrongCall> {
        let complaint = match self.emit {
            Some(Emit::Bin) if kernels != 1 => {
                "--emit bin writes one kernel for one target; choose with --kernel and --target"
            }
            Some(Emit::Bin | Emit::Bundle)
                if self.output.is_none() && io::stdout().is_terminal() =>
            {
                "machine code is not written to a terminal; name a file with -o"
            }
            _ => return Ok(()),
        };
        Err(WrongCall(complaint.into()))
    }

    fn emit(
        &self,
        compilation: &Compilation,
        target: Target,
        kernel: &str,
        titled: bool,
    ) -> Result<Vec<u8>, Error> {
        let text = match self.emit {
            Some(Emit::Lanes) => compilation.listing(kernel, Listing::Lanes)?,
            Some(Emit::Asm) => compilation.listing(kernel, Listing::Assembly)?,
            Some(Emit::Notes) => compilation
                .speed_notes(kernel)?
                .iter()
                .map(|note| {
                    format!(
                        "{note}
"
                    )
                })
                .collect(),
            Some(Emit::Bin) => return compilation.code(kernel),
            Some(Emit::Bundle) | None => {
                let bytes = compilation.code(kernel)?.len();
                return Ok(format!("{kernel}: {bytes} bytes of {target} code\n").into());
            }
        };
        let title = if titled { format!("// {kernel}, for {target}\n") } else { String::new() };
        Ok(format!("{title}{}\n", text.trim_end()).into())
    }
}
