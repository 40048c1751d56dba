// Three ways to transpose a square matrix, for docs/profiling.md. Blocks are 32 by 32.

__global__ void naive(float *out, const float *in, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}

template <int WIDTH> __global__ void tiled(float *out, const float *in, int n) {
    __shared__ float tile[32][WIDTH];
    int x = blockIdx.x * 32, y = blockIdx.y * 32;
    tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * n + x + threadIdx.x];
    __syncthreads();
    out[(x + threadIdx.y) * n + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

template __global__ void tiled<32>(float *, const float *, int);
template __global__ void tiled<33>(float *, const float *, int);
