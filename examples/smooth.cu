// A mean of three neighbours that goes wrong where blocks meet, for docs/debugging.md.
// flags: -O0 -g

struct Window { const float *middle; int reach; };

__device__ float mean(const Window &window) {
    float sum = 0;
    for (int k = -window.reach; k <= window.reach; k++)
        sum += window.middle[k];
    return sum / (2 * window.reach + 1);
}

__global__ void smooth(float *out, const float *in, int n) {
    __shared__ float tile[66];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t + 1] = in[i];
    if (t == 0) tile[0] = in[i > 0 ? i - 1 : i];
    if (t == 63) tile[65] = in[i < n - 1 ? t + 1 : i];
    __syncthreads();
    out[i] = mean({&tile[t + 1], 1});
}
