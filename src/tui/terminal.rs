//! Takes the terminal over, and gives it back however the UI ends.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;

use anyhow::{Result, ensure};
use crossterm::cursor::Show;
use crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{execute, queue};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::action::Targets;
use super::app::App;
use super::draw;

pub fn require_terminal() -> Result<()> {
    let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    ensure!(
        io::stdout().is_terminal() && !dumb,
        "the UI needs a terminal; `cufault report` prints the same findings as text"
    );
    Ok(())
}

pub struct Screen {
    /// `leave` does what dropping it would, and does not panic if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    colour: bool,
}

impl Screen {
    pub fn open() -> Result<Self> {
        // The message would be lost on the UI's screen, and no thread can go on without another.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            std::process::exit(101);
        }));
        let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend)?), colour };
        enter()?;
        Ok(screen)
    }

    pub fn draw(&mut self, app: &App) -> io::Result<Targets> {
        let mut targets = Targets::default();
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| targets = draw::screen(frame, app, self.colour))?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)?;
        Ok(targets)
    }

    /// Returns when the shell resumes the process.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        signal_hook::low_level::raise(signal_hook::consts::SIGTSTP)?;
        // The screen is blank again, and so must be what the next frame is compared with.
        self.terminal.swap_buffers();
        enter()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableMouseCapture)
}

/// After a hangup there is no terminal to restore, so errors mean nothing.
fn leave() {
    _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, Show);
    _ = disable_raw_mode();
}
