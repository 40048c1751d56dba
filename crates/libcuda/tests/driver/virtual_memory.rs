//! Reserving addresses and mapping memory into them.

use super::*;

const GRANULE: u64 = 2 << 20;

/// Pinned memory on the device.
const PROPERTIES: [u64; 4] = [1, 1, 0, 0];

fn allow(address: u64, size: u64, flags: u32) -> u32 {
    let on_the_device = [1, 0, flags];
    cu!(cuMemSetAccess(address, size, on_the_device.as_ptr(), 1))
}

#[test]
fn mappings_share_their_memory_and_need_rights() {
    let (program, base) = (Program::new(), get!(cuMemAddressReserve(3 * GRANULE, 0, 0, 0)));
    let (memory, second) = (get!(cuMemCreate(GRANULE, PROPERTIES.as_ptr(), 0)), base + GRANULE);
    let map = |address: u64| cu!(cuMemMap(address, GRANULE, 0, memory, 0));
    assert_eq!([base, second, second, base + 3 * GRANULE - 4096].map(map), [0, 0, 1, 1]);
    ok!(cuMemRelease(memory));
    let fill = |address: u64, words: u64| cu!(cuMemsetD32_v2(address, 4, words));
    assert_eq!([fill(base, 1), allow(base, 3 * GRANULE, 3), allow(base, 2 * GRANULE, 3)], [1, 1, 0]);
    assert_eq!([fill(second - 4, 2), fill(second + GRANULE - 4, 2)], [0, 1]);
    program.append(0, base, 2);
    assert_eq!((read(second), get!(cuMemRetainAllocationHandle(second + 9))), (42, memory));
    assert_eq!(cu!(cuMemcpy(base, second + GRANULE, 4)), 1);

    assert_eq!([cu!(cuMemAddressFree(base, 3 * GRANULE)), allow(base, GRANULE, 1)], [1, 0]);
    program.append(0, base, 3);
    assert_eq!(cu!(cuCtxSynchronize()), 700);
    ok!(cuMemUnmap(base, 2 * GRANULE));
    ok!(cuMemAddressFree(base, 3 * GRANULE));
    assert_eq!([cu!(cuMemRelease(memory)), cu!(cuMemRelease(memory))], [0, 1]);
}

#[test]
fn a_kernel_faults_on_what_is_no_longer_mapped() {
    let (program, base) = (Program::new(), get!(cuMemAddressReserve(GRANULE, 0, 0, 0)));
    ok!(cuMemMap(base, GRANULE, 0, get!(cuMemCreate(GRANULE, PROPERTIES.as_ptr(), 0)), 0));
    assert_eq!(allow(base, GRANULE, 3), 0);
    program.append(0, base, 1);
    ok!(cuMemUnmap(base, GRANULE));
    ok!(cuCtxSynchronize());
    program.append(0, base, 1);
    assert_eq!(cu!(cuCtxSynchronize()), 700);
}

#[test]
fn host_memory_is_registered_only_with_rights_that_its_pages_have() {
    const READ_ONLY: u64 = 8;
    let _program = Program::new();
    let register = |access, flags: u64| {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping touches nothing else.
        let page = unsafe { libc::mmap(std::ptr::null_mut(), 4096, access, kind, -1, 0) } as u64;
        cu!(cuMemHostRegister_v2(page + 16, 64, flags))
    };
    assert_eq!([register(libc::PROT_READ, 0), register(libc::PROT_NONE, READ_ONLY)], [1, 1]);
    assert_eq!(
        [register(libc::PROT_READ, READ_ONLY), register(libc::PROT_READ | libc::PROT_WRITE, 0)],
        [0, 0]
    );
}
