// The twin of atrous_pass in spatial.py. The LAST pass writes the image in place of its lighting.
#include "denoise/relax/cuda/edges.cuh"

INLINE float noise_of(float4 light) {
    return light.w + square(LEAST_DEVIATION * luminance(xyz(light)));
}

INLINE void filter(Pixel p, Edges edges, const float4* lighting, int pass, float4 (&own)[2]) {
    Surface here = edges.at(p);
    float4 total[2] = {};
    float offered[2] = {CENTER_TAP, CENTER_TAP}, taken[2] = {}, deviations[2];
    float growth = exp2f(pass * log2f(edges.constants[LUMINANCE_GROWTH]));
    FOR_LOBES
        deviations[lobe] =
            growth * edges.constants[lobe ? SPECULAR_LUMINANCE_WIDTH : DIFFUSE_LUMINANCE_WIDTH];
    FOR_RING {
        // A tap outside reads the centre and weighs nothing, so that no load waits on a branch.
        Pixel q = p.moved(dx * (1 << pass), dy * (1 << pass));
        float kernel = q.is_inside() ? binomial_tap(dx, dy) : 0;
        if (!q.is_inside()) q = p;
        Weights alike = edges.alike(here, edges.at(q));
        FOR_LOBES {
            float4 other = lighting[q.at(lobe, 2)];
            float width = (noise_of(own[lobe]) + noise_of(other)) * square(deviations[lobe]);
            float gap = luminance(xyz(own[lobe])) - luminance(xyz(other));
            float tap = kernel * alike.of[lobe];
            float weight = tap * falloff(over(square(gap), width + square(LEAST_SCALE)));
            other.w *= weight;
            total[lobe] = total[lobe] + other * weight;
            offered[lobe] += tap, taken[lobe] += weight;
        }
    }
    FOR_LOBES {
        float center = offered[lobe] - taken[lobe], scale = over(1, offered[lobe]);
        own[lobe].w *= center;
        own[lobe] = (total[lobe] + own[lobe] * center) * scale;
        own[lobe].w *= scale;
    }
}

KERNEL atrous(GUIDES, const float4* __restrict__ lighting, int pass,
            const float* __restrict__ emission, const float* __restrict__ albedo,
            const float* __restrict__ specular_albedo, float* __restrict__ result, int width,
            int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    float4 own[2] = {lighting[p.at(0, 2)], lighting[p.at(1, 2)]};
    if (FILTER) filter(p, EDGES, lighting, pass, own);
    if (LAST) {
        float3 color = most(p.read(emission), {}) + most(p.read(albedo), {}) * xyz(own[0]) +
                       most(p.read(specular_albedo), {}) * xyz(own[1]);
        result[p.at(0, 3)] = color.x, result[p.at(1, 3)] = color.y, result[p.at(2, 3)] = color.z;
    } else {
        FOR_LOBES reinterpret_cast<float4*>(result)[p.at(lobe, 2)] = own[lobe];
    }
}
