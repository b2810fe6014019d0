// From a frame's planes to packed guides and clean samples, with their remoteness in w. Its sign
// bit marks a missing sample.
#include "denoise/relax/cuda/edges.cuh"
#include "denoise/cleaning.cuh"
#include "denoise/lobes.cuh"

INLINE int reflected_channels(float3 albedo) {
    return (albedo.x > LEAST_ALBEDO) + 2 * (albedo.y > LEAST_ALBEDO) +
           4 * (albedo.z > LEAST_ALBEDO);
}

KERNEL(4) pack(
    const float* __restrict__ diffuse, const float* __restrict__ specular,
    const float* __restrict__ albedo, const float* __restrict__ specular_albedo,
    const float* __restrict__ diffuse_distance, const float* __restrict__ specular_distance,
    const float* __restrict__ position, const float* __restrict__ normal,
    const float* __restrict__ depths, const float* __restrict__ roughness,
    const unsigned* __restrict__ ids, const float* __restrict__ tallies,
    float4* __restrict__ places, float4* __restrict__ facings, float* __restrict__ roughnesses,
    float4* __restrict__ samples, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    int kind = 8 * reflected_channels(p.read(albedo)) + reflected_channels(p.read(specular_albedo));
    float depth = fabsf(undamaged(depths[p.at()]));
    places[p.at()] = with_w(p.read(position), ids[p.at()] % (1 << 17) * 64 + kind + (1 << 23));
    facings[p.at()] = with_w(p.read(normal), depth);
    roughnesses[p.at()] = __saturatef(undamaged(roughness[p.at()]));

    float typical = typical_light(tallies, p.view);
    FOR_LOBES {
        const float* buffer = lobe ? specular : diffuse;
        float3 color = p.planar(buffer);
        bool missing = CLEAN && !is_present(color);
        if (CLEAN) color = cleaned(p, buffer, color, typical);
        float distance = (lobe ? specular_distance : diffuse_distance)[p.at()];
        float remoteness = remoteness_of(distance, depth);
        samples[p.at(lobe, 2)] = with_w(color, copysignf(remoteness, missing ? -1.f : 1.f));
    }
}
