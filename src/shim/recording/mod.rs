//! Where records go: the log, the marks and the connection to the supervisor.

pub mod log;
pub mod marks;
pub mod stop;
pub mod supervisor;
