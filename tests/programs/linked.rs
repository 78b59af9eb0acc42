//! Uses the driver in the way that its argument names.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::ffi::{CStr, c_char};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null;

use cuda::*;

const SIGSEGV: i32 = 11;
const SIGTERM: i32 = 15;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> usize;
    fn dlsym(scope: usize, name: *const c_char) -> usize;
    fn signal(signal: i32, handler: usize) -> usize;
    fn setrlimit(resource: u32, limits: &[u64; 2]) -> i32;
    fn kill(process: u32, signal: i32) -> i32;
    fn fork() -> i32;
    fn wait(status: &mut i32) -> i32;
    fn close(file: i32) -> i32;
    fn _exit(status: i32) -> !;
}

fn main() {
    unsafe {
        match std::env::args().nth(1).unwrap().as_str() {
            "routes" => routes(),
            "launches" => launches(),
            "memory" => memory(),
            "threads" => threads(),
            "fork" => forks(),
            "handler" => handler(),
            "bad-slot" => bad_slot(),
            "bad-slots" => {
                cuLaunchKernel(Gpu::new().store, 1, 1, 1, 1, 1, 1, 0, 0, (1 << 20) as _, null());
            }
            "unasked" => ok(Gpu::new().store(1, 0, 0, 1)),
            "overrun" => overrun(),
            "underrun" => ok(Gpu::new().store(1, 0, allocate(64) - 4, 1)),
            "ordered" => ordered(),
            "exec" => execs(),
            "churn" => churn(),
            "stale" => stale(),
            "odd-size" => ok(Gpu::new().store(1, 0, allocate(6), 1)),
            "odd-offset" => ok(Gpu::new().store(1, 0, allocate(12) + 2, 1)),
            "collective" => collective(),
            "free-after-fault" => free_after_fault(),
            "ended-while-held" => ended_while_held(),
            "callers" => callers(),
            "mappings" => mappings(),
            "ipc" => ipc(),
            "full-disk" => runs_on(|| {
                const FILE_SIZE: u32 = 1;
                const SIGXFSZ: i32 = 25;
                signal(SIGXFSZ, 1);
                setrlimit(FILE_SIZE, &[1, 1]);
            }),
            "hang-up" => runs_on(|| {
                let is_socket = |file: &i32| {
                    std::fs::read_link(format!("/proc/self/fd/{file}"))
                        .is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))
                };
                (3..64).filter(is_socket).for_each(|file| _ = close(file));
            }),
            other => panic!("no such scenario: {other}"),
        }
    }
}

unsafe fn routes() {
    let (gpu, name) = (Gpu::new(), c"cuLaunchKernel".as_ptr());
    let driver = dlopen(c"libcuda.so.1".as_ptr(), 1);
    let by_flags = |flags| get(|out| cuGetProcAddress_v2(name, out, 12040, flags, 0));
    let (legacy_stream, own_stream) = (by_flags(1), by_flags(2));
    let found = [
        cuLaunchKernel as Launch as usize,
        dlsym(driver, name),
        dlsym(0, name),
        legacy_stream,
        own_stream,
    ];
    let out = allocate(4);
    for (value, launch) in (1..).zip(found) {
        ok(gpu.store_with(std::mem::transmute::<usize, Launch>(launch), 1, 0, out, value));
        ok(cuCtxSynchronize());
        assert_eq!(first_word(out), value);
    }
    // The shim has a wrapper for this, and the CPU device has no such function.
    let missing: &CStr = c"cuMemcpy3DBatchAsync";
    assert_eq!([driver, 0].map(|scope| dlsym(scope, missing.as_ptr())), [0, 0]);
    let mut found = 0;
    cuGetProcAddress_v2(missing.as_ptr(), &mut found, 12040, 0, 0);
    assert_eq!(found, 0);
}

unsafe fn launches() {
    let gpu = Gpu::new();
    let (store, out) = (gpu.store, allocate(8));
    ok(gpu.store(2, 0, out, 1));

    let (packed, size) = ([out, 2], 12u64);
    let extra = [1, address(&packed), 2, address(&size), 0];
    ok(cuLaunchKernel(store, 1, 1, 1, 2, 1, 1, 0, 0, null(), extra.as_ptr()));

    let priority = [8, 0, 0, 0, 0, 0, 0, 0, 0];
    let config =
        Config { shape: [1, 1, 1, 2, 1, 1, 0], stream: 0, attributes: &priority, count: 1 };
    ok(cuLaunchKernelEx(&config, store, [address(&out), address(&3u32)].as_ptr(), null()));
    ok(cuLaunchCooperativeKernel(
        store,
        1,
        1,
        1,
        2,
        1,
        1,
        0,
        0,
        [address(&out), address(&4u32)].as_ptr(),
    ));

    ok(cuParamSeti(store, 8, 99));
    ok(cuParamSetv(store, 0, &out, 8));
    ok(cuParamSeti(store, 8, 5));
    ok(cuParamSetSize(store, 12));
    ok(cuFuncSetBlockShape(store, 2, 1, 1));
    ok(cuLaunchGrid(store, 1, 1));
    assert_eq!(first_word(out), 5);
}

