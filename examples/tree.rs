//! The host links a search tree in an `Arena`, and a kernel follows the same pointers.
#![forbid(unsafe_code)]

use cruller::{Context, In, InOut, NodesMut, Result, SvmPtr, c_struct};

c_struct! {
    struct Node { below: SvmPtr<Node>, above: SvmPtr<Node>, key: u32, value: u32 }
}

/// Builds a balanced tree that maps the square of each number in `range` to the number.
fn squares(nodes: &mut NodesMut<'_>, range: std::ops::Range<u32>) -> Result<SvmPtr<Node>> {
    if range.is_empty() {
        return Ok(SvmPtr::NULL);
    }
    let value = range.start.midpoint(range.end);
    let below = squares(nodes, range.start..value)?;
    let above = squares(nodes, value + 1..range.end)?;
    nodes.push(Node { below, above, key: value * value, value })
}

fn main() -> Result<()> {
    let ctx = Context::new()?;
    let program = ctx.build(include_str!("tree.cl")).wait()?;
    let search = program.kernel::<(In<Node>, In<u32>, InOut<u32>)>("search")?;

    let mut tree = ctx.arena(100 * size_of::<Node>())?;
    let root = squares(&mut tree.write().wait()?, 0..100)?;

    let keys = ctx.adopt((0..10_000).collect())?;
    let mut values = ctx.svm(keys.len())?;
    ctx.queue().launch(&search, keys.len(), tree.lend((root, &keys, &mut values)))?;

    let found = values.read().wait()?;
    let expected = |key: u32| if key.isqrt().pow(2) == key { key.isqrt() } else { 0 };
    assert!(found.iter().copied().eq((0..10_000).map(expected)));
    println!(
        "searched {} keys on {}: 9801 is {} squared",
        keys.len(),
        ctx.info().name,
        found[9801]
    );
    Ok(())
}
