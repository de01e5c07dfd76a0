//! Geometry, label formats, images and metrics for Plumbline's trainer.
