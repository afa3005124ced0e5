//! Passes a tensor from Python to Rust and back.

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use tch::{TchError, Tensor};

fn raise(error: TchError) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

#[pyfunction]
fn add_one<'py>(input: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: `input` is a live Python object.
    let tensor = unsafe { Tensor::pyobject_unpack(input.as_ptr().cast()) }.map_err(raise)?;
    let tensor = tensor.ok_or_else(|| PyTypeError::new_err("expected a torch.Tensor"))?;
    let output = tensor
        .f_add_scalar(1)
        .and_then(|sum| sum.pyobject_wrap())
        .map_err(raise)?;
    // SAFETY: `pyobject_wrap` returns a new reference.
    Ok(unsafe { Bound::from_owned_ptr(input.py(), output.cast()) })
}

#[pymodule]
fn _rust(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(add_one, module)?)
}
