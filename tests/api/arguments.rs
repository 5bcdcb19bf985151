//! Each form of argument and grid reaches the kernel intact.

use cruller::vector::{Char2, Float3, Float4, Ulong2};
use cruller::{Arg, Error, Grid, In, InOut, Local, Null, Result, SameAs, Svm, c_struct};

use crate::support::{MOVE, Move, Rig, contents};

const PARTICLE: &str = "typedef struct { uchar tag; int ids[2]; float3 at; } Particle;
kernel void shift(global Particle *all, Particle by) {
    global Particle *one = all + get_global_id(0);
    one->tag += by.tag;
    one->ids[1] += by.ids[0];
    one->at += by.at;
}";

c_struct! {
    #[derive(Debug, Default, PartialEq)]
    struct Particle { tag: u8, after_tag: [u8; 3], ids: [i32; 2], after_ids: [u8; 4], at: Float3 }
    struct Unpadded { tag: u8, after_tag: [u8; 3], ids: [i32; 2], at: Float3, last: u32 }
    struct Mistyped { tag: u8, after_tag: [u8; 3], ids: [f32; 2], after_ids: [u8; 4], at: Float3 }
}

fn scalars_and_vectors(rig: Rig) -> Result<()> {
    let kernel = rig.kernel::<(i8, u64, u16, Float3, Char2, Ulong2, f32, InOut<i64>)>(
        "kernel void k(char a, ulong b, ushort c, float3 d, char2 e, ulong2 f, float g, global long *out) {
            out[0] = a; out[1] = b; out[2] = c; out[3] = d.z; out[4] = e.y; out[5] = f.y; out[6] = g;
        }",
    )?;
    let mut out = rig.ctx.svm(7)?;
    let (d, e, f) = (Float3::from([0.0, 1.0, 4.0]), Char2::from([1, -5]), Ulong2::from([1, 6]));
    rig.queue.launch(&kernel, 1, (-1, 1 << 40, 65535, d, e, f, 7.0, &mut out))?;
    assert_eq!(contents(&out)?, [-1, 1 << 40, 65535, 4, -5, 6, 7]);
    Ok(())
}

fn structs_by_value_and_in_buffers(rig: Rig) -> Result<()> {
    let shift = rig.kernel::<(InOut<Particle>, Particle)>(PARTICLE)?;
    let by = Particle { tag: 1, ids: [2, 3], at: [1.0, 2.0, 3.0].into(), ..Particle::default() };
    let mut all = rig.ctx.svm_from(&[by; 3])?;
    rig.queue.launch(&shift, 3, (&mut all, by))?;
    assert_eq!(
        contents(&all)?,
        [Particle { tag: 2, ids: [2, 5], at: [2.0, 4.0, 6.0].into(), ..by }; 3]
    );
    Ok(())
}

#[test]
fn a_struct_with_other_offsets_or_types_is_refused() -> Result<()> {
    let program = Rig::cpu()?.ctx.build(PARTICLE).wait()?;
    let unpadded = program.kernel::<(InOut<Unpadded>, Particle)>("shift");
    assert_fails!(unpadded, Error::Signature { .. }, "no `float3` field at offset 16");
    let mistyped = program.kernel::<(InOut<Particle>, Mistyped)>("shift");
    assert_fails!(mistyped, Error::Signature { .. }, "offset 4", "`float` is not `int`");
    Ok(())
}

fn optional_and_repeated_buffers(rig: Rig) -> Result<()> {
    // `bias` is not `const`, but is never written.
    let kernel: Move = rig.kernel(
        "kernel void k(global int *bias, global int *data) { data[0] += bias ? bias[0] : 1; }",
    )?;
    let (bias, mut data) = (rig.ctx.svm_from(&[10])?, rig.ctx.svm(1)?);
    rig.queue.launch(&kernel, 1, (Null, &mut data))?;
    rig.queue.launch(&kernel, 1, (None::<&Svm<i32>>, &mut data))?;
    rig.queue.launch(&kernel, 1, (Some(&bias), &mut data))?;
    rig.queue.launch(&kernel, 1, (SameAs(1), &mut data))?;
    assert_eq!(contents(&data)?, [24]);
    Ok(())
}

fn two_views_of_one_buffer(rig: Rig) -> Result<()> {
    let (kernel, mut data): (Move, _) =
        (rig.kernel(MOVE)?, rig.ctx.svm_from(&[1, 2, 3, 4, 5, 6, 7])?);
    let (front, back) = data.split_at_mut(3)?;
    rig.queue.launch(&kernel, 3, (&front, back))?;
    assert_eq!(contents(&data)?, [1, 2, 3, 1, 2, 3, 7]);
    Ok(())
}

