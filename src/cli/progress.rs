//! A line on the terminal that says what cufault is doing, once that has taken a second.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::printable;

const QUIET: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Shows nothing unless standard error is a terminal.
pub struct Progress {
    steps: mpsc::Sender<Step>,
    drawing: Option<JoinHandle<()>>,
}

enum Step {
    Doing(String),
    /// Hung up on once the line has been wiped.
    Done(mpsc::Sender<()>),
    Stop,
}

impl Progress {
    pub fn new() -> Self {
        let (steps, incoming) = mpsc::channel();
        Self { steps, drawing: Some(thread::spawn(move || draw(&incoming))) }
    }

    pub fn step(&self, what: &str) {
        _ = self.steps.send(Step::Doing(printable(what)));
    }

    /// Wipes the line, so that a report can take its place.
    pub fn done(&self) {
        let (wiped, waiting) = mpsc::channel();
        _ = self.steps.send(Step::Done(wiped));
        _ = waiting.recv();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        _ = self.steps.send(Step::Stop);
        _ = self.drawing.take().map(JoinHandle::join);
    }
}

fn draw(steps: &mpsc::Receiver<Step>) {
    let style = ProgressStyle::with_template("{spinner} cufault: {wide_msg} {elapsed}");
    let style = style.expect("the template is valid");
    while let Ok(first) = steps.recv() {
        let mut doing = match first {
            Step::Doing(what) => what,
            Step::Done(_) => continue,
            Step::Stop => return,
        };
        let (since, mut line) = (Instant::now(), None);
        let last = loop {
            match steps.recv_timeout(TICK) {
                Ok(Step::Doing(what)) => doing = what,
                Err(RecvTimeoutError::Timeout) => {}
                other => break other,
            }
            if since.elapsed() > QUIET {
                let new =
                    || ProgressBar::new_spinner().with_style(style.clone()).with_elapsed(QUIET);
                let line = line.get_or_insert_with(new);
                line.set_message(doing.clone());
                line.tick();
            }
        };
        line.inspect(ProgressBar::finish_and_clear);
        if !matches!(last, Ok(Step::Done(_))) {
            return;
        }
    }
}
