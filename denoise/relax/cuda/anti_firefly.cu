// The twin of remove_fireflies in spatial.py.
#include "denoise/relax/cuda/edges.cuh"

KERNEL(4) anti_firefly(
    const float4* __restrict__ lighting, float4* __restrict__ calmed, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    FOR_LOBES {
        float4 own = lighting[p.at(lobe, 2)];
        float brightness = luminance(xyz(own)), ceiling = width * height == 1 ? brightness : 0;
        FOR_RING {
            Pixel q = p.moved(dx, dy);
            if (q.is_inside()) ceiling = fmaxf(ceiling, luminance(xyz(lighting[q.at(lobe, 2)])));
        }
        float kept = over(fminf(ceiling, brightness) + LEAST_SCALE, brightness + LEAST_SCALE);
        calmed[p.at(lobe, 2)] = with_w(xyz(own) * kept, own.w);
    }
}
