// The twin of fit_tree in bvh.py, which describes boxes and nodes. Rounding is spelled out, so that
// both give the same bits.

constexpr float ROUNDING = 0x1p-21f;
constexpr float CELL_SLACK = 0.02f;

struct Box {
    float side[6];

    __device__ static Box empty() {
        float far = __int_as_float(0x7f800000);
        return {{far, far, far, far, far, far}};
    }
    __device__ float size(int axis) const { return fmaxf(-side[3 + axis] - side[axis], 0.f); }
    __device__ float half_area() const {
        return size(0) * size(1) + size(1) * size(2) + size(2) * size(0);
    }
};

// Boxes pass between threads through volatile memory, which no multiprocessor's own cache holds.
__device__ void store(volatile float* boxes, long long slot, const Box& box) {
    for (int k = 0; k < 6; ++k) boxes[6 * slot + k] = box.side[k];
}

__device__ Box load(const volatile float* boxes, long long slot) {
    Box box;
    for (int k = 0; k < 6; ++k) box.side[k] = boxes[6 * slot + k];
    return box;
}

// Writes a triangle's row and returns its box.
__device__ Box place_triangle(const float* vertices, const int* face, float4* row) {
    Box box = Box::empty();
    float largest = 0;
    for (int corner = 0; corner < 3; ++corner) {
        const float* at = vertices + 3ll * face[corner];
        row[corner] = {at[0], at[1], at[2], __int_as_float(corner == 0 ? face[3] : 0)};
        for (int axis = 0; axis < 3; ++axis) {
            box.side[axis] = fminf(box.side[axis], at[axis]);
            box.side[3 + axis] = fminf(box.side[3 + axis], -at[axis]);
            largest = fmaxf(largest, fabsf(at[axis]));
        }
    }
    for (int k = 0; k < 6; ++k) box.side[k] -= __fmul_rn(ROUNDING, largest);
    return box;
}

__device__ unsigned as_byte(float plane) { return (unsigned)fminf(fmaxf(plane, 0.f), 255.f); }

// Writes a node's first 12 words.
__device__ void quantize(const Box (&own)[4], const Box& whole, unsigned* words) {
    for (int axis = 0; axis < 3; ++axis) {
        float finest = fmaxf(fabsf(whole.side[axis]) * 0x1p-22f, 1e-20f);
        float cell = fmaxf(__fmul_rn(whole.size(axis), (float)(1. / 252)), finest);
        float origin = whole.side[axis] - cell;
        unsigned low = 0, high = 0;
        for (int i = 0; i < 4; ++i) {
            low |= as_byte(floorf((own[i].side[axis] - origin) / cell - CELL_SLACK)) << 8 * i;
            high |= as_byte(ceilf((-own[i].side[3 + axis] - origin) / cell + CELL_SLACK)) << 8 * i;
        }
        words[axis] = __float_as_int(origin), words[3 + axis] = __float_as_int(cell);
        words[6 + axis] = low, words[9 + axis] = high;
    }
}

// A thread boxes one node's triangles. The last thread to bring a box to a node finishes that node
// and takes its box on to the parent, so none ever waits. `tallies` start at zero.
extern "C" __global__ void refit(
    const float* vertices, const int* faces, const int* children, const int* parent_slots,
    unsigned* nodes, float4* triangles, float* boxes, float* tallies, int node_count) {
    long long node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= node_count) return;
    float excess = 0, leaf_area = 0;
    for (int i = 0; i < 4; ++i) {
        int child = children[4 * node + i];
        nodes[16 * node + 12 + i] = child == 0 ? ~0 : child;
        if (child > 0) continue;
        Box box = Box::empty();
        if (child < 0) box = place_triangle(vertices, faces + 4ll * ~child, triangles + 3ll * ~child);
        store(boxes, 4 * node + i, box);
        leaf_area += box.half_area();
    }
    while (true) {
        int others = 0;
        for (int i = 0; i < 4; ++i) others += children[4 * node + i] > 0;
        __threadfence();
        if (atomicAdd(tallies + 2 + node, 1.f) < others) break;
        __threadfence();

        Box own[4], whole = Box::empty();
        float area = 0;
        for (int i = 0; i < 4; ++i) {
            own[i] = load(boxes, 4 * node + i);
            area += own[i].half_area();
            for (int k = 0; k < 6; ++k) whole.side[k] = fminf(whole.side[k], own[i].side[k]);
        }
        quantize(own, whole, nodes + 16 * node);
        excess += fmaxf(area - whole.half_area(), 0.f);
        if (node == 0) break;
        store(boxes, parent_slots[node - 1], whole);
        node = parent_slots[node - 1] / 4;
    }
    atomicAdd(tallies, excess);
    atomicAdd(tallies + 1, leaf_area);
}
