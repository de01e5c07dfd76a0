//! The shim's CPU side.

use plumbline_accel::{Recorder, Staging, Trace, gradients};
use tch::{Kind, Tensor, kind::FLOAT_CPU};

fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.reshape([-1])).unwrap()
}

#[test]
fn a_replay_reads_the_buffers_anew_and_freezes_host_numbers() {
    let mut input = Tensor::from_slice(&[1f32, 2.]);
    let mut output = Tensor::zeros([2], FLOAT_CPU);
    let work = || {
        let frozen = input.double_value(&[0]);
        let leaf = input.detach().set_requires_grad(true);
        let loss = (leaf.square() * frozen).sum(Kind::Float);
        let found = gradients(&[loss], &[Tensor::ones([], FLOAT_CPU)], &[leaf]).unwrap();
        output.copy_(found[0].as_ref().unwrap());
    };
    let (tape, ()) = Recorder::tape().record(work).unwrap();
    input.copy_(&Tensor::from_slice(&[5f32, 7.]));
    tape.replay().unwrap();
    assert_eq!(values(&output), [10., 14.]);
}

#[test]
fn a_panic_ends_the_recording() {
    assert!(std::panic::catch_unwind(|| Recorder::tape().record(|| panic!("planted")).is_ok()).is_err());
    assert_eq!(Trace::of(|| drop(Tensor::zeros([1], FLOAT_CPU))).unwrap().calls().count(), 1);
}

#[test]
fn a_trace_shows_host_reads_and_host_numbers() {
    let x = Tensor::from_slice(&[1f32, -1.]);
    let reads = |work: &dyn Fn()| Trace::of(work).unwrap().host_reads().len();
    assert_eq!(reads(&|| drop(x.sum(Kind::Float) * 2.0)), 0);
    assert_eq!(reads(&|| assert_eq!(x.sum(Kind::Float).double_value(&[]), 0.0)), 1);
    assert_eq!(reads(&|| drop(x.index(&[Some(x.gt(0.0))]))), 1);
    let scaled = |factor: f64| Trace::of(|| drop(&x * factor)).unwrap();
    assert_eq!(scaled(0.1), scaled(0.1));
    assert_ne!(scaled(0.1), scaled(0.100_000_1));
}

#[test]
fn an_unused_input_has_no_gradient() {
    let inputs = [1f32, 2.].map(|value| Tensor::from_slice(&[value]).set_requires_grad(true));
    let found = gradients(&[&inputs[0] * 3.0], &[Tensor::from_slice(&[2f32])], &inputs).unwrap();
    assert_eq!(values(found[0].as_ref().unwrap()), [6.]);
    assert!(found[1].is_none());
}

#[test]
fn an_upload_joins_its_parts_and_refuses_a_wrong_size() {
    let target = Tensor::zeros([2, 1], FLOAT_CPU);
    let mut staging = Staging::default();
    staging.upload(&[&1.5f32.to_ne_bytes(), &(-2f32).to_ne_bytes()], &target).unwrap();
    assert_eq!(values(&target), [1.5, -2.]);
    assert!(staging.upload(&[&[0; 7]], &target).unwrap_err().to_string().contains("cannot upload 7 bytes"));
}
