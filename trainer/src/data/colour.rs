//! Colour augmentation in HSV.

/// One draw for a whole sample.
#[derive(Clone, Copy, Debug)]
pub struct Recolouring {
    /// Added, in turns of the colour circle; within ± ½.
    pub hue: f32,
    /// A factor.
    pub saturation: f32,
    /// A factor.
    pub brightness: f32,
}

impl Recolouring {
    /// RGB in 0..255. Free of branches and remainders, so that a loop over it vectorises.
    #[inline]
    pub fn apply(&self, [red, green, blue]: [f32; 3]) -> [f32; 3] {
        let value = larger(red, larger(green, blue));
        let chroma = value - smaller(red, smaller(green, blue));
        let (rise, base) = if value == red {
            (green - blue, 0.0)
        } else if value == green {
            (blue - red, 2.0)
        } else {
            (red - green, 4.0)
        };
        // In sixths of the circle, from −4 to 8.
        let hue = base + rise / larger(chroma, 1e-12) + 6.0 * self.hue;
        let saturation = smaller(chroma / larger(value, 1e-12) * self.saturation, 1.0);
        let value = smaller(value * self.brightness, 255.0);
        [0.0, 2.0, 4.0].map(|primary: f32| {
            let apart = (hue - primary).abs();
            let around_the_circle = smaller(apart, (apart - 6.0).abs());
            value - value * saturation * smaller(larger(around_the_circle - 1.0, 0.0), 1.0)
        })
    }
}

// Not `f32::max` and `f32::min`: they also handle NaN, which takes several instructions each.
#[inline]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[cfg(test)]
mod tests {
    use super::Recolouring;

    /// Expected values are from Python's `colorsys`.
    #[test]
    fn matches_a_round_trip_through_hsv() {
        let cases = [
            ([200.0, 40.0, 90.0], [0.015, 1.7, 0.6], [120.0, 0.0, 26.7]),
            ([200.0, 40.0, 41.0], [0.1, 0.3, 1.4], [255.0, 230.14, 193.8]),
            ([10.0, 250.0, 130.0], [-0.5, 1.0, 1.0], [250.0, 10.0, 130.0]),
            ([120.0, 30.0, 220.0], [0.5, 0.9, 1.1], [152.9, 242.0, 53.9]),
            ([114.0, 114.0, 114.0], [0.3, 1.5, 1.2], [136.8, 136.8, 136.8]),
            ([0.0, 0.0, 0.0], [0.1, 1.5, 1.2], [0.0, 0.0, 0.0]),
            ([255.0, 60.0, 200.0], [-0.45, 1.0, 0.5], [30.0, 127.5, 86.75]),
        ];
        for (colour, [hue, saturation, brightness], expected) in cases {
            let found = Recolouring { hue, saturation, brightness }.apply(colour);
            assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.01), "{found:?}");
        }
    }
}
