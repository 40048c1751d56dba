// Finds the stretch of a round trip whose reversal shortens it most. The trip starts and ends at city 0.

struct Point { float x, y; };

static __device__ float distance(Point a, Point b) {
    return sqrtf((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y));
}

// `best` starts as all ones. Its low half becomes first * n + last, and its high half is less for a larger gain.
extern "C" __global__ void best_reversal(unsigned long long *best, const Point *cities, const unsigned *route, int n) {
    int last = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y;
    if (last >= n || last <= first) return;
    Point before = cities[first > 0 ? route[first - 1] : 0], after = cities[last < n - 1 ? route[last + 1] : 0];
    Point head = cities[route[first]], tail = cities[route[last]];
    float gain = (distance(before, head) + distance(tail, after)) - (distance(before, tail) + distance(head, after));
    if (gain > 0) atomicMin(best, (unsigned long long)~__float_as_uint(gain) << 32 | (first * n + last));
}
