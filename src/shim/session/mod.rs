//! What a hook is given: the process's session, the thread's own state, and the call.

pub mod call;
pub mod launching;
pub mod library_call;
pub mod process;
pub mod state;
pub mod thread;
