//! The main job: from counts to frames, a score and the best fillers of a slot.
//!
//! `cargo run --release --example frames`

use polyad::{Device, Fit, Tensor};

fn main() -> polyad::Result<()> {
    let counts = Tensor::read("datasets/english-svo.tsv.gz")?;
    let model = Fit::ntf(30).device(Device::auto()).run(&counts)?;

    for (at, mode) in model.modes().iter().enumerate() {
        let heaviest = &model.top_rows(at, 5)[0];
        let labels: Vec<_> = heaviest.iter().map(|&(row, _)| mode.label(row)).collect();
        println!("the first frame's {}s: {}", mode.name(), labels.join(", "));
    }

    println!("{:?}", model.score(&[Some("pass"), Some("Congress"), Some("bill")])?);
    for (object, value) in model.complete(&[Some("pass"), Some("Congress"), None])?.take(5) {
        println!("{object}\t{value:.3}");
    }
    Ok(())
}
