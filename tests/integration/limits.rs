//! What a report says of the program's source: Python's frames, and files edited since the build.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::common::recorded::Recorded;
use crate::common::{CPU_DRIVER, Ran, Scratch, unpacked};
use serde_json::{Value, json};

const KERNEL: &str = "#define KERNEL extern \"C\" __global__ void
KERNEL first(int *unused) {}
KERNEL put(int *target) {
    *target = 1; // the store
}
";

/// Writes a file as of so many seconds ago.
fn write(path: &Path, text: &str, age: u64) {
    fs::write(path, text).unwrap();
    set_age(path, age);
}

fn set_age(path: &Path, age: u64) {
    let time = SystemTime::now() - Duration::from_secs(age);
    File::open(path).unwrap().set_modified(time).unwrap();
}

/// A folder with a program that was built 100 seconds ago, from sources that are older.
fn built() -> Scratch {
    let scratch = Scratch::new();
    write(&scratch.path("main.rs"), include_str!("../programs/quoted.rs"), 200);
    write(&scratch.path("cuda.rs"), include_str!("../programs/cuda.rs"), 200);
    write(&scratch.path("kernel.cu"), KERNEL, 200);
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "-g", "main.rs", &format!("-Clink-arg={CPU_DRIVER}")]);
    Ran::from(rustc.current_dir(scratch.path("")).output().unwrap()).exits(0);
    set_age(&scratch.path("main"), 100);
    scratch
}

/// Moves each line of a file down by one.
fn edit(path: &Path, age: u64) {
    write(path, &format!("// added\n{}", fs::read_to_string(path).unwrap()), age);
}

/// The report of a run with these last arguments, and the text in its capsule.
fn run(scratch: &Scratch, arguments: &[&str]) -> String {
    _ = fs::remove_dir_all(scratch.path("trace"));
    let ran = scratch.cufault(&[&["run", "--device", "cpu", "-o", "trace"], arguments].concat());
    ran.stderr + &unpacked(&fs::read(scratch.path("trace/launch-1.capsule")).unwrap())
}

#[track_caller]
fn assert_has(report: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|text| assert!(report.contains(text), "no {text:?} in\n{report}"));
    absent.iter().for_each(|text| assert!(!report.contains(text), "{text:?} in\n{report}"));
}

#[test]
fn a_file_edited_since_the_build_is_not_quoted() {
    let scratch = built();
    let report = || run(&scratch, &["--", "./main"]);
    assert_has(&report(), &["// the launch", "// the store", "`target`"], &["since the build"]);

    edit(&scratch.path("main.rs"), 50);
    let changed = ["main.rs has changed since the build", "main.rs:33", "// the store"];
    assert_has(&report(), &changed, &["let slots", "// the launch", "kernel.cu has"]);

    edit(&scratch.path("kernel.cu"), 50);
    let changed = ["kernel.cu has changed since the build", "kernel.cu:4"];
    assert_has(&report(), &changed, &["KERNEL", "// the store", "`target`"]);
}

#[test]
fn a_later_diagnosis_quotes_the_text_that_ran() {
    let scratch = built();
    run(&scratch, &["--no-replay", "--", "./main"]);
    edit(&scratch.path("kernel.cu"), 0);
    let report = scratch.cufault(&["diagnose", "trace", "--device", "cpu"]).exits(1).stdout;
    assert_has(&report, &["// the store"], &["KERNEL", "has changed"]);
}

#[test]
fn the_size_that_a_module_notes_tells_an_edit_from_a_fresh_checkout() {
    let scratch = built();
    let ptx = include_str!("../programs/quoted.rs").split_once("c\"").unwrap().1;
    let stamp = format!("\"kernel.cu\", 1700000000, {}", KERNEL.len());
    let ptx = ptx.split_once("\";").unwrap().0.replace(r#"\"kernel.cu\""#, &stamp);
    let report = || run(&scratch, &["--", "./main", &ptx]);
    set_age(&scratch.path("kernel.cu"), 50);
    assert_has(&report(), &["// the store", "its size is the same"], &["has changed"]);
    edit(&scratch.path("kernel.cu"), 200);
    assert_has(&report(), &["kernel.cu has changed since the build"], &["// the store"]);
}

/// `CUFAULT_PYTHONS` lists interpreters as `PATH` lists folders.
fn pythons() -> Vec<PathBuf> {
    let list = std::env::var_os("CUFAULT_PYTHONS").unwrap_or("python3".into());
    std::env::split_paths(&list).collect()
}

/// Prints the frames that Python itself has at each allocation.
const FRAMES: &str = r#"
import ctypes, json, sys, threading
allocate = ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2
def look(frame):
    while frame:
        name = getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)
        yield dict(function=name, file=frame.f_code.co_filename, line=frame.f_lineno)
        frame = frame.f_back
def größe():
    padding = [1,
               2]
    print(json.dumps(list(look(sys._getframe())))); allocate(ctypes.byref(ctypes.c_uint64()), 1)
class Made:
    def __init__(self):
        größe()
def 生成():
    yield 0
    for _ in range(1):
        yield Made()
exec('def far():' + '\n' * 300 + '    größe()\n    return 1')
list(map(lambda _: größe(), [0]))
list(生成())
far()
thread = threading.Thread(target=lambda: list(生成()))
thread.start(); thread.join()
"#;

#[test]
#[ignore = "needs CPython 3.9 to 3.15 as python3, or several in CUFAULT_PYTHONS"]
fn each_python_gives_the_frames_that_it_has_itself() {
    for python in pythons() {
        let (ran, trace) = Recorded::of(|run| run.arg("--").arg(&python).args(["-c", FRAMES]));
        let own = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        let own: Vec<Value> = own.collect();
        assert_eq!(own.len(), 4, "{}", ran.stderr);
        assert_eq!(trace.column("Stack", "/python"), json!(own), "{}", python.display());
    }
}

/// Faults, and edits itself before or after its first CUDA call if its argument says so.
const SCRIPT: &str = r#"
import ctypes, os, sys, time
def edit(when):
    if sys.argv[1] == when:
        time.sleep(0.05)
        text = open(__file__).read()
        open(__file__, 'w').write('# added\n' + text)
        time.sleep(0.05)
edit('before')
if os.fork():
    sys.exit(os.wait()[1])
cuda, (context, module, kernel) = ctypes.CDLL('libcuda.so.1'), [ctypes.c_void_p() for _ in 'abc']
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
ptx = b'.version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { trap; }'
cuda.cuModuleLoadData(ctypes.byref(module), ptx)
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b'k')
cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 1)
edit('after')
cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) # the launch
cuda.cuCtxSynchronize()
"#;

#[test]
#[ignore = "needs CPython 3.9 to 3.15 as python3, or in CUFAULT_PYTHONS"]
fn a_script_edited_since_the_run_began_is_not_quoted() {
    let (scratch, python) = (Scratch::new(), pythons().remove(0));
    let report = |when| {
        write(&scratch.path("train.py"), SCRIPT, 0);
        run(&scratch, &["--", python.to_str().unwrap(), "train.py", when])
    };
    assert_has(&report("never"), &["# the launch"], &["has changed"]);
    for when in ["before", "after"] {
        let changed = ["train.py:19", "train.py has changed since the program began"];
        assert_has(&report(when), &changed, &["edit('after')", "# the launch"]);
    }
}
