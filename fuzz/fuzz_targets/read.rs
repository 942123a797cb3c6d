//! Every reader, on any bytes: no panic, no hang, no allocation out of proportion.
//! The first byte chooses the reader and its options.

#![no_main]

use std::sync::LazyLock;

use polyad::{Count, Model, ReadOptions, ValueColumn};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    tempfile::tempdir().unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, bytes)) = data.split_first() else { return };
    let path = FOLDER.path().join(if choice % 2 == 0 { "input" } else { "input.tns" });
    std::fs::write(&path, bytes).unwrap();
    let mut options = ReadOptions::default();
    match choice / 2 % 8 {
        0 => return drop(Count::default().run(&[path])),
        1 => return drop(Model::load_edited(path)),
        2 => options.labels = true,
        3 => (options.modes, options.header) = (vec![1.into(), 0.into()], Some(true)),
        4 => (options.value, options.index_base) = (ValueColumn::None, Some(0)),
        _ => {}
    }
    if let Ok(tensor) = options.read(&[path]) {
        for (mode, len) in tensor.shape().into_iter().enumerate() {
            assert!(tensor.indices(mode).iter().all(|&row| (row as usize) < len));
        }
    }
});
