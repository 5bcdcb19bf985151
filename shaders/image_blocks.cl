// Intel's block reads and writes of a 2D image. They move bytes, whatever the format: x counts
// bytes, lanes lie side by side, and each element of a vector is a row.
#include "texels.cl"

static global uchar *row_of(Image image, int y) { return (global uchar *)image + (long)y * FIELD(pitch[0]) * texel_bytes(image); }
static long column_of(long x, int bytes) { return x + get_sub_group_local_id() * bytes; }

// A read outside the image repeats the texel at its edge.
static ulong read_unit(Image image, int2 at, int row, int bytes)
{
    const long x = column_of(at.x, bytes), texel = texel_bytes(image), last = (FIELD(size[0]) - 1) * texel;
    const global uchar *line = row_of(image, clamp(add_sat(at.y, row), 0, FIELD(size[1]) - 1));
    if (bytes == 4 && x >= 0 && x + 4 <= last + texel && (x | FIELD(pitch[0]) * texel) % 4 == 0)
        return *(const global uint *)(line + x);
    ulong unit = 0;
    for (int byte = 0; byte < bytes; byte++) {
        const long within = (x + byte) & (texel - 1);
        unit |= (ulong)line[clamp(x + byte - within, 0L, last) + within] << 8 * byte;
    }
    return unit;
}

// A write outside it is dropped.
static void write_unit(Image image, int2 at, int row, int bytes, ulong unit)
{
    const ulong x = column_of(at.x, bytes), y = (long)at.y + row;
    for (int byte = 0; byte < bytes; byte++)
        if (y < FIELD(size[1]) && x + byte < (long)FIELD(size[0]) * texel_bytes(image))
            row_of(image, y)[x + byte] = unit >> 8 * byte;
}

#define IMAGE_BLOCK(T, suffix) \
    T each_intel_sub_group_block_read##suffix##_image(Image image, int2 at) \
    { \
        return read_unit(lane_texels(image), at, lane_element(), sizeof(T)); \
    } \
    void each_intel_sub_group_block_write##suffix##_image(Image image, int2 at, T x) \
    { \
        write_unit(lane_texels(image), at, lane_element(), sizeof(T), x); \
    }
#define IMAGE_BLOCKS(T, suffix) IMAGE_BLOCK(T, suffix) IMAGE_BLOCK(T, suffix##N)
IMAGE_BLOCKS(uint, )
IMAGE_BLOCKS(uint, _ui)
IMAGE_BLOCKS(ushort, _us)
IMAGE_BLOCKS(uchar, _uc)
IMAGE_BLOCKS(ulong, _ul)
