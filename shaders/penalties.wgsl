// The penalties as they bear on B = U∘λ. For kernels that bind `columns`.

// The part of each weight that the other modes hold.
fn other_scales(v: u32) -> vec4f {
    var product = vec4f(1.0);
    for (var mode = 0u; mode < ORDER; mode++) {
        if mode != params.mode {
            product *= columns.scales[mode][v];
        }
    }
    return max(product, vec4f(DEAD));
}

fn l1_on_b(v: u32) -> vec4f {
    return min(params.l1 / other_scales(v), vec4f(HEAVIEST_PENALTY));
}

fn l2_on_b(v: u32) -> vec4f {
    let others = other_scales(v);
    return min(params.l2 / (others * others), vec4f(HEAVIEST_PENALTY));
}
