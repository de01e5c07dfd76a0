//! Checking a file of published weights against a backbone, tensor by tensor.

use crate::graph::{Network, Slot};
use crate::model::BACKBONE;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use std::collections::HashMap;
use tch::{Kind, Tensor};

/// How the names of the classifier's tensors start. A backbone does not need them.
const CLASSIFIER: [&str; 5] = ["fc.", "classifier.", "conv_head.", "norm_head.", "bn2."];

/// The name that a tensor of the network has in timm's file. `None` outside the backbone.
fn published_name(slot: &Slot) -> Option<&str> {
    slot.name.strip_prefix(BACKBONE)?.strip_prefix('.')
}

/// Each tensor of `network`'s backbone, by its name in the network. On failure, says what is wrong with which tensor.
pub fn read(bytes: &[u8], network: &Network) -> Result<HashMap<String, Tensor>, String> {
    let file = SafeTensors::deserialize(bytes).map_err(|cause| match first_cut_tensor(bytes) {
        Some(name) => format!("the file ends before its tensor `{name}` does"),
        None => format!("it is not a safetensors file: {cause}"),
    })?;
    let mut tensors = HashMap::new();
    for slot in network.parameters.slots.iter().chain(&network.statistics.slots) {
        let Some(name) = published_name(slot) else { continue };
        let view = file.tensor(name).map_err(|_| format!("it has no tensor `{name}`"))?;
        if !view.shape().iter().map(|&length| length as i64).eq(slot.shape.iter().copied()) {
            return Err(format!("its tensor `{name}` has the shape {:?}, and not {:?}", view.shape(), slot.shape));
        }
        let kind = match view.dtype() {
            Dtype::F32 => Kind::Float,
            Dtype::F16 => Kind::Half,
            Dtype::BF16 => Kind::BFloat16,
            other => return Err(format!("its tensor `{name}` holds {other}, and not 32-bit or 16-bit floats")),
        };
        let tensor = Tensor::from_data_size(view.data(), &slot.shape, kind).to_kind(Kind::Float);
        if tensor.isfinite().all().int64_value(&[]) == 0 {
            return Err(format!("its tensor `{name}` has values that are not finite"));
        }
        tensors.insert(slot.name.clone(), tensor);
    }
    // A deeper network of the same family has every tensor that we looked for, and more.
    let is_unused = |name: &&str| {
        let is_expected =
            name.ends_with("num_batches_tracked") || CLASSIFIER.iter().any(|start| name.starts_with(start));
        !is_expected && !tensors.contains_key(&format!("{BACKBONE}.{name}"))
    };
    match file.names().into_iter().filter(is_unused).min() {
        Some(name) => Err(format!("it has a tensor `{name}` that this backbone lacks")),
        None => Ok(tensors),
    }
}

/// If the index is whole: the first tensor whose bytes are not all there.
fn first_cut_tensor(bytes: &[u8]) -> Option<String> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (index, data) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    let index: Metadata = serde_json::from_slice(index).ok()?;
    index.offset_keys().into_iter().find(|name| index.info(name).is_some_and(|info| info.data_offsets.1 > data.len()))
}
