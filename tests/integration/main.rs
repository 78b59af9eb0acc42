//! The tests that run the real binary. They are one program, since each would take seconds to link.

mod capsules;
mod causes;
mod code;
mod common;
mod coverage;
mod cpu_device;
mod demos;
mod diagnosis;
mod formats;
mod frameworks;
mod graphs;
mod guard;
mod history;
mod hooks;
mod inspect;
mod limits;
mod outputs;
mod process;
mod recorded;
mod regress;
mod rivals;
mod run;
mod shim;
mod signature;
mod trust;
mod tutorial;
