//! Uses the driver's rarer entry points in the way that its arguments name.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::ffi::{CStr, c_char};
use std::mem::transmute;

use cuda::*;

/// `follow` stores at the index that it finds in `table`.
const FOLLOW: &CStr = c"
.version 8.0
.target sm_75
.address_size 64
.visible .entry follow(.param .u64 table, .param .u64 out) {
    .reg .u32 %r<1>;
    .reg .u64 %rd<4>;
    ld.param.u64 %rd0, [table];
    ld.param.u64 %rd1, [out];
    ld.global.u32 %r0, [%rd0];
    mul.wide.u32 %rd2, %r0, 4;
    add.u64 %rd3, %rd1, %rd2;
    st.global.u32 [%rd3], %r0;
    ret;
}";
const FAR: u32 = 0x7f7f_7f7f;

type Scramble = extern "C" fn(u32, u32, u32, u32, u32, u32, u32, f64) -> u32;

unsafe extern "C" {
    fn dlsym(scope: usize, name: *const c_char) -> usize;
    fn cuGetProcAddress(name: *const c_char, out: &mut usize, version: i32, flags: u64) -> u32;
    fn cuCtxCreate_v2(out: &mut u64, flags: u32, device: i32) -> u32;
    fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) -> u32;
    fn cuStreamBeginCapture_v2(stream: u64, mode: u32) -> u32;
    fn cuStreamEndCapture(stream: u64, out: &mut u64) -> u32;
    fn cuStreamGetFlags(stream: u64, flags: &mut u32) -> u32;
    fn cuStreamDestroy_v2(stream: u64) -> u32;
    fn cuGraphInstantiateWithFlags(out: &mut u64, graph: u64, flags: u64) -> u32;
    fn cuGraphLaunch(executable: u64, stream: u64) -> u32;
    fn cuMemsetD8Async(to: u64, value: u8, count: u64, stream: u64) -> u32;
    fn cuStreamWriteValue32_v2(stream: u64, to: u64, value: u32, flags: u32) -> u32;
    fn cuStreamWaitValue32_v2(stream: u64, address: u64, value: u32, flags: u32) -> u32;
    fn cuLaunchHostFunc(stream: u64, function: extern "C" fn(usize), data: usize) -> u32;
    fn cuEventSynchronize(event: u64) -> u32;
    fn cuExternalMemoryGetMappedBuffer(out: &mut u64, memory: u64, range: &[u64; 11]) -> u32;
    fn cuWaitExternalSemaphoresAsync(semaphores: u64, values: u64, count: u32, stream: u64) -> u32;
    #[cfg(links_unknown)]
    fn cuMemScramble(a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: f64) -> u32;
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let gpu = &Gpu::new();
    unsafe {
        match (arguments[0].as_str(), arguments.get(1).map_or("", String::as_str)) {
            ("capture", mode) => capture(gpu, mode.parse().unwrap()),
            ("spoil", how) => spoil(how),
            ("order", how) => order(how),
            ("rewritten", _) => rewritten(),
            ("contexts", _) => contexts(gpu),
            ("unknown", route) => unknown(gpu, route),
            ("error", code) => {
                ok(gpu.store(1, 0, allocate(4), 1));
                cuEventSynchronize(code.parse().unwrap());
            }
            ("revisions", _) => revisions(),
            ("interop", _) => {
                get(|out| cuExternalMemoryGetMappedBuffer(out, 1 << 40, &[4096; 11]));
                assert_eq!(cuWaitExternalSemaphoresAsync(0, 0, 0, 0), 911);
                ok(gpu.store(1, 0, allocate(4), 1));
            }
            other => panic!("no such scenario: {other:?}"),
        }
        cuCtxSynchronize();
    }
}

unsafe fn stream() -> u64 {
    get(|out| cuStreamCreate(out, 1))
}

unsafe fn hand_over(from: u64, to: u64) {
    let event = get(|out| cuEventCreate(out, 0));
    ok(cuEventRecord(event, from));
    ok(cuStreamWaitEvent(to, event, 0));
}

