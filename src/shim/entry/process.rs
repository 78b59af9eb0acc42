//! The C library's ways to start a program, and to end one without running its exit handlers.
//!
//! A child keeps the shim whatever environment it is given, and a process that is about to go is
//! asked for its last fault. Apart from `system` and `popen`, all of this is safe in a signal
//! handler and after `vfork`.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use crate::shim::hooks::teardown;
use crate::shim::sys::environment::{self, ChildEnvironment, Strings};
use crate::shim::sys::loader;
use crate::shim::sys::thread::{errno, set_errno};

type Text = *const c_char;
type Opaque = *mut c_void;

unsafe extern "C" {
    static environ: Strings;
}

/// Declares `next::NAME`, which calls what the program would have called without the shim.
macro_rules! next {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $missing:expr;)*) => {
        struct Addresses {
            $($name: Option<usize>),*
        }

        fn addresses() -> &'static Addresses {
            static ADDRESSES: OnceLock<Addresses> = OnceLock::new();
            let find = |name: &str| {
                loader::find(libc::RTLD_NEXT, CStr::from_bytes_with_nul(name.as_bytes()).ok()?)
            };
            ADDRESSES.get_or_init(|| Addresses {
                $($name: find(concat!(stringify!($name), "\0"))),*
            })
        }

        mod next {
            use super::*;
            $(pub unsafe fn $name($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                let Some(address) = addresses().$name else {
                    set_errno(libc::ENOSYS);
                    return $missing;
                };
                // SAFETY: the function of this name has this signature.
                unsafe { std::mem::transmute::<usize, Function>(address)($($parameter),*) }
            })*
        }
    };
}

next! {
    _exit(status: i32) -> i32 = -1;
    execv(path: Text, words: Strings) -> i32 = -1;
    execvp(name: Text, words: Strings) -> i32 = -1;
    execve(path: Text, words: Strings, variables: Strings) -> i32 = -1;
    execvpe(name: Text, words: Strings, variables: Strings) -> i32 = -1;
    fexecve(file: i32, words: Strings, variables: Strings) -> i32 = -1;
    execveat(folder: i32, path: Text, words: Strings, variables: Strings, flags: i32) -> i32 = -1;
    posix_spawn(
        pid: Opaque, path: Text, files: Opaque, options: Opaque, words: Strings, variables: Strings
    ) -> i32 = libc::ENOSYS;
    posix_spawnp(
        pid: Opaque, name: Text, files: Opaque, options: Opaque, words: Strings, variables: Strings
    ) -> i32 = libc::ENOSYS;
    system(command: Text) -> i32 = -1;
    popen(command: Text, mode: Text) -> Opaque = std::ptr::null_mut();
}

/// Does at load what would be unsafe, or too late, where the functions below are called.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        let saved = errno();
        environment::remember();
        addresses();
        set_errno(saved);
    }
    at_load
};

#[unsafe(no_mangle)]
extern "C" fn _exit(status: i32) -> ! {
    teardown::check_before_exit();
    // SAFETY: neither call has a precondition, and neither returns.
    unsafe {
        next::_exit(status);
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: i32) -> ! {
    _exit(status)
}

/// Defines an export whose body passes the program's own arguments on.
macro_rules! export {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the arguments are as the C library's function of this name requires.
            unsafe { $body }
        }
    )*};
}

export! {
    execve(path: Text, words: Strings, variables: Strings) -> i32 {
        // A search along PATH tries many files that are not there, and the process stays.
        if libc::access(path, libc::F_OK) == 0 {
            teardown::check_before_exit();
        }
        let given = ChildEnvironment::new(variables);
        given.with_restored(|variables| next::execve(path, words, variables))
    }
    execvpe(name: Text, words: Strings, variables: Strings) -> i32 {
        teardown::check_before_exit();
        let given = ChildEnvironment::new(variables);
        given.with_restored(|variables| next::execvpe(name, words, variables))
    }
    fexecve(file: i32, words: Strings, variables: Strings) -> i32 {
        teardown::check_before_exit();
        let given = ChildEnvironment::new(variables);
        given.with_restored(|variables| next::fexecve(file, words, variables))
    }
    execveat(folder: i32, path: Text, words: Strings, variables: Strings, flags: i32) -> i32 {
        teardown::check_before_exit();
        let given = ChildEnvironment::new(variables);
        given.with_restored(|all| next::execveat(folder, path, words, all, flags))
    }
    execv(path: Text, words: Strings) -> i32 {
        if ChildEnvironment::new(environ).needs_restoring() {
            return execve(path, words, environ);
        }
        if libc::access(path, libc::F_OK) == 0 {
            teardown::check_before_exit();
        }
        next::execv(path, words)
    }
    execvp(name: Text, words: Strings) -> i32 {
        if ChildEnvironment::new(environ).needs_restoring() {
            return execvpe(name, words, environ);
        }
        teardown::check_before_exit();
        next::execvp(name, words)
    }
    posix_spawn(
        pid: Opaque, path: Text, files: Opaque, options: Opaque, words: Strings, variables: Strings
    ) -> i32 {
        let given = ChildEnvironment::new(variables);
        given.with_restored(|all| next::posix_spawn(pid, path, files, options, words, all))
    }
    posix_spawnp(
        pid: Opaque, name: Text, files: Opaque, options: Opaque, words: Strings, variables: Strings
    ) -> i32 {
        let given = ChildEnvironment::new(variables);
        given.with_restored(|all| next::posix_spawnp(pid, name, files, options, words, all))
    }
    system(command: Text) -> i32 {
        let script = restoring(command);
        next::system(script.as_ref().map_or(command, |script| script.as_ptr().cast()))
    }
    popen(command: Text, mode: Text) -> Opaque {
        let script = restoring(command);
        next::popen(script.as_ref().map_or(command, |script| script.as_ptr().cast()), mode)
    }
}

/// `system` and `popen` take no environment, so their shell is told what to put back. Gives a C
/// string that does so and runs `command`, if anything is missing.
unsafe fn restoring(command: Text) -> Option<Vec<u8>> {
    let quoted = |word: &[u8]| {
        let pieces: Vec<_> = word.split(|byte| *byte == b'\'').collect();
        [b" '", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
    };
    // SAFETY: the C library keeps its own list valid.
    let given = unsafe { ChildEnvironment::new(environ) };
    (!command.is_null() && given.needs_restoring()).then(|| {
        let variables: Vec<_> = given.restored().flat_map(|entry| quoted(&entry)).collect();
        // SAFETY: the caller passes null or a C string.
        let command = quoted(unsafe { CStr::from_ptr(command) }.to_bytes());
        [b"export", &variables[..], b"; exec /bin/sh -c", &command, b" sh\0"].concat()
    })
}

/// Defines a form that takes its words as arguments. Those in registers are pushed to join those on
/// the stack, which makes the list that `$target` takes.
macro_rules! variadic {
    ($name:ident => $target:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() -> i32 {
            std::arch::naked_asm!(
                "pop r11",
                "push r9",
                "push r8",
                "push rcx",
                "push rdx",
                "push rsi",
                "mov rsi, rsp",
                "push r11",
                "call {target}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                target = sym $target,
            )
        }
    };
}

variadic!(execl => execv);
variadic!(execlp => execvp);
variadic!(execle => environment_after_words);

unsafe extern "C" fn environment_after_words(path: Text, words: Strings) -> i32 {
    // SAFETY: the arguments of `execle` end with a null pointer and then the environment.
    unsafe {
        let count = (0..).take_while(|&index| !(*words.add(index)).is_null()).count();
        execve(path, words, (*words.add(count + 1)).cast())
    }
}
