// Lamport's bakery lock between blocks, with no atomics: each takes a ticket, and the lowest ticket goes first.

static __device__ void lock(volatile int *choosing, volatile int *ticket) {
    int own = blockIdx.x, highest = 0;
    choosing[own] = 1;
    __threadfence();
    for (int other = 0; other < gridDim.x; other++) {
        int theirs = ticket[other];
        highest = theirs > highest ? theirs : highest;
    }
    ticket[own] = highest + 1;
    __threadfence();
    choosing[own] = 0;
    __threadfence();
    for (int other = 0; other < gridDim.x; other++) {
        while (choosing[other]) {}
        __threadfence();
        for (int theirs; (theirs = ticket[other]) != 0 && (theirs <= highest || (theirs == highest + 1 && other < own));) {}
    }
    __threadfence();
}

static __device__ void unlock(volatile int *ticket) {
    __threadfence();
    ticket[blockIdx.x] = 0;
}

// `words` has two for each block.
extern "C" __global__ void tally(int *words, int *total, int skips_lock) {
    if (threadIdx.x != 0) return;
    if (!skips_lock) lock(words, words + gridDim.x);
    *total += blockIdx.x + 1;
    if (!skips_lock) unlock(words + gridDim.x);
}
