//! Joins the files of `shaders/` with generated constants.

use bytemuck::{Pod, Zeroable};

use crate::backend::{DEAD, HEAVIEST_PENALTY, LONGEST_STRIDE, Precision, Rule, Setup, TINY, headroom};

/// Mirrors `Params` in `shaders/common.wgsl`, which says what the fields mean.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Params {
    pub count: u32,
    pub first: u32,
    pub span: u32,
    pub add: u32,
    pub mode: u32,
    pub segments: u32,
    pub momentum: f32,
    pub floor: f32,
    pub l1: f32,
    pub l2: f32,
    pub smoothing: f32,
    pub slab_width: u32,
    pub offsets: [u32; 8],
    pub columns: [u32; 8],
    pub vecs: u32,
    pub padding: [u32; 3],
}

/// Stands for no row or slot.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// `sources` is the number of buffers that the gathers read: one, or one per other mode.
    SparsePass {
        with_loss: bool,
        from_mirror: bool,
        is_slab: bool,
        sources: usize,
    },
    Fold,
    System,
    Update(Rule),
    Gram,
    Total,
    Rescale,
    Normalize,
    Measure(Term),
    Project,
    Cross,
    Mark,
}

/// Mirrors the constants in `shaders/measure.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Divergence,
    Model,
    Inner,
    Penalty,
}

/// The threads that share a row.
#[derive(Clone, Copy)]
pub struct Team {
    lanes: usize,
    /// Teams in a workgroup.
    pub per_workgroup: usize,
    source: &'static str,
}

macro_rules! shader {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),+) };
}

/// What shapes the kernels of one run.
#[derive(Clone)]
pub struct Kernels {
    pub order: usize,
    pub setup: Setup,
    pub subgroup_size: Option<u32>,
}

