// The twin of pre_blur in samples.py.

INLINE bool was_present(float4 sample) { return __float_as_int(sample.w) >= 0; }

// The pre-blur's radius over its reach.
INLINE float footprint(Surface surface, float2 remoteness, float4 sample, int lobe) {
    float spread = lobe ? square(surface.roughness) * remoteness.y : remoteness.x;
    return was_present(sample) ? spread * surface.depth : 0;
}

// `remotenesses` and `noises` point at the pixel's own.
INLINE void pre_blur(Pixel p, const Edges& edges, Lobes fresh, const float2* remotenesses,
                     const float4* noises, const float* constants, float3 (&color)[2]) {
    constexpr int offsets[][2] = BLUR_OFFSETS, pairs = sizeof offsets / sizeof *offsets;
    float contrast_width = square(constants[BLUR_CONTRAST_WIDTH]), own[2], reach[2], per_pixel[2];
    FOR_LOBES {
        own[lobe] = footprint(edges.here, *remotenesses, *fresh.of[lobe], lobe);
        reach[lobe] = constants[lobe ? SPECULAR_BLUR_REACH : DIFFUSE_BLUR_REACH];
        float most_pixels = constants[lobe ? SPECULAR_BLUR_PIXELS : DIFFUSE_BLUR_PIXELS];
        per_pixel[lobe] = over(1, square(most_pixels));
    }
#pragma unroll
    for (int tap = 0; tap < 2 * pairs; tap++) {
        int dx = offsets[tap / 2][0], dy = offsets[tap / 2][1];
        int step = tap % 2 ? p.step(dx, dy) : p.step(-dx, -dy);  // with itself it trades nothing
        Surface there = edges.at(step);
        Weights alike = edges.alike(there, 1.f / (2 * pairs + 1));
        float span = square(there.position - edges.here.position);
        float4 noise = *noises, other = noises[step];
        FOR_LOBES {
            float4 sample = fresh.of[lobe][step];
            float shared = fminf(own[lobe], footprint(there, remotenesses[step], sample, lobe));
            float far = share_of(span, square(reach[lobe] * shared));
            float gap = lobe ? noise.z - other.z : noise.x - other.x;
            float variance = lobe ? noise.w + other.w : noise.y + other.y;
            float contrast = share_of(square(gap), variance * contrast_width);
            float weight = falloff((dx * dx + dy * dy) * per_pixel[lobe] + far + contrast);
            float3 difference = xyz(sample) - xyz(*fresh.of[lobe]);
            color[lobe] = color[lobe] + difference * (weight * alike.of[lobe]);
        }
    }
}
