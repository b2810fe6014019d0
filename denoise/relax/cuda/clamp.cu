// The twin of clamp_to_fast in clamping.py. It changes `slows` in place, and copies them to
// `lighting` with their temporal_variance.
#include "denoise/relax/cuda/edges.cuh"

INLINE float kept_share(float squared_mean, float mean_square, float rounding, float deviations) {
    float allowed = deviations * root(mean_square - squared_mean) + rounding;
    float gap = root(squared_mean);
    return gap > allowed ? fmaxf(over(allowed, gap), LEAST_KEPT) : 1;
}

// `gaps` points at the pixel's own. Most pixels are far from a BORDER, and need not look for it.
template <bool BORDER>
INLINE float local_kept(Pixel p, const float4* gaps, float rounding, float deviations) {
    float3 sum = {};
    float lumas = 0, chromas = 0, count = 0;
    FOR_SQUARE(CLAMP_RADIUS) {
        if (BORDER && !p.moved(dx, dy).is_inside()) continue;
        float4 gap = gaps[dy * p.width + dx];
        float grey = luma(gap), orange = (gap.x - gap.z) / 2, green = gap.y - grey;
        sum = sum + float3{grey, orange, green}, count++;
        lumas += square(grey), chromas += square(orange), chromas += square(green);
    }
    float each = over(1, count);
    float3 mean = sum * each;
    return fminf(kept_share(square(mean.x), lumas * each, rounding, deviations),
                 kept_share(square(mean.y) + square(mean.z), chromas * each, rounding, deviations));
}

INLINE float wide_kept(Pixel p, int lobe, const float4* blocks, float rounding, float deviations) {
    int columns = (p.width - 1) / CLAMP_BLOCK + 1, rows = (p.height - 1) / CLAMP_BLOCK + 1;
    float x = fmaxf((p.x + 0.5f) * (1.f / CLAMP_BLOCK) - 0.5f, 0);
    float y = fmaxf((p.y + 0.5f) * (1.f / CLAMP_BLOCK) - 0.5f, 0);
    Pixel corner = {p.view, int(x), int(y), columns, rows};
    const float4* above = blocks + corner.at(lobe, 2);
    const float4* below = above + (corner.y + 1 < rows ? columns : 0);
    int right = corner.x + 1 < columns;
    float4 sums = mix(mix(above[0], above[right], x - corner.x),
                      mix(below[0], below[right], x - corner.x), y - corner.y);
    return kept_share(square(over(sums.x, sums.z)), over(sums.y, sums.z), rounding, deviations);
}

INLINE float kept_gap(Pixel p, int lobe, const float4* gaps, const float4* blocks, float rounding,
                      const float* constants) {
    bool is_clear = p.moved(-CLAMP_RADIUS, -CLAMP_RADIUS).is_inside() &&
                    p.moved(CLAMP_RADIUS, CLAMP_RADIUS).is_inside();
    float deviations = constants[CLAMP_DEVIATIONS];
    return fminf(is_clear ? local_kept<false>(p, gaps + p.at(lobe, 2), rounding, deviations)
                          : local_kept<true>(p, gaps + p.at(lobe, 2), rounding, deviations),
                 wide_kept(p, lobe, blocks, rounding, constants[WIDE_CLAMP_DEVIATIONS]));
}

KERNEL(4) clamp(
    const float* __restrict__ constants, const float4* __restrict__ gaps,
    const float4* __restrict__ blocks, float4* __restrict__ slows, float4* __restrict__ fasts,
    float4* __restrict__ lighting, float* __restrict__ lengths, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    FOR_LOBES {
        int own = p.at(lobe, 2);
        float4 slow = slows[own], gap = gaps[own];
        float3 fast = most(xyz(slow) - xyz(gap), {});
        float rounding = LEAST_GAP * luminance(xyz(slow)) + LEAST_SCALE, length = gap.w;
        float kept = CLAMP ? kept_gap(p, lobe, gaps, blocks, rounding, constants) : 1;
        if (kept < 1) {
            length *= exp2f(constants[SHORTENING] * log2f(kept));
            slows[own] = slow = with_w(mix(fast, xyz(slow), kept), slow.w);
        }
        fasts[own] = with_w(fast, length), lengths[own] = length;
        lighting[own] = with_w(xyz(slow), over(slow.w, fmaxf(length - 1, 1)));
    }
}
