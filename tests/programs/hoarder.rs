//! Holds as many buffers as its second argument says, and uses them as its first one names.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::io::{Read, Write};

use cuda::*;

/// Not a whole number of words, so the last that is stored is three bytes short of the end.
const SIZE: u64 = 259;
const WORDS: u32 = 64;
const PAGE: u64 = 2 << 20;
/// The CPU device's memory.
const CAPACITY: u64 = 16 << 30;

unsafe extern "C" {
    fn cuStreamBeginCapture_v2(stream: u64, mode: u32) -> u32;
    fn cuStreamEndCapture(stream: u64, graph: &mut u64) -> u32;
    fn cuMemAllocPitch_v2(out: &mut u64, pitch: &mut u64, width: u64, rows: u64, item: u32) -> u32;
    fn cuMemAllocManaged(out: &mut u64, size: u64, flags: u32) -> u32;
    fn fork() -> i32;
    fn wait(status: &mut i32) -> i32;
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let (scenario, count) = (arguments[1].as_str(), arguments[2].parse().unwrap());
    unsafe {
        if scenario == "ipc" {
            return ipc(count);
        }
        let gpu = Gpu::new();
        let buffers = hoard(count);
        let victim = buffers[count - 2];
        match scenario {
            "correct" => correct(&gpu, &buffers),
            "files" => files(&gpu, &buffers),
            "unused" => {
                buffers[1..].iter().for_each(|&buffer| ok(cuMemFree_v2(buffer)));
                ok(gpu.store(WORDS, 0, buffers[0], 1));
            }
            "overrun" => _ = gpu.store(WORDS + 1, 0, victim, 1),
            "long-overrun" => _ = gpu.store(1024, 0, buffers[count - 9], 1),
            "underrun" => _ = gpu.store(1, 0, victim - 8, 1),
            "unnamed" => {
                // As by a kernel that finds its pointer in memory.
                ok(cuMemsetD8_v2(victim + SIZE + 2, 0, 1));
                ok(gpu.store(WORDS, 0, buffers[0], 1));
            }
            "freed" => {
                ok(cuMemsetD8_v2(victim + SIZE, 0, 1));
                ok(cuMemFree_v2(victim));
                println!("freed");
                std::process::abort();
            }
            "large" => _ = gpu.store(2, 0, allocate(PAGE - 16) + PAGE - 20, 1),
            "huge" => ok(gpu.store(1, 0, allocate(400 << 20), 1)),
            "full" => {
                get(|out| cuMemAllocManaged(out, CAPACITY - 100 * PAGE, 1));
                ok(gpu.store(WORDS, 0, hoard(200)[199], 1));
                assert_eq!(cuMemAlloc_v2(&mut 0, 120 * PAGE), 2);
            }
            "churn" => churn(&gpu),
            "capture" => capture(&gpu, victim),
            "holes" => holes(&buffers),
            other => panic!("no such scenario: {other}"),
        }
        println!("the wait gave {}", cuCtxSynchronize());
    }
}

fn hoard(count: usize) -> Vec<u64> {
    (0..count).map(|_| allocate(SIZE)).collect()
}

/// Fills each buffer to its last byte, and asks the driver about it.
unsafe fn correct(gpu: &Gpu, buffers: &[u64]) {
    for (value, &buffer) in (0..).zip(buffers) {
        ok(cuMemsetD8_v2(buffer, 0xff, SIZE));
        ok(gpu.store(WORDS, 0, buffer, value));
    }
    for (value, &buffer) in (0..).zip(buffers) {
        assert_eq!(first_word(buffer), value);
        let (mut start, mut size) = (0, 0);
        ok(cuMemGetAddressRange_v2(&mut start, &mut size, buffer + 9));
        assert_eq!((start, size), (buffer, SIZE));
    }
    let mut pitch = 0;
    let rows = get(|out| cuMemAllocPitch_v2(out, &mut pitch, 100, 3, 4));
    assert_eq!((rows % 512, pitch), (0, 512));
    ok(cuMemsetD8_v2(rows, 0, 3 * pitch));
    for &buffer in buffers {
        ok(cuMemFree_v2(buffer));
    }
}

/// Offers each buffer to other processes, and then opens nearly all the files that it may.
unsafe fn files(gpu: &Gpu, buffers: &[u64]) {
    buffers.iter().for_each(|&buffer| _ = get(|out| cuIpcGetMemHandle(out, buffer)));
    let files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    assert!(files.len() > 100, "only {} files", files.len());
    drop(files);
    ok(gpu.store(WORDS, 0, buffers[buffers.len() - 1], 1));
}

/// Fills buffers of ever other sizes, so that one's bytes are where the next one's padding is.
unsafe fn churn(gpu: &Gpu) {
    let stream = get(|out| cuStreamCreate(out, 1));
    for words in (0..1000).map(|turn| 1 + turn * 7 % 64) {
        let out = get(|out| cuMemAllocAsync(out, 4 * u64::from(words), stream));
        ok(gpu.store(words, stream, out, 1));
        ok(cuMemFreeAsync(out, stream));
    }
}

/// Waits for one stream, with padding due to be checked, while another is being captured.
unsafe fn capture(gpu: &Gpu, victim: u64) {
    const RELAXED: u32 = 2;
    let [captured, other] = [(); 2].map(|()| get(|out| cuStreamCreate(out, 1)));
    ok(gpu.store(WORDS + 1, other, victim, 1));
    ok(cuStreamBeginCapture_v2(captured, RELAXED));
    ok(cuStreamSynchronize(other));
    ok(gpu.store(WORDS, captured, allocate(SIZE), 1));
    get(|graph| cuStreamEndCapture(captured, graph));
}

/// Freed neighbours make one hole, which the next buffer of that size takes.
unsafe fn holes(buffers: &[u64]) {
    assert_eq!(buffers[1] - buffers[0], 512);
    [1, 3, 2].into_iter().for_each(|index| ok(cuMemFree_v2(buffers[index])));
    assert_ne!(allocate(1537), buffers[1]);
    assert_eq!(allocate(1536), buffers[1]);
    buffers[4..].iter().for_each(|&buffer| ok(cuMemFree_v2(buffer)));
    allocate(CAPACITY - 4 * PAGE);
}

/// A child fills the last buffer.
unsafe fn ipc(count: usize) {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let is_child = fork() == 0;
    let gpu = Gpu::new();
    if is_child {
        drop(writer);
        let mut handle = IpcHandle::default();
        reader.read_exact(handle.0.as_flattened_mut()).unwrap();
        let shared = get(|out| cuIpcOpenMemHandle_v2(out, handle, 1));
        ok(gpu.store(WORDS, 0, shared, 5));
        return ok(cuIpcCloseMemHandle(shared));
    }
    let buffer = hoard(count)[count - 1];
    writer.write_all(get(|out| cuIpcGetMemHandle(out, buffer)).0.as_flattened()).unwrap();
    let mut status = -1;
    wait(&mut status);
    assert_eq!((status, first_word(buffer)), (0, 5));
    ok(cuMemFree_v2(buffer));
    println!("reused: {}", allocate(SIZE) == buffer);
}
