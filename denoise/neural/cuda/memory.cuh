// What the kernels share of memory.py. Between them, light is float4 [B, 2 lobes, H, W]:
// `samples` with their remoteness, the recalled `means` with their length, and the recalled
// `outputs` with the fast mean.
#include "denoise/neural/cuda/halves.cuh"

// The channels that recall.cu finishes: the last four of _moves, and the hidden ones.
using Notes = Halves<4 + 2 * HIDDEN>;

// Surfaces, with tags for ids.
struct Tagged {
    const float *positions, *normals;
    const int* tags;

    INLINE Surface at(Pixel p) const {
        return {p.planar(positions), p.planar(normals), 0, 0, tags[p.at()]};
    }
};

#define TAGGED_ARGUMENTS(name)                                                        \
    const float* __restrict__ name##_positions, const float* __restrict__ name##_normals, \
        const int* __restrict__ name##_tags
#define TAGGED(name) Tagged{name##_positions, name##_normals, name##_tags}

// A mean and its length after a sample.
INLINE float4 accumulated(float4 mean, float3 sample, float keep) {
    float length = fminf(mean.w * keep + 1, LONGEST_MEAN);
    return with_w(mix(xyz(mean), sample, over(1, length)), length);
}

// A pixel's place in a tensor [B, 2 lobes, C, H, W], in which each lobe counts as a view.
INLINE Pixel in_lobe(Pixel p, int lobe) { return {2 * p.view + lobe, p.x, p.y, p.width, p.height}; }

// The pixel of the next level that holds this one.
INLINE Pixel parent(Pixel p, int columns, int rows) {
    return {p.view, p.x / 2, p.y / 2, columns, rows};
}

// One of the four that a pixel holds, row by row.
INLINE Pixel child(Pixel p, int i, int width, int height) {
    return {p.view, 2 * p.x + i % 2, 2 * p.y + i / 2, width, height};
}
