//! Many small tensors in one flat buffer, so that the optimizer's work is a few large operations.

use rand::RngExt;
use tch::{Device, Tensor};

/// Rounds a map's channels up to a multiple of 8, since tensor cores and our own kernels work on eight at a time.
/// The heads, for example, are 21, 42 or 85 wide. The added channels have weights of zero, which get no gradient.
pub fn stored_channels(channels: i64) -> i64 {
    (channels as u64).next_multiple_of(8) as i64
}

/// What a tensor is. A buffer holds the roles in this order, so that one operation can treat all tensors of a role.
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
    /// The shape with zeros added: see [`stored_channels`].
    pub(super) stored_shape: Vec<i64>,
    pub role: Role,
    pub offset: usize,
    pub(super) initial: Initial,
    /// It belongs to a loss: it stays fp32, and does not count towards the network's size.
    pub in_loss: bool,
}

impl Slot {
    pub fn len(&self) -> usize {
        self.shape.iter().product::<i64>() as usize
    }

    /// Always a multiple of 8, so every tensor starts on the 16-byte boundary that wide loads need.
    pub fn stored_len(&self) -> usize {
        self.stored_shape.iter().product::<i64>() as usize
    }

    /// Where each element lies in the buffer, in channels-last order.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        let [run, stored_run] = [&self.shape, &self.stored_shape].map(|shape| *shape.get(1).unwrap_or(&1) as usize);
        (0..self.len()).map(move |element| self.offset + element / run * stored_run + element % run)
    }

    /// The tensor's elements in row-major order, from a buffer on the host.
    pub fn values(&self, buffer: &[f32]) -> Vec<f32> {
        let (inner, cells) = match self.shape[..] {
            [_, inner, height, width] => (inner as usize, (height * width) as usize),
            _ => (1, 1),
        };
        let mut values = vec![0.0; self.len()];
        for (element, place) in self.places().enumerate() {
            let within = element % (inner * cells);
            values[element - within + within % inner * cells + within / inner] = buffer[place];
        }
        values
    }

    /// The tensor, sharing `buffer`'s memory.
    pub fn view(&self, buffer: &Tensor) -> Tensor {
        self.shape.iter().zip(0..2).fold(self.stored_view(buffer), |view, (&length, axis)| view.narrow(axis, 0, length))
    }

    /// Its range of `buffer`, padding included.
    pub(super) fn flat_view(&self, buffer: &Tensor) -> Tensor {
        buffer.narrow(0, self.offset as i64, self.stored_len() as i64)
    }

    /// The tensor with its padding, as the network computes with it.
    pub(super) fn stored_view(&self, buffer: &Tensor) -> Tensor {
        let flat = self.flat_view(buffer);
        match self.stored_shape[..] {
            [out, inner, height, width] => flat.view([out, height, width, inner]).permute([0, 3, 1, 2]),
            _ => flat,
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
            len += slot.stored_len();
        }
        Self { slots, len }
    }

    /// The number of the network's own values: without padding, and without the weights of a loss.
    pub fn count(&self) -> usize {
        self.slots.iter().filter(|slot| !slot.in_loss).map(Slot::len).sum()
    }

    /// Where the slots of `role` and of the roles before it end.
    pub fn end_of(&self, role: Role) -> usize {
        self.slots.iter().filter(|slot| slot.role > role).map(|slot| slot.offset).min().unwrap_or(self.len)
    }

    /// A fresh buffer. It is drawn on the host, so a seed gives the same weights on every device.
    pub fn initial(&self, random: &mut impl RngExt, device: Device) -> Tensor {
        let mut values = vec![0f32; self.len];
        for (slot, place) in self.slots.iter().flat_map(|slot| slot.places().map(move |place| (slot, place))) {
            values[place] = match slot.initial {
                Initial::Constant(value) => value,
                Initial::Uniform(bound) => (2.0 * random.random::<f32>() - 1.0) * bound,
            };
        }
        Tensor::from_slice(&values).to_device(device)
    }

    /// Adds tensors into `buffer`, with few operations. Each comes with its slot's index, and has the stored shape.
    pub fn add_into(&self, buffer: &Tensor, tensors: impl IntoIterator<Item = (usize, Tensor)>) {
        let mut pairs: Vec<_> = tensors.into_iter().map(|(index, tensor)| (&self.slots[index], tensor)).collect();
        pairs.sort_by_key(|(slot, _)| slot.offset);
        for run in pairs.chunk_by(|a, b| a.1.kind() == b.1.kind() && a.0.offset + a.0.stored_len() == b.0.offset) {
            let flat = |tensor: &Tensor| match tensor.dim() {
                4 => tensor.permute([0, 2, 3, 1]).reshape([-1]),
                _ => tensor.shallow_clone(),
            };
            let joined = Tensor::cat(&run.iter().map(|(_, tensor)| flat(tensor)).collect::<Vec<_>>(), 0);
            let mut range = buffer.narrow(0, run[0].0.offset as i64, joined.size()[0]);
            range += joined;
        }
    }
}
