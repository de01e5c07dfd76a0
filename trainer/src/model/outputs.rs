//! The names of the head's outputs, as an [`Objective`](crate::Objective) asks for them.

/// One of the head's two branches, which have the same structure.
///
/// With `model.shared_stems` only their class scores differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    /// Trained with several anchors for each object. Its detections need NMS.
    OneToMany,
    /// Trained with one anchor for each object. Its detections need no NMS.
    OneToOne,
}

/// One output of the head. Unless it says "shared", each branch has it, in the shape (batch, anchors, channels).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stem {
    /// A logit for each class.
    Class,
    /// The distances from the anchor to the left, top, right and bottom sides, in strides. They may be negative.
    Box,
    /// Oriented boxes only. With `model.continuous_angle` it has three channels. The first is a shear, in strides.
    /// The box's width and height on the diagonal, and the shear off it, form a symmetric matrix. Its eigenvalues are
    /// the oriented box's sides, and its eigenvectors their directions. The other two channels are the cosine and the
    /// sine of four times the angle.
    ///
    /// Without that setting it has one channel: the box's rotation about its centre, in radians, clockwise on screen.
    Angle,
    /// 32 values. A mask's logits are the sum of the prototypes, each weighted by the tanh of its value. Masks only.
    Coefficients,
    /// Shared: (batch, cells, 32) at stride 4, row by row. Masks only.
    Prototypes,
    /// Shared: (batch, cells, classes) at stride 8, the logits that a class covers a cell. Masks only.
    Semantic,
    /// For each point: its x and y from the anchor in strides, a raw scale of the error for each, and with
    /// `model.visibility` a logit. Keypoints only.
    Keypoints,
    /// Shared: the weights of the keypoint loss's flow, as one vector. Keypoints only.
    Flow,
}
