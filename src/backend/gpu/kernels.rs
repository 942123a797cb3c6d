//! Joins the files of `shaders/` with generated constants.

use bytemuck::{Pod, Zeroable};

use super::inverse::PANEL_ROWS;
use super::team::{Channel, Team, Teams, WORKGROUP};
use crate::Loss;
use crate::backend::least_squares::{LEAST_RIDGE, RIDGE_PER_OVERLAP};
use crate::backend::{
    DEAD, HEAVIEST_PENALTY, LONGEST_STRIDE, Pass, Precision, Rule, Setup, TINY, Task, headroom, power_of_two,
};

/// Mirrors `Window` in `shaders/common.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Window {
    pub first: u32,
    pub stride: u32,
    pub vecs: u32,
    padding: u32,
}

impl Window {
    pub fn new(first: usize, stride: usize, vecs: usize) -> Self {
        Self { first: first as u32, stride: stride as u32, vecs: vecs as u32, padding: 0 }
    }
}

/// Mirrors `Params` in `shaders/common.wgsl`, which says what the fields mean.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Params {
    pub count: u32,
    pub first: u32,
    pub span: u32,
    pub parts: u32,
    pub add: u32,
    pub mode: u32,
    pub segments: u32,
    pub momentum: f32,
    pub floor: f32,
    pub l1: f32,
    pub l2: f32,
    pub smoothing: f32,
    pub offsets: [u32; 8],
    pub columns: [u32; 8],
    pub left: Window,
    pub right: Window,
    pub result: Window,
    pub times: f32,
    pub padding: [u32; 3],
}

/// Stands for no row or slot.
pub const NONE: u32 = u32::MAX;

/// The bindings of a sparse pass before those of the factors that it gathers from.
pub const OWN_BINDINGS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Gather g reads the buffer g modulo `sources`.
    SparsePass {
        with_loss: bool,
        from_mirror: bool,
        sources: usize,
    },
    Fold,
    System,
    Eliminate {
        in_panel: bool,
    },
    SquareProduct,
    Update(Update),
    Gram,
    Rescale,
    Normalize,
    Measure(Term),
    Total,
    Multiply,
    Cross,
    Copy,
    Mark,
    Probe {
        lanes: usize,
    },
}

/// The kernels that refit rows. [`Kernels::update`] chooses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// It needs no system, and totals the new rows' columns itself.
    Kl,
    Multiplicative,
    Hals,
    LeastSquares,
}

/// Mirrors the constants in `shaders/measure.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Divergence,
    Model,
    Inner,
    Penalty,
}

macro_rules! shader {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),+) };
}

/// The source of a kernel that is the same for every model, and so is compiled once.
pub fn general_source(kernel: Kernel) -> Option<String> {
    Some(match kernel {
        Kernel::Total => shader!("common", "total").into(),
        Kernel::Multiply => shader!("common", "multiply").into(),
        Kernel::Cross => shader!("common", "cross").into(),
        Kernel::Copy => shader!("common", "copy").into(),
        Kernel::Mark => shader!("mark").into(),
        Kernel::Probe { lanes } => format!(
            "const LANES = {lanes}u;\nconst WORKGROUP = {WORKGROUP}u;\n{}",
            shader!("common", "sum_subgroup", "vote", "probe")
        ),
        _ => return None,
    })
}

/// What shapes the kernels of one model.
#[derive(Clone)]
pub struct Kernels {
    pub order: usize,
    pub setup: Setup,
    pub teams: Teams,
}

impl Kernels {
    pub fn new(order: usize, setup: &Setup, subgroup_size: Option<usize>, most_lanes: Option<usize>) -> Self {
        // Past the first, a row's `vec4`s come in whole 32-byte memory sectors.
        let vecs = if setup.rank <= 4 { 1 } else { setup.rank.div_ceil(8) * 2 };
        Self { order, setup: setup.clone(), teams: Teams { vecs, subgroup_size, most_lanes } }
    }

    /// The `vec4`s in a padded row.
    pub fn vecs(&self) -> usize {
        self.teams.vecs
    }

    pub fn width(&self) -> usize {
        4 * self.vecs()
    }

    pub fn row_bytes(&self) -> u64 {
        16 * self.vecs() as u64
    }

    /// The threads along the side of a dense kernel's tile, each with four rows or columns.
    pub fn tile_side(&self) -> usize {
        if self.vecs() <= 8 { 8 } else { 16 }
    }

