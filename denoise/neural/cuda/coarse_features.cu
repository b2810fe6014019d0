// The features of one pooled level.
#include "denoise/neural/cuda/features.cuh"

KERNEL(4) coarse_features(
    const float* __restrict__ pooled, const float* __restrict__ around,
    Halves<COARSE_FEATURES>* __restrict__ features, int level, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    int shift = LEVELS - 1 - level;
    Surroundings surroundings = {around, width >> shift, height >> shift};
    Channels<COARSE_FEATURES> channels;
    FOR_LOBES {
        Lights lights;
        FOR_EACH(light, LIGHTS) lights.of[light] = pooled[in_lobe(p, lobe).at(light, LIGHTS)];
        channels.add_changes(lights, surroundings.gain(p, level, lobe), level);
    }
    features[p.at()] = rounded(channels.values);
}
