// The twin of recall in memory.py. It also writes the new memory's `fast` and `spread`, which do
// not depend on the network.
#include "denoise/neural/cuda/features.cuh"
#include "denoise/reflections.cuh"
#include "denoise/reprojection.cuh"

// One light's sums over a lookup's texels.
struct Gathered {
    float3 linear = {};
    Sharpening sharp;

    INLINE void add_inner(float3 light, float weight, float cubic) {
        linear = linear + light * weight, sharp.add_inner(light, cubic);
    }
    INLINE float3 result(Found found, float3 otherwise) const {
        return found.coverage > 0 ? sharp.applied(linear * found.scale, found) : otherwise;
    }
};

struct Past {
    Gathered mean, output;
    float length = 0, fast = 0, spread = 0, hidden[HIDDEN] = {};
};

KERNEL(2) recall(
    TAGGED_ARGUMENTS(now), const float4* __restrict__ samples, const float* __restrict__ depths,
    const float* __restrict__ roughnesses, const float* __restrict__ motion,
    const float* __restrict__ previous_position, const float* __restrict__ jitter, int has_history,
    const float* __restrict__ last_means, const float* __restrict__ last_outputs,
    const float* __restrict__ last_lengths, const float* __restrict__ last_fasts,
    const float* __restrict__ last_spreads, const float* __restrict__ last_hidden,
    TAGGED_ARGUMENTS(last), const float* __restrict__ last_jitter, int has_cameras,
    LENS_ARGUMENTS(camera), LENS_ARGUMENTS(previous), float4* __restrict__ means,
    float4* __restrict__ outputs, float4* __restrict__ reflections, float* __restrict__ spreads,
    Notes* __restrict__ notes, float* __restrict__ new_fasts, float* __restrict__ new_spreads,
    int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    Surface here = TAGGED(now).at(p);
    here.depth = fabsf(undamaged(depths[p.at()]));
    here.roughness = __saturatef(undamaged(roughnesses[p.at()]));
    Surface wanted = here;
    float3 before = wanted.position = p.read(previous_position);

    float2 slide = {};
    float turn = 0;
    if (has_cameras) {
        Lens previous = LENS(previous, p.view);
        float3 view = LENS(camera, p.view).view(here.position);
        Mirror mirror = survey_mirror(
            p, here, [&](int step) { return TAGGED(now).at(p.moved(step, 0)); },
            [&](int step) { return samples[p.at(1, 2) + step].w; });
        slide = slide_of(p, here, mirror, before, view, previous);
        turn = over(turn_of(view, previous, before), square(here.roughness) + LEAST_LOBE);
    }

    auto counts = [&](Pixel q) {
        Surface seen = TAGGED(last).at(q);
        return shows(wanted, seen.position, seen.normal, seen.id);
    };
    float2 move = has_history ? motion_of(p, motion, jitter, last_jitter) : float2{};
    Past past[2];
    auto inner = [&](Pixel texel, float weight, float cubic) {
        FOR_LOBES {
            Pixel q = in_lobe(texel, lobe);
            past[lobe].mean.add_inner(q.planar(last_means), weight, cubic);
            past[lobe].output.add_inner(q.planar(last_outputs), weight, cubic);
            past[lobe].length += last_lengths[q.at()] * weight;
            past[lobe].fast += last_fasts[q.at()] * weight;
            past[lobe].spread += last_spreads[q.at()] * weight;
            FOR_EACH(i, HIDDEN) past[lobe].hidden[i] += last_hidden[q.at(i, HIDDEN)] * weight;
        }
    };
    auto outer = [&](Pixel texel, float cubic) {
        FOR_LOBES {
            past[lobe].mean.sharp.add_outer(in_lobe(texel, lobe).planar(last_means), cubic);
            past[lobe].output.sharp.add_outer(in_lobe(texel, lobe).planar(last_outputs), cubic);
        }
    };
    Found found = {};
    if (has_history) found = look_up(p, p.x + move.x, p.y + move.y, true, counts, inner, outer);

    float noted[4 + 2 * HIDDEN] = {size_of(slide), size_of(20 * turn), found.coverage};
    float3 output;  // the specular lobe's, in the end
    FOR_LOBES {
        int own = p.at(lobe, 2);
        float3 sample = xyz(samples[own]), mean = past[lobe].mean.result(found, sample);
        float brightness = luminance(sample), spread = past[lobe].spread * found.scale;
        float fast = found.coverage > 0 ? past[lobe].fast * found.scale : brightness;
        output = past[lobe].output.result(found, sample);
        means[own] = with_w(mean, past[lobe].length * found.scale * found.trust);
        outputs[own] = with_w(output, fast), spreads[own] = spread;
        new_fasts[own] = mix(fast, brightness, FAST_SHARE);
        new_spreads[own] = mix(spread, fabsf(brightness - luminance(mean)), SPREAD_SHARE);
        FOR_EACH(i, HIDDEN) noted[4 + lobe * HIDDEN + i] = past[lobe].hidden[i] * found.scale;
    }

    Gathered image;
    auto specular = [&](Pixel q) { return in_lobe(q, 1).planar(last_outputs); };
    if (has_history)
        found = look_up(
            p, p.x + (move.x + slide.x), p.y + (move.y + slide.y), true, counts,
            [&](Pixel q, float share, float cubic) { image.add_inner(specular(q), share, cubic); },
            [&](Pixel q, float cubic) { image.sharp.add_outer(specular(q), cubic); });
    reflections[p.at()] = with_w(image.result(found, output), 0);
    noted[3] = found.coverage;
    notes[p.at()] = rounded(noted);
}
