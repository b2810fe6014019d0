// The features at full size, over the padded picture. Those of level 1 ride along after them.
#include "denoise/neural/cuda/features.cuh"

constexpr int OWN_FEATURES = FINE_FEATURES - sizeof(Notes) / 2;
using Fine = Channels<OWN_FEATURES>;

struct Features {
    Halves<OWN_FEATURES> own;
    Notes notes;
    Halves<COARSE_FEATURES> above;
};

INLINE void add_chroma(Fine& channels, float3 color) {
    float scale = over(2, color.x + color.y + color.z + DARKEST);
    channels.add((color.x - color.y) * scale, (color.z - color.y) * scale);
}

INLINE void add_details(Fine& channels, float4 sample, float4 mean, float4 output, float spread,
                        float gain) {
    float brightness = luminance(xyz(sample)) * gain;
    channels.add(stops(brightness), __logf(1 + brightness), stops(luminance(xyz(output)) * gain),
                 over(2 * spread * gain, (spread + luminance(xyz(mean))) * gain + DARKEST),
                 __logf(1 + mean.w) / 2);
    add_chroma(channels, xyz(accumulated(mean, xyz(sample), 1)) * gain);
    add_chroma(channels, xyz(output) * gain);
}

INLINE float3 clamped(float3 a, float low) { return least(most(a, {low, low, low}), {1, 1, 1}); }

INLINE void add_edge(Fine& channels, Surface here, Surface there) {
    float3 step = there.position - here.position;
    float deeper = over(there.depth - here.depth, there.depth + here.depth + LEAST_SCALE);
    float chord = root(square(there.normal - here.normal));
    channels.add(over(2 * dot(step, here.normal), root(square(step))), tanhf(30 * deeper),
                 __logf(1 + 10 * chord) / 2, there.id != here.id);
}

KERNEL(2) fine_features(
    TAGGED_ARGUMENTS(now), const float4* __restrict__ samples, const float4* __restrict__ means,
    const float4* __restrict__ outputs, const float4* __restrict__ reflections,
    const float* __restrict__ spreads, const Notes* __restrict__ notes,
    const float* __restrict__ albedo, const float* __restrict__ specular_albedo,
    const float* __restrict__ depths, const float* __restrict__ roughnesses,
    const float* __restrict__ motion, const float* __restrict__ around,
    const Halves<COARSE_FEATURES>* __restrict__ above, Features* __restrict__ features, int width,
    int height, int padded_width, int padded_height) {
    Pixel place = own_pixel(padded_width, padded_height);
    if (!place.is_inside()) return;
    Pixel p = held({place.view, place.x, place.y, width, height});
    Surroundings surroundings = {around, place.width >> (LEVELS - 1), place.height >> (LEVELS - 1)};
    Fine channels;
    float gain[2];
    FOR_LOBES {
        int own = p.at(lobe, 2);
        gain[lobe] = surroundings.gain(place, 0, lobe);
        channels.add_changes(lights_of(samples[own], means[own], outputs[own]), gain[lobe], 0);
    }
    // In the padding the surroundings go on changing, but the details repeat the border's.
    if (place.x != p.x || place.y != p.y) FOR_LOBES gain[lobe] = surroundings.gain(p, 0, lobe);
    FOR_LOBES {
        int own = p.at(lobe, 2);
        add_details(channels, samples[own], means[own], outputs[own], spreads[own], gain[lobe]);
    }
    float reflected = luminance(xyz(reflections[p.at()])) * gain[1];
    channels.add(stops(reflected),
                 2 * contrast(reflected, luminance(xyz(outputs[p.at(1, 2)])) * gain[1]));

    auto surface_at = [&](int dx, int dy) {
        Pixel q = held(p.moved(dx, dy));
        Surface surface = TAGGED(now).at(q);
        surface.normal = clamped(surface.normal, -1);
        surface.depth = fabsf(undamaged(depths[q.at()]));
        return surface;
    };
    Surface here = surface_at(0, 0);
    float3 colors[2] = {p.read(albedo), p.read(specular_albedo)};
    FOR_LOBES channels.add(__logf(luminance(clamped(colors[lobe], LEAST_ALBEDO))) / 3 + 1);
    FOR_LOBES
        channels.add(fminf(fminf(colors[lobe].x, colors[lobe].y), colors[lobe].z) > LEAST_ALBEDO);
    FOR_LOBES channels.add(2 * samples[p.at(lobe, 2)].w);
    channels.add(2 * __saturatef(undamaged(roughnesses[p.at()])) - 1);
    channels.add(here.normal.x, here.normal.y, here.normal.z, 1);
    add_edge(channels, here, surface_at(1, 0));
    add_edge(channels, here, surface_at(0, 1));
    channels.add(size_of(float2{undamaged(motion[p.at(0, 2)]), undamaged(motion[p.at(1, 2)])}));

    int block = parent(place, place.width / 2, place.height / 2).at();
    features[place.at()] = {rounded(channels.values), notes[p.at()], above[block]};
}