    pub fn tiles_across(&self) -> usize {
        self.vecs().div_ceil(self.tile_side())
    }

    pub fn pass_team(&self) -> Team {
        if self.setup.pass_evaluates_model() { self.teams.evaluating_pass() } else { self.teams.mttkrp() }
    }

    pub fn finds_loss(&self, pass: Pass) -> bool {
        self.setup.pass_evaluates_model() && pass != Pass::Sums
    }

    /// The shader that applies a rule under this model's loss.
    pub fn update(&self, rule: Rule) -> Update {
        match rule {
            Rule::Multiplicative => match self.setup.loss {
                Loss::Kl => Update::Kl,
                Loss::Frobenius => Update::Multiplicative,
            },
            Rule::Hals => Update::Hals,
            Rule::LeastSquares => Update::LeastSquares,
        }
    }

    pub fn reads_mirror(&self, pass: Pass) -> bool {
        self.setup.precision == Precision::Mixed && pass != Pass::Exact
    }

    /// The kernel of a sparse pass that gathers from this many buffers.
    pub fn pass(&self, pass: Pass, sources: usize) -> Kernel {
        Kernel::SparsePass { with_loss: self.finds_loss(pass), from_mirror: self.reads_mirror(pass), sources }
    }

    /// Every kernel that a run can use, so that all can be compiled before it.
    pub fn all(&self, sources: usize) -> Vec<Kernel> {
        let mut all = vec![Kernel::Fold, Kernel::Total, Kernel::Mark];
        for pass in [Pass::Sums, Pass::Measured, Pass::Exact] {
            if !all.contains(&self.pass(pass, sources)) {
                all.push(self.pass(pass, sources));
            }
        }
        match self.setup.task {
            Task::Updates => all.extend(self.update_kernels()),
            Task::Svd { .. } | Task::Tucker { .. } => {
                all.extend([Kernel::Copy, Kernel::Multiply, Kernel::Cross])
            }
        }
        all
    }

    fn update_kernels(&self) -> Vec<Kernel> {
        let Setup { rule, extrapolates, .. } = self.setup;
        let mut all = vec![Kernel::Update(self.update(rule)), Kernel::Rescale, Kernel::Normalize];
        let entry_term = if self.setup.pass_evaluates_model() { Term::Divergence } else { Term::Inner };
        all.extend([entry_term, Term::Model, Term::Penalty].map(Kernel::Measure));
        if self.setup.has_grams() {
            all.extend([Kernel::System, Kernel::Gram]);
        }
        match rule {
            // With momentum, HALS opens with multiplicative updates.
            Rule::Hals if extrapolates => all.push(Kernel::Update(self.update(Rule::Multiplicative))),
            Rule::Multiplicative | Rule::Hals => {}
            Rule::LeastSquares => {
                all.extend([Kernel::Eliminate { in_panel: true }, Kernel::SquareProduct]);
                if self.width() > PANEL_ROWS {
                    all.push(Kernel::Eliminate { in_panel: false });
                }
            }
        }
        all
    }

    pub fn sources(&self, sources: usize) -> Vec<String> {
        self.all(sources).into_iter().map(|kernel| self.source(kernel)).collect()
    }

    pub fn source(&self, kernel: Kernel) -> String {
        let Setup { rule, precision, extrapolates, .. } = self.setup;
        let side = format!("const SIDE = {}u;\n", self.tile_side());
        let update = format!("const EXTRAPOLATES = {extrapolates};\n{}", shader!("update"));
        let least_squares = |solves: bool| format!("const LEAST_SQUARES = {solves};\n");
        let body = match kernel {
            Kernel::SparsePass { with_loss, from_mirror, sources } => {
                self.sparse_pass(with_loss) + &gathers(self.order - 1, from_mirror, sources)
            }
            Kernel::Fold => shader!("fold").into(),
            Kernel::System => least_squares(rule == Rule::LeastSquares) + shader!("penalties", "system"),
            Kernel::Eliminate { in_panel } => format!(
                "const IN_PANEL = {in_panel};\nconst LEAST_RIDGE = {LEAST_RIDGE:e}f;\n\
                 const RIDGE_PER_OVERLAP = {RIDGE_PER_OVERLAP:e}f;\n{}",
                shader!("inverse", "eliminate")
            ),
            Kernel::SquareProduct => shader!("inverse", "square_product").into(),
            Kernel::Update(Update::Kl) => update + shader!("penalties", "update_kl"),
            Kernel::Update(Update::Hals) => update + &self.hals(),
            Kernel::Update(Update::Multiplicative) => {
                least_squares(false) + &side + &update + shader!("update_product")
            }
            Kernel::Update(Update::LeastSquares) => {
                least_squares(true) + &side + &update + shader!("update_product")
            }
            Kernel::Gram => side + shader!("gram"),
            Kernel::Rescale => shader!("penalties", "rescale").into(),
            Kernel::Normalize => {
                format!("const MIRRORED = {};\n{}", precision == Precision::Mixed, shader!("normalize"))
            }
            Kernel::Measure(term) => format!("const TERM = {}u;\n{}", term as u32, shader!("measure")),
            Kernel::Total
            | Kernel::Multiply
            | Kernel::Cross
            | Kernel::Copy
            | Kernel::Mark
            | Kernel::Probe { .. } => return general_source(kernel).unwrap_or_default(),
        };
        self.model() + &body
    }

