//! How much work goes into one submission.
//!
//! Windows resets a GPU that is busy with one for 2 s, and other desktops do much the same. What a
//! slow GPU does in a safe time would leave a fast one waiting for the host. So a job starts with
//! submissions that suit the slowest, and lengthens them as it sees them end early. Work is counted
//! in bytes read. Where a submission ends changes no bit of a result, so timing may decide it.

use std::time::Duration;

/// Half a second for the slowest GPUs that have a driver, which gather about 4 GB/s.
pub const LEAST_WORK: u64 = 2 << 30;
/// A few milliseconds for the fastest, which is enough to hide the cost of submitting.
const MOST_WORK: u64 = 32 << 30;
/// This leaves room for a card that throttles, or a mode whose rows miss the cache.
const AIM: Duration = Duration::from_millis(250);
/// A slow card may seem fast for as long as its caches hold the rows.
const MOST_GROWTH: u64 = 4;

/// A dense step's multiplications and additions that take as long as reading one byte.
pub const OPERATIONS_PER_BYTE: u64 = 8;

#[derive(Clone, Copy)]
pub struct Pace {
    least: u64,
    /// The most work in the next submission.
    pub limit: u64,
}

impl Pace {
    pub fn starting_at(least: u64) -> Self {
        Self { least, limit: least }
    }

    /// Whether a submission is worth waiting for. A short one would time the host more than the device.
    pub fn wants_to_time(&self, work: u64) -> bool {
        self.limit < MOST_WORK && work >= self.limit / MOST_GROWTH
    }

    pub fn observe(&mut self, work: u64, time: Duration) {
        let in_aim = (work as f64 * AIM.div_duration_f64(time)) as u64;
        let limit = in_aim.min(MOST_GROWTH * self.limit).clamp(1, MOST_WORK);
        // A power of two, so that the same few ranges of rows recur, and their bind groups with them.
        self.limit = (1 << limit.ilog2()).max(self.least);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_card_nears_the_watchdog_and_a_fast_one_is_soon_left_alone() {
        for gigabytes_per_second in [4.0, 15.0, 60.0, 300.0, 10_000.0] {
            let (mut pace, mut waits) = (Pace::starting_at(LEAST_WORK), 0);
            for _ in 0..20 {
                let seconds = pace.limit as f64 / (gigabytes_per_second * 1e9);
                assert!(seconds < 0.6, "{seconds} s at {gigabytes_per_second} GB/s");
                if pace.wants_to_time(pace.limit) {
                    pace.observe(pace.limit, Duration::from_secs_f64(seconds));
                    waits += 1;
                }
            }
            assert!(gigabytes_per_second < 300.0 || waits == 2, "{waits} waits");
        }
    }
}
