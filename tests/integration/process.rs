//! Every process of a run is checked or is said not to be, and runs as it does alone.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::common::{CPU_DRIVER, Ran, Scratch, binary, compile_with_driver};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

static WAYWARD: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("wayward", &[]));

const RUN: [&str; 8] =
    ["run", "--device", "cpu", "--no-replay", "-o", "trace", "--json", "report.json"];
const EXECS: [&str; 8] =
    ["execl", "execlp", "execle", "execv", "execvp", "execve", "execvpe", "fexecve"];

/// In the script, `$0` is the wayward program and `$1` is cufault.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.command(&RUN);
    command.args(["sh", "-c", script]).arg(&*WAYWARD).arg(binary());
    command
}

fn finish(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

/// Why the run was not fully checked, a reason a line.
fn unchecked(scratch: &Scratch) -> String {
    let report = scratch.json("report.json");
    report["unchecked"].as_array().unwrap().iter().map(|why| format!("{why}\n")).collect()
}

/// Runs each of the commands, and requires one fault from each and nothing unchecked.
#[track_caller]
fn each_faults(commands: &[String]) {
    let scratch = Scratch::new();
    let ran = finish(&mut shell(&scratch, &commands.join("\n"))).exits(1);
    let found = scratch.json("report.json")["findings"].as_array().unwrap().len();
    assert_eq!((found, unchecked(&scratch)), (commands.len(), String::new()), "{}", ran.stderr);
}

#[track_caller]
fn is_unchecked(script: &str, why: &str) -> Ran {
    let scratch = Scratch::new();
    let ran = finish(&mut shell(&scratch, &format!("$0 correct return; {script}"))).exits(123);
    let reasons = unchecked(&scratch);
    assert!(reasons.contains(why), "{reasons}{}", ran.stderr);
    ran
}

fn ways_to_leave() -> impl Iterator<Item = &'static str> {
    ["return", "_exit", "_Exit", "quick_exit", "handler"].into_iter().chain(EXECS)
}

#[test]
fn a_fault_is_found_however_its_process_leaves() {
    each_faults(&ways_to_leave().map(|how| format!("$0 fault {how}")).collect::<Vec<_>>());
}

#[test]
fn finished_work_is_checked_however_its_process_leaves() {
    let scratch = Scratch::new();
    let ways = ways_to_leave().chain(["killed", "capturing", "posix_spawn", "system"]);
    let script: String = ways.map(|how| format!("$0 correct {how}\n")).collect();
    finish(&mut shell(&scratch, &script)).exits(0).says("no failure in 17 launches");
    assert_eq!(unchecked(&scratch), "");
}

#[test]
fn work_in_flight_that_cannot_be_asked_about_is_unchecked() {
    is_unchecked("$0 fault killed; true", "with launches in flight");
    is_unchecked("$0 fault capturing", "during a graph capture");
}

#[test]
fn a_child_is_followed_however_it_is_started() {
    let ways = EXECS.into_iter().chain(["posix_spawn", "posix_spawnp", "system", "popen"]);
    each_faults(&ways.map(|how| format!("$0 start {how}")).collect::<Vec<_>>());
}

#[test]
fn a_child_is_followed_whatever_its_environment() {
    let commands = [
        "LD_PRELOAD=libm.so.6 $0 fault return",
        "env -u LD_PRELOAD $0 fault return",
        "env -u CUFAULT_SOCKET -u CUFAULT_TRACE $0 fault return",
        "env -i $0 fault return",
        "env -i $(seq -f V%g=1 2000) $0 fault return",
        "$0 forget",
    ];
    each_faults(&commands.map(String::from));
}

#[test]
fn a_followed_child_keeps_what_it_was_given() {
    let script = r#"env -i A='b c' LD_PRELOAD=libm.so.6 sh -c 'echo "$A ${LD_PRELOAD#*:} $HOME."'"#;
    assert_eq!(finish(&mut shell(&Scratch::new(), script)).stdout, "b c libm.so.6 .\n");
}

