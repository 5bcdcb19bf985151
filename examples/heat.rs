//! Spreads heat over a plate whose rows are shared out among MPI processes, each with a device.
//!
//!     cargo build --release --features mpi-example --example heat
//!     mpirun -n 4 target/release/examples/heat
#![forbid(unsafe_code)]

use cruller::{Context, Grid, In, InOut, Svm};
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Root};

const WIDTH: usize = 128;
const HEIGHT: usize = 120;
const STEPS: usize = 200;

// The plate is a torus: its sides join here, and its ends join through the ring of processes.
const SOURCE: &str = "
    kernel void spread(global const float *now, global float *next) {
        size_t width = get_global_size(0), x = get_global_id(0), row = get_global_id(1) * width;
        float beside = now[row + (x + 1) % width] + now[row + (x + width - 1) % width];
        next[row + x] = 0.2f * (now[row + x] + beside + now[row - width + x] + now[row + width + x]);
    }";

/// Sends the first and last rows to the neighbours, and receives theirs into the halo around them.
/// Only these four rows cross between the host and a GPU.
fn exchange(world: &SimpleCommunicator, plate: &mut Svm<f32>) -> cruller::Result<()> {
    let neighbour =
        |step: i32| world.process_at_rank((world.rank() + step).rem_euclid(world.size()));
    let (above, below, end) = (neighbour(-1), neighbour(1), plate.len() - 2 * WIDTH);
    let (top, rest) = plate.split_at_mut(WIDTH)?;
    let (own, bottom) = rest.split_at_mut(end)?;
    let (first, last) = (own.slice(..WIDTH)?.read(), own.slice(end - WIDTH..)?.read());
    send_receive_into(first.wait()?, &above, bottom.write().wait()?, &below);
    send_receive_into(last.wait()?, &below, top.write().wait()?, &above);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The library has threads of its own, and none of them calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).ok_or("MPI did not start")?;
    let world = universe.world();
    let (rank, processes) = (world.rank() as usize, world.size() as usize);
    if !HEIGHT.is_multiple_of(processes) {
        return Err(format!("the number of processes must divide {HEIGHT}").into());
    }
    let rows = HEIGHT / processes;

    let ctx = Context::new()?;
    let queue = ctx.queue();
    let spread = ctx.build(SOURCE).wait()?.kernel::<(In<f32>, InOut<f32>)>("spread")?;
    let (mut now, mut next) = (ctx.svm((rows + 2) * WIDTH)?, ctx.svm((rows + 2) * WIDTH)?);
    if rank == 0 {
        now.write().wait()?[WIDTH + WIDTH / 2] = 1000.0;
    }
    for _ in 0..STEPS {
        exchange(&world, &mut now)?;
        queue.launch(&spread, Grid::new([WIDTH, rows]).offset([0, 1]), (&now, &mut next))?;
        std::mem::swap(&mut now, &mut next);
    }

    let (own, root) =
        (now.slice(WIDTH..(rows + 1) * WIDTH)?.read().wait()?, world.process_at_rank(0));
    if rank == 0 {
        let mut plate = vec![0.0_f32; WIDTH * HEIGHT];
        root.gather_into_root(own, &mut plate[..]);
        let total: f64 = plate.iter().copied().map(f64::from).sum();
        println!("total heat: {total:.1}\nhottest point: {:.3}", plate[WIDTH / 2]);
    } else {
        root.gather_into(own);
    }
    Ok(())
}
