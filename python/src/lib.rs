//! The native half of the Python package. It converts, and calls the library.
//!
//! Options arrive as the command's words, so they have one definition. Reports leave as JSON.

mod call;
mod defaults;
mod eval;
mod fit;
mod model;
mod tensor;
mod terms;
mod words;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::defaults::defaults;
    #[pymodule_export]
    use crate::eval::{associations, clusters, domains, mwe, pseudo, ratings, wordnet};
    #[pymodule_export]
    use crate::fit::{fit, model_of, tune};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::tensor::{Tensor, choose_columns};
    #[pymodule_export]
    use crate::words::{Senses, Vectors, choose_mode, expressions};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const SAMPLE_ROWS: usize = polyad::ReadOptions::SAMPLE_ROWS;

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| polyad::cli::main(arguments))
    }

    #[pyfunction]
    fn devices(py: Python) -> PyResult<String> {
        crate::call::json(py, |_| Ok(polyad::devices()))
    }
}
