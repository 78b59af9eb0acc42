//! Reads and writes the program's memory through pointers that may be bad.
//!
//! Each access is an instruction that the signal handler knows. If one faults, the handler makes it
//! give zero.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crate::cuda::DeviceAddr;
use crate::cuda::structs as cuda;

// Short copies go by words, since `rep movsb` is slow to start.
std::arch::global_asm!(
    ".globl cufault_copy, cufault_copy_failed",
    ".hidden cufault_copy, cufault_copy_failed",
    "cufault_copy:",
    "    cmp rdx, 128",
    "    ja 4f",
    "2:  cmp rdx, 8",
    "    jb 3f",
    "    mov rax, [rsi]",
    "    mov [rdi], rax",
    "    add rsi, 8",
    "    add rdi, 8",
    "    sub rdx, 8",
    "    jmp 2b",
    "3:  cmp rdx, 4",
    "    jb 6f",
    "    mov eax, [rsi]",
    "    mov [rdi], eax",
    "    mov eax, [rsi + rdx - 4]",
    "    mov [rdi + rdx - 4], eax",
    "    jmp 5f",
    "6:  test rdx, rdx",
    "    jz 5f",
    "    mov al, [rsi + rdx - 1]",
    "    mov [rdi + rdx - 1], al",
    "    dec rdx",
    "    jmp 6b",
    "4:  mov rcx, rdx",
    "    rep movsb",
    "5:  mov eax, 1",
    "    ret",
    "cufault_copy_failed:",
    "    xor eax, eax",
    "    ret",
);

unsafe extern "C" {
    fn cufault_copy(to: u64, from: u64, size: usize) -> bool;
    fn cufault_copy_failed();
    /// The linker's names for the ends of the section to which each copy of `field` adds its load.
    static __start_cufault_loads: Load;
    static __stop_cufault_loads: Load;
}

#[repr(C)]
struct Load {
    /// From this entry to the instruction.
    distance: i32,
    size: u32,
}

const PAGE: u64 = 4096;

/// Where to resume, if the instruction that faulted is one of theirs.
pub fn recovery(instruction: u64) -> Option<u64> {
    let failed = cufault_copy_failed as *const () as u64;
    if (cufault_copy as *const () as u64..failed).contains(&instruction) {
        return Some(failed);
    }
    let (start, end) = (&raw const __start_cufault_loads, &raw const __stop_cufault_loads);
    // SAFETY: the section holds nothing but these entries.
    let loads = unsafe {
        std::slice::from_raw_parts(start, (end.addr() - start.addr()) / size_of::<Load>())
    };
    let address = |load: &Load| (&raw const *load as u64).wrapping_add_signed(load.distance.into());
    let load = loads.iter().find(|load| address(load) == instruction)?;
    Some(instruction + u64::from(load.size))
}

/// A type for which any bytes are a value.
///
/// # Safety
/// It must hold only integers.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: each of these is an integer, or a structure of integers.
        unsafe impl Plain for $type {}
    )*};
}

plain!(u8, u16, u32, i32, u64, cuda::LaunchConfig, cuda::Attribute, cuda::KernelNode);
plain!(cuda::KernelNodeV2, cuda::MemoryProperties, cuda::PoolProperties, cuda::IpcHandle);
plain!(DeviceAddr, cuda::Access, cuda::Copy2D, cuda::Copy3D, cuda::StreamOperation);
plain!(cuda::FillNode, cuda::ConditionalNode);

pub fn read<T: Plain>(address: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the routine survives a bad source, and if it succeeds has filled a `Plain` value.
    unsafe {
        (address >= PAGE && cufault_copy(value.as_mut_ptr() as u64, address, size_of::<T>()))
            .then(|| value.assume_init())
    }
}

/// The quickest way to follow a pointer. What cannot be read is zero.
#[inline(always)]
pub fn word(address: u64) -> u64 {
    if address < PAGE { 0 } else { field(address, 0) }
}

/// The same for an object that is known not to be null, and so is unlikely to cost a signal.
#[inline(always)]
pub fn field(object: u64, offset: u64) -> u64 {
    let mut value = 0;
    // SAFETY: if the load faults, the signal handler finds it listed and steps over it.
    unsafe {
        std::arch::asm!(
            "2: mov {value}, [{object} + {offset}]",
            "3:",
            ".pushsection cufault_loads, \"aR\"",
            ".balign 4",
            ".long 2b - ., 3b - 2b",
            ".popsection",
            value = inout(reg) value,
            object = in(reg) object,
            offset = in(reg) offset,
            options(nostack, readonly, preserves_flags),
        );
    }
    value
}

/// Reads from an array.
pub fn element<T: Plain>(array: u64, index: u64) -> Option<T> {
    read(array.checked_add(index.checked_mul(size_of::<T>() as u64)?)?)
}

/// Fills in an output of the program's call.
pub fn write<T: Plain>(address: u64, value: T) -> bool {
    // SAFETY: the program gave this address for the driver to write a `T` to.
    address >= PAGE && unsafe { cufault_copy(address, &raw const value as u64, size_of::<T>()) }
}

pub fn fill(bytes: &mut [u8], address: u64) -> bool {
    // SAFETY: the routine survives a bad source, and writes only to `bytes`.
    address >= PAGE && unsafe { cufault_copy(bytes.as_mut_ptr() as u64, address, bytes.len()) }
}

/// The caller bounds `size`.
pub fn bytes(address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    fill(&mut bytes, address).then_some(bytes)
}

/// The length of a C string, if it is readable and ends within about `limit` bytes.
pub fn string_length(address: u64, limit: u64) -> Option<u64> {
    const STEP: u64 = 256;
    let (mut buffer, mut length) = ([0; STEP as usize], 0);
    while length < limit {
        let at = address.checked_add(length)?;
        // An aligned piece never reaches into the next page, which may be unmapped.
        let piece = &mut buffer[(at % STEP) as usize..];
        fill(piece, at).then_some(())?;
        match std::ffi::CStr::from_bytes_until_nul(piece) {
            Ok(end) => return Some(length + end.count_bytes() as u64),
            Err(_) => length += piece.len() as u64,
        }
    }
    None
}

pub fn c_string(address: u64) -> Option<Vec<u8>> {
    bytes(address, string_length(address, 1 << 20)?)
}

/// A name, or nothing if it cannot be read.
pub fn name(address: u64) -> String {
    String::from_utf8_lossy(&c_string(address).unwrap_or_default()).into_owned()
}
