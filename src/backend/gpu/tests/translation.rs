//! Every kernel as Vulkan, Metal and DX12 would get it.
//!
//! With `POLYAD_KERNELS` set to a folder, the kernels are also written there, for `tests/shaders.py`
//! to put through compilers that owe nothing to naga.

use std::collections::BTreeMap;
use std::path::Path;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::Loss;
use crate::backend::gpu::kernels::{Kernel, Kernels, general_source};
use crate::backend::gpu::team::Teams;
use crate::backend::{Pass, Precision, Rule, Setup, Task};
use crate::limits::MAX_RANK;

fn parse(source: &str) -> (naga::Module, naga::valid::ModuleInfo) {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let capabilities = Capabilities::SUBGROUP;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
    (module, info)
}

/// With the options that wgpu and `Context` give a card that checks its own buffers' bounds.
fn spirv(source: &str) -> Vec<u8> {
    let (module, info) = parse(source);
    let options = spv::Options {
        lang_version: (1, 3),
        force_loop_bounding: false,
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        bounds_check_policies: naga::proc::BoundsCheckPolicies {
            index: naga::proc::BoundsCheckPolicy::Restrict,
            ..Default::default()
        },
        ..Default::default()
    };
    bytemuck::pod_collect_to_vec(&spv::write_vec(&module, &info, &options, None).unwrap())
}

fn hlsl(source: &str) -> String {
    let (module, info) = parse(source);
    // DX12 has subgroups only with the newer compiler.
    let has_subgroups = source.contains("subgroupShuffle");
    let shader_model = if has_subgroups { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
    let options = hlsl::Options { shader_model, force_loop_bounding: false, ..Default::default() };
    let mut text = String::new();
    hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None).unwrap();
    text
}

/// naga 31 leaves a subgroup's built-in without a value if it is a member of a struct.
fn sets_every_built_in(source: &str) -> bool {
    let uses_place = source.contains("@builtin(subgroup_invocation_id)");
    uses_place == hlsl(source).contains(" = WaveGetLaneIndex();")
}

fn export(folder: &str, name: &str, content: impl AsRef<[u8]>) {
    if let Some(root) = std::env::var_os("POLYAD_KERNELS") {
        let folder = Path::new(&root).join(folder);
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join(name), content)).unwrap();
    }
}

#[test]
fn every_kernel_translates_for_vulkan_metal_and_dx12() {
    let mut sources = BTreeMap::new();
    sources.insert(general_source(Kernel::Probe { lanes: 32 }).unwrap(), "probe".to_owned());
    for (order, rank, subgroup_size) in [(2, 1, None), (3, 50, Some(32)), (4, 300, None), (8, 1024, Some(64))]
    {
        let fancy = |loss, rule| Setup {
            precision: Precision::Mixed,
            extrapolates: true,
            ..Setup::plain(loss, rule, order, rank)
        };
        let parafac = Setup::plain(Loss::Frobenius, Rule::LeastSquares, order, rank);
        let tucker = Setup::projection(Task::Tucker { ranks: vec![rank; order] }, order, rank);
        for setup in
            [fancy(Loss::Kl, Rule::Multiplicative), fancy(Loss::Frobenius, Rule::Hals), parafac, tucker]
        {
            let kernels = Kernels::new(order, &setup, subgroup_size, None);
            for kernel in kernels.all(if rank < 100 { 1 } else { order - 1 }) {
                let name = format!("{:?}-order{order}-rank{rank}-{kernel:?}-{}", setup.loss, sources.len());
                let name = name.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "");
                sources.entry(kernels.source(kernel)).or_insert(name);
            }
        }
    }
    for (source, name) in sources {
        let (module, info) = parse(&source);
        let options = msl::Options { lang_version: (2, 4), ..Default::default() };
        msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(sets_every_built_in(&source), "{name}");
        export("all", &format!("{name}.wgsl"), &source);
        export("all", &format!("{name}.hlsl"), hlsl(&source));
        export("all", &format!("{name}.spv"), spirv(&source));
    }
}

#[test]
fn a_built_in_that_is_lost_in_translation_is_noticed() {
    let source = "
        @group(0) @binding(0) var<storage, read_write> places: array<u32>;
        struct Thread { @builtin(local_invocation_index) local: u32, @builtin(subgroup_invocation_id) lane: u32 }
        @compute @workgroup_size(64)
        fn main(thread: Thread) { places[thread.local] = subgroupShuffle(thread.lane, 0u); }";
    assert!(!sets_every_built_in(source), "naga has mended this, so the check can go");
    export("faulty", "lost-built-in.hlsl", hlsl(source));
}

/// Registers grow with the `vec4`s per lane, so each team is taken at the ranks where that changes.
#[test]
fn every_shape_of_the_sparse_pass_translates() {
    let mut sources = BTreeMap::new();
    for (loss, subgroup_size) in
        [(Loss::Kl, Some(8)), (Loss::Kl, Some(32)), (Loss::Kl, None), (Loss::Frobenius, None)]
    {
        let mut highest_ranks = std::collections::HashMap::new();
        for rank in 1..=MAX_RANK {
            let kernels =
                Kernels::new(2, &Setup::plain(loss, Rule::Multiplicative, 2, rank), subgroup_size, None);
            let (team, Teams { vecs, .. }) = (kernels.pass_team(), kernels.teams);
            // A row that does not fill its last lanes needs their guard too.
            if vecs % team.lanes != 0 || vecs < 4 || rank == MAX_RANK {
                highest_ranks.insert((team, vecs.div_ceil(team.lanes)), rank);
            }
        }
        for rank in highest_ranks.into_values() {
            for (order, buffers, precision) in [
                (2, 1, Precision::F32),
                (3, 1, Precision::F32),
                (3, 2, Precision::Mixed),
                (8, 7, Precision::F32),
            ] {
                let setup = Setup { precision, ..Setup::plain(loss, Rule::Multiplicative, order, rank) };
                let kernels = Kernels::new(order, &setup, subgroup_size, None);
                let lanes = kernels.pass_team().lanes;
                let name =
                    format!("{loss:?}-order{order}-rank{rank}-{lanes}lanes-{precision:?}-{}", sources.len());
                sources.entry(kernels.source(kernels.pass(Pass::Measured, buffers))).or_insert(name);
            }
        }
    }
    for (source, name) in sources {
        export("passes", &format!("{name}.spv"), spirv(&source));
    }
}
