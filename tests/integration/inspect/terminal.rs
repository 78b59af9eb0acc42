//! A pseudo-terminal with a program in it, and what its screen shows.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZero;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};

pub const ENTER: &str = "\r";
pub const ESCAPE: &str = "\x1b";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const RIGHT: &str = "\x1b[C";
pub const LEFT: &str = "\x1b[D";

/// The UI ends each frame with this, which closes a synchronised update.
const FRAME_END: &[u8] = b"\x1b[?2026l";
/// Only there to keep a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    child: Child,
    /// `None` after a hangup.
    master: Option<File>,
    parser: vt100::Parser,
    /// All that the program has written, and how much of that the screen shows.
    pub output: Vec<u8>,
    shown: usize,
}

fn check(result: i32) -> i32 {
    assert!(result >= 0, "{}", io::Error::last_os_error());
    result
}

fn side(length: u16) -> NonZero<u16> {
    NonZero::new(length).unwrap()
}

impl Terminal {
    pub fn start(mut command: Command, (columns, rows): (u16, u16)) -> Self {
        let mut options = File::options();
        let master = options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let master = master.open("/dev/ptmx").unwrap();
        set_size(&master, (columns, rows));
        // SAFETY: the calls take no pointer, and the new descriptor has no other owner.
        let slave = unsafe {
            check(libc::unlockpt(master.as_raw_fd()));
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            File::from_raw_fd(check(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags)))
        };
        let copy = || slave.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy()).env("TERM", "xterm-256color");
        let adopt = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: `adopt` only makes system calls.
        let child = unsafe { command.pre_exec(adopt) }.spawn().unwrap();
        let parser = vt100::Parser::new(side(rows), side(columns), 0);
        Self { child, master: Some(master), parser, output: Vec::new(), shown: 0 }
    }

    /// With the first frame on the screen.
    pub fn open(command: Command, size: (u16, u16)) -> Self {
        let mut terminal = Self::start(command, size);
        terminal.frame();
        terminal
    }

    fn master(&self) -> &File {
        self.master.as_ref().unwrap()
    }

    /// False once nothing has the terminal open.
    fn read(&mut self) -> bool {
        let mut wanted =
            libc::pollfd { fd: self.master().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is given one `pollfd`.
        let ready = check(unsafe { libc::poll(&mut wanted, 1, PATIENCE.as_millis() as i32) });
        assert!(ready > 0, "nothing happens after\n{}", self.text());
        let mut bytes = [0; 4096];
        let size = self.master().read(&mut bytes).unwrap_or(0);
        self.output.extend(&bytes[..size]);
        size > 0
    }

    fn show(&mut self, size: usize) {
        self.parser.process(&self.output[self.shown..][..size]);
        self.shown += size;
    }

    fn frame(&mut self) -> &mut Self {
        loop {
            let mut new = self.output[self.shown..].windows(FRAME_END.len());
            if let Some(end) = new.position(|bytes| bytes == FRAME_END) {
                self.show(end + FRAME_END.len());
                return self;
            }
            assert!(
                self.read(),
                "it ended: {}",
                String::from_utf8_lossy(&self.output[self.shown..])
            );
        }
    }

    pub fn send(&mut self, key: &str) -> &mut Self {
        self.master().write_all(key.as_bytes()).unwrap();
        self
    }

    /// Waits for each key's frame.
    pub fn press(&mut self, keys: &[&str]) -> &mut Self {
        keys.iter().for_each(|key| _ = self.send(key).frame());
        self
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        text.chars().for_each(|letter| _ = self.press(&[&letter.to_string()]));
        self
    }

    /// The row and the column at which `text` is first shown.
    #[track_caller]
    pub fn find(&self, text: &str) -> (u16, u16) {
        let screen = self.text();
        let at =
            |(line, row): (&str, u16)| Some((row, line[..line.find(text)?].chars().count() as u16));
        let found = screen.lines().zip(0..).find_map(at);
        found.unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))
    }

    /// Button 0 is the left one, and 64 and 65 are the wheel.
    #[track_caller]
    pub fn mouse(&mut self, button: u8, on: &str) -> &mut Self {
        let (row, column) = self.find(on);
        self.press(&[&format!("\x1b[<{button};{};{}M", column + 1, row + 1)])
    }

    pub fn resize(&mut self, (columns, rows): (u16, u16)) -> &mut Self {
        self.parser.screen_mut().set_size(side(rows), side(columns));
        set_size(self.master(), (columns, rows));
        self.frame()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn text(&self) -> String {
        let rows = self.screen().rows(0, self.screen().size().1.get());
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.find(text);
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.text().contains(text), "{text:?} is in\n{}", self.text());
        self
    }

    /// Checks that the row with a cursor has `text`.
    #[track_caller]
    pub fn selects(&mut self, text: &str) -> &mut Self {
        let screen = self.text();
        let found = screen.lines().any(|line| line.contains("│▸") && line.contains(text));
        assert!(found, "{text:?} is not selected in\n{screen}");
        self
    }

    /// Waits for a frame that has `text`.
    pub fn until(&mut self, text: &str) -> &mut Self {
        let start = Instant::now();
        while !self.text().contains(text) {
            assert!(start.elapsed() < PATIENCE, "no {text:?} in\n{}", self.text());
            self.frame();
        }
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    pub fn hang_up(&mut self) -> Option<i32> {
        self.master = None;
        self.child.wait().unwrap().code()
    }

    pub fn is_raw(&self) -> bool {
        // SAFETY: zeros are a `termios`, and the call fills it.
        let settings = unsafe {
            let mut settings = std::mem::zeroed();
            check(libc::tcgetattr(self.master().as_raw_fd(), &mut settings));
            settings
        };
        settings.c_lflag & (libc::ICANON | libc::ECHO | libc::ISIG) == 0
    }

    /// Checks the status, that no process is left on the terminal, and that it is as it was found.
    #[track_caller]
    pub fn exits(&mut self, status: i32) -> &mut Self {
        while self.read() {}
        self.show(self.output.len() - self.shown);
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "\n{}", self.text());
        let screen = self.screen();
        assert!(!self.is_raw() && !screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn set_size(master: &File, (columns, rows): (u16, u16)) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request reads a `winsize`.
    check(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) });
}
