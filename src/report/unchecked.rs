//! Why a run with no finding may still be no pass.

use std::collections::HashSet;

use super::Report;

impl Report {
    /// What went unchecked and why, a sentence each. A run passes only if there is none.
    pub fn unchecked(&self) -> Vec<String> {
        let stopped = self.stopped.then(|| {
            "recording stopped early, so what the program did after that was not checked".into()
        });
        let unfinished = self.runs.iter().any(|run| run.status.is_none()).then(|| {
            "the run has not ended, or cufault was killed, so its end was not checked".into()
        });
        let of_runs = self.runs.iter().flat_map(|run| &run.unchecked);
        let of_processes = self.processes.iter().flat_map(|process| &process.unchecked);
        let is_asked = self.runs.iter().any(|run| run.check.is_some()) && self.launches() > 0;
        let unsampled = (is_asked && self.samples().is_some_and(|it| it.checked() == 0))
            .then(|| "`--check` could check none of the launches".into());
        let whole = [stopped, self.why_no_work(), unfinished, unsampled].into_iter().flatten();
        let mut said = HashSet::new();
        let all = whole.chain(of_runs.chain(of_processes).cloned());
        all.filter(|why| said.insert(why.clone())).collect()
    }

    /// One process that only asks whether there is a GPU is ordinary, so this judges the whole run.
    fn why_no_work(&self) -> Option<String> {
        if self.used_a_device() || self.is_idle_rank || self.stopped {
            return None;
        }
        Some(if self.runs.iter().any(|run| run.no_driver) {
            "no CUDA call was seen, and there is no CUDA driver here; `cufault doctor` says what \
             to do"
                .into()
        } else if self.processes.is_empty() {
            "no CUDA call was seen; a static or setuid program cannot be observed".into()
        } else if let Some(error) = self.init_error {
            format!("cuInit failed with {error}, so the program never used a device")
        } else if self.runs.iter().any(|run| run.cpu_device) {
            "the program loaded the CPU device but never used it; that device cannot serve the \
             CUDA runtime, which needs a GPU"
                .into()
        } else {
            "the program loaded the CUDA driver but never used a device".into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{json, markdown, sarif, summary};
    use crate::trace::{Run, State};

    fn working(unchecked: &[&str]) -> State {
        let unchecked = unchecked.iter().map(|&why| why.into()).collect();
        State { launches: 1, unchecked, ..State::default() }
    }

    fn ended() -> Run {
        Run { status: Some(0), ..Run::default() }
    }

    #[test]
    fn each_reason_is_given_once_and_in_every_format() {
        let report = Report {
            runs: vec![Run { unchecked: vec!["a child ran on".into()], ..ended() }],
            processes: vec![working(&["no guard page"]), working(&["no guard page"])],
            ..Report::default()
        };
        assert_eq!(report.unchecked(), ["a child ran on", "no guard page"]);
        for page in
            [summary(&report), markdown(&report), json(&report), sarif(&report, "".as_ref())]
        {
            assert!(page.contains("a child ran on") && page.contains("no guard page"), "{page}");
            assert!(!page.contains("no failure"), "{page}");
        }
    }

    #[test]
    fn a_process_that_only_probes_does_not_spoil_a_run_that_worked() {
        let report = Report {
            runs: vec![ended()],
            processes: vec![State::default(), working(&[])],
            init_error: Some(crate::cuda::CuResult(100)),
            ..Report::default()
        };
        assert!(report.unchecked().is_empty());
    }

    #[test]
    fn a_run_that_never_ended_is_unchecked() {
        let (runs, processes) = (vec![ended(), Run::default()], vec![working(&[])]);
        let reasons = Report { runs, processes, ..Report::default() }.unchecked();
        assert!(matches!(&reasons[..], [why] if why.contains("has not ended")), "{reasons:?}");
    }
}