impl Kernels {
    /// The `vec4`s in a padded row. Past the first, they come in whole 32-byte memory sectors.
    pub fn vecs(&self) -> usize {
        if self.setup.rank <= 4 { 1 } else { self.setup.rank.div_ceil(8) * 2 }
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

    /// As wide as the row allows, since that reads it in the fewest memory transactions.
    pub fn team(&self, lanes_talk: bool) -> Team {
        const MOST_PER_LANE: usize = 8;
        let (vecs, widest) = (self.vecs(), self.vecs().next_power_of_two());
        let several = |lanes, source| Team { lanes, per_workgroup: 128 / lanes, source };
        match self.subgroup_size.map(|size| widest.min(size as usize).min(32)) {
            // Such as rank 320, which would leave a sixth of 32 lanes idle.
            _ if !lanes_talk && vecs <= 128 && vecs.next_multiple_of(16) < vecs.next_multiple_of(32) => {
                several(widest.min(16), shader!("team", "team_alone"))
            }
            _ if !lanes_talk => several(widest.min(32), shader!("team", "team_alone")),
            Some(lanes) if lanes > 1 && vecs <= lanes * MOST_PER_LANE => {
                several(lanes, shader!("team", "team_subgroup"))
            }
            _ if vecs <= 4 => several(1, shader!("team", "team_alone")),
            _ => Team { lanes: widest.min(64), per_workgroup: 1, source: shader!("team", "team_workgroup") },
        }
    }

    pub fn source(&self, kernel: Kernel) -> String {
        let Setup { rank, rule, precision, extrapolates, .. } = self.setup;
        let team = |lanes_talk| {
            let Team { lanes, source, .. } = self.team(lanes_talk);
            format!("const LANES = {lanes}u;\n{source}")
        };
        let side = format!("const SIDE = {}u;\n", self.tile_side());
        let update = format!("const EXTRAPOLATES = {extrapolates};\n{}", shader!("update"));
        let body = match kernel {
            Kernel::SparsePass { with_loss, from_mirror, is_slab, sources } => {
                let (team, gathers) = (team(rule == Rule::Kl), gathers(from_mirror, sources));
                format!(
                    "const WITH_LOSS = {with_loss};\nconst SLAB = {is_slab};\n{team}{gathers}{}",
                    shader!("sparse_pass")
                )
            }
            Kernel::Update(Rule::Kl) => update + shader!("penalties", "update_kl"),
            Kernel::Update(Rule::Hals) => update + &team(true) + shader!("update_hals"),
            Kernel::Update(rule) => format!(
                "const LEAST_SQUARES = {};\n{side}{update}{}",
                rule == Rule::LeastSquares,
                shader!("update_product")
            ),
            Kernel::Fold => shader!("fold").into(),
            Kernel::System => shader!("penalties", "system").into(),
            Kernel::Gram => side + shader!("gram"),
            // The same in every run, so it is compiled once.
            Kernel::Total => return common(2, 1, 1, Rule::Kl) + shader!("total"),
            Kernel::Rescale => shader!("penalties", "rescale").into(),
            Kernel::Normalize => {
                format!("const MIRRORED = {};\n{}", precision == Precision::Mixed, shader!("normalize"))
            }
            Kernel::Measure(term) => format!("const TERM = {}u;\n{}", term as u32, shader!("measure")),
            Kernel::Project => shader!("project").into(),
            Kernel::Cross => shader!("cross").into(),
            Kernel::Mark => return shader!("mark").into(),
        };
        common(self.order, rank, self.vecs(), rule) + &body
    }
}

fn common(order: usize, rank: usize, vecs: usize, rule: Rule) -> String {
    let (headroom, kl) = (headroom(order), rule == Rule::Kl);
    format!(
        "const ORDER = {order}u;\nconst RANK = {rank}u;\nconst VECS = {vecs}u;\nconst HEADROOM = {headroom}u;\n\
         const KL = {kl};\nconst TINY = {TINY:e}f;\nconst DEAD = {DEAD:e}f;\n\
         const HEAVIEST_PENALTY = {HEAVIEST_PENALTY:e}f;\nconst LONGEST_STRIDE = {LONGEST_STRIDE:e}f;\n{}",
        shader!("common")
    )
}

/// The bindings of the gathered factors, and the function that reads them.
fn gathers(from_mirror: bool, sources: usize) -> String {
    let (stored, unpacked) = match from_mirror {
        true => ("vec2u", "vec4f(unpack2x16float(cells.x), unpack2x16float(cells.y))"),
        false => ("vec4f", "cells"),
    };
    let mut source = format!("fn unpack(cells: {stored}) -> vec4f {{ return {unpacked}; }}\n");
    let mut choices = String::new();
    for at in 0..sources {
        source +=
            &format!("@group(1) @binding({}) var<storage, read> source{at}: array<{stored}>;\n", 6 + at);
        if at > 0 {
            choices += &format!("    if gather == {at}u {{ return unpack(source{at}[at]); }}\n");
        }
    }
    source
        + &format!(
            "fn gathered(gather: u32, at: u32) -> vec4f {{\n{choices}    return unpack(source0[at]);\n}}\n"
        )
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl, spv};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    fn translate(source: &str, has_subgroups: bool) {
        let module = naga::front::wgsl::parse_str(source)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        let capabilities = Capabilities::SUBGROUP;
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
        let options = spv::Options { lang_version: (1, 3), ..Default::default() };
        assert!(!spv::write_vec(&module, &info, &options, None).unwrap().is_empty());
        let options = msl::Options { lang_version: (2, 4), ..Default::default() };
        assert!(
            msl::write_string(&module, &info, &options, &Default::default())
                .unwrap()
                .0
                .contains("kernel void")
        );
        // DX12 has subgroups only with the newer compiler.
        let shader_model = if has_subgroups { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
        let (mut text, options) = (String::new(), hlsl::Options { shader_model, ..Default::default() });
        hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None).unwrap();
        assert!(text.contains("numthreads"));
    }

    #[test]
    fn every_kernel_translates_for_vulkan_metal_and_dx12() {
        use Kernel::*;
        let rules = [Rule::Kl, Rule::Multiplicative, Rule::Hals, Rule::LeastSquares];
        for (rule, is_plain) in rules.into_iter().flat_map(|rule| [(rule, false), (rule, true)]) {
            for (order, rank, subgroup_size) in
                [(2, 1, None), (3, 50, Some(32)), (4, 300, None), (8, 1024, Some(64))]
            {
                let setup = Setup {
                    precision: if is_plain { Precision::F32 } else { Precision::Mixed },
                    extrapolates: !is_plain,
                    ..Setup::plain(rule, order, rank)
                };
                let kernels = Kernels { order, setup, subgroup_size };
                let passes = [(false, 1), (true, order - 1)].map(|(both, sources)| SparsePass {
                    with_loss: both && !is_plain,
                    from_mirror: both && !is_plain,
                    is_slab: both == is_plain && rule == Rule::LeastSquares,
                    sources,
                });
                let measures = [Term::Divergence, Term::Model, Term::Inner, Term::Penalty].map(Measure);
                for kernel in
                    [Fold, System, Update(rule), Gram, Total, Rescale, Normalize, Project, Cross, Mark]
                        .into_iter()
                        .chain(passes)
                        .chain(measures)
                {
                    translate(&kernels.source(kernel), subgroup_size.is_some());
                }
            }
        }
    }
}
