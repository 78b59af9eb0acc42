//! The ways into the shim, and out of it to the driver.

pub mod call;
pub mod driver;
pub mod environment;
pub mod exports;
pub mod leaving;
pub mod lookup;
pub mod open_captures;
pub mod peek;
pub mod process;
pub mod signals;
pub mod unlisted;
