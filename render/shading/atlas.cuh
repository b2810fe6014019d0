// The twin of Atlas.bilinear in atlas.py.

// The four texels around a repeating UV, in an image (first texel, width, height, coding).
struct Bilinear {
    int texel[4];
    float across, down;

    __device__ Bilinear(int4 image, float u, float v) {
        int left, right, top, bottom;
        across = neighbours(u, image.y, left, right);
        down = neighbours(v, image.z, top, bottom);
        int upper = image.x + top * image.y, lower = image.x + bottom * image.y;
        texel[0] = upper + left, texel[1] = upper + right;
        texel[2] = lower + left, texel[3] = lower + right;
    }

    __device__ float blend(float a, float b, float c, float d) const {
        float upper = a + (b - a) * across, lower = c + (d - c) * across;
        return upper + (lower - upper) * down;
    }

    __device__ static float neighbours(float coordinate, int size, int& before, int& after) {
        float place = (coordinate - floorf(coordinate)) * size - 0.5f;
        int index = min(max((int)floorf(place), -1), size - 1);
        before = index >= 0 ? index : size - 1;
        after = index + 1 < size ? index + 1 : 0;
        return place - floorf(place);
    }
};
