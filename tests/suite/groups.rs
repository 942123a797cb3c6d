//! Fits that several processes share, with threads in the place of the processes.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};

use polyad::{Device, Fit, GpuOptions, Group, Loss, Model, Precision, ReadOptions, Tensor, TensorFormat};

use crate::support::*;

#[derive(Debug)]
struct Post {
    barrier: Barrier,
    /// By sender, then by receiver.
    parts: Vec<Mutex<Vec<Vec<u8>>>>,
    /// The bytes that all-to-all calls have moved between two different members.
    traded: AtomicUsize,
}

#[derive(Debug)]
struct Member(usize, Arc<Post>);

impl Member {
    fn deliver(&self, parts: Vec<Vec<u8>>, received: &mut [u8], counts: &[usize]) {
        let Self(rank, post) = self;
        *post.parts[*rank].lock().unwrap() = parts;
        post.barrier.wait();
        let arrived: Vec<Vec<u8>> =
            post.parts.iter().map(|parts| parts.lock().unwrap()[*rank].clone()).collect();
        post.barrier.wait();
        assert_eq!(arrived.iter().map(Vec::len).collect::<Vec<_>>(), counts);
        received.copy_from_slice(&arrived.concat());
    }
}

impl Group for Member {
    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        self.1.parts.len()
    }

    fn machine(&self) -> usize {
        0
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8], counts: &[usize]) {
        self.deliver(vec![own.to_vec(); self.size()], all, counts);
    }

    fn all_to_all(&self, mut sent: &[u8], sent_counts: &[usize], received: &mut [u8], counts: &[usize]) {
        self.1.traded.fetch_add(sent.len() - sent_counts[self.0], Ordering::Relaxed);
        let parts = sent_counts.iter().map(|&count| sent.split_off(..count).unwrap().to_vec()).collect();
        self.deliver(parts, received, counts);
    }
}

/// Each member's model, and the bytes that they traded.
fn shared_fit(fit: &Fit, tensor: &Tensor, members: usize) -> (Vec<Model>, usize) {
    let folder = Folder::new();
    let path = folder.path("tensor.tns");
    tensor.write(&path, TensorFormat::Tns).unwrap();
    let parts = (0..members).map(|_| Mutex::default()).collect();
    let post = Arc::new(Post { barrier: Barrier::new(members), parts, traded: AtomicUsize::new(0) });
    let run = |rank| {
        let partition =
            ReadOptions::default().read_partition(&[&path], Arc::new(Member(rank, post.clone())))?;
        fit.run_partition(partition, |_| ControlFlow::Continue(()))
    };
    let models = std::thread::scope(|scope| {
        // A member that waits for the others must not hold up a thread of theirs.
        let threads: Vec<_> =
            (0..members).map(|rank| scope.spawn(move || on_threads(1, || run(rank)))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().unwrap().model).collect()
    });
    (models, post.traded.load(Ordering::Relaxed))
}

fn assert_same_as_alone(fit: Fit, tensor: &Tensor, members: usize) {
    let fit = fit.tolerance(0.0).iterations(5);
    let (alone, (models, _)) = (fit.run(tensor).unwrap(), shared_fit(&fit, tensor, members));
    let (found, expected) = (models[0].training().gain, alone.training().gain);
    assert_close(found, expected, 1e-4 * expected.abs(), &format!("{fit:?}"));
    assert!(models[0].compare(&alone).unwrap().score > 0.9999, "{fit:?}");
    assert!(models.iter().all(|model| bytes(model) == bytes(&models[0])));
}

#[test]
fn rows_that_travel_in_several_pieces_give_the_model_of_one_process() {
    // Each of the two owns more than 2 MiB of the last factor.
    let tensor =
        polyad::Workload { shape: vec![30, 300, 40_000], draws: 100_000, zipf: false }.generate(0).unwrap();
    for device in fast_devices() {
        let mixed = Fit::ntf(32).smoothing(0.1).precision(Precision::Mixed);
        for fit in [mixed, Fit::parafac(32).l2(0.1)] {
            assert_same_as_alone(fit.device(device.clone()), &tensor, 2);
        }
    }
}

#[test]
fn a_process_may_have_split_factors_streamed_entries_or_no_rows() {
    let cramped = gpu(GpuOptions { memory: Some(400_000), binding: Some(8192), ..GpuOptions::default() });
    for device in [Device::cpu()].into_iter().chain(cramped) {
        for fit in [Fit::ntf(7), Fit::ntf(7).loss(Loss::Frobenius).l1(0.01)] {
            assert_same_as_alone(fit.device(device.clone()), &zipf(&[2, 900, 600], 40_000), 3);
        }
    }
}

#[test]
fn processes_whose_entries_have_no_row_in_common_trade_none() {
    let entry = |at: u32| {
        let half = 1000 * (at % 2);
        ([half + at / 2 % 1000, half + (at / 2 % 1000 + at / 2000 * 7) % 1000], 1.0 + f64::from(at % 5))
    };
    let tensor = Tensor::from_entries(&[2000, 2000], (0..16_000).map(entry)).unwrap();
    let traded = |iterations| {
        shared_fit(&Fit::ntf(16).tolerance(0.0).iterations(iterations).device(Device::cpu()), &tensor, 2).1
    };
    // Only the column sums and the loss remain, where all rows would be 256,000 bytes.
    assert!((traded(12) - traded(4)) / 8 < 1000);
}
