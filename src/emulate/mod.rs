//! The PTX interpreter, and the CPU driver built on it.
