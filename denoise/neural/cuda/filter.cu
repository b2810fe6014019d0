// One level of filtered in pyramid.py. At the FINE level `light` and `result` are the new memory's
// planes, and the image is shaded too.
#include "denoise/neural/cuda/logits.cuh"
#include "denoise/lobes.cuh"

KERNEL(FINE ? 2 : 3) filter(
    const Block* __restrict__ blocks, const Block* __restrict__ bias,
    const float4* __restrict__ above,
#if FINE
    const float* __restrict__ light, float* __restrict__ result, const float4* __restrict__ outputs,
    const float4* __restrict__ reflections, const float* __restrict__ emission,
    const float* __restrict__ albedo, const float* __restrict__ specular_albedo,
    float* __restrict__ image,
#else
    const float4* __restrict__ light, float4* __restrict__ result,
#endif
    int columns, int rows, int width, int height) {
    Pixel p = own_pixel(width, height), block = parent(p, columns, rows);
    if (!p.is_inside()) return;
    float logits[2][TAPS];
    unpack(blocks[block.at()].taps[place_in_block(p)], bias->taps[place_in_block(p)], logits);
    float3 mean[2];
    FOR_LOBES mean[lobe] = softly_chosen(logits[lobe], [&](int tap) {
        Pixel center = tap / 9 == 1 ? block : p;
        Pixel q = in_lobe(held(center.moved(tap % 3 - 1, tap / 3 % 3 - 1)), lobe);
        if (tap / 9 == 1) return xyz(above[q.at()]);
#if FINE
        if (tap == 27) return xyz(lobe ? reflections[p.at()] : outputs[p.at(0, 2)]);
        return tap < 9 ? q.planar(light) : xyz(outputs[q.at()]);
#else
        return xyz(light[q.at()]);
#endif
    });
#if FINE
    FOR_LOBES write(result, in_lobe(p, lobe), mean[lobe]);
    write(image, p, shaded(p, mean[0], mean[1], emission, albedo, specular_albedo));
#else
    FOR_LOBES result[p.at(lobe, 2)] = with_w(mean[lobe], 0);
#endif
}