/// In the middle of a capture, does for the first time all that makes the shim call the driver.
unsafe fn capture(gpu: &Gpu, mode: u32) {
    let (out, trunk) = (allocate(4), get(|out| cuStreamCreate(out, 0)));
    let meanwhile = || {
        ok(cuCtxSetCurrent(gpu.context));
        let side = stream();
        let mut relaxed = 2;
        ok(cuThreadExchangeStreamCaptureMode(&mut relaxed));
        let buffer = allocate(64);
        ok(gpu.store(16, side, buffer, 1));
        ok(cuStreamSynchronize(side));
        ok(cuThreadExchangeStreamCaptureMode(&mut relaxed));
        let ordered = get(|out| cuMemAllocAsync(out, 64, side));
        ok(gpu.store(16, side, ordered, 1));
        ok(cuMemFreeAsync(ordered, side));
        ok(cuStreamDestroy_v2(side));
    };
    ok(cuStreamBeginCapture_v2(trunk, mode));
    let (branch, scratch) = (stream(), get(|out| cuMemAllocAsync(out, 64, trunk)));
    ok(gpu.store(16, trunk, scratch, 1));
    hand_over(trunk, branch);
    meanwhile();
    std::thread::scope(|scope| scope.spawn(meanwhile).join().unwrap());
    ok(gpu.store(1, branch, out, 7));
    ok(cuMemFreeAsync(scratch, branch));
    hand_over(branch, trunk);
    let graph = get(|out| cuStreamEndCapture(trunk, out));
    ok(cuGraphLaunch(get(|out| cuGraphInstantiateWithFlags(out, graph, 0)), trunk));
    ok(cuStreamSynchronize(trunk));
    assert_eq!(first_word(out), 7);
}

/// Prints the results of a forbidden call and of the capture's end.
unsafe fn spoil(how: &str) {
    let (buffer, trunk) = (allocate(4), get(|out| cuStreamCreate(out, 0)));
    ok(cuStreamBeginCapture_v2(trunk, 0));
    let result = match how {
        "wait" => cuCtxSynchronize(),
        "allocate" => cuMemAlloc_v2(&mut 0, 4),
        "ask" => cuStreamGetFlags(trunk, &mut 0),
        _ => cuMemcpy(address(&0), buffer, 4),
    };
    println!("{result} {}", cuStreamEndCapture(trunk, &mut 0));
}

unsafe fn follow(stream: u64, table: u64) {
    let module = get(|out| cuModuleLoadData(out, FOLLOW.as_ptr()));
    let function = get(|out| cuModuleGetFunction(out, module, c"follow".as_ptr()));
    let out = allocate(64);
    let slots = [address(&table), address(&out)];
    ok(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, slots.as_ptr(), std::ptr::null()));
}

/// One stream writes a bad index, and another uses it.
unsafe fn order(how: &str) {
    extern "C" fn nothing(_: usize) {}
    let (table, flag, writer, reader) = (allocate(4), allocate(4), stream(), stream());
    ok(cuMemsetD8Async(table, 0x7f, 4, writer));
    match how {
        "value" => {
            ok(cuStreamWriteValue32_v2(writer, flag, 1, 0));
            ok(cuStreamWaitValue32_v2(reader, flag, 1, 0));
        }
        "callback" => ok(cuLaunchHostFunc(writer, nothing, 0)),
        _ => {}
    }
    follow(reader, table);
}

/// A good index is on record as a fill, and the stream then writes a bad one over it.
unsafe fn rewritten() {
    let (table, stream) = (allocate(4), stream());
    ok(cuMemsetD8Async(table, 0, 4, stream));
    ok(cuStreamWriteValue32_v2(stream, table, FAR, 0));
    follow(stream, table);
}

unsafe fn contexts(gpu: &Gpu) {
    ok(gpu.store(1, 0, allocate(4), 1));
    get(|out| cuCtxCreate_v2(out, 0, 0));
    ok(cuMemsetD8Async(allocate(4), 0, 4, stream()));
}

/// Stores through a null pointer, after it has come by an entry point that cufault does not know.
unsafe fn unknown(gpu: &Gpu, route: &str) {
    let name = c"cuMemScramble".as_ptr();
    let function = match route {
        #[cfg(links_unknown)]
        "linked" => cuMemScramble as *const () as usize,
        "dlsym" => dlsym(0, name),
        _ => get(|out| cuGetProcAddress(name, out, 99000, 0)),
    };
    if route != "never-called" {
        ok(transmute::<usize, Scramble>(function)(1, 2, 3, 4, 5, 6, 7, 0.5));
    }
    gpu.store(1, 0, 0, 1);
}

unsafe fn revisions() {
    let look_up =
        |name: &CStr, version| get(|out| cuGetProcAddress_v2(name.as_ptr(), out, version, 0, 0));
    let revised = [
        (c"cuGraphAddKernelNode", 12000),
        (c"cuGraphExecKernelNodeSetParams", 12000),
        (c"cuGraphExecUpdate", 12000),
        (c"cuGraphKernelNodeGetParams", 12000),
        (c"cuIpcOpenMemHandle", 11000),
    ];
    for (name, since) in revised {
        assert_ne!(look_up(name, since - 1), look_up(name, since), "{name:?}");
        assert_eq!(look_up(name, since), look_up(name, 13000), "{name:?}");
    }
    for name in [c"cuGraphNodeSetParams", c"cuGreenCtxCreate", c"cuUserObjectCreate"] {
        assert_ne!(look_up(name, 13000), 0, "{name:?}");
    }
    println!("as cudaTypedefs.h has them");
}