unsafe fn memory() {
    assert_eq!(cuMemAlloc_v2(&mut 7, 32), 3);
    let gpu = Gpu::new();
    let limit = get(|out| cuModuleGetGlobal_v2(out, 0, gpu.module, c"limit".as_ptr()));
    ok(cuMemcpy(limit, address(&0x0403_0201u32), 4));
    let buffer = allocate(64);
    ok(cuMemsetD8_v2(buffer, 0xab, 64));
    let (stream, event) = (get(|out| cuStreamCreate(out, 1)), get(|out| cuEventCreate(out, 0)));
    ok(cuEventRecord(event, 0));
    ok(cuStreamWaitEvent(stream, event, 0));
    ok(cuStreamSynchronize(stream));
    ok(cuMemFree_v2(buffer));
}

unsafe fn threads() {
    let (gpu, out) = (&Gpu::new(), allocate(4));
    std::thread::scope(|scope| {
        for thread in 0..32 {
            scope.spawn(move || {
                ok(cuCtxSetCurrent(gpu.context));
                let stream = if thread % 2 == 0 { 0 } else { get(|out| cuStreamCreate(out, 0)) };
                (0..200).for_each(|turn| ok(gpu.store(1, stream, out, 200 * thread + turn)));
            });
        }
    });
    ok(cuCtxSynchronize());
}

/// A real driver is of no use to a child once its parent has initialised it.
unsafe fn forks() {
    assert_ne!(cuMemAlloc_v2(&mut 0, 1), 0);
    let run = |value| ok(Gpu::new().store(1, 0, allocate(4), value));
    for uses_cuda in [true, false] {
        if fork() == 0 {
            if uses_cuda {
                run(1);
            }
            std::process::exit(0);
        }
        let mut status = -1;
        wait(&mut status);
        assert_eq!(status, 0);
    }
    run(2);
}

unsafe fn execs() {
    ok(Gpu::new().store(1, 0, allocate(4), 7));
    panic!("{}", Command::new(std::env::current_exe().unwrap()).arg("unasked").exec());
}

unsafe fn handler() {
    extern "C" fn early(_: i32) {}
    extern "C" fn late(_: i32) {
        unsafe { _exit(42) }
    }
    let [early, late] = [early, late].map(|handler: extern "C" fn(i32)| handler as usize);
    signal(SIGSEGV, early);
    Gpu::new();
    let buffer = allocate(64);
    assert_eq!(signal(SIGSEGV, late), early);
    assert_eq!(signal(SIGSEGV, late), late);
    ((buffer + 8) as *mut u32).write_volatile(1);
}

unsafe fn bad_slot() {
    let (gpu, out) = (Gpu::new(), allocate(4));
    let value_for_pointer = 1 << 20;
    cuLaunchKernel(
        gpu.store,
        1,
        1,
        1,
        1,
        1,
        1,
        0,
        0,
        [address(&out), value_for_pointer].as_ptr(),
        null(),
    );
}

unsafe fn overrun() {
    let (gpu, out) = (Gpu::new(), allocate(64));
    let (mut start, mut size) = (0, 0);
    ok(cuMemGetAddressRange_v2(&mut start, &mut size, out + 9));
    assert_eq!((start, size), (out, 64));
    let range = [11, 12].map(|which| get(|value| cuPointerGetAttribute(value, which, out + 9)));
    assert_eq!(range, [out, 64]);
    assert_eq!(cuMemAlloc_v2(&mut 0, 1 << 50), 2);
    assert_eq!(cuMemAlloc_v2(&mut 0, 0), 1);
    assert_eq!(cuMemFree_v2(out + 16), 1);
    ok(gpu.store(16, 0, out, 1));
    ok(cuCtxSynchronize());
    gpu.store(17, 0, out, 2);
    println!("the overrun gave {}", cuCtxSynchronize());
}

/// Uses a stream-ordered buffer after its free.
unsafe fn ordered() {
    let (gpu, stream) = (Gpu::new(), get(|out| cuStreamCreate(out, 1)));
    let out = get(|out| cuMemAllocAsync(out, 64, stream));
    ok(gpu.store(16, stream, out, 1));
    ok(cuMemFreeAsync(out, stream));
    gpu.store(16, stream, out, 2);
}

