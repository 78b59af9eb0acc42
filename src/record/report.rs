//! The results of a run, as data: its processes, its failures and its captured launches.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::assemble::{in_flight, unreported};
use crate::capsule::{Capsule, Case, Diagnosis};
use crate::cuda::CuResult;
use crate::finding::{Cause, Confidence, Evidence, Finding, Outcome};
use crate::trace::{Device, Event, Log, Run, STOPPED_FILE, SampleCounts, State, Trace};

#[derive(Default)]
pub struct Report {
    pub runs: Vec<Run>,
    pub processes: Vec<State>,
    /// The failure that was seen first comes first.
    pub failures: Vec<Failure>,
    /// Recording stopped in some process, and what it did after that was not checked.
    pub stopped: bool,
    /// What `cuInit` returned, if it failed in some process.
    pub init_error: Option<CuResult>,
    /// It is of one rank that used no device, in a job whose other ranks decide the result.
    pub is_idle_rank: bool,
    /// If the program ended badly with no failure, what each process had running.
    pub in_flight: Vec<Capsule>,
    pub captures: Vec<Capture>,
}

/// A launch that `--capture` saved, and that did not fail.
pub struct Capture {
    pub path: PathBuf,
    pub case: Case,
}

/// A capsule with its diagnosis, which is a placeholder if it has not been replayed.
pub struct Failure {
    /// Where its capsule is, if it has been saved.
    pub path: Option<PathBuf>,
    pub capsule: Capsule,
    pub diagnosis: Diagnosis,
}

impl Failure {
    pub fn new(path: Option<PathBuf>, capsule: Capsule) -> Self {
        let diagnosis = capsule.diagnosis.clone().unwrap_or_else(|| Diagnosis {
            evidence: Evidence::default(),
            finding: Finding {
                cause: Cause::Unexplained,
                confidence: Confidence::Located,
                summary: "the launch has not been replayed yet".into(),
                proof: "the failure is on record".into(),
                argument: None,
                host_layout: None,
                host_field: None,
                blame: None,
                notes: Vec::new(),
                help: Some("run `cufault diagnose` on the trace".into()),
                runner_up: None,
                reasoning: Vec::new(),
                trail: Vec::new(),
            },
        });
        Self { path, capsule, diagnosis }
    }

    /// Whether some replay could not run because the device was out of memory or in use.
    pub fn found_device_busy(&self) -> bool {
        let trials = &self.diagnosis.evidence.trials;
        trials.iter().any(|trial| matches!(&trial.outcome, Outcome::NotRun(it) if it.device_busy))
    }

    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(Some(path.to_owned()), Capsule::open(path)?))
    }
}

impl Report {
    pub fn new(runs: Vec<Run>, processes: &[PathBuf], failures: Vec<Failure>) -> Result<Self> {
        let mut init_error = None;
        let read = |folder: &PathBuf| {
            let mut state = State::default();
            for (_, record) in Log::open(folder)?.records() {
                state.apply(&record);
                if let Event::Failure(failure) = record.event
                    && failure.call == "cuInit"
                {
                    init_error = Some(failure.error);
                }
            }
            Ok(state)
        };
        let stopped = processes.iter().any(|folder| folder.join(STOPPED_FILE).exists());
        let processes = processes.iter().map(read).collect::<Result<_>>()?;
        Ok(Self { runs, processes, stopped, init_error, ..Self::default() }.with(failures))
    }

    /// Of one launch that ran on `device` and did not fail.
    pub fn clean(case: &Case, device: String, gaps: Vec<String>) -> Self {
        let devices = [(0, Device { name: device, ..Device::default() })].into();
        let process = case.process.clone();
        let state = State { process, devices, launches: 1, gaps, ..State::default() };
        Self { processes: vec![state], ..Self::default() }
    }

    /// Sorts what was saved into failures and captures.
    fn with(mut self, mut saved: Vec<Failure>) -> Self {
        saved.sort_by_key(|failure| failure.capsule.case.time);
        for one in saved {
            match (one.capsule.is_capture(), &one.path) {
                (false, _) => self.failures.push(one),
                (true, Some(path)) => {
                    self.captures.push(Capture { path: path.clone(), case: one.capsule.case })
                }
                (true, None) => {}
            }
        }
        self
    }

    /// The first status other than 0 that a program ended with.
    pub fn bad_status(&self) -> Option<u8> {
        self.runs.iter().filter_map(|run| run.status).find(|status| *status != 0)
    }

    /// Fills `in_flight`, which is the only sign that a hung kernel leaves.
    pub fn find_in_flight(&mut self, trace: &Trace, processes: &[PathBuf]) -> Result<()> {
        if self.failures.is_empty() && !self.stopped && self.bad_status().is_some() {
            let found = processes.iter().filter_map(|folder| in_flight(trace, folder).transpose());
            self.in_flight = found.collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// From a trace's folder or a capsule's file.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Failure::open(path)?.into());
        }
        let trace = Trace::open(path)?;
        let mut failures: Vec<_> =
            trace.capsules()?.iter().map(|path| Failure::open(path)).collect::<Result<_>>()?;
        let folders = trace.processes()?;
        let mut report = Self::new(trace.runs()?, &folders, Vec::new())?;
        // If cufault was killed, a log may show a failure that has no capsule.
        for (folder, state) in folders.iter().zip(&report.processes) {
            let cases = failures.iter().map(|failure| &failure.capsule.case);
            let saved: Vec<_> = cases
                .filter(|case| case.process == state.process)
                .map(|case| case.seen.seq)
                .collect();
            let mut unsaved = unreported(&trace, folder, &saved)?;
            let overruns = failures.iter().filter(|it| it.diagnosis.evidence.hazard.is_none());
            let overruns =
                Vec::from_iter(overruns.filter(|it| it.capsule.case.process == state.process));
            unsaved.retain(|other| {
                !overruns.iter().any(|it| it.capsule.case.accounts_for(&other.case))
            });
            failures.extend(unsaved.into_iter().map(|capsule| Failure::new(None, capsule)));
        }
        report = report.with(failures);
        report.find_in_flight(&trace, &folders)?;
        Ok(report)
    }

    /// For a capsule alone, the launches up to its own.
    pub fn launches(&self) -> u64 {
        let recorded =
            self.processes.iter().map(|process| process.launches).reduce(u64::saturating_add);
        let failed = self.failures.iter().filter_map(|failure| failure.capsule.case.launch());
        recorded.or(failed.map(|launch| launch.id.0).max()).unwrap_or(0)
    }

    /// Of all its runs together, if any was under `--guard` or `--check`.
    pub fn samples(&self) -> Option<SampleCounts> {
        self.runs.iter().filter_map(|run| run.samples.clone()).reduce(|mut all, more| {
            all.add(&more);
            all
        })
    }

    /// Whether some process got as far as giving a device work or memory.
    pub fn used_a_device(&self) -> bool {
        let mut processes = self.processes.iter();
        !self.failures.is_empty() || processes.any(|it| it.launches > 0 || !it.devices.is_empty())
    }

    /// The device that the program ran on.
    pub fn device(&self) -> Option<&str> {
        let failed = self.failures.iter().map(|failure| &failure.capsule.case.device);
        let used = self.processes.iter().flat_map(|process| process.devices.values());
        failed.chain(used).map(|device| device.name.as_str()).find(|name| !name.is_empty())
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        let case = &failure.capsule.case;
        match failure.capsule.is_capture() {
            true => Self::clean(case, case.device.name.clone(), case.gaps.clone()),
            false => Self::default(),
        }
        .with(vec![failure])
    }
}
