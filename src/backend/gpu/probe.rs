//! Tries teams within a subgroup on a device that has just been opened.
//!
//! They assume that a subgroup is as wide as the driver says, that it holds threads which follow
//! each other in the workgroup, and that a team can talk while its neighbours do something else.
//! Where any of that is false, a fit would be wrong without a sign.

use std::sync::Arc;

use super::context::Context;
use super::kernels::{Kernel, Params, general_source};
use super::memory::Memory;
use super::recorder::Recorder;
use super::team::{WIDEST_IN_SUBGROUP, WORKGROUP};
use crate::Result;

const WORKGROUPS: usize = 2;

/// Tries the widest team, which shows the layout, and the narrowest, whose neighbours diverge most.
pub fn subgroups_work(context: &Arc<Context>, size: usize) -> bool {
    let widths = [size.min(WIDEST_IN_SUBGROUP), 2];
    let kernels = widths.map(|lanes| Kernel::Probe { lanes }).into_iter().chain([Kernel::Mark]);
    context.compiling(kernels.filter_map(general_source).collect(), || {
        size >= 2
            && widths
                .into_iter()
                .all(|lanes| answers(context, lanes).is_ok_and(|found| found == expected(lanes)))
    })
}

/// The last team is left out.
fn teams(lanes: usize) -> usize {
    WORKGROUPS * WORKGROUP / lanes - 1
}

fn answers(context: &Arc<Context>, lanes: usize) -> Result<Vec<[f32; 4]>> {
    let mut memory = Memory::new(context, u64::MAX, None);
    let answers = memory.allocate((teams(lanes) * lanes * 16) as u64)?;
    let mut recorder = Recorder::new(context.clone(), None, &memory)?;
    let params = Params { count: teams(lanes) as u32, ..Params::default() };
    recorder.dispatch(Kernel::Probe { lanes }, &[&answers], params, WORKGROUPS)?;
    Ok(recorder.download(&answers)?.as_chunks().0.to_vec())
}

/// What `shaders/probe.wgsl` writes on a sound device. The numbers are small and whole, so exact.
fn expected(lanes: usize) -> Vec<[f32; 4]> {
    let answer = |item: usize| {
        let (team, turns) = (item / lanes, item / lanes % 3 + 1);
        let sum: usize = (team * lanes..(team + 1) * lanes).sum();
        let voted: usize = (0..turns).map(|turn| team * lanes + (team + turn) % lanes).sum();
        [item % lanes, turns * sum, voted, voted].map(|number| number as f32)
    };
    (0..teams(lanes) * lanes).map(answer).collect()
}
