// The twin of carry_over in temporal.py.
#include "denoise/reprojection.cuh"

// One lobe's slow mean and variance, and its fast mean and length.
struct Means {
    float4 slow, fast;
};

// The last frame, and the surface that a pixel looks for in it.
struct Lookup {
    const float4 *places, *facings, *slows, *fasts;
    Surface wanted;
};

// Fills in the last LOBES of the two lobes, from zeros, and returns the trust in them.
template <int LOBES>
INLINE float carry_over(Pixel p, float x, float y, Lookup last, Means (&past)[LOBES]) {
    Sharpening sharp[LOBES];
    auto counts = [&](Pixel q) {
        float4 place = last.places[q.at()];
        return shows(last.wanted, xyz(place), xyz(last.facings[q.at()]), __float_as_int(place.w));
    };
    auto inner = [&](Pixel q, float weight, float cubic) {
#pragma unroll
        for (int i = 0; i < LOBES; i++) {
            float4 slow = last.slows[q.at(2 - LOBES + i, 2)],
                   fast = last.fasts[q.at(2 - LOBES + i, 2)];
            past[i] = {past[i].slow + slow * weight, past[i].fast + fast * weight};
            sharp[i].add_inner(xyz(slow), cubic);
        }
    };
    auto outer = [&](Pixel q, float cubic) {
#pragma unroll
        for (int i = 0; i < LOBES; i++)
            sharp[i].add_outer(xyz(last.slows[q.at(2 - LOBES + i, 2)]), cubic);
    };
    Found found = look_up(p, x, y, CATMULL_ROM, counts, inner, outer);
#pragma unroll
    for (int i = 0; i < LOBES; i++) {
        float4 slow = past[i].slow * found.scale;
        past[i] = {with_w(sharp[i].applied(xyz(slow), found), slow.w), past[i].fast * found.scale};
        past[i].fast.w *= found.trust;
    }
    return found.trust;
}
