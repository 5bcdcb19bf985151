// Loads and stores the texel at a place in an image of any format. The place must be inside it.
//
// A variant that knows the format folds all of this to one access and its conversion. The loops
// over channels keep the generic variant small, and unroll once their count is known.
#pragma once
#include "prelude.h"

// The twin of `ImageDescriptor` in src/binary/image.rs, which explains the fields.
typedef struct {
    int size[3], pitch[2];
    uint step;
    ushort order, data_type, targets;
    uchar channels, channel_bytes;
    ushort is_signed, is_real;
} Descriptor;

// A pointer to the texels. The source passes a builtin only a handle, which `lane_texels` turns into one.
typedef global void *Image;
OVERLOAD Image lane_texels(Image argument);

// The word at a constant byte offset in the image's descriptor.
OVERLOAD uint lane_image_word(Image image, int offset);
// How many coordinates a place has, and how many of those are not an array's layer.
OVERLOAD int lane_image_axes(Image image);
OVERLOAD int lane_image_dimensions(Image image);
// Reports a fault at this place, if `refused`. The result is zero. A read mixes it into its colour, and
// is then a fault only where that is used.
OVERLOAD uint lane_image_refuse(Image image, bool refused, int3 at, bool writing);

#define OFFSET(field) __builtin_offsetof(Descriptor, field)
#define FIELD(field) \
    (__typeof__(((Descriptor *)0)->field))(lane_image_word(image, OFFSET(field) & ~3) >> 8 * (OFFSET(field) & 3))

#define LEAST __builtin_elementwise_min
#define GREATEST __builtin_elementwise_max

// What a builtin takes the channels for: the `f`, `i` or `ui` in its name.
enum Number { REAL, SIGNED, UNSIGNED };

static int3 size_of(Image image)
{
    const int axes = lane_image_axes(image);
    return (int3)(FIELD(size[0]), axes > 1 ? FIELD(size[1]) : 1, axes > 2 ? FIELD(size[2]) : 1);
}

static bool is_inside(Image image, int3 at)
{
    const int3 size = size_of(image);
    return (uint)at.x < size.x && (uint)at.y < size.y && (uint)at.z < size.z;
}

static bool suits(Image image, enum Number number) { return FIELD(is_real) == (number == REAL); }

static int index_of(Image image, int3 at) { return at.z * FIELD(pitch[1]) + at.y * FIELD(pitch[0]) + at.x; }

static int texel_bytes(Image image) { return FIELD(channels) * FIELD(channel_bytes); }

// The curve is a polynomial within 1e-4 of the true one, relatively, at every 8-bit value.
static float from_srgb(float value)
{
    const float t = value - 1;
    const float high = ((-0.154894248f * t - 0.561654985f) * t - 0.870501459f) * t - 0.705808938f;
    const float slope = (((high * t - 0.361177862f) * t + 0.103778742f) * t + 1.49807203f) * t + 2.27433991f;
    return value <= 0.04045f ? value * (1 / 12.92f) : 1 + t * slope;
}

// The bits of the number that the low bits of `stored` stand for.
static uint decode(Image image, uint stored, enum Number number)
{
    const uint spare = 32 - 8 * FIELD(channel_bytes);
    const uint whole = FIELD(is_signed) ? (int)(stored << spare) >> spare : stored & ~0u >> spare;
    if (number != REAL || spare == 0)
        return whole;
    if (FIELD(data_type) == CLK_HALF_FLOAT)
        return as_uint((float)as_half((ushort)whole));
    const float scaled = (int)whole * as_float(FIELD(step));
    return as_uint(FIELD(is_signed) ? GREATEST(scaled, -1.0f) : scaled);
}

// A channel's bits, rounded and saturated.
static uint encode(Image image, uint value, enum Number number)
{
    const uint spare = 32 - 8 * FIELD(channel_bytes);
    const int highest = ~0u >> spare >> FIELD(is_signed), lowest = FIELD(is_signed) ? ~highest : 0;
    if (spare == 0)
        return value;
    if (number == UNSIGNED)
        return LEAST(value, (uint)highest);
    if (number == REAL && FIELD(data_type) == CLK_HALF_FLOAT)
        return as_ushort((half)as_float(value));
    const int whole = number == REAL ? (int)__builtin_rintf(as_float(value) * highest) : (int)value;
    return LEAST(GREATEST(whole, lowest), highest) & ~0u >> spare;
}

// Only RGBA has 16 bytes, and it needs no conversion. Any other texel fits two words.
static uint4 load_words(Image image, int index)
{
    const int bytes = texel_bytes(image);
    if (bytes == 16)
        return ((global uint4 *)image)[index];
    if (bytes == 8)
        return (uint4)(((global uint2 *)image)[index], 0, 0);
    if (bytes == 4)
        return (uint4)(((global uint *)image)[index], 0, 0, 0);
    return (uint4)(bytes == 2 ? ((global ushort *)image)[index] : ((global uchar *)image)[index], 0, 0, 0);
}

static uint4 unpack(Image image, uint4 words, enum Number number)
{
    if (texel_bytes(image) == 16)
        return words;
    uint4 colour = (uint4)(0, 0, 0, number == REAL ? as_uint(1.0f) : 1);
    const bool is_srgb = number == REAL && (FIELD(order) == CLK_sRGBA || FIELD(order) == CLK_sBGRA);
    for (int channel = 0; channel < FIELD(channels); channel++) {
        const uint bit = 8 * FIELD(channel_bytes) * channel, targets = FIELD(targets) >> 4 * channel;
        uint value = decode(image, (bit < 32 ? words.x : words.y) >> bit, number);
        if (is_srgb && channel < 3)
            value = as_uint(from_srgb(as_float(value)));
        colour.r = targets & 1 ? value : colour.r;
        colour.g = targets & 2 ? value : colour.g;
        colour.b = targets & 4 ? value : colour.b;
        colour.a = targets & 8 ? value : colour.a;
    }
    return colour;
}

// Unless `present`, the border's colour, which is what a texel of zeros gives.
static uint4 load_texel(Image image, int3 at, bool present, enum Number number)
{
    return unpack(image, present ? load_words(image, index_of(image, at)) : 0, number);
}

static uint2 pack(Image image, uint4 colour, enum Number number)
{
    uint2 words = 0;
    for (int channel = 0; channel < FIELD(channels); channel++) {
        const uint bit = 8 * FIELD(channel_bytes) * channel, targets = FIELD(targets) >> 4 * channel;
        const uint value = targets & 1 ? colour.r : targets & 2 ? colour.g : targets & 4 ? colour.b : colour.a;
        const uint placed = encode(image, value, number) << bit;
        words |= (uint2)(bit < 32 ? placed : 0, bit < 32 ? 0 : placed);
    }
    return words;
}

static void store_texel(Image image, int3 at, uint4 colour, enum Number number)
{
    const int index = index_of(image, at), bytes = texel_bytes(image);
    if (bytes == 16) {
        ((global uint4 *)image)[index] = colour;
        return;
    }
    const uint2 words = pack(image, colour, number);
    if (bytes == 8)
        ((global uint2 *)image)[index] = words;
    else if (bytes == 4)
        ((global uint *)image)[index] = words.x;
    else if (bytes == 2)
        ((global ushort *)image)[index] = words.x;
    else
        ((global uchar *)image)[index] = words.x;
}
