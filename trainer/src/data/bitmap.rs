//! A square of bits, row by row, with the lowest bit of a byte first.

use plumbline_vision::geometry::Outline;

#[derive(Clone, Debug, PartialEq)]
pub struct Bitmap {
    /// A multiple of 4.
    side: usize,
    pub bytes: Vec<u8>,
}

fn set(bytes: &mut [u8], index: usize) {
    bytes[index / 8] |= 1 << (index % 8);
}

impl Bitmap {
    pub fn byte_count(side: usize) -> usize {
        side * side / 8
    }

    /// The cells whose centres lie in any of the outlines.
    pub fn of<'a>(outlines: impl IntoIterator<Item = &'a Outline>, side: usize) -> Self {
        let mut bytes = vec![0; Self::byte_count(side)];
        for outline in outlines {
            outline.fill(side as u32, side as u32, |row, columns| {
                columns.for_each(|column| set(&mut bytes, row as usize * side + column as usize));
            });
        }
        Self { side, bytes }
    }

    pub fn get(&self, row: usize, column: usize) -> bool {
        let index = row * self.side + column;
        self.bytes[index / 8] >> (index % 8) & 1 == 1
    }

    /// In the bytes of a bitmap of half the side, sets each cell that covers one of ours.
    pub fn pool_into(&self, coarse: &mut [u8]) {
        for (start, byte) in (0..).step_by(8).zip(&self.bytes).filter(|(_, byte)| **byte != 0) {
            for index in (0..8).filter(|bit| byte >> bit & 1 == 1).map(|bit: usize| start + bit) {
                set(coarse, index / self.side / 2 * (self.side / 2) + index % self.side / 2);
            }
        }
    }
}
