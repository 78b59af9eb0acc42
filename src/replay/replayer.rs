//! Hands experiments to worker processes, and waits for their results.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::experiment::{Experiment, Replayed};
use super::protocol::{LaunchSetup, Reply, Request};
use crate::capsule::Capsule;
use crate::code::is_lifted;
use crate::finding::Outcome;
use crate::gpu::{Abilities, Backend, Cancel, Worker, Workers};

/// For everything but the kernel itself: starting the driver, compiling PTX, copying memory in.
const SET_UP_LIMIT: Duration = Duration::from_secs(180);
/// How long a checked kernel has to stop itself, after its time limit, before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// How many processes are tried for one that has the recorded addresses free.
const ATTEMPTS: usize = 3;
/// The time limit of a brief experiment.
const BRIEF_LIMIT: Duration = Duration::from_millis(250);
/// How long a checked experiment waits for a busy worker, before it pays for a new one.
const WORKER_WAIT: Duration = Duration::from_secs(1);

/// Runs experiments, from any number of threads. A worker serves until a kernel kills it.
pub struct Replayer<'a> {
    workers: &'a Workers,
    pool: Mutex<WorkerPool>,
    changed: Condvar,
    time_limit: Duration,
    cancel: Cancel,
    on_step: &'a (dyn Fn(&str) + Sync),
    /// The program is running on the device, so there is no doubt that it exists.
    has_device: bool,
}

#[derive(Default)]
struct WorkerPool {
    idle: Vec<Worker>,
    /// How many run a checked experiment, which they will survive.
    returning: usize,
}

impl<'a> Replayer<'a> {
    pub fn new(workers: &'a Workers, time_limit: Duration) -> Self {
        let (pool, changed, cancel) = Default::default();
        Self { workers, pool, changed, time_limit, cancel, on_step: &|_| (), has_device: false }
    }

    /// Once `cancel` is used, its workers are killed and each experiment ends as not run.
    pub fn cancelled_by(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    pub fn announcing_to(self, on_step: &'a (dyn Fn(&str) + Sync)) -> Self {
        Self { on_step, ..self }
    }

    pub fn beside_the_program(self) -> Self {
        Self { has_device: true, ..self }
    }

    /// Ends the idle workers, which hold memory on the GPU.
    pub fn dismiss(&self) {
        self.pool.lock().unwrap().idle.clear();
    }

    pub fn backend(&self) -> Backend {
        self.workers.backend()
    }

    /// Tells whoever waits what is being done now.
    pub fn announce(&self, step: &str) {
        (self.on_step)(step);
    }

    pub fn run(&self, capsule: &Capsule, experiment: &Experiment) -> Replayed {
        let limit =
            if experiment.brief { self.time_limit.min(BRIEF_LIMIT) } else { self.time_limit };
        let replayed = LaunchSetup::new(capsule, experiment, limit).and_then(|setup| {
            ensure!(
                self.backend() == Backend::Gpu || !setup.ptx.as_deref().is_some_and(is_lifted),
                "the CPU device runs no machine code, lifted or not"
            );
            let request = Request::Run(Box::new(setup));
            self.in_turn(!experiment.checks.is_empty(), |idle| self.perform(idle, &request, limit))
        });
        replayed.unwrap_or_else(|error| Replayed::not_run(&error))
    }

    /// What the driver's compiler says of an image, if it refuses it.
    pub fn compile(&self, image: &[u8]) -> Option<String> {
        match self.ask(&Request::Compile(image.to_vec())) {
            Ok(Reply::Log(log)) => Some(log).filter(|log| !log.is_empty()),
            _ => None,
        }
    }

    /// What the device that replays would run on can do. Fails if there is none.
    pub fn abilities(&self) -> Result<Abilities> {
        match self.ask(&Request::Abilities)? {
            Reply::Abilities(abilities) => Ok(abilities),
            Reply::Error(error) => bail!(error),
            _ => bail!("the worker answered out of turn"),
        }
    }

    /// Has a worker start the driver, for the replays that follow. Fails if there is no device.
    pub fn open(&self, device: [u8; 16]) -> Result<()> {
        if self.has_device {
            return Ok(());
        }
        match self.ask(&Request::Open(device))? {
            Reply::Error(error) => bail!(error),
            _ => Ok(()),
        }
    }

    fn ask(&self, request: &Request) -> Result<Reply> {
        let idle = self.pool.lock().unwrap().idle.pop();
        let worker = self.or_new(idle)?;
        worker.send(request)?;
        let reply = worker.receive(SET_UP_LIMIT)?.context("the driver did not answer")?;
        self.workers.spare(worker);
        Ok(reply)
    }

    fn or_new(&self, idle: Option<Worker>) -> Result<Worker> {
        idle.map_or_else(|| self.cancel.watch(self.workers.for_replay()?), Ok)
    }

    /// Gives `work` an idle worker if there is one, or if it is `checked` and one is soon back.
    fn in_turn<T>(&self, checked: bool, work: impl FnOnce(Option<Worker>) -> T) -> T {
        let all_busy =
            |pool: &mut WorkerPool| checked && pool.idle.is_empty() && pool.returning > 0;
        let waited =
            self.changed.wait_timeout_while(self.pool.lock().unwrap(), WORKER_WAIT, all_busy);
        let (mut pool, _) = waited.unwrap();
        pool.returning += usize::from(checked);
        let idle = pool.idle.pop();
        drop(pool);
        let result = work(idle);
        self.pool.lock().unwrap().returning -= usize::from(checked);
        self.changed.notify_all();
        result
    }

    fn perform(
        &self,
        mut idle: Option<Worker>,
        request: &Request,
        limit: Duration,
    ) -> Result<Replayed> {
        for _ in 0..ATTEMPTS {
            let worker = self.or_new(idle.take())?;
            worker.send(request)?;
            let device = match worker.receive(SET_UP_LIMIT)?.context("setting up took too long")? {
                Reply::Name(device) => Some(device),
                Reply::AddressTaken => continue,
                Reply::Error(error) => bail!(error),
                _ => bail!("the worker answered out of turn"),
            };
            let replayed = match worker.receive(limit + GRACE)? {
                Some(Reply::Ran(replayed)) => {
                    let has_heap = matches!(request, Request::Run(setup) if setup.heap.is_some());
                    let usable = !has_heap && !matches!(replayed.outcome, Outcome::Failed(_));
                    self.pool.lock().unwrap().idle.extend(usable.then_some(worker));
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
