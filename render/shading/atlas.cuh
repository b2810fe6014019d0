// The twin of Atlas.bilinear in atlas.py.

// The four texels around a UV, in an image (first texel, width, height, coding).
struct Bilinear {
    enum { REPEAT, CLAMP, MIRROR, NEAREST = 16 };
    int texel[4];
    float across, down;

    __device__ Bilinear(int4 image, float u, float v) {
        int left, right, top, bottom;
        across = neighbours(u, image.y, image.w & 3, left, right);
        down = neighbours(v, image.z, image.w >> 2 & 3, top, bottom);
        if (image.w & NEAREST) across = across >= 0.5f, down = down >= 0.5f;
        int upper = image.x + top * image.y, lower = image.x + bottom * image.y;
        texel[0] = upper + left, texel[1] = upper + right;
        texel[2] = lower + left, texel[3] = lower + right;
    }

    __device__ float blend(float a, float b, float c, float d) const {
        float upper = a + (b - a) * across, lower = c + (d - c) * across;
        return upper + (lower - upper) * down;
    }

    __device__ static float neighbours(float coordinate, int size, int wrap, int& before, int& after) {
        float inside = wrap == REPEAT  ? coordinate - floorf(coordinate)
                       : wrap == CLAMP ? __saturatef(coordinate)
                                       : 1 - fabsf(coordinate - 2 * floorf(coordinate / 2) - 1);
        float place = inside * size - 0.5f;
        int index = min(max((int)floorf(place), -1), size - 1);
        before = index >= 0 ? index : wrap == REPEAT ? size - 1 : 0;
        after = index + 1 < size ? index + 1 : wrap == REPEAT ? 0 : size - 1;
        return place - floorf(place);
    }
};
