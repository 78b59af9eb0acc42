//! Launches again and again, in the way that its argument names.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cuda::*;

unsafe extern "C" {
    fn cuFuncSetAttribute(function: u64, attribute: u32, value: i32) -> u32;
    fn cuModuleUnload(module: u64) -> u32;
    fn mmap(at: usize, size: usize, access: i32, flags: i32, file: i32, offset: i64) -> usize;
    fn raise(signal: i32) -> i32;
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    unsafe {
        match arguments[0].as_str() {
            "deep" => deep(),
            "changing" => changing(),
            "killed" => killed(arguments[1].parse().unwrap()),
            other => panic!("no such scenario: {other}"),
        }
    }
}

/// Each value is launched from a line of its own, and through the same 60 frames.
unsafe fn deep() {
    #[inline(never)]
    fn descend(depth: u32, gpu: &Gpu, out: u64, value: u32) {
        if depth == 0 {
            ok(gpu.store(1, 0, out, value))
        } else {
            descend(depth - 1, gpu, out, value)
        }
    }
    let (gpu, out) = (Gpu::new(), allocate(4));
    macro_rules! from_each {
        ($value:expr; $($own:literal)*) => {
            match $value {
                $($own => descend(60, &gpu, out, $own),)*
                _ => unreachable!(),
            }
        };
    }
    // More than the shim keeps under one key, in an order that it cannot foresee.
    for turn in 0..200u32 {
        from_each!((turn * 7 + turn / 20 * turn) % 20; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);
    }
}

/// Another thread changes what the kernel's handle means between this one's launches.
unsafe fn changing() {
    const MOST_SHARED: u32 = 8;
    let (gpu, out) = (Gpu::new(), allocate(4));
    let after = |change: &(dyn Fn() -> u32 + Sync)| {
        let change = || [cuCtxSetCurrent(gpu.context), change()].map(ok);
        std::thread::scope(|scope| scope.spawn(change).join().unwrap());
        gpu.store(1, 0, out, 1);
        gpu.store(1, 0, out, 2);
        ok(cuCtxSynchronize());
    };
    after(&|| 0);
    for bytes in [1024, 2048, 1024] {
        after(&|| cuFuncSetAttribute(gpu.store, MOST_SHARED, bytes));
    }
    after(&|| cuModuleUnload(gpu.module));
}

/// Eight threads count their launches in the file `counts`, and the process dies amid them.
unsafe fn killed(after: u32) {
    use std::os::fd::AsRawFd;
    const SIGKILL: i32 = 9;
    let file = std::fs::File::create_new("counts").unwrap();
    file.set_len(32).unwrap();
    let counts = &*(mmap(0, 32, 3, 1, file.as_raw_fd(), 0) as *const [AtomicU32; 8]);
    let (gpu, out) = (&Gpu::new(), allocate(32));
    std::thread::scope(|scope| {
        for (thread, count) in (0..).zip(counts) {
            scope.spawn(move || {
                ok(cuCtxSetCurrent(gpu.context));
                let stream = get(|out| cuStreamCreate(out, 1));
                for value in 0..u16::MAX.into() {
                    ok(gpu.store(1, stream, out + 4 * thread, value));
                    count.store(value + 1, SeqCst);
                }
            });
        }
        while counts.iter().map(|count| count.load(SeqCst)).sum::<u32>() < after {
            std::thread::yield_now();
        }
        raise(SIGKILL);
    });
}
