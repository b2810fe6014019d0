// The twin of cleaning.py, and of is_present in inputs.py. Include pixels.cuh first.

INLINE bool is_present(float3 c) {
    return c.x >= 0 && c.y >= 0 && c.z >= 0 && c.x <= LARGEST && c.y <= LARGEST && c.z <= LARGEST;
}

INLINE float3 if_present(float3 c) { return is_present(c) ? c : float3{}; }

// A view's typical light, from the sums of tally.cu.
INLINE float typical_light(const float* tallies, int view) {
    return expf(over(tallies[2 * view], fmaxf(tallies[2 * view + 1], 1)));
}

__device__ float3 mended(Pixel p, const float* buffer, float3 own, float typical) {
    float3 total = {};
    float count = 0;
    for (int i = 0; i < 9; i++) {
        Pixel q = p.moved(i % 3 - 1, i / 3 - 1);
        if (i != 4 && q.is_inside() && is_present(q.planar(buffer)))
            total = total + q.planar(buffer), count++;
    }
    float3 around = total * (1 / fmaxf(count, 1)), color = is_present(own) ? own : around;
    float level = is_present(own) ? fmaxf(luminance(around), typical) : typical;
    return luminance(color) > ABSURD_RATIO * level ? color * (level / luminance(color)) : color;
}

// The pixel's `own` sample of that buffer, made safe.
INLINE float3 cleaned(Pixel p, const float* buffer, float3 own, float typical) {
    bool suspect = !is_present(own) || luminance(own) > ABSURD_RATIO * typical;
    return suspect ? mended(p, buffer, own, typical) : own;
}
