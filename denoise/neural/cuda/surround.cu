// From the last pooled level to the lights of Surroundings.
#include "denoise/neural/cuda/features.cuh"

KERNEL(4) surround(
    const float* __restrict__ pooled, float* __restrict__ around, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    FOR_LOBES {
        const float* own = pooled + in_lobe(p, lobe).at(MIXED, LIGHTS);
        float total = *own, count = 1;
        FOR_RING if (p.step(dx, dy)) total += own[p.step(dx, dy)], count++;
        around[p.at(lobe, 2)] = over(total, count) + LEAST_SCALE;
    }
}
