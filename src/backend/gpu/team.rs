//! How many threads share a factor row, and how they talk.
//!
//! A team is as wide as the row allows, since that reads it in the fewest memory transactions.

/// The threads of a workgroup that holds several teams.
pub const WORKGROUP: usize = 128;
/// A team's votes must fit one word.
pub const WIDEST_IN_SUBGROUP: usize = 32;
const WIDEST_IN_WORKGROUP: usize = 64;

// These four keep every sparse pass within 128 registers on AMD's compiler, which `tests/shaders.py`
// checks. To evaluate the model, a lane also holds its own row, and each product until the team has summed.
const MOST_PER_LANE: usize = 8;
const MOST_PER_LANE_WHEN_EVALUATING: usize = 6;
const MOST_PRODUCTS: usize = 20;
const MOST_PRODUCTS_WHEN_EVALUATING: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    None,
    Subgroup,
    Workgroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Team {
    pub lanes: usize,
    /// Teams in a workgroup.
    pub per_workgroup: usize,
    pub channel: Channel,
    /// The entries that a sparse pass gathers at a time.
    pub batch: usize,
}

impl std::fmt::Display for Team {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let channel = match self.channel {
            Channel::None => "",
            Channel::Subgroup => " in a subgroup",
            Channel::Workgroup => " in a workgroup",
        };
        write!(f, "{} lane{}{channel}", self.lanes, if self.lanes == 1 { "" } else { "s" })
    }
}

/// What a team is chosen from.
#[derive(Clone, Copy, Debug)]
pub struct Teams {
    /// The `vec4`s in a row.
    pub vecs: usize,
    pub subgroup_size: Option<usize>,
    /// As [`PassShape::lanes`](super::PassShape::lanes).
    pub most_lanes: Option<usize>,
}

impl Teams {
    pub fn mttkrp(self) -> Team {
        // Such as rank 320, which would leave a sixth of 32 lanes idle.
        let suits_16 = self.vecs.next_multiple_of(16) < self.vecs.next_multiple_of(32);
        let usual = if suits_16 && self.vecs <= 16 * MOST_PER_LANE { 16 } else { 32 };
        let lanes = self.lanes_within(WORKGROUP, usual, MOST_PER_LANE);
        self.team(lanes, Channel::None, MOST_PRODUCTS)
    }

    /// For a pass that works out the model at each entry, which is a sum over the whole team.
    pub fn evaluating_pass(self) -> Team {
        match self.lanes_in_subgroup(MOST_PER_LANE_WHEN_EVALUATING) {
            Some(lanes) => self.team(lanes, Channel::Subgroup, MOST_PRODUCTS_WHEN_EVALUATING),
            // Barriers would cost more than so short a row.
            None if self.vecs <= 4 => self.team(1, Channel::None, MOST_PRODUCTS_WHEN_EVALUATING),
            None => {
                let lanes = self.vecs.next_power_of_two().min(WIDEST_IN_WORKGROUP);
                // Segments differ in length, so two teams could not meet at the same barriers.
                Team {
                    per_workgroup: 1,
                    ..self.team(lanes, Channel::Workgroup, MOST_PRODUCTS_WHEN_EVALUATING)
                }
            }
        }
    }

    pub fn hals(self) -> Team {
        match self.lanes_in_subgroup(MOST_PER_LANE) {
            Some(lanes) => self.team(lanes, Channel::Subgroup, 0),
            // The lanes take turns, so few of them wait less.
            None => self.team(self.vecs.div_ceil(4).next_power_of_two(), Channel::Workgroup, 0),
        }
    }

    fn lanes_in_subgroup(self, most_per_lane: usize) -> Option<usize> {
        let widest = self.subgroup_size?.min(WIDEST_IN_SUBGROUP);
        let lanes = self.lanes_within(widest, widest, most_per_lane);
        (lanes > 1 && self.vecs <= lanes * most_per_lane).then_some(lanes)
    }

    /// The usual width or the one asked for, as far as the row and the registers allow.
    fn lanes_within(self, widest: usize, usual: usize, most_per_lane: usize) -> usize {
        let wanted = self.most_lanes.unwrap_or(usual).min(self.vecs);
        wanted.max(self.vecs.div_ceil(most_per_lane)).next_power_of_two().min(widest)
    }

    fn team(self, lanes: usize, channel: Channel, most_products: usize) -> Team {
        let per_lane = self.vecs.div_ceil(lanes);
        let batch = [4, 2].into_iter().find(|batch| batch * per_lane <= most_products).unwrap_or(1);
        Team { lanes, per_workgroup: WORKGROUP / lanes, channel, batch }
    }
}
