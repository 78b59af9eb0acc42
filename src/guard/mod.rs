//! Where guarded slots go, and when one may be reused.
