// From a frame's planes to its clean samples and tagged surfaces.
#include "denoise/neural/cuda/memory.cuh"
#include "denoise/cleaning.cuh"
#include "denoise/lobes.cuh"

INLINE bool reflects(float3 albedo) {
    return fmaxf(fmaxf(albedo.x, albedo.y), albedo.z) > LEAST_ALBEDO;
}

KERNEL(4) prepare(
    const float* __restrict__ diffuse, const float* __restrict__ specular,
    const float* __restrict__ albedo, const float* __restrict__ specular_albedo,
    const float* __restrict__ diffuse_distance, const float* __restrict__ specular_distance,
    const float* __restrict__ position, const float* __restrict__ normal,
    const float* __restrict__ depths, const unsigned* __restrict__ ids,
    const float* __restrict__ tallies, float* __restrict__ positions, float* __restrict__ normals,
    unsigned* __restrict__ tags, float4* __restrict__ samples, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    write(positions, p, p.read(position));
    write(normals, p, p.read(normal));
    int kind = 2 * reflects(p.read(albedo)) + reflects(p.read(specular_albedo));
    tags[p.at()] = (ids[p.at()] + 2) * 4 + kind;

    float depth = fabsf(undamaged(depths[p.at()])), typical = typical_light(tallies, p.view);
    FOR_LOBES {
        const float* buffer = lobe ? specular : diffuse;
        float distance = (lobe ? specular_distance : diffuse_distance)[p.at()];
        samples[p.at(lobe, 2)] =
            with_w(cleaned(p, buffer, p.planar(buffer), typical), remoteness_of(distance, depth));
    }
}
