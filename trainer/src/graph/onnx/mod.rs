//! Building an ONNX graph: each call of an operator adds a node.

mod proto;

pub use proto::{FLOAT, FLOAT16, integer, integers, text};

use prost::Message;
use proto::{Attribute, Constant, Model, Node, OperatorSet, Port};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use tch::{Kind, Tensor};

/// The versions of ONNX 1.12, which runtimes have read since 2022.
const IR_VERSION: i64 = 8;
const OPERATOR_SET: i64 = 17;

#[derive(Default)]
pub struct Graph {
    proto: RefCell<proto::Graph>,
    wires: Cell<usize>,
    overflowed: Cell<bool>,
}

/// A tensor in a graph.
#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub graph: &'a Graph,
    id: usize,
}

impl Graph {
    fn wire(&self) -> Wire<'_> {
        Wire { graph: self, id: self.wires.replace(self.wires.get() + 1) }
    }

    /// `shape` leaves out the batch axis.
    pub fn input(&self, name: &str, shape: &[i64]) -> Wire<'_> {
        let wire = self.wire();
        self.proto.borrow_mut().inputs.push(Port::new(name, shape));
        self.add_node("Identity", vec![name.into()], vec![wire.name()], &[]);
        wire
    }

    pub fn output(&self, name: &str, wire: Wire<'_>, shape: &[i64]) {
        self.proto.borrow_mut().outputs.push(Port::new(name, shape));
        self.add_node("Identity", vec![wire.name()], vec![name.into()], &[]);
    }

    pub fn floats(&self, shape: &[i64], values: &[f32]) -> Wire<'_> {
        self.constant(shape, FLOAT, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// The values rounded to fp16.
    pub fn halves(&self, shape: &[i64], values: &[f32]) -> Wire<'_> {
        const LARGEST: f32 = 65504.0;
        self.overflowed.update(|earlier| earlier || values.iter().any(|value| value.abs() > LARGEST));
        let mut bytes = vec![0; 2 * values.len()];
        Tensor::from_slice(values).to_kind(Kind::Half).copy_data_u8(&mut bytes, values.len());
        self.constant(shape, FLOAT16, bytes)
    }

    /// Whether a value given to [`Graph::halves`] was too large for fp16.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed.get()
    }

    pub fn scalar(&self, value: f32) -> Wire<'_> {
        self.floats(&[], &[value])
    }

    pub fn list(&self, values: &[i64]) -> Wire<'_> {
        self.constant(
            &[values.len() as i64],
            proto::INT64,
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    fn constant(&self, shape: &[i64], element: i32, bytes: Vec<u8>) -> Wire<'_> {
        let wire = self.wire();
        self.proto.borrow_mut().constants.push(Constant { shape: shape.into(), element, name: wire.name(), bytes });
        wire
    }

    fn add_node(&self, operator: &str, inputs: Vec<String>, outputs: Vec<String>, attributes: &[Attribute]) {
        self.proto.borrow_mut().nodes.push(Node {
            inputs,
            outputs,
            operator: operator.into(),
            attributes: attributes.into(),
        });
    }

    pub fn into_bytes(self, metadata: BTreeMap<String, String>) -> Vec<u8> {
        let model = Model {
            ir_version: IR_VERSION,
            producer: "plumb-train".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: proto::Graph { name: "detector".into(), ..self.proto.into_inner() },
            operators: OperatorSet { version: OPERATOR_SET },
            metadata,
        };
        model.encode_to_vec()
    }
}

impl Wire<'_> {
    fn name(self) -> String {
        format!("t{}", self.id)
    }

    /// Adds an operator that has this tensor as its first input.
    pub fn apply_many<const N: usize>(self, operator: &str, others: &[Self], attributes: &[Attribute]) -> [Self; N] {
        let outputs = [(); N].map(|()| self.graph.wire());
        let inputs = [self].iter().chain(others).map(|wire| wire.name()).collect();
        self.graph.add_node(operator, inputs, outputs.map(Self::name).into(), attributes);
        outputs
    }

    pub fn apply(self, operator: &str, others: &[Self], attributes: &[Attribute]) -> Self {
        self.apply_many::<1>(operator, others, attributes)[0]
    }

    pub fn unary(self, operator: &str) -> Self {
        self.apply(operator, &[], &[])
    }

    pub fn binary(self, operator: &str, other: Self) -> Self {
        self.apply(operator, &[other], &[])
    }

    pub fn times(self, factor: f32) -> Self {
        self.binary("Mul", self.graph.scalar(factor))
    }

    pub fn plus(self, addend: f32) -> Self {
        self.binary("Add", self.graph.scalar(addend))
    }

    /// A length of 0 keeps that axis's length.
    pub fn reshape(self, shape: &[i64]) -> Self {
        self.binary("Reshape", self.graph.list(shape))
    }

    pub fn cast(self, element: i32) -> Self {
        self.apply("Cast", &[], &[integer("to", element.into())])
    }

    pub fn slice(self, axis: i64, from: i64, to: i64) -> Self {
        self.apply("Slice", &[from, to, axis].map(|value| self.graph.list(&[value])), &[])
    }

    pub fn permute(self, order: &[i64]) -> Self {
        self.apply("Transpose", &[], &[integers("perm", order)])
    }

    pub fn split<const N: usize>(self, axis: i64, lengths: [i64; N]) -> [Self; N] {
        self.apply_many("Split", &[self.graph.list(&lengths)], &[integer("axis", axis)])
    }

    pub fn concat(parts: &[Self], axis: i64) -> Self {
        parts[0].apply("Concat", &parts[1..], &[integer("axis", axis)])
    }
}
