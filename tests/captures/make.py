"""The program whose second kernel is in version-1.capture. That file must never be made again: it stands for users'.

    PYTHONPATH=conformance softwarp exec --capture DIR --capture-kernel gather -- python tests/captures/make.py

`gather` writes five bytes: the sum of a linked list, a variable that the host has set, a word that an earlier kernel
left on the heap, one in registered host memory, and whether a new block of the heap is another than that old one.
"""

import ctypes
import mmap

import numpy as np

from driver import Device

PTX = b"""
.version 7.0
.target sm_80
.address_size 64
.extern .func (.param .b64 r) malloc(.param .b64 size);
.global .u32 setting = 1;
.global .u64 kept;
.entry keep() {
    .reg .b64 at; .param .b64 size, r;
    st.param.b64 [size], 16; call (r), malloc, (size); ld.param.b64 at, [r];
    st.u32 [at], 50; st.global.u64 [kept], at;
}
.entry gather(.param .u64 result, .param .u64 list, .param .u64 host) {
    .reg .b32 sum, x; .reg .b64 out, at, new; .reg .pred p; .param .b64 size, r;
    ld.param.u64 out, [result]; ld.param.u64 at, [list]; mov.u32 sum, 0;
next:
    ld.global.u32 x, [at + 8]; add.u32 sum, sum, x; ld.global.u64 at, [at]; setp.ne.u64 p, at, 0; @p bra next;
    st.global.u8 [out], sum;
    ld.global.u32 x, [setting]; st.global.u8 [out + 1], x;
    ld.global.u64 at, [kept]; ld.u32 x, [at]; st.global.u8 [out + 2], x;
    st.param.b64 [size], 16; call (r), malloc, (size); ld.param.b64 new, [r];
    setp.ne.u64 p, new, at; selp.u32 x, 1, 0, p; st.global.u8 [out + 4], x;
    ld.param.u64 at, [host]; ld.global.u32 x, [at]; st.global.u8 [out + 3], x;
}
"""

# Far from where Linux puts a process's own memory, so that a replay always finds it free.
HOST_ADDRESS, MAP_FIXED_NOREPLACE, HEAP_SIZE = 0x2800_0000_0000, 0x100000, 2

device = Device()
device.call("cuCtxSetLimit", HEAP_SIZE, ctypes.c_size_t(4096))
module, node = device.load(PTX), 0
for value in 1, 2, 3:
    node = device.upload(np.array([node, value], np.uint64)).address
setting = ctypes.c_uint64()
device.call("cuModuleGetGlobal_v2", ctypes.byref(setting), None, module.handle, b"setting")
device.call("cuMemsetD32_v2", setting, 40, ctypes.c_size_t(1))
flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
ctypes.CDLL(None).mmap(ctypes.c_void_p(HOST_ADDRESS), ctypes.c_size_t(4096), 3, flags, -1, ctypes.c_long(0))
ctypes.c_uint32.from_address(HOST_ADDRESS + 64).value = 60
device.call("cuMemHostRegister_v2", ctypes.c_void_p(HOST_ADDRESS + 64), ctypes.c_size_t(8), 0)
result = device.zeros(8, np.uint8)
module.launch("keep", 1, 1)
module.launch("gather", 1, 1, result, np.uint64(node), np.uint64(HOST_ADDRESS + 64))
print(result.read().tolist())
