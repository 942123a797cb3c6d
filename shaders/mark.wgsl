// Ends every compute pass and submission. A watchdog may drop one in silence, and the count shows it.

@group(1) @binding(0) var<storage, read_write> finished: u32;

@compute @workgroup_size(1)
fn main() {
    finished += 1u;
}
