//! Sub-group functions give what their definitions say, in any shape of group and control flow.

use cruller::{ChannelOrder, ChannelType};
use cruller::{Compilation, Context, Image, In, InOut, Target};

use crate::support::{DEVICES, Launch, VARIANTS};

/// Each check sets its bit in `wrong` if it fails. `value` says what any item holds, so each item
/// can work out alone what its sub-group should give.
const KERNEL: &str = r"
int value(int item) { return (item * 2654435761u >> 22) - 400; }
#define CHECK(bit, holds) failed |= (uint)!(holds) << bit

ATTRIBUTE kernel void run(global uint *wrong, global uint *sums, global const uint *rows, local int *room)
{
    const int item = get_local_linear_id(), items = get_local_size(0) * get_local_size(1);
    const int lane = get_sub_group_local_id(), size = get_sub_group_size(), first = item - lane;
    const int id = get_sub_group_id(), x = value(item);
    uint failed = 0, odd = 0;
    int sum = 0, before = 0, least = INT_MAX, odd_sum = 0;
    for (int k = 0; k < size; k++) {
        const int other = value(first + k);
        sum += other;
        before += k < lane ? other : 0;
        least = k <= lane ? min(least, other) : least;
        odd |= (other & 1u) << k;
        odd_sum += other & 1 ? other : 0;
    }
    CHECK(0, get_max_sub_group_size() == SIZE && item == id * SIZE + lane && size == min(SIZE, items - first));
    CHECK(1, get_num_sub_groups() == (items + SIZE - 1) / SIZE);
    CHECK(2, sub_group_reduce_add(x) == sum);
    CHECK(3, sub_group_scan_exclusive_add(x * 0x100000001L) == before * 0x100000001L);
    CHECK(4, sub_group_scan_inclusive_min((float)x) == least);
    CHECK(5, (sub_group_scan_exclusive_max((short)-5) == SHRT_MIN) == (lane == 0));
    CHECK(6, sub_group_ballot(x & 1).x == odd);
    CHECK(7, sub_group_any(lane == size - 1) & !sub_group_all(lane != 0));
    CHECK(8, sub_group_shuffle((half)x, size - 1 - lane) == value(first + size - 1 - lane));
    CHECK(9, sub_group_shuffle_xor(x, 1) == ((lane ^ 1) < size ? value(item ^ 1) : 0));
    CHECK(10, sub_group_broadcast((char2)(x, lane), size - 1).y == size - 1);
    CHECK(11, (intel_sub_group_shuffle_up(-x, x, 1) == (lane ? value(item - 1) : -value(first + SIZE - 1))) | (size < SIZE));
    CHECK(12, intel_sub_group_block_read2(rows + id).y == id + SIZE + lane);

    // Control flow that is uniform within a sub-group alone, and then not even there.
    if (id % 3 != 1) {
        int total = 0;
        for (int k = 0; k < id; k++)
            total += sub_group_reduce_add(x);
        CHECK(13, total == id * sum);
        room[item] = x;
        sub_group_barrier(CLK_LOCAL_MEM_FENCE);
        CHECK(14, room[first + (lane + 1) % size] == value(first + (lane + 1) % size));
    }
    if (x & 1) {
        CHECK(15, sub_group_ballot(1).x == odd);
        CHECK(16, sub_group_elect() == (lane == ctz(odd)));
        CHECK(17, sub_group_broadcast_first(x) == value(first + ctz(odd)));
        CHECK(18, sub_group_reduce_add(x) == odd_sum);
    }
    for (int k = 0; k <= lane % 4; k++) {
        const uint stay = 0x11111111u * (15 >> k << k);
        CHECK(19, sub_group_ballot(1).x == (stay & (get_sub_group_le_mask() | get_sub_group_gt_mask()).x));
    }
    // A barrier of the whole group, in a loop that is not proved uniform.
    for (int k = 0; k < room[items] + 2; k++) {
        CHECK(20, sub_group_reduce_max(lane + k) == size - 1 + k);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    wrong[get_global_linear_id()] = failed;
    sums[get_global_linear_id()] = as_uint(sub_group_reduce_add(x * 0.1f) + sub_group_scan_inclusive_add(x * 0.3f));
}";

/// Grids and groups: whole sub-groups, short ones, and ragged groups in two dimensions.
const SHAPES: [([u32; 3], [u32; 3]); 2] = [([128, 1, 1], [64, 1, 1]), ([13, 12, 1], [7, 11, 1])];

/// The float sums of each shape.
fn check(device: &str, required: Option<u32>) -> Vec<Vec<u32>> {
    let ctx = Context::open(device).unwrap();
    let size = required.unwrap_or(if device == "nvidia" { 32 } else { 8 });
    let attribute =
        required.map(|size| format!("__attribute__((intel_reqd_sub_group_size({size})))"));
    let source = KERNEL
        .replace("ATTRIBUTE", &attribute.unwrap_or_default())
        .replace("SIZE", &size.to_string());
    let check_shape = |(global, group): ([u32; 3], [u32; 3])| {
        let items = (global[0] * global[1]) as usize;
        let arguments = vec![vec![!0; items], vec![0; items], (0..128).collect(), vec![0; 128]];
        let launch = Launch { source: source.clone(), options: "", global, group, arguments };
        assert_eq!(launch.interpret(&ctx).unwrap()[0], vec![0; items], "interpreted, size {size}");
        let [generic, specialised] = VARIANTS.map(|variant| launch.run(&ctx, variant).unwrap());
        assert_eq!(generic[0], vec![0; items], "{device}, size {size}, groups of {group:?}");
        assert_eq!(generic, specialised, "{device}, size {size}, groups of {group:?}");
        generic[1].clone()
    };
    SHAPES.map(check_shape).into()
}

#[test]
fn every_device_agrees() {
    let sums = DEVICES.map(|device| check(device, None));
    assert!(sums.iter().all(|own| *own == sums[0]), "the order of a sum depends on the device");
}

#[test]
fn a_required_size_is_honoured_or_refused() {
    for (device, size) in DEVICES.into_iter().zip([32, 16, 32]) {
        check(device, Some(size));
    }
    let source = "__attribute__((intel_reqd_sub_group_size(64))) kernel void run() {}";
    let error = Compilation::new(source, Target::Gen9).unwrap_err().to_string();
    assert!(error.contains("sub-groups of 64 items"), "{error}");
}

#[test]
fn blocks_of_an_image_are_its_bytes() {
    let source = "__attribute__((intel_reqd_sub_group_size(4)))
        kernel void run(read_only image2d_t from, write_only image2d_t to) {
            intel_sub_group_block_write2(to, (int2)(4, 0), intel_sub_group_block_read2(from, (int2)(-4, 1)));
        }";
    for ctx in DEVICES.map(|device| Context::open(device).unwrap()) {
        let program = ctx.build(source).wait().unwrap();
        let kernel = program.kernel::<(In<Image>, InOut<Image>)>("run").unwrap();
        let (from, mut to) =
            (ctx.svm_from(&[1u32, 2, 3, 4, 5, 6, 7, 8]).unwrap(), ctx.svm::<u32>(8).unwrap());
        let image = Image::new(ChannelOrder::Rgba, ChannelType::UnormInt8, [4, 2]);
        let views = (image.view(&from).unwrap(), image.view_mut(&mut to).unwrap());
        ctx.queue().launch(&kernel, 4, views).unwrap();
        assert_eq!(to.read().wait().unwrap(), [0, 5, 5, 6, 0, 5, 5, 6]);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    assert_eq!(check("nvidia", None), check("cpu", Some(32)));
    assert_eq!(check("nvidia", Some(8)), check("cpu", None));
}
