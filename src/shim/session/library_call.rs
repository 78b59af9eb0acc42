//! The library call that the calling thread is inside, to which its launches belong.

use std::cell::RefCell;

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

/// Gives `take` the call's function and the words of its arguments, if there is a call.
#[inline]
pub fn with<T>(take: impl FnOnce(Option<(&'static str, &[u64])>) -> T) -> T {
    CURRENT.with_borrow(|it| take(it.function.map(|function| (function, &it.words[..it.count]))))
}
