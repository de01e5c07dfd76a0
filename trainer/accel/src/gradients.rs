use crate::{Error, ffi};
use std::ptr;
use tch::Tensor;

/// Backpropagates `output_grads`, one for each of `outputs`, to `inputs`, and leaves every `.grad` alone.
///
/// An input that no output depends on gets `None`, which is not the same as a gradient of zero.
pub fn gradients(outputs: &[Tensor], output_grads: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>, Error> {
    assert_eq!(outputs.len(), output_grads.len(), "one gradient for each output");
    let [outputs, output_grads, inputs] =
        [outputs, output_grads, inputs].map(|all| all.iter().map(Tensor::as_ptr).collect::<Vec<_>>());
    let mut found = vec![ptr::null_mut(); inputs.len()];
    // SAFETY: the arrays have the lengths given, and their tensors are borrowed for the whole call.
    ffi::check(unsafe {
        ffi::plumbline_gradients(
            outputs.as_ptr(),
            output_grads.as_ptr(),
            outputs.len(),
            inputs.as_ptr(),
            inputs.len(),
            found.as_mut_ptr(),
        )
    })?;
    // SAFETY: each pointer is null or a tensor made by `new`, which tch frees with `delete`.
    Ok(found.into_iter().map(|raw| (!raw.is_null()).then(|| unsafe { Tensor::from_ptr(raw) })).collect())
}
