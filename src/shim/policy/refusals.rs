//! What the sampler has told one thread that it need not ask about.
//!
//! Threads share the sampler behind a lock, and it refuses nearly every launch. A refusal holds until
//! the next periodic check is due, so each thread remembers its own.

use std::collections::HashSet;
use std::hash::BuildHasher;

use super::sampler::{Choice, Refusal};

/// Past this many launches, they are asked about again.
const REMEMBERED: usize = 1 << 12;

/// `S` is the tables' hasher.
#[derive(Default)]
pub struct Refusals<S> {
    until: u64,
    kernels: HashSet<u32, S>,
    launches: HashSet<u64, S>,
}

impl<S: BuildHasher> Refusals<S> {
    /// `launch` gives a hash that differs for any two launches that the sampler tells apart.
    pub fn choose(
        &mut self,
        kernel: u32,
        now: u64,
        launch: impl FnOnce() -> u64,
        ask: impl FnOnce() -> Result<Choice, Refusal>,
    ) -> Option<Choice> {
        if now >= self.until || self.launches.len() > REMEMBERED {
            self.kernels.clear();
            self.launches.clear();
        }
        (!self.kernels.contains(&kernel)).then_some(())?;
        let launch = Some(launch()).filter(|launch| !self.launches.contains(launch))?;
        let answer = ask();
        // A check moves the time at which the next is due, and may bring it forward.
        self.until = answer.err().map_or(0, |refusal| refusal.until);
        match answer {
            Ok(choice) => return Some(choice),
            Err(Refusal { is_for_any_launch: true, .. }) => self.kernels.insert(kernel),
            Err(_) => self.launches.insert(launch),
        };
        None
    }
}

#[cfg(test)]
mod tests {
    use std::hash::RandomState;

    use super::super::sampler::{Now, Sampler, Subject};
    use super::*;

    /// The launches that are chosen out of 100,000 in 100 s, and how often the sampler is asked.
    fn chosen(hold: u64, variants: u64, remembers: bool) -> (Vec<u64>, usize) {
        let mut sampler = Sampler::<RandomState>::new(None);
        let (mut refusals, mut now, mut asked) = (Refusals::<RandomState>::default(), 0, 0);
        let is_chosen = |&n: &u64| {
            let (kernel, variant) = ((n % 7) as u32, n % (7 * variants));
            now += 1_000_000;
            if !remembers {
                refusals = Refusals::default();
            }
            let ask = || {
                asked += 1;
                sampler.choose(
                    Subject::Kernel(kernel),
                    Now { time: now, records: n },
                    || variant,
                    || false,
                )
            };
            let Some(choice) = refusals.choose(kernel, now, || variant, ask) else { return false };
            // Holds differ, so that some checks bring the next one forward.
            let end = now + hold * (1 + n % 3 * 4);
            sampler.held(choice, [std::mem::replace(&mut now, end), end], true);
            true
        };
        ((0..100_000).filter(is_chosen).collect(), asked)
    }

    #[test]
    fn the_same_launches_are_chosen_and_the_sampler_is_seldom_asked() {
        for hold in [1000, 2_000_000, 30_000_000] {
            for variants in [1, 5, 100_000] {
                let ((launches, asked), (expected, _)) =
                    (chosen(hold, variants, true), chosen(hold, variants, false));
                assert_eq!(launches, expected, "{hold} ns, {variants} variants");
                assert!(asked < 2000, "asked {asked} times with {hold} ns, {variants} variants");
            }
        }
    }
}
