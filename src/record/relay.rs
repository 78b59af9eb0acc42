//! Runs the program, and passes on the signals that reach only cufault.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use rustix::process::{self, Pid, Resource, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::witness::Witness;
use super::{NotStarted, Unsaved, inherited};

const RELAYED: [i32; 6] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2];
/// Those that end cufault once the program has gone.
const ENDING: [i32; 4] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP];

enum Stage {
    /// The program has not been reaped, so its number is still its own.
    Running(Pid, Witness),
    /// With the signals that were sent to the group before that, and are yet to be seen here.
    Ended(BTreeSet<i32>),
}

/// Gives the program's status as a shell would.
pub fn run(mut command: Command, witness: Witness) -> Result<u8> {
    let (signals, missed) = (Signals::new(RELAYED)?, Arc::default());
    for signal in RELAYED {
        signal_hook::flag::register_usize(signal, Arc::clone(&missed), signal as usize)?;
    }
    inherited::pass_on(&mut command, missed);
    let mut child =
        command.spawn().map_err(|error| NotStarted(command.get_program().to_owned(), error))?;
    // The supervisor holds a descriptor for each piece of the program's virtual memory. The program
    // has started, and so has the limit that cufault was given.
    let files = process::getrlimit(Resource::Nofile);
    _ = process::setrlimit(Resource::Nofile, process::Rlimit { current: files.maximum, ..files });

    let pid = Pid::from_child(&child);
    let stage = Arc::new(Mutex::new(Stage::Running(pid, witness)));
    thread::spawn({
        let stage = stage.clone();
        move || relay(signals, &stage)
    });
    let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), unreaped))?;
    stage.lock().unwrap().end();
    let status = child.wait()?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

impl Stage {
    /// The Ctrl-C that ended the program must not end cufault too, however late it is handled.
    fn end(&mut self) {
        if let Self::Running(_, witness) = self {
            *self = Self::Ended(ENDING.into_iter().filter(|&signal| witness.has(signal)).collect());
        }
    }
}

fn relay(mut signals: Signals, stage: &Mutex<Stage>) {
    inherited::unblock(&RELAYED);
    let mut arrived = BTreeSet::new();
    loop {
        arrived.extend(signals.wait());
        let stage = &mut *stage.lock().unwrap();
        while let Some(signal) = arrived.pop_first() {
            let (program, witness) = match stage {
                Stage::Running(program, witness) => (&*program, &*witness),
                Stage::Ended(earlier) => {
                    let is_for_cufault = ENDING.contains(&signal) && !earlier.remove(&signal);
                    if is_for_cufault && !inherited::was_ignored(signal) {
                        Unsaved::wait_for_none();
                        _ = signal_hook::low_level::emulate_default_handler(signal);
                    }
                    continue;
                }
            };
            if witness.was_sent(signal)
                && process::getpgid(Some(*program)) == Ok(process::getpgrp())
            {
                // Repeats that came meanwhile were one signal to the witness, and so are one here.
                arrived.extend(signals.pending());
                while arrived.remove(&signal) {
                    witness.has(signal);
                    arrived.extend(signals.pending());
                }
            } else if let Some(signal) = Signal::from_named_raw(signal) {
                _ = process::kill_process(*program, signal);
            }
        }
    }
}
