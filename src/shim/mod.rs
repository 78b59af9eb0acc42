//! What runs inside the wrapped program.
