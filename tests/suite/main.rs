//! The tests of the public library and of the real binary, in one process that shares one GPU.

mod binary;
mod cases;
mod contexts;
mod counting;
mod faults;
mod formats;
mod gpu;
mod groups;
mod options;
mod outputs;
mod planted;
mod preferences;
mod properties;
mod real_data;
mod reductions;
mod semantics;
mod solvers;
mod spectra;
mod support;
mod tables;
mod tuning;
mod weighting;
