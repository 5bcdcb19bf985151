//! A bundle: one program, compiled for several targets. `docs/shipping.md` describes the format.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use miniz_oxide::{deflate, inflate};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::stored::{self, Format, Unreadable};
use super::{CompiledKernel, ProgramData, Target};

const FORMAT: Format = Format { magic: b"CRULBNDL", version: 2 };
const DEFLATE_LEVEL: u8 = 6;

/// One kernel's code for one target.
#[derive(Serialize, Deserialize)]
pub struct BundledKernel {
    /// The variant that can run any launch.
    pub generic: CompiledKernel,
    /// Faster ones, the most specific first.
    pub variants: Vec<CompiledKernel>,
    /// What runs a [wide](super::block) grid.
    #[serde(default)]
    pub wide: BundledWide,
}

/// A bundled kernel's code for wide grids.
#[derive(Default, Serialize, Deserialize)]
pub enum BundledWide {
    /// The bundle is of version 1.
    #[default]
    Absent,
    /// The kernel reads no id or size of the grid, so its other code serves.
    Same,
    /// The wide kernel's generic variant.
    Code(Box<CompiledKernel>),
    /// The wide kernel could not be compiled, though the other could.
    Refused,
}

impl BundledKernel {
    /// The generic variant, and then the others.
    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut CompiledKernel> {
        let wide =
            if let BundledWide::Code(code) = &mut self.wide { Some(&mut **code) } else { None };
        std::iter::once(&mut self.generic).chain(&mut self.variants).chain(wide)
    }

    fn share(&mut self, data: &Arc<ProgramData>) {
        self.all_mut().for_each(|variant| variant.data = data.clone());
    }
}

/// The code for one target.
#[derive(Serialize, Deserialize)]
struct Program<Kernels> {
    data: Arc<ProgramData>,
    kernels: Kernels,
}

/// What a bundle holds.
#[derive(Serialize, Deserialize)]
pub struct BundleContents {
    /// The release that wrote it.
    made_by: String,
    /// Whether the code checks its accesses.
    pub checked: bool,
    /// Each target's [`Program`] by its name, still encoded: a reader decodes those that it will run.
    targets: BTreeMap<String, ByteBuf>,
    /// Whether those are compressed. A kernel's variants are much alike.
    #[serde(default)]
    deflated: bool,
    /// That of the format, from the header.
    #[serde(skip)]
    version: u32,
}

impl BundleContents {
    /// The bytes of a bundle. Each target's kernels are from one program.
    pub fn write(checked: bool, programs: &[(Target, Vec<BundledKernel>)]) -> Vec<u8> {
        let encode = |(target, kernels): &(Target, Vec<BundledKernel>)| {
            let data = kernels.first().map(|it| it.generic.data.clone()).unwrap_or_default();
            let encoded = stored::encode(&Program { data, kernels });
            (target.name().to_owned(), deflate::compress_to_vec(&encoded, DEFLATE_LEVEL).into())
        };
        let made_by = concat!("cruller ", env!("CARGO_PKG_VERSION")).into();
        let targets = programs.iter().map(encode).collect();
        FORMAT.write(&Self { made_by, checked, targets, deflated: true, version: FORMAT.version })
    }

    /// Undoes [`Self::write`].
    pub fn read(bytes: &[u8]) -> Result<Self, Unreadable> {
        FORMAT.read(bytes).map(|(contents, version)| Self { version, ..contents })
    }

    /// The targets that it has code for, among those that this release knows.
    pub fn targets(&self) -> Vec<Target> {
        Target::ALL.into_iter().filter(|target| self.targets.contains_key(target.name())).collect()
    }

    /// The best kernels for a device whose instruction set is `device`, if any run there.
    pub fn kernels_for(&self, device: Target) -> Option<Result<Vec<BundledKernel>, Unreadable>> {
        let runs: &[Target] = match device {
            Target::X86V4 => &[device, Target::X86V3, Target::X86V1],
            Target::X86V3 => &[device, Target::X86V1],
            _ => &[device],
        };
        let bytes = runs.iter().find_map(|target| self.targets.get(target.name()))?;
        let decode = if self.version == 1 { decode_version_1 } else { decode };
        Some(self.inflated(bytes).and_then(|bytes| decode(&bytes)))
    }

    fn inflated<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Unreadable> {
        match self.deflated {
            true => inflate::decompress_to_vec(bytes).map(Cow::Owned).or(Err(Unreadable::Damaged)),
            false => Ok(bytes.into()),
        }
    }
}

fn decode(bytes: &[u8]) -> Result<Vec<BundledKernel>, Unreadable> {
    let Program::<Vec<BundledKernel>> { data, mut kernels } = stored::decode(bytes)?;
    kernels.iter_mut().for_each(|kernel| kernel.share(&data));
    Ok(kernels)
}

/// Version 1 has the kernels alone. Each has tables of its own, which all its variants repeat.
fn decode_version_1(bytes: &[u8]) -> Result<Vec<BundledKernel>, Unreadable> {
    #[derive(Deserialize)]
    struct Kernel {
        generic: Variant,
    }
    #[derive(Deserialize)]
    struct Variant {
        constants: ByteBuf,
        signature: Signature,
    }
    #[derive(Deserialize)]
    struct Signature {
        variables: ByteBuf,
    }
    let mut kernels: Vec<BundledKernel> = stored::decode(bytes)?;
    for (kernel, Kernel { generic }) in kernels.iter_mut().zip(stored::decode::<Vec<_>>(bytes)?) {
        let (constants, variables) =
            (generic.constants.into_vec(), generic.signature.variables.into_vec());
        kernel.share(&Arc::new(ProgramData { constants, variables, variable_bytes: 0 }));
    }
    Ok(kernels)
}

#[cfg(all(test, feature = "compiler"))]
mod tests {
    use super::*;

    /// The checksum, which would stop every mutant, is left out. The cache stores the same kernels.
    #[test]
    fn mutated_contents_are_read_or_refused() {
        let contents = |target: Target| {
            let (bundle, _) = crate::Bundler::new(include_str!("../../tests/bundles/sample.cl"))
                .targets([target])
                .build()
                .unwrap();
            let mut kernels =
                BundleContents::read(&bundle).unwrap().kernels_for(target).unwrap().unwrap();
            // Most mutations should fall on the structure, and not on the code.
            for kernel in &mut kernels {
                kernel.variants.clear();
                kernel.all_mut().for_each(|variant| variant.code.truncate(8));
            }
            let bundle = BundleContents::write(true, &[(target, kernels)]);
            let bundle = BundleContents::read(&bundle).unwrap();
            let plain = bundle.inflated(&bundle.targets[target.name()]).unwrap().into_owned();
            let targets = [(target.name().to_owned(), plain.into())].into();
            stored::encode(&BundleContents { targets, deflated: false, ..bundle })
        };
        crate::mutate::fuzz(
            &[Target::Gen9, Target::Nvidia, Target::X86V1].map(contents),
            |bytes| {
                stored::decode::<BundleContents>(bytes).is_ok_and(|bundle| {
                    let mut targets = bundle.targets().into_iter();
                    targets.any(|target| matches!(bundle.kernels_for(target), Some(Ok(_))))
                })
            },
        );
    }
}
