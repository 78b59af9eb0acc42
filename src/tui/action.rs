//! What the user can ask for, and the keys and clicks that ask for it.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::view::{Pane, View};

/// Where an action has a number, its sign is the direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Help,
    Enter,
    Back,
    Show(View),
    NextView(isize),
    /// By rows, in the pane that has the focus.
    Move(isize),
    /// To another pane, byte or finding.
    Sideways(isize),
    /// To another match, bad entry or step of the address.
    NextMark(isize),
    NextProblem(isize),
    NextLaunch(isize),
    NextFormat(isize),
    Search,
    Filter,
    GoTo,
    Edit,
    Replay,
    Reset,
    /// A click on a pane's row.
    Pick(Pane, usize),
    /// A click on the strip of streams, at this entry.
    Seek(usize),
    Wheel(Pane, isize),
    Type(char),
    Erase,
    EraseAll,
}

/// What the last frame put where.
#[derive(Default)]
pub struct Targets {
    /// Later ones lie on top.
    pub clicks: Vec<(Rect, Action)>,
    pub panes: Vec<(Rect, Pane)>,
    /// The height of the pane that has the focus.
    pub page: usize,
}

/// The keys, for the help page. A row without a key is a heading.
pub const KEYS: &[(&str, &str)] = &[
    ("", "Everywhere"),
    ("1-6  Tab", "go to a view"),
    ("Enter  Esc", "follow what is selected, and come back"),
    ("↑ ↓  k j", "move; also PgUp PgDn, Ctrl-U Ctrl-D, Home End, g G"),
    ("← →  h l", "go to another pane, byte or finding"),
    ("p  P", "go to the next or previous problem"),
    ("]  [", "show the next or previous launch in this view"),
    ("e", "edit an argument and replay"),
    ("mouse", "click to select, again to follow; hold Shift to copy text"),
    ("q  Ctrl-C", "quit"),
    ("", "Launches"),
    ("/  f", "search or filter by regex: a kernel, `copy`, `suspect`, `stream 2`"),
    ("n  N  :", "go to the next or previous match, or to a launch by its number"),
    ("", "Memory"),
    ("t  T", "show the contents as another type"),
    ("n  N  :", "go to the next or previous bad entry, or to an index"),
    ("", "Code"),
    ("f  n  N", "show only what formed the address, or step through that"),
    ("", "What if"),
    ("r  x  Esc", "replay, undo a change, cancel the replay"),
];

impl Action {
    pub fn of(event: Event, typing: bool, targets: &Targets) -> Option<Self> {
        match event {
            Event::Key(key) => Self::of_key(key, typing, targets.page.max(2) as isize),
            Event::Mouse(mouse) if !typing => {
                let at = Position::new(mouse.column, mouse.row);
                match mouse.kind {
                    MouseEventKind::Down(MouseButton::Left) => under(&targets.clicks, at),
                    MouseEventKind::Down(MouseButton::Right) => Some(Self::Back),
                    MouseEventKind::ScrollUp => Some(Self::Wheel(under(&targets.panes, at)?, -1)),
                    MouseEventKind::ScrollDown => Some(Self::Wheel(under(&targets.panes, at)?, 1)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn of_key(key: KeyEvent, typing: bool, page: isize) -> Option<Self> {
        use KeyCode::*;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return Some(match (key.code, typing) {
                (Char('c'), _) => Self::Quit,
                (Char('z'), _) => Self::Suspend,
                // This is what Enter has become if it was typed before the UI started.
                (Char('j'), _) => Self::Enter,
                (Char('h'), true) => Self::Erase,
                (Char('u' | 'w'), true) => Self::EraseAll,
                (Char('u'), false) => Self::Move(-page / 2),
                (Char('d'), false) => Self::Move(page / 2),
                (Char('b'), false) => Self::Move(-page),
                (Char('f'), false) => Self::Move(page),
                _ => return None,
            });
        }
        Some(match key.code {
            Enter => Self::Enter,
            Esc => Self::Back,
            Char(letter) if typing => Self::Type(letter),
            Backspace if typing => Self::Erase,
            _ if typing => return None,
            Backspace => Self::Back,
            Char('q') => Self::Quit,
            Char('?') | F(1) => Self::Help,
            Char(digit @ '1'..='6') => Self::Show(View::ALL[digit as usize - '1' as usize]),
            Tab => Self::NextView(1),
            BackTab => Self::NextView(-1),
            Up | Char('k') => Self::Move(-1),
            Down | Char('j') => Self::Move(1),
            PageUp => Self::Move(-page),
            PageDown | Char(' ') => Self::Move(page),
            Home | Char('g') => Self::Move(isize::MIN),
            End | Char('G') => Self::Move(isize::MAX),
            Left | Char('h') => Self::Sideways(-1),
            Right | Char('l') => Self::Sideways(1),
            Char('n') => Self::NextMark(1),
            Char('N') => Self::NextMark(-1),
            Char('p') => Self::NextProblem(1),
            Char('P') => Self::NextProblem(-1),
            Char(']') => Self::NextLaunch(1),
            Char('[') => Self::NextLaunch(-1),
            Char('t') => Self::NextFormat(1),
            Char('T') => Self::NextFormat(-1),
            Char('/') => Self::Search,
            Char('f') => Self::Filter,
            Char(':') => Self::GoTo,
            Char('e') => Self::Edit,
            Char('r') => Self::Replay,
            Char('x') | Delete => Self::Reset,
            _ => return None,
        })
    }
}

fn under<T: Copy>(areas: &[(Rect, T)], at: Position) -> Option<T> {
    areas.iter().rfind(|(area, _)| area.contains(at)).map(|&(_, found)| found)
}
