//! OpenCL build options. Only these reach clang: its other flags can read and write files.

use crate::compiler::CompileError;

/// Options that change how the source is read.
const PASSED_ON: [&str; 8] = [
    "-w",
    "-Werror",
    "-cl-single-precision-constant",
    "-cl-std=CL1.0",
    "-cl-std=CL1.1",
    "-cl-std=CL1.2",
    "-cl-std=CL2.0",
    "-cl-std=CL3.0",
];

/// Asks for `float` division and roots that are correctly rounded.
pub const EXACT_ROUNDING: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

/// Asks that a load outside its buffer or array give zero.
pub const ZERO_STRAY_READS: &str = "-cl-zero-stray-reads";

/// Options that permit something, which we need not do.
const PERMISSIONS: [&str; 12] = [
    "-g",
    "-cl-denorms-are-zero",
    "-cl-finite-math-only",
    "-cl-kernel-arg-info",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-no-subgroup-ifp",
    "-cl-opt-disable",
    "-cl-strict-aliasing",
    "-cl-uniform-work-group-size",
    "-cl-unsafe-math-optimizations",
    "-cl-fast-relaxed-math",
];

/// How vendors' own options start. They tune a compiler or make it talk, and change no result.
const HINTS: [&str; 13] = [
    "-O",
    "-W",
    "-cl-arm-",
    "-cl-intel-",
    "-cl-nv-",
    "-cl-qcom-",
    "-fbin-",
    "-fno-bin-",
    "-gline-tables-only",
    "-nv-",
    "-qcom-",
    "-save-temps",
    "-ze-",
];

/// clang's arguments for the user's `options`.
pub fn clang_arguments(options: &[String]) -> Result<Vec<String>, CompileError> {
    let mut arguments = Vec::new();
    let mut words = options.iter();
    while let Some(word) = words.next() {
        if let Some((flag @ ("-D" | "-U" | "-I"), joined)) = word.split_at_checked(2) {
            let value =
                if joined.is_empty() { words.next().map_or("", String::as_str) } else { joined };
            arguments.push(if flag == "-I" {
                include_folder(value)?
            } else {
                definition(flag, value)?
            });
        } else if PASSED_ON.contains(&word.as_str()) {
            arguments.push(word.clone());
        } else if word == "-cl-fast-relaxed-math" {
            arguments.push("-D__FAST_RELAXED_MATH__=1".to_owned());
        } else if silences_warning(word) {
            arguments.push(word.clone());
        } else if !is_not_for_clang(word) {
            return Err(CompileError::Option(format!(
                "`{word}` is not a supported OpenCL build option"
            )));
        }
    }
    Ok(arguments)
}

/// Whether it is like `-Wno-unused-value`. That matters beside `-Werror`.
fn silences_warning(word: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    word.strip_prefix("-Wno-").is_some_and(is_name)
}

/// Whether it is an option that we see to ourselves, or ignore.
fn is_not_for_clang(word: &str) -> bool {
    // After a comma, `-W` holds flags for another tool, which might well change results.
    let is_hint = HINTS.iter().any(|start| word.starts_with(start)) && !word.contains(',');
    is_hint || [EXACT_ROUNDING, ZERO_STRAY_READS].contains(&word) || PERMISSIONS.contains(&word)
}

fn definition(flag: &str, text: &str) -> Result<String, CompileError> {
    let is_name = text.starts_with(|first: char| first.is_alphabetic() || first == '_');
    if !is_name || text.contains(['\0', '\n', '\r']) {
        return Err(CompileError::Option(format!(
            "`{flag} {text}` needs a macro name, and a value on one line"
        )));
    }
    Ok(format!("{flag}{text}"))
}

/// The flag that adds a folder to the include path. A relative one is spelt from `./`, so that it
/// cannot be read as a flag or a response file.
fn include_folder(path: &str) -> Result<String, CompileError> {
    if path.is_empty() || path.contains('\0') {
        return Err(CompileError::Option("`-I` needs a folder".to_owned()));
    }
    Ok(format!("-I{}{path}", if path.starts_with('/') { "" } else { "./" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(words: &[&str]) -> Result<Vec<String>, CompileError> {
        clang_arguments(&words.iter().map(|word| word.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn values_stay_joined_to_their_flags() {
        let given = ["-D", "N=4", "-DM", "-I", "@my dir", "-I/usr/é", "-cl-mad-enable", "-w"];
        assert_eq!(arguments(&given).unwrap(), ["-DN=4", "-DM", "-I./@my dir", "-I/usr/é", "-w"]);
    }

    #[test]
    fn vendors_hints_are_dropped() {
        let given =
            ["-O3", "-cl-nv-maxrregcount=64", "-Wall", "-Wno-comment", "-U", "N", "-fbin-exe"];
        assert_eq!(arguments(&given).unwrap(), ["-Wno-comment", "-UN"]);
    }

    #[test]
    fn other_flags_are_refused() {
        for given in [
            &["-MF", "out"][..],
            &["-D", "@file"],
            &["@file"],
            &["-Xclang"],
            &["-Wp,-MD,out"],
            &["-Wno-x,y"],
            &["-D"],
            &["-I"],
            &["é"],
        ] {
            assert!(matches!(arguments(given), Err(CompileError::Option(_))), "{given:?}");
        }
    }

    #[test]
    fn no_mutated_option_becomes_another_flag() {
        let sample =
            "-D N=4 -DM -I @dir -I/usr -cl-std=CL1.2 -w -cl-fast-relaxed-math -O2 -UM -Wno-comment";
        crate::mutate::fuzz_text(&[sample], |text| {
            let Ok(passed) = arguments(&text.split(' ').collect::<Vec<_>>()) else { return false };
            for word in passed {
                let is_joined =
                    ["-D", "-U", "-I/", "-I./", "-Wno-"].iter().any(|flag| word.starts_with(flag));
                assert!(is_joined || PASSED_ON.contains(&word.as_str()), "{word}");
                assert!(!word.starts_with("-D@") && !word.contains('\0'), "{word}");
            }
            true
        });
    }
}
