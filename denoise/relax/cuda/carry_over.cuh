// The twin of Lookup in reprojection.py and of carry_over in temporal.py.
#include "denoise/resampling.cuh"

// One lobe's slow mean and variance, and its fast mean and length.
struct Means {
    float4 slow, fast;
};

// The last frame, and the surface that a pixel looks for in it.
struct Lookup {
    const float4 *places, *facings, *slows, *fasts;
    Surface wanted;

    INLINE bool counts(int index) const {
        float4 place = places[index];
        float3 offset = xyz(place) - wanted.position, normal = xyz(facings[index]);
        float excess = fabsf(dot(offset, wanted.normal)) - PLANE_TOLERANCE * wanted.depth;
        bool in_plane = excess * fabsf(excess) <= square(SLOPE_TOLERANCE) * square(offset);
        bool faces_alike = square(normal - wanted.normal) <= square(NORMAL_TOLERANCE);
        return (__float_as_int(place.w) == wanted.id) & in_plane & faces_alike;
    }
};

// Fills in the last LOBES of the two lobes from a place in pixels, and returns the trust in them.
template <int LOBES>
INLINE float carry_over(Pixel p, float x, float y, Lookup last, Means (&past)[LOBES]) {
    x = fminf(fmaxf(x, -2), p.width + 1), y = fminf(fmaxf(y, -2), p.height + 1);
    Pixel corner = {p.view, int(floorf(x)), int(floorf(y)), p.width, p.height};
    float tx = x - corner.x, ty = y - corner.y, coverage = 0;
    bool whole = CATMULL_ROM && (tx > 0 || ty > 0);
    float3 room[LOBES], sharp[LOBES] = {};
#pragma unroll
    for (int i = 0; i < LOBES; i++) past[i] = {}, room[i] = {LARGEST, LARGEST, LARGEST};
#pragma unroll
    for (int tap = 0; tap < 4; tap++) {
        int dx = tap % 2, dy = tap / 2;
        Pixel q = corner.moved(dx, dy);
        bool inside = q.is_inside();
        if (!inside) q = p;
        bool counts = inside & last.counts(q.at());
        whole &= counts;
        float weight = counts ? (dx ? tx : 1 - tx) * (dy ? ty : 1 - ty) : 0;
        coverage += weight;
#pragma unroll
        for (int i = 0; i < LOBES; i++) {
            float4 slow = last.slows[q.at(2 - LOBES + i, 2)],
                   fast = last.fasts[q.at(2 - LOBES + i, 2)];
            past[i] = {past[i].slow + slow * weight, past[i].fast + fast * weight};
            room[i] = least(room[i], xyz(slow));
            sharp[i] = sharp[i] + xyz(slow) * (catmull_rom(dx, tx) * catmull_rom(dy, ty));
        }
    }
    whole &= corner.moved(-1, -1).is_inside() & corner.moved(2, 2).is_inside();
    if (whole) {
#pragma unroll
        for (int tap = 0; tap < 16; tap++) {
            int dx = tap % 4 - 1, dy = tap / 4 - 1;
            if (dx >= 0 && dx <= 1 && dy >= 0 && dy <= 1) continue;
            Pixel q = corner.moved(dx, dy);
            if (tap == 0 || tap == 3 || tap == 12 || tap == 15) whole &= last.counts(q.at());
            float weight = catmull_rom(dx, tx) * catmull_rom(dy, ty);
#pragma unroll
            for (int i = 0; i < LOBES; i++)
                sharp[i] = sharp[i] + xyz(last.slows[q.at(2 - LOBES + i, 2)]) * weight;
        }
    }
    float scale = coverage > LEAST_COVERAGE ? over(1, coverage) : 0;
    float trust = scale > 0 ? fminf(coverage / FULL_COVERAGE, 1) : 0;
#pragma unroll
    for (int i = 0; i < LOBES; i++) {
        past[i] = {past[i].slow * scale, past[i].fast * scale};
        past[i].fast.w *= trust;
        float3 bilinear = xyz(past[i].slow),
               change = most(least(sharp[i] - bilinear, room[i]), room[i] * -1);
        if (whole) past[i].slow = with_w(bilinear + change, past[i].slow.w);
    }
    return trust;
}
