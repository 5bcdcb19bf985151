//! Has the C compiler check our structs, requests and constants against libdrm's headers.

use super::{abi, consts};
use std::io::Write;
use std::process::{Command, Stdio};

/// Every claim that this module makes about the headers, as C expressions.
fn claims() -> Vec<String> {
    let mut claims = Vec::new();
    for (name, size, fields) in abi::LAYOUTS {
        claims.push(format!("sizeof(struct {name}) == {size}"));
        for (field, offset, size) in fields.iter().filter(|field| field.0 != "_padding") {
            let field = field.replace("dr1", "DR1").replace("dr4", "DR4");
            claims.push(format!("offsetof(struct {name}, {field}) == {offset}"));
            claims.push(format!("sizeof(((struct {name} *)0)->{field}) == {size}"));
        }
    }
    claims.extend(abi::NUMBERS.iter().map(|(name, number)| format!("{name} == {number}u")));
    claims.extend(consts::VALUES.iter().map(|(name, value)| format!("{name} == {value}ull")));
    claims
}

fn compile(claims: &[String]) -> Result<(), String> {
    let mut compiler = Command::new("cc")
        .args(["-x", "c", "-fsyntax-only", "-I/usr/include/libdrm", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("this test needs a C compiler");
    let headers = ["stddef.h", "i915_drm.h", "linux/sync_file.h"];
    let includes = headers.iter().map(|header| format!("#include <{header}>\n"));
    let asserts = claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n"));
    let source: String = includes.chain(asserts).collect();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

#[test]
fn abi_matches_libdrm() {
    if let Err(errors) = compile(&claims()) {
        panic!("the headers disagree, or libdrm-dev is not installed:\n{errors}");
    }
}

#[test]
fn a_wrong_offset_is_noticed() {
    let errors = compile(&["offsetof(struct drm_i915_gem_wait, flags) == 8".into()]).unwrap_err();
    assert!(errors.contains("static assertion failed"), "{errors}");
}
