//! Leaves, starts a child or limits itself in the way that its arguments name.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::ffi::{CString, c_char};
use std::ptr::null;
use std::{env, fs, process};

use cuda::*;

type Text = *const c_char;
type List = *const Text;

unsafe extern "C" {
    fn _exit(status: i32) -> !;
    fn _Exit(status: i32) -> !;
    fn quick_exit(status: i32) -> !;
    fn execl(path: Text, word: Text, ...) -> i32;
    fn execlp(name: Text, word: Text, ...) -> i32;
    fn execle(path: Text, word: Text, ...) -> i32;
    fn execv(path: Text, words: List) -> i32;
    fn execvp(name: Text, words: List) -> i32;
    fn execve(path: Text, words: List, variables: List) -> i32;
    fn execvpe(name: Text, words: List, variables: List) -> i32;
    fn fexecve(file: i32, words: List, variables: List) -> i32;
    fn posix_spawn(pid: &mut i32, path: Text, a: u64, b: u64, words: List, variables: List) -> i32;
    fn posix_spawnp(pid: &mut i32, name: Text, a: u64, b: u64, words: List, variables: List)
    -> i32;
    fn system(command: Text) -> i32;
    fn popen(command: Text, mode: Text) -> u64;
    fn pclose(pipe: u64) -> i32;
    fn wait(status: u64) -> i32;
    fn open(path: Text, flags: i32, ...) -> i32;
    fn clearenv() -> i32;
    fn signal(number: i32, handler: extern "C" fn(i32)) -> u64;
    fn raise(number: i32) -> i32;
    fn setrlimit(resource: i32, limits: &[u64; 2]) -> i32;
    fn cuStreamBeginCapture_v2(stream: u64, mode: u32) -> u32;
}

const FILE_SIZE: i32 = 1;
const OPEN_FILES: i32 = 7;

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fault", how] => {
            Gpu::new().store(1, 0, 0, 1);
            unsafe { leave(how) }
        }
        ["correct", how] => {
            ok(Gpu::new().store(1, 0, allocate(4), 1));
            unsafe { leave(how) }
        }
        // The child's words do not all fit in registers.
        ["start", how] => unsafe {
            clearenv();
            let own = env::current_exe().unwrap();
            start(how, &format!("[ $0$1$2 = abc ] && '{}' fault return", own.display()));
        },
        ["forget"] => {
            unsafe { clearenv() };
            Gpu::new().store(1, 0, 0, 1);
        }
        ["late"] => {
            let gpu = Gpu::new();
            fs::write("started", "").unwrap();
            // The shell that started it has ended once the pipe has.
            std::io::stdin().read_line(&mut String::new()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(300));
            gpu.store(1, 0, 0, 1);
        }
        ["stay"] => {
            Gpu::new();
            fs::write("started", "").unwrap();
            std::io::stdin().read_line(&mut String::new()).unwrap();
        }
        ["no-descriptors"] => {
            // The loader needs none by now, since the driver is linked.
            limit(OPEN_FILES, 3);
            ok(unsafe { cuInit(0) });
        }
        ["file-size", bytes] => {
            limit(FILE_SIZE, bytes.parse().unwrap());
            ok(unsafe { cuInit(0) });
            println!("done");
        }
        ["small-files"] => {
            let (gpu, out) = (Gpu::new(), allocate(4));
            limit(FILE_SIZE, 32 << 10);
            (0..3000).for_each(|value| ok(gpu.store(1, 0, out, value)));
            println!("stored {}", first_word(out));
        }
        ["large-image"] => {
            Gpu::new();
            limit(FILE_SIZE, 32 << 10);
            let padded = [PTX.to_bytes(), &[b'\n'; 40 << 10]].concat();
            get(|out| unsafe { cuModuleLoadData(out, CString::new(padded).unwrap().as_ptr()) });
            println!("done");
        }
        ["copies"] => copies(),
        _ => panic!("no such scenario: {arguments:?}"),
    }
}

fn limit(resource: i32, most: u64) {
    assert_eq!(unsafe { setrlimit(resource, &[most; 2]) }, 0);
}

unsafe fn leave(how: &str) {
    extern "C" fn leave_at_once(_: i32) {
        unsafe { _exit(0) }
    }
    match how {
        "return" => {}
        "_exit" => _exit(0),
        "_Exit" => _Exit(0),
        "quick_exit" => quick_exit(0),
        "handler" => {
            signal(15, leave_at_once);
            raise(15);
        }
        "killed" => _ = raise(9),
        "capturing" => ok(cuStreamBeginCapture_v2(get(|out| cuStreamCreate(out, 1)), 0)),
        _ => start(how, "true"),
    }
}

/// Has a shell run `script`, with an empty environment where the function takes one.
unsafe fn start(how: &str, script: &str) {
    let command = CString::new(script.replace("$0$1$2", "abc")).unwrap();
    let script = CString::new(script).unwrap();
    let (sh, end) = (c"/bin/sh".as_ptr(), null::<c_char>());
    let list =
        [sh, c"-c".as_ptr(), script.as_ptr(), c"a".as_ptr(), c"b".as_ptr(), c"c".as_ptr(), end];
    let ([_, option, script, a, b, c, _], words, none) = (list, list.as_ptr(), &raw const end);
    let result = match how {
        "execl" => execl(sh, sh, option, script, a, b, c, end),
        "execlp" => execlp(sh, sh, option, script, a, b, c, end),
        "execle" => execle(sh, sh, option, script, a, b, c, end, none),
        "execv" => execv(sh, words),
        "execvp" => execvp(sh, words),
        "execve" => execve(sh, words, null()),
        "execvpe" => execvpe(sh, words, none),
        "fexecve" => fexecve(open(sh, 0), words, none),
        "posix_spawn" => posix_spawn(&mut 0, sh, 0, 0, words, none),
        "posix_spawnp" => posix_spawnp(&mut 0, sh, 0, 0, words, none),
        "system" => system(command.as_ptr()),
        "popen" => pclose(popen(command.as_ptr(), c"r".as_ptr())),
        _ => panic!("no such way: {how}"),
    };
    wait(0);
    assert_eq!(result, 0);
}

/// Fills one small file of the log with each copy, and prints the most files that it saw there.
fn copies() {
    Gpu::new();
    let (bytes, to) = (vec![7u8; 8 << 10], allocate(8 << 10));
    let trace = fs::read_dir("trace").unwrap().map(|entry| entry.unwrap().path());
    let own = format!("-{}", process::id());
    let log = trace.filter(|path| path.to_str().unwrap().ends_with(&own)).last().unwrap();
    limit(FILE_SIZE, 12 << 10);
    let round = |_| {
        (0..100).for_each(|_| ok(unsafe { cuMemcpy(to, bytes.as_ptr() as u64, 8 << 10) }));
        fs::read_dir(&log).unwrap().count()
    };
    println!("{}", (0..40).map(round).max().unwrap());
}
