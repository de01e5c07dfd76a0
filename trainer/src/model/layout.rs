//! Many small tensors in one flat buffer, so that the optimizer's work is a few large operations.

use rand::RngExt;
use tch::{Device, Tensor};

/// Elements. cuDNN's fast kernels want weights on 16-byte boundaries, also in bf16.
const ALIGNMENT: usize = 8;

/// What a tensor is. A buffer holds the roles in this order, so that each treatment covers one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Orthogonalised, decayed, and cast to the network's precision.
    Kernel,
    /// Cast to the network's precision.
    Bias,
    /// Always fp32.
    Norm,
}

#[derive(Clone, Copy, Debug)]
pub enum Initial {
    Constant(f32),
    /// Uniform within ± this.
    Uniform(f32),
}

/// One tensor's place in a buffer.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    /// A kernel's is (out, in, height, width), but it is stored channels-last.
    pub shape: Vec<i64>,
    pub role: Role,
    pub offset: usize,
    pub(super) initial: Initial,
}

impl Slot {
    pub fn len(&self) -> usize {
        self.shape.iter().product::<i64>() as usize
    }

    /// The zeros that follow the tensor in its buffer.
    fn padding(&self) -> usize {
        self.len().next_multiple_of(ALIGNMENT) - self.len()
    }

    /// The tensor, sharing `buffer`'s memory.
    pub fn view(&self, buffer: &Tensor) -> Tensor {
        let flat = buffer.narrow(0, self.offset as i64, self.len() as i64);
        match self.shape[..] {
            [out, inner, height, width] => flat.view([out, height, width, inner]).permute([0, 3, 1, 2]),
            _ => flat.view(&self.shape[..]),
        }
    }
}

/// The slots of one buffer. Its padding starts as zero and stays zero.
#[derive(Clone, Debug)]
pub struct Layout {
    /// In the order of the network, not of the buffer.
    pub slots: Vec<Slot>,
    pub len: usize,
}

impl Layout {
    pub(super) fn new(mut slots: Vec<Slot>) -> Self {
        let mut by_role: Vec<_> = slots.iter_mut().collect();
        by_role.sort_by_key(|slot| slot.role);
        let mut len = 0;
        for slot in by_role {
            slot.offset = len;
            len += slot.len() + slot.padding();
        }
        Self { slots, len }
    }

    /// The number of values, without padding.
    pub fn count(&self) -> usize {
        self.slots.iter().map(Slot::len).sum()
    }

    /// Where the slots of `role` and of the roles before it end.
    pub fn end_of(&self, role: Role) -> usize {
        self.slots.iter().filter(|slot| slot.role > role).map(|slot| slot.offset).min().unwrap_or(self.len)
    }

    /// A fresh buffer. It is drawn on the host, so a seed gives the same weights on every device.
    pub fn initial(&self, random: &mut impl RngExt, device: Device) -> Tensor {
        let mut values = vec![0f32; self.len];
        for slot in &self.slots {
            values[slot.offset..][..slot.len()].fill_with(|| match slot.initial {
                Initial::Constant(value) => value,
                Initial::Uniform(bound) => (2.0 * random.random::<f32>() - 1.0) * bound,
            });
        }
        Tensor::from_slice(&values).to_device(device)
    }

    /// Adds a tensor for each slot into `buffer`, with one concatenation for each number format.
    pub fn add_into(&self, buffer: &Tensor, tensors: &[Tensor]) {
        let mut pairs: Vec<_> = self.slots.iter().zip(tensors).collect();
        pairs.sort_by_key(|(slot, _)| slot.offset);
        for run in pairs.chunk_by(|a, b| a.1.kind() == b.1.kind()) {
            let (first_slot, first) = run[0];
            let zeros = Tensor::zeros([ALIGNMENT as i64], (first.kind(), first.device()));
            let mut pieces = Vec::new();
            for (slot, tensor) in run {
                let stored = if tensor.dim() == 4 { tensor.permute([0, 2, 3, 1]) } else { tensor.shallow_clone() };
                pieces.push(stored.reshape([-1]));
                if slot.padding() > 0 {
                    pieces.push(zeros.narrow(0, 0, slot.padding() as i64));
                }
            }
            let joined = Tensor::cat(&pieces, 0);
            let mut range = buffer.narrow(0, first_slot.offset as i64, joined.size()[0]);
            range += joined;
        }
    }
}
