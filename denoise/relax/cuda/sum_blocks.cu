// For _wide_mean in clamping.py: each block's sums of the gap's luma, its square, and 1.
#include "denoise/relax/cuda/edges.cuh"

// Each lobe of a view counts as a view here.
KERNEL(4) sum_blocks(
    const float4* __restrict__ gaps, float4* __restrict__ blocks, int width, int height,
    int columns, int rows) {
    Pixel block = own_pixel(columns, rows);
    if (!block.is_inside()) return;
    Pixel corner = {block.view, block.x * CLAMP_BLOCK, block.y * CLAMP_BLOCK, width, height};
    float4 sums = {};
    for (int y = 0; y < CLAMP_BLOCK; y++) {
#pragma unroll
        for (int x = 0; x < CLAMP_BLOCK; x++) {
            Pixel q = corner.moved(x, y);
            float inside = q.is_inside(), gap = luma(gaps[(inside ? q : corner).at()]);
            sums = sums + float4{gap, square(gap), 1, 0} * inside;
        }
    }
    blocks[block.at()] = sums;
}
