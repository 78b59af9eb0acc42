//! The library call that the calling thread is inside, to which its launches belong.

use std::cell::RefCell;

use crate::trace::{LibraryCall, Seq};

/// No recorded function has more parameters.
pub const MOST_ARGUMENTS: usize = 23;

struct Current {
    function: Option<&'static str>,
    words: [u64; MOST_ARGUMENTS],
    count: usize,
}

thread_local! {
    static CURRENT: RefCell<Current> =
        const { RefCell::new(Current { function: None, words: [0; MOST_ARGUMENTS], count: 0 }) };
}

/// The call lasts until this is dropped.
pub struct Inside(());

/// `None` within another call: what a library asks of itself is a part of the program's call.
pub fn enter(function: &'static str, first: &[u64], rest: &[u64]) -> Option<Inside> {
    CURRENT.with_borrow_mut(|current| {
        current.function.is_none().then(|| {
            (current.function, current.count) = (Some(function), first.len() + rest.len());
            current.words[..first.len()].copy_from_slice(first);
            current.words[first.len()..current.count].copy_from_slice(rest);
            Inside(())
        })
    })
}

impl Drop for Inside {
    fn drop(&mut self) {
        CURRENT.with_borrow_mut(|current| current.function = None);
    }
}

/// The record that ties a launch to the call, if there is one.
pub fn behind(launch: Seq) -> Option<LibraryCall> {
    CURRENT.with_borrow(|current| {
        let function = current.function?.into();
        Some(LibraryCall { launch, function, words: current.words[..current.count].to_vec() })
    })
}
