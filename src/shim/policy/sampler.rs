//! Chooses the launches that are checked on a snapshot.
//!
//! A program launches the same kernels with the same sizes again and again, and a mistake that one
//! such launch makes, the others mostly make too. Times are in nanoseconds.

use std::collections::HashMap;
use std::hash::BuildHasher;

use crate::trace::link::CheckMode;

const SECOND: u64 = 1_000_000_000;

/// How many different launches of one kernel are checked for being different.
const MOST_VARIANTS: usize = 32;
/// So that a short program is checked throughout, whatever its data does.
const EARLY_REPEATS: u32 = 64;
/// Once the allowance is spent, the program runs this many times as long as it was last held, and
/// at least `LEAST_PAUSE`.
const PAUSE_FACTOR: u64 = 100;
const LEAST_PAUSE: u64 = 5 * SECOND;
/// The supervisor reads the whole log for a snapshot, so a hold can be far longer than the last one.
/// This is about what each record adds, and how many the log keeps.
const HOLD_PER_RECORD: u64 = 2000;
const MOST_RECORDS: u64 = 1_000_000;

/// How long to wait for the work ahead of a launch. That may itself be waiting for the host.
const LONGEST_WAIT: u64 = 4 * SECOND;
const SHORTEST_WAIT: u64 = SECOND / 50;

/// What is launched.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Kernel(u32),
    Graph(u32),
}

/// How far the process has got.
#[derive(Clone, Copy, Default)]
pub struct Now {
    pub time: u64,
    /// How many records it has made.
    pub records: u64,
}

/// A launch that has been chosen, with a hash of its shape and its sizes.
#[derive(Clone, Copy)]
pub struct Choice(Subject, u64);

/// The same launch will not be chosen before `until`.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub until: u64,
    /// Nor will any other of its subject.
    pub is_for_any_launch: bool,
}

/// `S` is the table's hasher.
pub struct Sampler<S> {
    wants_all: bool,
    /// How much longer the program may be held for anything but the first launch of a kernel that is
    /// not NVIDIA's.
    allowance: u64,
    /// `None` for a subject of which the supervisor has seen enough.
    variants: HashMap<Subject, Option<Vec<u64>>, S>,
    repeats: u32,
    /// The start and the end of the last hold.
    last_hold: [u64; 2],
    pub patience: u64,
}

impl<S: BuildHasher + Default> Sampler<S> {
    pub fn new(mode: Option<CheckMode>) -> Self {
        Self {
            wants_all: mode == Some(CheckMode::All),
            allowance: if mode.is_some() { 15 * SECOND } else { 3 * SECOND },
            variants: HashMap::default(),
            repeats: 0,
            last_hold: [0; 2],
            patience: LONGEST_WAIT,
        }
    }

    /// `variant` and `is_nvidias` are asked only if the answer depends on them.
    pub fn choose(
        &mut self,
        subject: Subject,
        now: Now,
        variant: impl Fn() -> u64,
        is_nvidias: impl Fn() -> bool,
    ) -> Result<Choice, Refusal> {
        let until = self.next_due(now.records);
        if self.wants_all || now.time >= until {
            return Ok(Choice(subject, variant()));
        }
        let refusal = |is_for_any_launch| Refusal { until, is_for_any_launch };
        let known = match self.variants.get(&subject) {
            Some(known) => known,
            // cuBLAS and cuDNN have thousands, and pick others as a model's shapes change.
            None if self.allowance == 0 && is_nvidias() => return Err(refusal(true)),
            None => return Ok(Choice(subject, variant())),
        };
        let is_early = self.repeats < EARLY_REPEATS;
        let is_open =
            |known: &&Vec<u64>| self.allowance > 0 && (is_early || known.len() < MOST_VARIANTS);
        let known = known.as_ref().filter(is_open).ok_or(refusal(true))?;
        let variant = variant();
        if known.len() == MOST_VARIANTS || known.contains(&variant) {
            is_early.then_some(()).ok_or(refusal(false))?;
            self.repeats += 1;
        }
        Ok(Choice(subject, variant))
    }

    /// When any launch is chosen.
    fn next_due(&self, records: u64) -> u64 {
        let [start, end] = self.last_hold;
        let hold = end.saturating_sub(start).max(records.min(MOST_RECORDS) * HOLD_PER_RECORD);
        end + hold.saturating_mul(PAUSE_FACTOR).max(LEAST_PAUSE)
    }

    /// The program was held from `start` to `end`, and the launch was sampled or could not be.
    pub fn held(
        &mut self,
        Choice(subject, variant): Choice,
        [start, end]: [u64; 2],
        sampled: bool,
    ) {
        self.allowance = self.allowance.saturating_sub(end.saturating_sub(start));
        self.last_hold = [start, end];
        if !sampled {
            self.patience = (self.patience / 4).max(SHORTEST_WAIT);
        }
        if let Some(known) = self.variants.entry(subject).or_insert(Some(Vec::new()))
            && sampled
            && known.len() < MOST_VARIANTS
            && !known.contains(&variant)
        {
            known.push(variant);
        }
    }

