//! The profiles that SURW draws its interesting steps from.

use alloc::vec::Vec;
use core::ops::Range;

use crate::model::event::Event;
use crate::strategy::guided::{Note, Pace, Selection, Share, Use};
use crate::strategy::seeded::Rng;

/// One profile misses what only other schedules reach.
const KEPT: usize = 4;
/// Runs between two profiles, once there are enough.
const REFRESH: u64 = 64;
/// The most interesting steps in a run; spinning inflates a count.
const MAX_TOKENS: u64 = 1 << 20;

#[derive(Debug)]
struct Object {
    uses: Range<usize>,
    /// The steps on this object and on those before it.
    steps_so_far: u64,
}

#[derive(Debug)]
struct Profile {
    /// In the order of their names, with no counts.
    shares: Vec<Share>,
    /// By thread: the index of its share.
    places: Vec<u32>,
    uses: Vec<Use>,
    objects: Vec<Object>,
}

impl Profile {
    fn read(events: &[Event]) -> Option<Profile> {
        let (mut threads, mut uses) = (Vec::new(), Vec::new());
        for note in events.iter().filter_map(Note::decode) {
            match note {
                Note::Thread { name, parent } if parent.index() <= threads.len() => {
                    threads.push((name, threads.len(), parent));
                }
                Note::Use(used) if used.thread.index() < threads.len() => uses.push(used),
                _ => {}
            }
        }
        threads.sort_unstable();
        let mut places = alloc::vec![0; threads.len()];
        threads.iter().zip(0..).for_each(|(&(_, id, _), place)| places[id] = place);
        let shares = threads.iter().map(|it| Share { name: it.0, parent: places[it.2.index()], ..Share::default() });
        let shares = shares.collect();
        uses.sort_unstable_by_key(|used| (used.object, used.thread));
        let (mut objects, mut start, mut steps_so_far) = (Vec::new(), 0, 0);
        for of_one in uses.chunk_by(|one, other| one.object == other.object) {
            steps_so_far += of_one.iter().map(|used| u64::from(used.count)).sum::<u64>();
            objects.push(Object { uses: start..start + of_one.len(), steps_so_far });
            start += of_one.len();
        }
        (!objects.is_empty()).then_some(Profile { shares, places, uses, objects })
    }

    /// The paper draws an object by its steps. That favours the busiest lock, so half of the draws do not.
    fn draw_object(&self, rng: &mut Rng) -> &Object {
        if rng.one_in(2) {
            return &self.objects[rng.index(self.objects.len())];
        }
        let step = rng.below(self.objects[self.objects.len() - 1].steps_so_far);
        &self.objects[self.objects.partition_point(|object| object.steps_so_far <= step).min(self.objects.len() - 1)]
    }

    fn select(&self, pace: Pace, rng: &mut Rng) -> Selection {
        let everything = self.objects.len() > 1 && rng.one_in(8);
        let uses = if everything { &self.uses[..] } else { &self.uses[self.draw_object(rng).uses.clone()] };
        let excess = uses.iter().map(|used| u64::from(used.count)).sum::<u64>().div_ceil(MAX_TOKENS).max(1);
        let mut shares = self.shares.clone();
        for used in uses {
            let share = &mut shares[self.places[used.thread.index()] as usize];
            share.count += u64::from(used.count).div_ceil(excess) as u32;
            share.first = used.first;
        }
        Selection { shares, everything, pace, entropy: rng.word() }
    }
}

#[derive(Debug, Default)]
pub struct Profiles {
    kept: Vec<Profile>,
    asked: u64,
}

impl Profiles {
    /// None when it is time for a profiling run.
    pub fn select(&mut self, pace: Pace, rng: &mut Rng) -> Option<Selection> {
        self.asked += 1;
        let is_due = self.kept.is_empty() || self.asked == 8 || self.asked.is_multiple_of(REFRESH);
        (!is_due).then(|| self.kept[rng.index(self.kept.len())].select(pace, rng))
    }

    pub fn digest(&mut self, events: &[Event]) {
        if let Some(profile) = Profile::read(events) {
            self.kept.truncate(KEPT - 1);
            self.kept.insert(0, profile);
        }
    }
}
