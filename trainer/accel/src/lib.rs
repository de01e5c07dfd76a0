//! Safe wrappers over the parts of libtorch that tch lacks.
