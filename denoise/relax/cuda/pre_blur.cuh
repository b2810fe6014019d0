// The twin of pre_blur in samples.py.

struct Surveyed {
    const float4* samples;
    const float2* remotenesses;
    const float4* noises;
};

INLINE bool was_present(float4 sample) { return __float_as_int(sample.w) >= 0; }

INLINE float blur_radius(Edges edges, Surface surface, float2 remoteness, int lobe) {
    float spread = lobe ? square(surface.roughness) * remoteness.y : remoteness.x;
    return edges.constants[lobe ? SPECULAR_BLUR_REACH : DIFFUSE_BLUR_REACH] * spread *
           surface.depth;
}

INLINE void pre_blur(Pixel p, Surface here, Edges edges, Surveyed fresh, const float4 (&own)[2],
                     float3 (&color)[2]) {
    constexpr int offsets[][2] = BLUR_OFFSETS, taps = 2 * sizeof offsets / sizeof *offsets;
    float4 noise = fresh.noises[p.at()];
    float radius[2];
    FOR_LOBES radius[lobe] = blur_radius(edges, here, fresh.remotenesses[p.at()], lobe);
#pragma unroll
    for (int tap = 0; tap < taps; tap++) {
        int side = tap % 2 * 2 - 1, dx = side * offsets[tap / 2][0],
            dy = side * offsets[tap / 2][1];
        Pixel q = p.moved(dx, dy);
        if (!q.is_inside()) continue;
        float span = square(xyz(edges.places[q.at()]) - here.position);
        if (span >= square(fmaxf(radius[0], radius[1]))) continue;
        Surface there = edges.at(q);
        Weights alike = edges.alike(here, there);
        float4 other = fresh.noises[q.at()];
        FOR_LOBES {
            float shared =
                fminf(radius[lobe], blur_radius(edges, there, fresh.remotenesses[q.at()], lobe));
            float most_pixels = edges.constants[lobe ? SPECULAR_BLUR_PIXELS : DIFFUSE_BLUR_PIXELS];
            float gap = lobe ? noise.z - other.z : noise.x - other.x;
            float variance = lobe ? noise.w + other.w : noise.y + other.y;
            float far =
                over(dx * dx + dy * dy, square(most_pixels)) + share_of(span, square(shared));
            float contrast =
                share_of(square(gap), variance * square(edges.constants[BLUR_CONTRAST_WIDTH]));
            float weight = alike.of[lobe] * falloff(far + contrast) * (1.f / (taps + 1));
            if (weight == 0) continue;
            float4 sample = fresh.samples[q.at(lobe, 2)];
            if (was_present(sample) && was_present(own[lobe]))
                color[lobe] = color[lobe] + (xyz(sample) - xyz(own[lobe])) * weight;
        }
    }
}
