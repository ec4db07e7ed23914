//! Runs of one kind come in streaks, since the processor predicts a run's branches from the runs before it.

/// A streak is at most this part of the runs so far, so that even the rarest kind has had its turns.
const PART: u32 = 256;
const LONGEST: u32 = 64;

/// Draws a point of `0..2^32` for each streak.
#[derive(Debug)]
pub struct Streaks {
    /// Advances by the golden ratio, so that even a few draws are divided as the weights say.
    phase: u32,
    runs: u32,
    left: u32,
}

impl Streaks {
    pub fn new(phase: u32) -> Streaks {
        Streaks { phase, runs: 0, left: 0 }
    }

    /// Counts a run. Gives a point if a new streak begins with that run.
    #[inline]
    pub fn draw(&mut self) -> Option<u32> {
        if let Some(left) = self.left.checked_sub(1) {
            self.left = left;
            return None;
        }
        let length = (self.runs / PART).clamp(1, LONGEST);
        (self.runs, self.left) = (self.runs.saturating_add(length), length - 1);
        self.phase = self.phase.wrapping_add(0x9e37_79b9);
        Some(self.phase)
    }
}
