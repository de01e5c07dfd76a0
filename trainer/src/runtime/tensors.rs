//! Moving values into and out of tensors.

use tch::{Device, Tensor};

/// A tensor's elements on the host, in row-major order. This waits for the device.
pub fn values<T: tch::kind::Element + Copy>(tensor: &Tensor) -> Vec<T> {
    Vec::try_from(tensor.reshape([-1]).to_device(Device::Cpu)).expect("a flat tensor")
}

/// Copies `value` into `buffer`. The buffer keeps its address, which a CUDA graph may hold.
pub fn store(buffer: &Tensor, value: &Tensor) {
    buffer.shallow_clone().copy_(value);
}
