//! Trains real-time detectors on libtorch, replaying the whole step as a CUDA graph.
