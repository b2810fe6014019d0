// The twin of Lookup in reprojection.py. Include pixels.cuh first.
#include "denoise/resampling.cuh"

// Whether a texel of the last frame shows the surface that a pixel looks for.
INLINE bool shows(Surface wanted, float3 position, float3 normal, int id) {
    float3 offset = position - wanted.position;
    float excess = fabsf(dot(offset, wanted.normal)) - PLANE_TOLERANCE * wanted.depth;
    bool in_plane = excess * fabsf(excess) <= square(SLOPE_TOLERANCE) * square(offset);
    bool faces_alike = square(normal - wanted.normal) <= square(NORMAL_TOLERANCE);
    return (id == wanted.id) & in_plane & faces_alike;
}

// The pixel's motion, in the grid of the last frame's samples.
INLINE float2 motion_of(Pixel p, const float* motion, const float* jitter,
                        const float* last_jitter) {
    int i = 2 * p.view;
    return {undamaged(motion[p.at(0, 2)]) + (jitter[i] - last_jitter[i]),
            undamaged(motion[p.at(1, 2)]) + (jitter[i + 1] - last_jitter[i + 1])};
}

struct Found {
    float coverage, trust;
    float scale;  // from a bilinear sum to a mean
    bool whole;   // Catmull-Rom applies
};

// The sums of Catmull-Rom for one light.
struct Sharpening {
    float3 sum = {}, room = {LARGEST, LARGEST, LARGEST};

    INLINE void add_outer(float3 light, float cubic) { sum = sum + light * cubic; }
    INLINE void add_inner(float3 light, float cubic) {
        add_outer(light, cubic), room = least(room, light);
    }
    INLINE float3 applied(float3 bilinear, Found found) const {
        return found.whole ? bilinear + most(least(sum - bilinear, room), room * -1) : bilinear;
    }
};

// Calls `inner(texel, bilinear weight, cubic weight)` for the 4 texels around a place in pixels.
// If Catmull-Rom may apply, it then calls `outer(texel, cubic weight)` for the 12 around those.
template <class Counts, class Inner, class Outer>
INLINE Found look_up(Pixel p, float x, float y, bool sharpen, Counts counts, Inner inner,
                     Outer outer) {
    x = fminf(fmaxf(x, -2), p.width + 1), y = fminf(fmaxf(y, -2), p.height + 1);
    Pixel corner = {p.view, int(floorf(x)), int(floorf(y)), p.width, p.height};
    float tx = x - corner.x, ty = y - corner.y, coverage = 0;
    bool whole = sharpen && (tx > 0 || ty > 0);
#pragma unroll
    for (int tap = 0; tap < 4; tap++) {
        int dx = tap % 2, dy = tap / 2;
        Pixel q = corner.moved(dx, dy);
        bool inside = q.is_inside();
        if (!inside) q = p;
        bool counted = inside & counts(q);
        whole &= counted;
        float weight = counted ? (dx ? tx : 1 - tx) * (dy ? ty : 1 - ty) : 0;
        coverage += weight;
        inner(q, weight, catmull_rom(dx, tx) * catmull_rom(dy, ty));
    }
    whole &= corner.moved(-1, -1).is_inside() & corner.moved(2, 2).is_inside();
    if (whole) {
#pragma unroll
        for (int tap = 0; tap < 16; tap++) {
            int dx = tap % 4 - 1, dy = tap / 4 - 1;
            if (dx >= 0 && dx <= 1 && dy >= 0 && dy <= 1) continue;
            Pixel q = corner.moved(dx, dy);
            if (tap == 0 || tap == 3 || tap == 12 || tap == 15) whole &= counts(q);
            outer(q, catmull_rom(dx, tx) * catmull_rom(dy, ty));
        }
    }
    if (coverage <= LEAST_COVERAGE) return {};
    return {coverage, fminf(coverage / FULL_COVERAGE, 1), over(1, coverage), whole};
}
