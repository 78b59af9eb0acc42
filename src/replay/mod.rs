//! Experiments on a capsule, on the GPU or the CPU device.

mod interpret;
mod placement;
mod scene;
mod stage;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use interpret::Interpreter;
pub use scene::{Experiment, Replayed, Room};
use scene::{Reply, Request, Scene};
pub use stage::serve;

use crate::capsule::Capsule;
use crate::finding::Outcome;
use crate::gpu::{Cancel, Job, Worker, Workers};

/// For everything but the kernel itself: starting the driver, compiling PTX, copying memory in.
const SET_UP_LIMIT: Duration = Duration::from_secs(180);
/// How long a checked kernel has to stop itself, after its time limit, before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// How many processes are tried for one that has the recorded addresses free.
const ATTEMPTS: usize = 4;

/// Runs experiments, from any number of threads. A worker serves until a kernel kills it.
pub struct Replayer<'a> {
    workers: &'a Workers,
    idle: Mutex<Vec<Worker>>,
    time_limit: Duration,
    cancel: Cancel,
}

impl<'a> Replayer<'a> {
    pub fn new(workers: &'a Workers, time_limit: Duration) -> Self {
        Self { workers, idle: Mutex::default(), time_limit, cancel: Cancel::default() }
    }

    /// Once `cancel` is used, its workers are killed and each experiment ends as not run.
    pub fn cancelled_by(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    pub fn run(&self, capsule: &Capsule, experiment: &Experiment) -> Replayed {
        let scene = Scene::new(capsule, experiment, self.time_limit);
        let replayed = scene.and_then(|scene| self.perform(&Request::Run(Box::new(scene))));
        replayed.unwrap_or_else(|error| Outcome::NotRun(format!("{error:#}")).into())
    }

    /// What the driver's compiler says of an image, if it refuses it.
    pub fn compile(&self, image: &[u8]) -> Option<String> {
        match self.ask(&Request::Compile(image.to_vec())) {
            Ok(Reply::Log(log)) => Some(log).filter(|log| !log.is_empty()),
            _ => None,
        }
    }

    /// The name of the device that replays would run on.
    pub fn device(&self) -> Result<String> {
        match self.ask(&Request::Name)? {
            Reply::Name(name) => Ok(name),
            Reply::Error(error) => bail!(error),
            _ => bail!("the worker gave no device name"),
        }
    }

    fn worker(&self) -> Result<Worker> {
        let idle = self.idle.lock().unwrap().pop();
        idle.map_or_else(|| self.cancel.watch(self.workers.start(Job::Replay, Vec::new())?), Ok)
    }

    fn ask(&self, request: &Request) -> Result<Reply> {
        let worker = self.worker()?;
        worker.send(request)?;
        let reply = worker.receive(SET_UP_LIMIT)?.context("the driver did not answer")?;
        self.idle.lock().unwrap().push(worker);
        Ok(reply)
    }

    fn perform(&self, request: &Request) -> Result<Replayed> {
        for _ in 0..ATTEMPTS {
            let worker = self.worker()?;
            worker.send(request)?;
            let device = match worker.receive(SET_UP_LIMIT)?.context("setting up took too long")? {
                Reply::Name(device) => Some(device),
                Reply::AddressTaken => continue,
                Reply::Error(error) => bail!(error),
                _ => bail!("the worker answered out of turn"),
            };
            let replayed = match worker.receive(self.time_limit + GRACE)? {
                Some(Reply::Ran(replayed)) => {
                    let usable = !matches!(replayed.outcome, Outcome::Failed(_));
                    self.idle.lock().unwrap().extend(usable.then_some(worker));
                    replayed
                }
                Some(Reply::Error(error)) => bail!(error),
                Some(_) => bail!("the worker answered out of turn"),
                None => Outcome::TimedOut.into(),
            };
            return Ok(Replayed { device, ..replayed });
        }
        bail!(crate::gpu::AddressTaken)
    }
}
