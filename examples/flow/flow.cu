// One step of a D2Q9 lattice-Boltzmann flow in a channel that wraps around: relax each cell, then pass its nine
// populations on to its neighbours. Each population has a plane of its own, so a warp's accesses are contiguous.

extern "C" __global__ void step(float *next, const float *now, const char *solid, int width, int height, float omega, float push) {
    constexpr int dx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, dy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    constexpr int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    constexpr float weight[9] = {4 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 36.f, 1 / 36.f, 1 / 36.f, 1 / 36.f};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, cells = width * height;
    if (x >= width) return;
    bool is_solid = solid[y * width + x];
    float f[9], density = 0, ux = 0, uy = 0, own_push = x == 0 && !is_solid ? push : 0;
#pragma unroll
    for (int k = 0; k < 9; k++) {
        f[k] = now[k * cells + y * width + x] + own_push * weight[k] * dx[k];
        density += f[k], ux += dx[k] * f[k], uy += dy[k] * f[k];
    }
    ux /= density, uy /= density;
    int xs[3] = {x == 0 ? width - 1 : x - 1, x, x == width - 1 ? 0 : x + 1};
    int ys[3] = {y == 0 ? height - 1 : y - 1, y, y == height - 1 ? 0 : y + 1};
#pragma unroll
    for (int k = 0; k < 9; k++) {
        float along = dx[k] * ux + dy[k] * uy;
        float settled = weight[k] * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (ux * ux + uy * uy));
        next[k * cells + ys[dy[k] + 1] * width + xs[dx[k] + 1]] = is_solid ? f[opposite[k]] : f[k] + omega * (settled - f[k]);
    }
}
