// As much of CUDA as the examples use, so that clang compiles them with no toolkit.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define INTRINSIC static __device__ __attribute__((always_inline, nodebug))
#include <__clang_cuda_builtin_vars.h>

extern "C" __device__ void *malloc(unsigned long);
extern "C" __device__ void free(void *);
INTRINSIC int atomicAdd(int *at, int value) { return __nvvm_atom_add_gen_i(at, value); }
INTRINSIC int atomicCAS(int *at, int old, int value) { return __nvvm_atom_cas_gen_i(at, old, value); }
INTRINSIC unsigned long long atomicMin(unsigned long long *at, unsigned long long value) { return __nvvm_atom_min_gen_ull(at, value); }
INTRINSIC void __threadfence() { __nvvm_membar_gl(); }
INTRINSIC float sqrtf(float x) { return __nvvm_sqrt_rn_f(x); }
INTRINSIC unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
INTRINSIC int __shfl_sync(unsigned mask, int value, int lane) { return __nvvm_shfl_sync_idx_i32(mask, value, lane, 31); }
