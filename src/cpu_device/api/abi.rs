//! The pointers that a program passes.
//!
//! Only a caller from outside can make one of these, and the driver's contract obliges it to pass
//! null or what the call's documentation asks for. A program that breaks it crashes in the call,
//! as it would in NVIDIA's driver.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::slice;

use crate::cpu_device::{Outcome, require};
use crate::cuda::CuResult;

/// Points to what the call reads.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

/// Points to where the call puts a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> In<T> {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Outcome<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Outcome<T> {
        require(!self.is_null())?;
        // SAFETY: by the contract, the array is as long as the call's other arguments say.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }
}

impl In<u8> {
    pub fn bytes(&self, length: usize) -> Outcome<&[u8]> {
        require(!self.is_null())?;
        // SAFETY: by the contract, `length` bytes are readable until the call returns.
        Ok(unsafe { slice::from_raw_parts(self.0, length) })
    }

    pub fn c_string(&self) -> Outcome<&CStr> {
        require(!self.is_null())?;
        // SAFETY: by the contract, the text ends in a NUL.
        Ok(unsafe { CStr::from_ptr(self.0.cast::<c_char>()) })
    }

    pub fn symbol(&self) -> Outcome<&str> {
        self.c_string()?.to_str().map_err(|_| CuResult::NOT_FOUND)
    }
}

impl<T> Out<T> {
    pub fn address(&self) -> u64 {
        self.0 as u64
    }

    pub fn set(&self, value: T) -> Outcome {
        self.set_at(0, value)
    }

    /// For a result that the program may decline by passing null.
    pub fn offer(&self, value: T) {
        let _ = self.set(value);
    }

    pub fn set_at(&self, index: usize, value: T) -> Outcome {
        require(!self.0.is_null())?;
        // SAFETY: by the contract, there is room for as many results as the call gives.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }

    /// For an array that the call reads as well as writes.
    pub fn input(&self) -> In<T> {
        In(self.0)
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits with a NUL, and returns how much that was.
    pub fn set_text(&self, text: &str, capacity: usize) -> Outcome<usize> {
        require(capacity > 0)?;
        let length = text.len().min(capacity - 1);
        let bytes = text.bytes().take(length).chain([0]);
        bytes.enumerate().try_for_each(|(index, byte)| self.set_at(index, byte))?;
        Ok(length)
    }
}

impl Out<*mut u8> {
    /// The buffer that an element of this array of options points to.
    pub fn buffer_at(&self, index: usize) -> Outcome<Out<u8>> {
        self.input().at(index).map(Out)
    }
}
