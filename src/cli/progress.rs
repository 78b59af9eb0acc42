//! A line on the terminal that says what cufault is doing, once that has taken a second.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::printable;

const QUIET: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Shows nothing unless standard error is a terminal.
#[derive(Default)]
pub struct ProgressLine(Mutex<Option<(mpsc::Sender<String>, JoinHandle<()>)>>);

impl ProgressLine {
    pub fn step(&self, what: &str) {
        let start = || {
            let (steps, incoming) = mpsc::channel();
            (steps, thread::spawn(move || draw(&incoming)))
        };
        _ = self.0.lock().unwrap().get_or_insert_with(start).0.send(printable(what));
    }

    /// Wipes the line, so that a report can take its place.
    pub fn done(&self) {
        if let Some((steps, drawing)) = self.0.lock().unwrap().take() {
            drop(steps);
            _ = drawing.join();
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.done();
    }
}

fn draw(steps: &mpsc::Receiver<String>) {
    let new_line = || {
        let style = ProgressStyle::with_template("{spinner} cufault: {msg} ({elapsed})");
        let style = style.expect("the template is valid");
        ProgressBar::new_spinner().with_style(style).with_elapsed(QUIET)
    };
    let (since, mut doing, mut line) = (Instant::now(), String::new(), None);
    loop {
        match steps.recv_timeout(TICK) {
            Ok(what) => doing = what,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if since.elapsed() > QUIET {
            let line = line.get_or_insert_with(new_line);
            line.set_message(doing.clone());
            line.tick();
        }
    }
    line.iter().for_each(ProgressBar::finish_and_clear);
}
