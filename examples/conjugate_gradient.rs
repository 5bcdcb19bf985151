//! Solves Poisson's equation on a square by conjugate gradients. `ndarray` views the same memory
//! that the kernels use, to set the problem and to check the answer.
#![deny(unsafe_code)] // not `forbid`, which `ndarray`'s own `s!` would break

use cruller::{Context, Grid, In, InOut, Svm};
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2, s};

/// The points along a side, with the boundary, which stays zero.
const SIDE: usize = 64;
const TOLERANCE: f32 = 1e-5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    let queue = ctx.queue();
    let program = ctx.build(include_str!("conjugate_gradient.cl")).wait()?;
    let laplace = program.kernel::<(In<f32>, i32, InOut<f32>)>("laplace")?;
    let blend = program.kernel::<(f32, In<f32>, f32, InOut<f32>)>("blend")?;
    let row_dots = program.kernel::<(In<f32>, In<f32>, InOut<f32>)>("row_dots")?;

    let field = || ctx.svm::<f32>(SIDE * SIDE);
    let (mut b, mut x, mut r, mut p, mut ap) = (field()?, field()?, field()?, field()?, field()?);
    let mut charges = ArrayViewMut2::from_shape((SIDE, SIDE), b.write().wait()?)?;
    charges.slice_mut(s![10..20, 10..30]).fill(1.0);
    charges.slice_mut(s![40..50, 30..50]).fill(-1.0);

    let mut sums = ctx.svm(SIDE)?;
    let mut dot = |a: &Svm<f32>, b: &Svm<f32>| {
        queue.launch(&row_dots, Grid::new(SIDE * SIDE).group(SIDE), (a, b, &mut sums))?;
        sums.read().wait().map(|sums| ArrayView1::from(sums).sum())
    };
    queue.copy(&b, &mut r)?;
    queue.copy(&b, &mut p)?;
    let mut squared = dot(&r, &r)?;
    let (goal, mut steps) = (TOLERANCE.powi(2) * squared, 0);
    while squared > goal {
        let interior = Grid::new([SIDE - 2; 2]).offset([1, 1]);
        queue.launch(&laplace, interior, (&p, SIDE as i32, &mut ap))?;
        let step = squared / dot(&p, &ap)?;
        queue.launch(&blend, x.len(), (step, &p, 1.0, &mut x))?;
        queue.launch(&blend, r.len(), (-step, &ap, 1.0, &mut r))?;
        let before = std::mem::replace(&mut squared, dot(&r, &r)?);
        queue.launch(&blend, p.len(), (1.0, &r, squared / before, &mut p))?;
        steps += 1;
    }

    let x = ArrayView2::from_shape((SIDE, SIDE), x.read().wait()?)?;
    let b = ArrayView2::from_shape((SIDE, SIDE), b.read().wait()?)?;
    let shifted =
        |row: usize, column: usize| x.slice(s![row..row + SIDE - 2, column..column + SIDE - 2]);
    let ax = 4.0 * &shifted(1, 1) - shifted(0, 1) - shifted(2, 1) - shifted(1, 0) - shifted(1, 2);
    let error = (ax - b.slice(s![1..SIDE - 1, 1..SIDE - 1]))
        .fold(0.0_f32, |most, error| most.max(error.abs()));
    println!("steps: {steps}\nlargest residual: {error:.1e}");
    Ok(())
}
