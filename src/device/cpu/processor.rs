//! What the host's processor is and can run.

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::__cpuid;
use std::env;

use crate::binary::Target;
use crate::device::DeviceError;

const VARIABLE: &str = "CRULLER_CPU";
/// The CPUID leaf that gives the highest extended leaf, and those that hold the brand string.
const EXTENDED_LEAVES: u32 = 0x8000_0000;
const BRAND_LEAVES: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];

/// The best instruction set that the processor has, or the one that the environment asks for.
pub fn target() -> Result<Target, DeviceError> {
    let supported = supported();
    let Some(wanted) = env::var_os(VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(supported[0]);
    };
    supported.iter().copied().find(|target| wanted == target.name()).ok_or_else(|| {
        let names: Vec<_> = supported.iter().map(|target| target.name()).collect();
        let (wanted, names) = (wanted.display(), names.join(", "));
        DeviceError::Unavailable(format!(
            "{VARIABLE} is `{wanted}`, but this processor runs {names}"
        ))
    })
}

/// The levels of the x86-64 psABI that the processor has every feature of, best first.
fn supported() -> &'static [Target] {
    let v2 = has!("cmpxchg16b") && has!("popcnt") && has!("ssse3") && has!("sse4.2");
    let bits = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe");
    let v3 = v2 && bits && has!("avx2") && has!("fma") && has!("f16c");
    let avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512cd");
    let v4 = v3 && avx512 && has!("avx512dq") && has!("avx512vl");
    match (v4, v3) {
        (true, _) => &[Target::X86V4, Target::X86V3, Target::X86V1],
        (_, true) => &[Target::X86V3, Target::X86V1],
        _ => &[Target::X86V1],
    }
}

/// The processor's brand string.
pub fn model() -> String {
    if __cpuid(EXTENDED_LEAVES).eax < BRAND_LEAVES[2] {
        return "x86-64 processor".into();
    }
    let words = BRAND_LEAVES.map(__cpuid).map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    String::from_utf8_lossy(bytemuck::bytes_of(&words)).trim_matches(['\0', ' ']).into()
}
