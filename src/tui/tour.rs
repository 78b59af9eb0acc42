//! Presses keys and draws with no terminal, for the tests of damaged input.

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::action::{Action, Targets};
use super::app::App;
use super::draw;
use super::session::Session;
use crate::timeline::Timeline;

/// Visits every view, and follows a pointer and a link. `\n` is Enter.
pub const EVERY_VIEW: &[u8] = b"\n3g\n4ltn5f6e1\n2k\n1G\n";

/// Draws before each key. `\x1b` is Escape, and a byte beyond ASCII is a click somewhere.
pub fn tour(timeline: Timeline, (width, height): (u16, u16), keys: &[u8]) {
    let Ok(session) = Session::new(timeline) else { return };
    let (mut app, mut targets) = (App::new(&session), Targets::default());
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    for key in keys.iter().copied().chain([b'q']) {
        terminal.draw(|frame| targets = draw::screen(frame, &app, true)).unwrap();
        let mut symbols = terminal.backend().buffer().content.iter().map(|cell| cell.symbol());
        assert!(!symbols.any(|symbol| symbol.contains(char::is_control)));
        let event = match key {
            b'\n' => Event::Key(KeyCode::Enter.into()),
            0x1b => Event::Key(KeyCode::Esc.into()),
            _ if key.is_ascii() => Event::Key(KeyCode::Char(key.into()).into()),
            _ => Event::Mouse(MouseEvent {
                kind: MouseEventKind::Down(MouseButton::Left),
                column: (2 * u16::from(key % 16) + 1) * width / 32,
                row: (2 * u16::from(key / 16 - 8) + 1) * height / 16,
                modifiers: KeyModifiers::NONE,
            }),
        };
        Action::of(event, app.prompt.is_some(), &targets).and_then(|action| app.apply(action));
    }
}