    /// From now on, the subject is chosen only now and then.
    pub fn close(&mut self, Choice(subject, _): Choice) {
        self.variants.insert(subject, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sampler = super::Sampler<std::hash::RandomState>;

    /// This kernel and those after it are of NVIDIA's libraries.
    const NVIDIAS: u32 = 1000;

    fn at(time: u64) -> Now {
        Now { time, records: 0 }
    }

    /// How many of the launches are sampled, if each sample holds the program for `hold`.
    fn sampled(mode: CheckMode, hold: u64, launches: impl Iterator<Item = (u32, u64)>) -> usize {
        let (mut sampler, mut now) = (Sampler::new(Some(mode)), 0);
        let take = |&(kernel, variant): &(u32, u64)| {
            now += 1000;
            let Ok(choice) =
                sampler.choose(Subject::Kernel(kernel), at(now), || variant, || kernel >= NVIDIAS)
            else {
                return false;
            };
            sampler.held(choice, [now, now + hold], true);
            now += hold;
            true
        };
        launches.filter(take).count()
    }

    #[test]
    fn a_repeated_step_is_checked_once_and_a_few_times_more() {
        let steps = || (0..100_000).map(|n| (n % 10, u64::from(n % 30)));
        assert_eq!(sampled(CheckMode::Distinct, 1000, steps()), 30 + 64);
        assert_eq!(sampled(CheckMode::All, 1000, steps()), 100_000);
    }

    #[test]
    fn a_kernel_whose_arguments_always_differ_is_not_checked_for_ever() {
        assert_eq!(sampled(CheckMode::Distinct, 1000, (0..100_000).map(|n| (0, n))), 32 + 64);
    }

    #[test]
    fn a_spent_allowance_leaves_only_first_launches() {
        let launches = (0..1000).map(|n| (n / 100, u64::from(n)));
        assert_eq!(sampled(CheckMode::Distinct, 15 * SECOND, launches), 10);
    }

    #[test]
    fn new_kernels_of_nvidias_libraries_are_checked_only_within_the_allowance() {
        let theirs = || (NVIDIAS..2 * NVIDIAS).map(|kernel| (kernel, 0));
        assert_eq!(sampled(CheckMode::Distinct, SECOND, theirs()), 15);
        assert_eq!(sampled(CheckMode::Distinct, SECOND, theirs().chain([(0, 0), (1, 0)])), 17);
        assert_eq!(sampled(CheckMode::All, SECOND, theirs()), 1000);
    }

    #[test]
    fn a_long_run_is_held_for_a_hundredth_of_its_time() {
        let launches = (0..20_000_000).map(|_| (0, 0));
        assert_eq!(sampled(CheckMode::Distinct, SECOND / 16, launches), 1 + 64 + 3);
    }

    #[test]
    fn a_busy_program_is_held_for_a_hundredth_of_its_time_from_the_start() {
        let (mut sampler, mut now, mut holds) = (Sampler::new(None), Now::default(), Vec::new());
        let choice = Choice(Subject::Kernel(1), 0);
        sampler.held(choice, [0, 1], true);
        sampler.close(choice);
        while now.time < 1000 * SECOND {
            now = Now { time: now.time + SECOND / 100, records: now.records + 1000 };
            if sampler.choose(Subject::Kernel(1), now, || 0, || false).is_ok() {
                holds.push(now.records.min(MOST_RECORDS) * HOLD_PER_RECORD);
                sampler.held(choice, [now.time, now.time + holds[holds.len() - 1]], true);
                assert!(holds.iter().sum::<u64>() <= now.time / 100, "{holds:?} by {}", now.time);
            }
        }
        assert_eq!(holds.len(), 4);
    }

    #[test]
    fn a_closed_kernel_is_not_chosen_for_new_arguments() {
        let chosen = |closes: bool| {
            let mut sampler = Sampler::new(Some(CheckMode::Distinct));
            let first = sampler.choose(Subject::Kernel(1), at(1000), || 1, || false).unwrap();
            sampler.held(first, [1000, 2000], true);
            if closes {
                sampler.close(first);
            }
            sampler.choose(Subject::Kernel(1), at(3000), || 2, || false).is_ok()
        };
        assert_eq!([chosen(false), chosen(true)], [true, false]);
    }

    #[test]
    fn a_busy_stream_is_waited_for_less_each_time() {
        let mut sampler = Sampler::new(None);
        let waits = (0..6).map(|_| {
            sampler.held(Choice(Subject::Graph(1), 0), [0, 1], false);
            sampler.patience * 1000 / SECOND
        });
        assert_eq!(Vec::from_iter(waits), [1000, 250, 62, 20, 20, 20]);
    }
}
