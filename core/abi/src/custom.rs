//! Custom devices, which intercept eager ops and own their handles.

use crate::{DType, Function, Node, Object, PartialShape, Result, Tensor};

interface! {
    /// Makes custom devices of one type. A closure that takes the same argument is one.
    pub trait CustomPlatform: Send + Sync {
        /// Makes a device on top of others, which are named as in `/device:CPU:1`.
        fn create(&self, underlying: Vec<String>) -> Result<Box<dyn CustomDevice>>;
    }
}

impl<F: Fn(Vec<String>) -> Result<Box<dyn CustomDevice>> + Send + Sync> CustomPlatform for F {
    fn create(&self, underlying: Vec<String>) -> Result<Box<dyn CustomDevice>> {
        self(underlying)
    }
}

interface! {
    /// A device that gets whole ops in place of kernels, and mostly passes them on to others.
    ///
    /// Every [`Object`] here is a handle to an eager value. The device makes its own with
    /// [`Dispatcher::wrap`].
    pub trait CustomDevice: Send + Sync {
        /// Runs an op. Inputs may be this device's handles or a physical device's. Failing a call,
        /// branch or loop with `Unimplemented` has the host send its ops one by one.
        fn execute(&self, node: &Node, inputs: &[Object], host: &dyn Dispatcher) -> Result<Vec<Object>>;

        /// Copies another device's value to this one.
        fn copy_in(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object>;

        /// Copies one of this device's values to any other; the host takes it on from there.
        fn copy_out(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object>;

        /// Whether an op that names no device comes here because an input is here. If not, the
        /// input is copied out.
        fn attracts(&self, node: &Node) -> Result<bool> {
            Ok(true)
        }

        /// Makes one of this device's values from several parts.
        fn pack(&self, parts: &[Object], host: &dyn Dispatcher) -> Result<Object> {
            bail!(Unimplemented, "the device cannot pack values")
        }

        /// Takes one of this device's values apart.
        fn unpack(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Vec<Object>> {
            bail!(Unimplemented, "the device cannot unpack values")
        }

        /// The shape of a value that was wrapped before its rank was known. This may wait.
        fn shape(&self, payload: &Object) -> Result<PartialShape> {
            Ok(PartialShape::default())
        }

        /// As [`execute`](Self::execute), but it may return before the op has run. Such ops run in
        /// order, before any that is executed later. A `chained` one fails if the one before does.
        fn start(
            &self,
            node: &Node,
            inputs: &[Object],
            chained: bool,
            host: &dyn Dispatcher,
        ) -> Result<Started> {
            Ok((self.execute(node, inputs, host)?, None))
        }
    }
}

/// An op's results, and the means to wait for it unless it has run already.
pub type Started = (Vec<Object>, Option<Box<dyn Pending>>);

interface! {
    /// An op that a device has [started](CustomDevice::start).
    pub trait Pending: Send + Sync {
        /// Waits until it has run, or `host` is cancelled.
        fn wait(&self, host: &dyn Dispatcher) -> Result<()>;
    }
}

interface! {
    /// What a custom device or a server can ask of an eager context, from any thread.
    pub trait Dispatcher: Send + Sync {
        /// Runs an op on the node's device, copying inputs there as needed, and waits for it.
        fn execute(&self, node: &Node, inputs: &[Object]) -> Result<Vec<Object>>;

        /// A value's copy on a device.
        fn copy(&self, handle: &Object, device: &str) -> Result<Object>;

        /// A value on the CPU.
        fn constant(&self, tensor: Tensor) -> Object;

        /// A value's elements, in host memory.
        fn read(&self, handle: &Object) -> Result<Tensor>;

        /// A value's type and shape.
        fn describe(&self, handle: &Object) -> Result<(DType, PartialShape)>;

        /// A new value of this device, for which it keeps `payload`. A server cannot make any.
        fn wrap(&self, payload: Object, dtype: DType, shape: PartialShape) -> Object;

        /// What was wrapped, if the value is this device's.
        fn payload(&self, handle: &Object) -> Option<Object>;

        /// A function that a node's attribute names.
        fn function(&self, name: &str) -> Result<Function>;

        /// A dispatcher whose ops can be cancelled together, and are when this one's are.
        fn group(&self) -> Box<dyn Dispatcher>;

        /// Makes this dispatcher's ops, running or yet to run, fail with `Cancelled`.
        fn cancel(&self) -> ();

        /// Fails once this dispatcher is cancelled, or its time is up.
        fn check_running(&self) -> Result<()>;

        /// The types of the outputs of a node that has all of its attributes.
        fn output_types(&self, node: &Node) -> Result<Vec<DType>>;

        /// A host tensor to fill, which counts against the context's limit on memory.
        fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor>;

        /// Adds a serialized `FunctionDef` of TensorFlow's to the context.
        fn define(&self, function: &[u8]) -> Result<()>;

        /// Removes a function that was defined.
        fn undefine(&self, name: &str) -> Result<()>;
    }
}
