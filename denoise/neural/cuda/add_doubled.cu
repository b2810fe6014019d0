// A skip connection plus the level above, doubled in size. A thread takes 8 channels of a pixel.
#include "denoise/neural/cuda/halves.cuh"

KERNEL(4) add_doubled(
    const Halves<8>* __restrict__ skip, const Halves<8>* __restrict__ above,
    Halves<8>* __restrict__ sums, int threads_a_pixel, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    int x = p.x / threads_a_pixel / 2 * threads_a_pixel + p.x % threads_a_pixel;
    Pixel q = {p.view, x, p.y / 2, width / 2, height / 2};
    Halves<8> own = skip[p.at()], other = above[q.at()];
    float sum[8];
    FOR_EACH(i, 8) sum[i] = own[i] + other[i];
    sums[p.at()] = rounded(sum);
}