#[test]
fn a_run_inside_a_run_keeps_its_program_and_its_workers_to_itself() {
    let scratch = Scratch::new();
    let script = "mkdir tmp; $0 correct return
        TMPDIR=$PWD/tmp $1 run --device cpu -o inner env -i $0 fault return; echo inner $?";
    let ran = finish(&mut shell(&scratch, script)).exits(0).says("inner 1");
    let ran = ran.says("no failure in 1 launch");
    assert_eq!(ran.stderr.matches("error[null-pointer]").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_process_that_cannot_be_recorded_is_unchecked_and_unharmed() {
    // No room for the marks, and then none for the warning either.
    is_unchecked("$0 file-size 100", "recording stopped in process").says("done");
    is_unchecked("$0 file-size 0 2>errors", "File too large").says("done");
    is_unchecked("$0 no-descriptors && echo done", "could not reach cufault").says("done");
    is_unchecked(r#"rm -r "${CUFAULT_SOCKET%/socket}""#, "temporary folder was removed");
}

#[test]
fn under_a_file_size_limit_the_log_goes_on_in_smaller_files() {
    let scratch = Scratch::new();
    let ran = finish(&mut shell(&scratch, "$0 small-files")).exits(0);
    ran.says("stored 2999").says("no failure in 3");
    assert_eq!(scratch.json("report.json")["launches"], 3000);
    finish(&mut shell(&scratch, "$0 large-image")).says("done");
}

#[test]
fn a_file_size_limit_on_cufault_is_an_error_and_no_signal() {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -f 8; exec "$0" "$@" true"#]).arg(binary()).args(RUN);
    let scratch = Scratch::new();
    finish(command.current_dir(scratch.path(""))).exits(125).says("File too large");
}

#[test]
fn a_burst_of_copies_waits_for_compaction() {
    let scratch = Scratch::new();
    let ran = finish(&mut shell(&scratch, "$0 copies")).exits(0);
    // Of 4,000 files: the window, the backlog, one step of growth, and a few that are not records.
    let most: usize = ran.stdout.trim().parse().unwrap();
    assert!((768..=768 + 768 + 64 + 8).contains(&most), "{most}");
}

#[test]
fn a_child_that_outlives_the_command_is_waited_for() {
    let recorded =
        "mkfifo pipe; $0 late <pipe & exec 3>pipe; until [ -e started ]; do sleep 0.05; done";
    each_faults(&[recorded.into()]);
    each_faults(&["(sleep 0.3; $0 fault return) &".into()]);
}

#[test]
fn a_daemon_is_unchecked_only_if_it_uses_cuda() {
    for (daemon, is_checked) in [("$0 stay", false), ("{ touch started; cat; }", true)] {
        let scratch = Scratch::new();
        let script = format!(
            "$0 correct return; exec 3<&0; {daemon} <&3 & until [ -e started ]; do sleep 0.05; done"
        );
        let mut command = shell(&scratch, &script);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let _keeps_the_daemon = child.stdin.take();
        let (status, reasons) = (child.wait().unwrap().code(), unchecked(&scratch));
        assert_eq!(status, Some(if is_checked { 0 } else { 123 }), "{reasons}");
        assert_eq!(reasons.contains("was still running"), !is_checked, "{reasons}");
    }
}

/// Names each signal as it takes it. SIGUSR2 is the last.
const NAME_SIGNALS: &str = "import os, signal, sys
numbers = [1, 2, 3, 10, 12, 15]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
if sys.argv[1] == 'apart': os.setpgid(0, 0)
print('ready', flush=True)
while (taken := signal.sigtimedwait(numbers, 120).si_signo) != 12: print(taken, flush=True)";

#[test]
fn a_signal_to_the_group_arrives_once() {
    for group in ["together", "apart"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(&["run", "python3", "-c", NAME_SIGNALS, group]);
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (cufault, mut output) =
            (Pid::from_child(&child), BufReader::new(child.stdout.take().unwrap()));
        let mut expect = |expected: &str| {
            let mut line = String::new();
            output.read_line(&mut line).unwrap();
            assert_eq!(line.trim(), expected, "{group}");
        };
        expect("ready");
        for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::USR1] {
            // Held back, cufault cannot hide a second signal behind the first.
            let is_held = group == "together";
            _ = is_held.then(|| kill_process(cufault, Signal::STOP).unwrap());
            kill_process_group(cufault, signal).unwrap();
            expect(&signal.as_raw().to_string());
            kill_process(cufault, Signal::CONT).unwrap();
            // Lower numbers go first, so a repeat would come ahead of this one.
            kill_process(cufault, Signal::TERM).unwrap();
            expect("15");
        }
        kill_process_group(cufault, Signal::USR2).unwrap();
        let mut rest = String::new();
        output.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "");
        child.wait().unwrap();
    }
}

#[test]
fn a_signal_that_ends_the_program_leaves_cufault_to_report() {
    let scratch = Scratch::new();
    for _ in 0..20 {
        let mut command = shell(&scratch, "kill -TERM 0");
        finish(command.process_group(0)).exits(128 + 15).says("status 143");
    }
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    let scratch = Scratch::new();
    // The standard signals only: the C library takes the next two for its threads.
    let show = ["sed", "-En", r"s/^(SigIgn|SigBlk):\s.{8}/\1 /p", "/proc/self/status"];
    let changed = ["--ignore-signal=PIPE,HUP,CHLD,XFSZ", "--block-signal=TERM,ALRM"];
    for options in [&["--default-signal"][..], &changed] {
        let alone = finish(Command::new("env").args(options).args(show)).exits(0).stdout;
        let mut wrapped = Command::new("env");
        wrapped.current_dir(scratch.path("")).args(options).arg(binary()).args(RUN).args(show);
        assert_eq!(finish(&mut wrapped).exits(123).stdout, alone);
    }
}

#[test]
fn any_tmpdir_will_do() {
    let scratch = Scratch::new();
    let made = ["a b", "a:b", "a;b", "$LIB", &"x".repeat(100)].map(|name| scratch.path(name));
    made.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let script =
        r#""$0" correct return && test -f "${PYTHONPATH%%:*}/sitecustomize.py" && echo "$TMPDIR""#;
    for folder in made.into_iter().chain([PathBuf::new(), ".".into(), scratch.path("missing")]) {
        let mut command = scratch.command(&RUN);
        command.args(["--guard", "sh", "-c", script]).arg(&*WAYWARD).env("TMPDIR", &folder);
        let ran = finish(&mut command).exits(0).says("no failure in 1 launch");
        assert_eq!(ran.stdout, format!("{}\n", folder.display()));
    }
}

fn sanitized_by(compiler: &str) {
    let source = "#include <stdlib.h>
        int cuInit(unsigned flags);
        int main(int count, char **words) {
            char *bytes = calloc(1, 1);
            int status = cuInit(0) + bytes[count - 1];
            free(bytes);
            return status;
        }";
    let scratch = Scratch::new();
    fs::write(scratch.path("main.c"), source).unwrap();
    let mut build = Command::new(compiler);
    build.current_dir(scratch.path("")).args(["-fsanitize=address", "main.c", CPU_DRIVER]);
    finish(&mut build).exits(0);
    let script = "./a.out && ASAN_OPTIONS=exitcode=9 ./a.out overrun; echo $?; ./a.out overrun";
    let ran = finish(shell(&scratch, script).env("ASAN_OPTIONS", "exitcode=7")).exits(7);
    assert_eq!(ran.says("heap-buffer-overflow").stdout, "9\n");
    assert_eq!(scratch.json("report.json")["observed"], true);
}

#[test]
fn address_sanitizers_shared_runtime_works_with_the_users_options() {
    sanitized_by("gcc");
}

#[test]
#[ignore = "needs clang"]
fn address_sanitizers_static_runtime_works_with_the_users_options() {
    sanitized_by("clang");
}

#[test]
#[ignore = "needs valgrind"]
fn a_program_runs_under_valgrind() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&RUN);
    command.args(["valgrind", "-q", "--tool=none"]).arg(&*WAYWARD).args(["correct", "return"]);
    finish(&mut command).exits(0).says("no failure in");
}

#[test]
fn only_a_framework_that_was_loaded_is_said_to_have_lost_its_pool() {
    let scratch = Scratch::new();
    for (folder, named) in [("python3", None), ("cupy_backends", Some("CuPy"))] {
        fs::create_dir(scratch.path(folder)).unwrap();
        let program = scratch.path(folder).join("program");
        finish(Command::new("cp").arg(&*WAYWARD).arg(&program)).exits(0);
        let mut command = scratch.command(&RUN);
        let ran = finish(command.arg("--guard").arg(program).args(["correct", "return"])).exits(0);
        let mut frameworks = ["PyTorch", "CuPy", "JAX"].into_iter();
        assert_eq!(frameworks.find(|name| ran.stderr.contains(name)), named, "{}", ran.stderr);
    }
}