fn untyped_buffers_and_values(rig: Rig) -> Result<()> {
    let source = "kernel void k(global float4 *data, float4 by) { data[1] = data[0] * by; }";
    let kernel = rig.ctx.build(source).wait()?.dynamic_kernel("k")?;
    let mut data = rig.ctx.svm_from(&[2.0f32; 8])?;
    let by = Float4::from([1.0, 2.0, 3.0, 4.0]);
    let mut args = kernel.args();
    args.set("by", Arg::bytes(cruller::bytemuck::bytes_of(&by)))?
        .set(0, Arg::untyped(&mut data))?;
    rig.queue.launch(&kernel, 1, args)?;
    assert_eq!(contents(&data)?[4..], [2.0, 4.0, 6.0, 8.0]);
    Ok(())
}

fn local_arguments_are_separate_and_show_no_earlier_launch(rig: Rig) -> Result<()> {
    let kernel = rig.kernel::<(Local<u8>, Local<i32>, InOut<i32>, In<i32>)>(
        "kernel void k(local uchar *a, local int *b, global int *out, global const int *secret) {
            local int own[4];
            int i = get_local_id(0), before = a[i] + b[i] + own[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            a[i] = i; b[i] = 10 * i; own[i] = secret[0];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = before + a[3 - i] + b[3 - i] + own[3 - i];
        }",
    )?;
    let (mut out, secret) = (rig.ctx.svm(4)?, rig.ctx.svm_from(&[100])?);
    for _ in 0..4 {
        let arguments = (Local::new(5), Local::new(4), &mut out, &secret);
        rig.queue.launch(&kernel, Grid::new(4).group(4), arguments)?.wait()?;
        assert_eq!(contents(&out)?, [133, 122, 111, 100]);
    }
    Ok(())
}

fn every_item_of_a_ragged_grid_runs_once(rig: Rig) -> Result<()> {
    let kernel = rig.kernel::<(InOut<u32>,)>(
        "#define AXIS(d) (get_global_id(d) - get_global_offset(d))
        #define SHAPE(d) (get_local_size(d) + 16 * get_group_id(d))
        kernel void k(global uint *out) {
            size_t i = (AXIS(2) * get_global_size(1) + AXIS(1)) * get_global_size(0) + AXIS(0);
            out[i] += SHAPE(0) | SHAPE(1) << 8 | SHAPE(2) << 16;
        }",
    )?;
    for (global, group) in
        [([37, 7, 5], [8, 3, 2]), ([3, 9, 1], [4, 2, 1]), ([32, 4, 2], [8, 2, 2])]
    {
        let mut out = rig.ctx.svm(global.iter().product())?;
        rig.queue.launch(&kernel, Grid::new(global).group(group).offset([5, 0, 9]), (&mut out,))?;
        for (i, &found) in out.read().wait()?.iter().enumerate() {
            let id = [i % global[0], i / global[0] % global[1], i / global[0] / global[1]];
            let shape = |axis: usize| {
                let number = id[axis] / group[axis];
                group[axis].min(global[axis] - number * group[axis]) + 16 * number
            };
            assert_eq!(
                found as usize,
                shape(0) | shape(1) << 8 | shape(2) << 16,
                "{id:?} of {global:?}"
            );
        }
    }
    Ok(())
}

fn the_default_group_is_the_required_one_or_divides_the_grid(rig: Rig) -> Result<()> {
    let body = "kernel void k(global uint *out) { out[get_global_id(0)] = get_local_size(0); }";
    for (attribute, expected) in [("", 150), ("__attribute__((reqd_work_group_size(6, 1, 1)))", 6)]
    {
        let (kernel, mut out) =
            (rig.kernel::<(InOut<u32>,)>(format!("{attribute} {body}"))?, rig.ctx.svm(300)?);
        rig.queue.launch(&kernel, out.len(), (&mut out,))?;
        assert_eq!(contents(&out)?, [expected; 300]);
    }
    Ok(())
}

on_every_device!(
    scalars_and_vectors,
    structs_by_value_and_in_buffers,
    optional_and_repeated_buffers,
    two_views_of_one_buffer,
    untyped_buffers_and_values,
    local_arguments_are_separate_and_show_no_earlier_launch,
    every_item_of_a_ragged_grid_runs_once,
    the_default_group_is_the_required_one_or_divides_the_grid,
);
