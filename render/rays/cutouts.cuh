// The twin of Cutouts.is_hole in cutouts.py.

#include "render/shading/atlas.cuh"

struct Cutouts {
    const int* row_of_triangle;  // -1 for an opaque one
    const float* corners;        // [rows, 10]: u, v and alpha three times, then the cutoff
    const int* image_of_row;
    const int4* images;
    const float* alpha;

    __device__ static unsigned mix(unsigned bits) {
        bits = (bits ^ bits >> 16) * 0x21F0AAADu;
        bits = (bits ^ bits >> 15) * 0x735A2D97u;
        return bits ^ bits >> 15;
    }

    __device__ bool is_hole(int triangle, float second, float third, unsigned key) const {
        int row = row_of_triangle[triangle];
        if (row < 0) return false;
        const float* corner = corners + 10ll * row;
        auto inside = [&](int k) {
            return corner[k] + second * (corner[3 + k] - corner[k]) + third * (corner[6 + k] - corner[k]);
        };
        Bilinear at(images[image_of_row[row]], inside(0), inside(1));
        auto read = [&](int k) { return alpha[at.texel[k]]; };
        float opacity = inside(2) * at.blend(read(0), read(1), read(2), read(3)), cutoff = corner[9];
        if (cutoff >= 0) return opacity < cutoff;
        return opacity <= (mix(key ^ mix(triangle)) >> 8) * 0x1p-24f;
    }
};