unsafe fn churn() {
    let (gpu, kept) = (Gpu::new(), allocate(64));
    ok(gpu.store(16, 0, kept, 7));
    for value in 0..1000 {
        let out = allocate(64);
        ok(gpu.store(16, 0, out, value));
        ok(cuMemFree_v2(out));
    }
    assert_eq!(first_word(kept), 7);
}

/// Passes a pointer far into a freed buffer to a kernel when frees are hot.
unsafe fn stale() {
    let gpu = Gpu::new();
    let buffers: Vec<_> = [64; 199].into_iter().chain([40 << 20]).map(allocate).collect();
    buffers.iter().for_each(|&buffer| ok(cuMemFree_v2(buffer)));
    ok(cuLaunchKernel(
        gpu.ignore,
        1,
        1,
        1,
        1,
        1,
        1,
        0,
        0,
        [address(&buffers[198])].as_ptr(),
        null(),
    ));
    ok(cuCtxSynchronize());
    gpu.store(1, 0, buffers[199] + (35 << 20), 1);
    println!("the stale pointer gave {}", cuCtxSynchronize());
}

unsafe fn collective() {
    let gpu = Gpu::new();
    let kernel = get(|out| cuModuleGetFunction(out, gpu.module, c"ncclDevKernel_Generic".as_ptr()));
    ok(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, null(), null()));
}

unsafe fn free_after_fault() {
    let (gpu, buffers) = (Gpu::new(), [allocate(64), allocate(64)]);
    gpu.store(17, 0, buffers[0], 1);
    let frees = buffers.map(|buffer| cuMemFree_v2(buffer));
    println!("the frees gave {frees:?}, and the wait {}", cuCtxSynchronize());
}

/// Is sent SIGTERM as soon as the supervisor has been told of its fault.
unsafe fn ended_while_held() {
    let (gpu, out) = (Gpu::new(), allocate(64));
    ok(gpu.store(16, 0, out, 1));
    let trace = std::env::var("CUFAULT_TRACE").unwrap();
    std::thread::spawn(move || {
        let has_marks = |entry: std::fs::DirEntry| entry.path().join("marks").exists();
        while !std::fs::read_dir(&trace).unwrap().flatten().any(has_marks) {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        kill(std::process::id(), SIGTERM);
    });
    gpu.store(17, 0, out, 2);
    cuCtxSynchronize();
    std::thread::sleep(std::time::Duration::from_secs(60));
}

/// Launches with the value `100 * outer + depth` by as many ways, each several times.
unsafe fn callers() {
    #[inline(never)]
    fn descend(depth: u32, launch: &dyn Fn()) {
        if depth == 0 { launch() } else { descend(depth - 1, launch) }
    }
    let (gpu, out) = (Gpu::new(), allocate(4));
    for depth in (0..12).map(|turn| turn % 4) {
        let launch = |outer: u32| ok(gpu.store(1, 0, out, 100 * outer + depth));
        descend(depth, &|| launch(0));
        descend(depth, &|| launch(1));
    }
}

unsafe fn mappings() {
    const PAGE: u64 = 2 << 20;
    let gpu = Gpu::new();
    let start = get(|out| cuMemAddressReserve(out, 2 * PAGE, 0, 0, 0));
    for page in [start, start + PAGE] {
        let handle = get(|out| cuMemCreate(out, PAGE, &[1, 0, 1, 0, 0, 0, 0, 0], 0));
        ok(cuMemMap(page, PAGE, 0, handle, 0));
        ok(cuMemRelease(handle));
    }
    ok(cuLaunchKernel(gpu.ignore, 1, 1, 1, 1, 1, 1, 0, 0, [address(&start)].as_ptr(), null()));
    ok(cuCtxSynchronize());
    ok(cuMemUnmap(start, 2 * PAGE));
}

unsafe fn ipc() {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let is_child = fork() == 0;
    let gpu = Gpu::new();
    if is_child {
        drop(writer);
        let mut handle = IpcHandle::default();
        reader.read_exact(handle.0.as_flattened_mut()).unwrap();
        let shared = get(|out| cuIpcOpenMemHandle_v2(out, handle, 1));
        ok(gpu.store(16, 0, shared, 5));
        return ok(cuIpcCloseMemHandle(shared));
    }
    let buffer = allocate(64);
    writer.write_all(get(|out| cuIpcGetMemHandle(out, buffer)).0.as_flattened()).unwrap();
    let mut status = -1;
    wait(&mut status);
    assert_eq!((status, first_word(buffer)), (0, 5));
    ok(cuMemFree_v2(buffer));
}

unsafe fn runs_on(sabotage: impl FnOnce()) {
    let (gpu, out) = (Gpu::new(), allocate(4));
    sabotage();
    (1..=5000).for_each(|value| ok(gpu.store(1, 0, out, value)));
    println!("stored {}", first_word(out));
    ok(cuMemFree_v2(out));
}