    fn model(&self) -> String {
        let (order, rank, vecs) = (self.order, self.setup.rank, self.vecs());
        let headroom = headroom(order);
        // The least normal f16.
        let offset = if self.setup.is_non_negative() { power_of_two(-14) } else { 0.0 };
        format!(
            "const ORDER = {order}u;\nconst RANK = {rank}u;\nconst VECS = {vecs}u;\n\
             const HEADROOM = {headroom}u;\nconst TINY = {TINY:e}f;\n\
             const DEAD = {DEAD:e}f;\nconst HEAVIEST_PENALTY = {HEAVIEST_PENALTY:e}f;\n\
             const LONGEST_STRIDE = {LONGEST_STRIDE:e}f;\nconst MIRROR_OFFSET = {offset:e}f;\n{}{}",
            shader!("common", "model"),
            self.setup.loss.formula().wgsl()
        )
    }

    fn sparse_pass(&self, with_loss: bool) -> String {
        let team = self.pass_team();
        let sums = match team.channel {
            Channel::None => shader!("sum_alone"),
            Channel::Subgroup => shader!("sum_subgroup"),
            Channel::Workgroup => shader!("sum_workgroup"),
        };
        let is_slab = matches!(self.setup.task, Task::Tucker { .. });
        format!(
            "const WITH_LOSS = {with_loss};\nconst SLAB = {is_slab};\nconst BATCH = {}u;\n{}{sums}{}",
            team.batch,
            team_source(team),
            shader!("sparse_pass")
        )
    }

    fn hals(&self) -> String {
        let team = self.teams.hals();
        team_source(team)
            + match team.channel {
                Channel::Subgroup => shader!("hals", "vote", "update_hals_subgroup"),
                Channel::None | Channel::Workgroup => shader!("hals", "update_hals_workgroup"),
            }
    }
}

fn team_source(Team { lanes, per_workgroup, .. }: Team) -> String {
    // A plain 0 shows a compiler that the whole workgroup takes the same branches, as barriers need.
    let place = if per_workgroup == 1 { "0u" } else { "local / LANES" };
    format!(
        "const LANES = {lanes}u;\nconst WORKGROUP = {}u;\n\
         fn team_in_workgroup(local: u32) -> u32 {{ return {place}; }}\n{}",
        lanes * per_workgroup,
        shader!("team")
    )
}

/// The bindings of the gathered factors, and the functions that read them.
fn gathers(count: usize, from_mirror: bool, sources: usize) -> String {
    let (stored, unpacked) = if from_mirror {
        ("vec2u", "vec4f(unpack2x16float(cells.x), unpack2x16float(cells.y)) - MIRROR_OFFSET")
    } else {
        ("vec4f", "cells")
    };
    let mut source = format!("fn unpack(cells: {stored}) -> vec4f {{ return {unpacked}; }}\n");
    let mut choices = String::new();
    for at in 0..sources {
        let binding = OWN_BINDINGS + at;
        source += &format!("@group(1) @binding({binding}) var<storage, read> source{at}: array<{stored}>;\n");
        if at > 0 {
            choices += &format!("    if gather % {sources}u == {at}u {{ return unpack(source{at}[at]); }}\n");
        }
    }
    source += &format!(
        "fn gathered(gather: u32, at: u32) -> vec4f {{\n{choices}    return unpack(source0[at]);\n}}\n"
    );
    source += "fn multiply_by_every_gather(quad: u32, first: u32, lane: u32) {\n";
    for gather in 0..count {
        source += &format!("    multiply_by({gather}u, quad, first, lane);\n");
    }
    source + "}\n"
}
