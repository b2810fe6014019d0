// Level 1 of the lights that features_of pools.
#include "denoise/neural/cuda/features.cuh"

KERNEL(4) pool(
    const float4* __restrict__ samples, const float4* __restrict__ means,
    const float4* __restrict__ outputs, float* __restrict__ pooled, int width, int height,
    int columns, int rows) {
    Pixel p = own_pixel(columns, rows);
    if (!p.is_inside()) return;
    FOR_LOBES {
        Lights sums = {};
        FOR_EACH(i, 4) {
            int index = held(child(p, i, width, height)).at(lobe, 2);
            Lights own = lights_of(samples[index], means[index], outputs[index]);
            FOR_EACH(light, LIGHTS) sums.of[light] += own.of[light];
        }
        FOR_EACH(light, LIGHTS) pooled[in_lobe(p, lobe).at(light, LIGHTS)] = sums.of[light] / 4;
    }
}
