//! A random search: which strategy makes each run.

use alloc::vec::{IntoIter, Vec};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::distinct::Lookout;
use super::{Search, Spec};
use crate::format::seed::Seed;
use crate::job::{Job, Plan, Run};

pub struct Campaign {
    opening: IntoIter<Seed>,
    random: Option<ChaCha8Rng>,
    lookout: Lookout,
}

impl Campaign {
    pub fn new(spec: Spec) -> Campaign {
        let random = spec.seed.map(|seed| {
            let mut key = [0; 32];
            key[..16].copy_from_slice(&seed.0);
            let mut random = ChaCha8Rng::from_seed(key);
            random.set_stream(spec.stream());
            random
        });
        Campaign { opening: spec.opening().into_iter(), random, lookout: Lookout::default() }
    }
}

impl Search for Campaign {
    fn next(&mut self, job: &mut Job) -> bool {
        let drawn = || self.random.as_mut().map(|random| Seed::from_words([random.next_u64(), random.next_u64()]));
        self.opening.next().or_else(drawn).map(|seed| job.plan = Plan::Seed(seed)).is_some()
    }

    fn digest(&mut self, _job: &Job, run: &Run<'_>) {
        self.lookout.see(run.facts.feedback[0]);
    }

    /// Every message asks for the sightings, which a [`super::Tally`] takes in.
    fn exchange(&mut self, _message: &[u8]) -> Vec<u8> {
        postcard::to_allocvec(&self.lookout.report()).unwrap_or_default()
    }
}
