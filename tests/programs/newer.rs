//! A driver that is newer than cufault. It leaves all else to the CPU driver, which it links.

/// Takes its arguments in every kind of place: integer registers, a vector register and the stack.
#[unsafe(no_mangle)]
extern "C" fn cuMemScramble(a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: f64) -> u32 {
    u32::from([a, b, c, d, e, f, g] != [1, 2, 3, 4, 5, 6, 7] || h != 0.5)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetProcAddress(_name: u64, out: &mut usize, _version: i32, _flags: u64) -> u32 {
    *out = cuMemScramble as *const () as usize;
    0
}

/// Fails with the error that the program passes as its event.
#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(error: u64) -> u32 {
    error as u32
}

#[unsafe(no_mangle)]
extern "C" fn cuExternalMemoryGetMappedBuffer(out: &mut u64, memory: u64, _: u64) -> u32 {
    *out = memory;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuWaitExternalSemaphoresAsync(_: u64, _: u64, _count: u32, _stream: u64) -> u32 {
    911
}
