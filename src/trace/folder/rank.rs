//! Tells the ranks of one job, which share a trace, from those of another.

use std::env;

use xxhash_rust::xxh3::xxh3_64;

/// The variables by which a launcher tells a process what it is part of.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// The same for every rank of a job, on every host.
    job: &'static [&'static str],
}

/// Slurm is last, since the others run inside its jobs. They may then have a step of their own on
/// each host, or none on the first, so only a launch by `srun` itself goes by the step.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        job: &["PMIX_NAMESPACE"],
    },
    Launcher { rank: "PMI_RANK", size: "PMI_SIZE", job: &["SLURM_JOB_ID", "PMI_JOBID"] },
    Launcher {
        rank: "RANK",
        size: "WORLD_SIZE",
        job: &["SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "MASTER_PORT"],
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

/// A rank that is started again joins its job, so the failure that caused the restart is kept.
const RESTARTS: [&str; 2] = ["TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"];

/// A supervisor's place in a job that has one for each rank.
#[derive(Clone, Copy, Debug)]
pub struct Rank {
    job: u64,
    member: u64,
    /// How many ranks the job has, or 1 if the launcher does not say.
    pub job_size: usize,
}

impl Rank {
    pub fn of_this_process() -> Option<Self> {
        Self::from(|name| env::var(name).ok())
    }

    fn from(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.parse::<usize>().ok();
        let hash = |names: &[&str]| {
            let values: Vec<_> =
                names.iter().map(|name| variable(name).unwrap_or_default()).collect();
            xxh3_64(values.join("\0").as_bytes())
        };
        let launcher = LAUNCHERS.iter().find(|launcher| number(launcher.rank).is_some())?;
        Some(Self {
            job: hash(&[launcher.job, &[launcher.size]].concat()),
            member: hash(&[&LAUNCHERS.map(|launcher| launcher.rank)[..], &RESTARTS].concat()),
            job_size: number(launcher.size).unwrap_or(1),
        })
    }

    /// Goes into the name of its run's file, so that a rank of a large job need open no file to
    /// learn whose trace it has found.
    pub(super) fn tag(&self) -> String {
        format!("{}{:016x}-", self.job_tag(), self.member)
    }

    pub(super) fn job_tag(&self) -> String {
        format!("-{:016x}-", self.job)
    }

    /// Whether a trace whose runs have these file names is of its job, and still lacks it. Some
    /// launchers give a job no id, and a batch script gives one id to all of its commands: there,
    /// a rank that comes a second time is the only sign of a new run.
    pub(super) fn joins(&self, runs: &[String]) -> bool {
        let (job, own) = (self.job_tag(), self.tag());
        !runs.is_empty() && runs.iter().all(|name| name.contains(&job) && !name.contains(&own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(environment: &str) -> Option<Rank> {
        let pairs = || environment.split(' ').filter_map(|pair| pair.split_once('='));
        Rank::from(|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    fn joins(earlier: &str, later: &str) -> bool {
        rank(later).unwrap().joins(&[format!("host{}7.run", rank(earlier).unwrap().tag())])
    }

    #[test]
    fn ranks_of_one_job_join() {
        for (earlier, later) in [
            ("RANK=0", "RANK=1"),
            ("SLURM_PROCID=0 SLURM_JOB_ID=1", "SLURM_PROCID=1 SLURM_JOB_ID=1"),
            // mpirun starts the ranks on its own host itself, and the others through srun.
            (
                "OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=a SLURM_PROCID=0",
                "OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=a SLURM_PROCID=0 SLURM_STEP_ID=3",
            ),
            ("RANK=0 SLURM_PROCID=0 SLURM_STEP_ID=0", "RANK=1 SLURM_PROCID=0 SLURM_STEP_ID=1"),
            ("RANK=0 TORCHELASTIC_RESTART_COUNT=0", "RANK=0 TORCHELASTIC_RESTART_COUNT=1"),
        ] {
            assert!(joins(earlier, later), "{later}");
        }
    }

    #[test]
    fn another_job_or_step_or_the_same_rank_again_does_not() {
        for (earlier, later) in [
            ("RANK=0", "RANK=0"),
            ("PMI_RANK=0 PMI_SIZE=2", "PMI_RANK=3 PMI_SIZE=4"),
            ("SLURM_PROCID=0 SLURM_JOB_ID=1", "SLURM_PROCID=1 SLURM_JOB_ID=2"),
            ("SLURM_PROCID=0 SLURM_STEP_ID=0", "SLURM_PROCID=1 SLURM_STEP_ID=1"),
            ("OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=a", "OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=b"),
            ("RANK=0 TORCHELASTIC_RUN_ID=a", "RANK=1 TORCHELASTIC_RUN_ID=b"),
        ] {
            assert!(!joins(earlier, later), "{later}");
        }
    }

    #[test]
    fn a_rank_is_a_number() {
        assert!(rank("RANK=captain").is_none() && rank("RANK=").is_none());
    }
}
