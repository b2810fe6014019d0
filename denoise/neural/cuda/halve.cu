// The twin of _halved in pyramid.py. At the FINE level it first accumulates the samples into the
// recalled means, which are then its `light`, and writes what that adds to the new memory.
#include "denoise/neural/cuda/logits.cuh"

KERNEL(2) halve(
    const Block* __restrict__ blocks, const Block* __restrict__ bias,
    const float4* __restrict__ light, float4* __restrict__ halved,
#if FINE
    const float4* __restrict__ samples, float* __restrict__ means, float* __restrict__ lengths,
    float* __restrict__ hidden,
#endif
    int width, int height, int columns, int rows) {
    Pixel p = own_pixel(columns, rows);
    if (!p.is_inside()) return;
    float shares[2][4];
    float3 colors[2][4];
    FOR_EACH(i, 4) {
        Pixel place = child(p, i, width, height), q = held(place);
        float logits[2][OTHERS];
        unpack(blocks[p.at()].others[i], bias->others[i], logits);
        FOR_LOBES shares[lobe][i] = logits[lobe][SHARE];
#if FINE
        // The padding has its own shares, but repeats the border's accumulated light.
        int j = place_in_block(q);
        unpack(blocks[parent(q, columns, rows).at()].others[j], bias->others[j], logits);
        FOR_LOBES {
            Pixel own = in_lobe(q, lobe);
            float keep = over(1, 1 + __expf(-logits[lobe][KEEP]));
            float4 mean = accumulated(light[own.at()], xyz(samples[own.at()]), keep);
            colors[lobe][i] = xyz(mean);
            if (!place.is_inside()) continue;
            write(means, own, xyz(mean)), lengths[own.at()] = mean.w;
            FOR_EACH(k, HIDDEN) hidden[own.at(k, HIDDEN)] = tanhf(logits[lobe][FIRST_HIDDEN + k]);
        }
#else
        FOR_LOBES colors[lobe][i] = xyz(light[q.at(lobe, 2)]);
#endif
    }
    FOR_LOBES {
        float3 mean = softly_chosen(shares[lobe], [&](int i) { return colors[lobe][i]; });
        halved[p.at(lobe, 2)] = with_w(mean, 0);
    }
}
