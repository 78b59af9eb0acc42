//! Reads the containers that kernels come in, and the debug information beside them.
