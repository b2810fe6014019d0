// The sums behind geometric_mean in planes.py: for each view, the logarithms of lit pixels and
// their count.
#include "denoise/pixels.cuh"
#include "denoise/cleaning.cuh"

constexpr int ROWS = 16;  // that one thread sums, to spare the atomics

KERNEL(4) tally(
    const float* __restrict__ diffuse, const float* __restrict__ specular, float* tallies,
    int width, int height) {
    Pixel p = own_pixel(width, height);
    if (p.y % ROWS) return;
    float logs = 0, lit = 0;
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        Pixel q = p.moved(0, row);
        if (!q.is_inside()) continue;
        float both = luminance(if_present(q.planar(diffuse)) + if_present(q.planar(specular)));
        if (both > 0) logs += logf(both), lit += 1;
    }
    for (int lanes = 16; lanes; lanes /= 2) {
        logs += __shfl_down_sync(~0u, logs, lanes);
        lit += __shfl_down_sync(~0u, lit, lanes);
    }
    if (threadIdx.x % 32) return;
    atomicAdd(tallies + 2 * p.view, logs);
    atomicAdd(tallies + 2 * p.view + 1, lit);
}
