//! An error on its way from a worker to the supervisor.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cuda::CuResult;
use crate::gpu::LoadError;

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerError {
    message: String,
    code: Option<CuResult>,
}

impl WorkerError {
    pub fn of(error: &anyhow::Error) -> Self {
        Self { message: format!("{error:#}"), code: driver_code(error) }
    }
}

impl fmt::Display for WorkerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for WorkerError {}

/// What the driver returned, if a call of it is behind this error, here or in a worker.
pub fn driver_code(error: &anyhow::Error) -> Option<CuResult> {
    (error.downcast_ref::<CuResult>().copied())
        .or_else(|| Some(error.downcast_ref::<LoadError>()?.error))
        .or_else(|| error.downcast_ref::<WorkerError>()?.code)
}
