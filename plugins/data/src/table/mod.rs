//! Lookup tables, which a session holds as resources.

mod store;
mod text_file;

use tenon_abi::{
    Call, Infer, Node, Object, PartialShape, Result, Tensor, TensorInfo, ensure, status,
};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{scalars, unknown};
use store::{Layout, Table};

pub fn define(ops: &mut Ops) {
    const NAMED: &str =
        "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false";
    const TYPES: &str = "key_dtype: type; value_dtype: type";
    const VALUE_SHAPE: &str = "value_shape: shape = []";
    // TF1 passed tables as references to strings.
    for (version, handle) in [("", "table_handle: Ref(string)"), ("V2", "table_handle: resource")] {
        let mut op = |name: &str, rest: &str, shape, prepare| {
            let definition = format!("{name}{version}{}", rest.replace("HANDLE", handle));
            match name {
                "LookupTableFind" | "LookupTableSize" | "LookupTableExport" => {
                    ops.reading(&definition, shape, prepare);
                }
                _ => ops.stateful(&definition, shape, prepare),
            }
        };
        let plain = format!("() -> (HANDLE) [{NAMED}; {TYPES}]");
        op("HashTable", &plain, handle_shape, create);
        op("MutableHashTable", &plain, handle_shape, create);
        let shaped = format!("() -> (HANDLE) [{NAMED}; {TYPES}; {VALUE_SHAPE}]");
        op("MutableHashTableOfTensors", &shaped, handle_shape, create);
        let entries = "(HANDLE, keys: Tin, values: Tout) -> () [Tin: type; Tout: type]";
        op("LookupTableImport", entries, unknown, |_| kernel(import));
        op("LookupTableInsert", entries, unknown, |_| kernel(insert));
        let initial = "(HANDLE, keys: Tkey, values: Tval) -> () [Tkey: type; Tval: type]";
        op("InitializeTable", initial, unknown, |_| kernel(initialize));
        op(
            "InitializeTableFromTextFile",
            "(HANDLE, filename: string) -> () [key_index: int >= -2; value_index: int >= -2; \
             vocab_size: int >= -1 = -1; delimiter: string = '\t'; offset: int = 0]",
            unknown,
            text_file::prepare,
        );
        op(
            "LookupTableFind",
            "(HANDLE, keys: Tin, default_value: Tout) -> (values: Tout) [Tin: type; Tout: type]",
            found_shape,
            |_| kernel(find),
        );
        op("LookupTableSize", "(HANDLE) -> (size: int64)", scalars, |_| kernel(size));
        let exported = "(HANDLE) -> (keys: Tkeys, values: Tvalues) [Tkeys: type; Tvalues: type]";
        op("LookupTableExport", exported, unknown, export);
    }
    ops.stateful(
        &format!(
            "AnonymousHashTable|AnonymousMutableHashTable() -> (table_handle: resource) [{TYPES}]"
        ),
        handle_shape,
        create,
    );
    ops.stateful(
        &format!("AnonymousMutableHashTableOfTensors() -> (table_handle: resource) [{TYPES}; {VALUE_SHAPE}]"),
        handle_shape,
        create,
    );
    ops.stateful(
        &format!(
            "MutableDenseHashTableV2(empty_key: key_dtype, deleted_key: key_dtype) \
             -> (table_handle: resource) [{NAMED}; {TYPES}; {VALUE_SHAPE}; \
             initial_num_buckets: int = 131072; max_load_factor: float = 0.8]"
        ),
        handle_shape,
        create,
    );
    ops.stateful(
        "LookupTableRemoveV2(table_handle: resource, keys: Tin) -> () [Tin: type]",
        unknown,
        |_| kernel(remove),
    );
}

fn value_shape(node: &Node) -> PartialShape {
    node.attr("value_shape").unwrap_or(PartialShape::of_rank(0))
}

fn handle_shape(op: &mut Infer) -> Result<()> {
    let value = TensorInfo::new(op.attr("value_dtype")?, value_shape(op.node));
    op.outputs[0].set_held(value);
    op.scalars()
}

fn found_shape(op: &mut Infer) -> Result<()> {
    let value = op.inputs[0].held().and_then(|value| value.shape.dims());
    let Some((keys, value)) = op.dims(1).zip(value) else { return Ok(()) };
    op.set_shape(0, [keys, value].concat())
}

fn create(node: &Node) -> Result<Kernel> {
    let value_shape = value_shape(node).known();
    let layout = Layout {
        keys: node.attr("key_dtype")?,
        values: node.attr("value_dtype")?,
        value_shape: value_shape
            .ok_or_else(|| status!(InvalidArgument, "value_shape must be fully known"))?,
        mutable: node.op().contains("Mutable"),
    };
    let name = node.attr::<String>("shared_name").ok().map(|shared| {
        let container = node.attr::<String>("container").unwrap_or_default();
        format!("table:{container}/{}", if shared.is_empty() { node.name() } else { &shared })
    });
    kernel(move |call| {
        let fresh = Object::new(Table::new(layout.clone(), call.take_rest())?);
        let table = name.as_ref().map_or(fresh.clone(), |name| call.resource(name, fresh));
        ensure!(
            *table.get::<Table>()?.layout() == layout,
            "another kind of table has this one's name"
        );
        Ok(vec![Tensor::resource(table)])
    })
}

fn table(handle: &Tensor) -> Result<&Table> {
    handle.item::<Object>()?.get()
}

fn initialize(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle, keys, values] = call.take_inputs()?;
    ensure!(keys.rank() == 1, "keys must be a vector, not {:?}", keys.shape());
    table(&handle)?.initialize(&keys, &values).map(|()| Vec::new())
}

fn import(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle, keys, values] = call.take_inputs()?;
    table(&handle)?.import(&keys, &values).map(|()| Vec::new())
}

fn insert(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle, keys, values] = call.take_inputs()?;
    table(&handle)?.insert(&keys, &values).map(|()| Vec::new())
}

fn remove(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle, keys] = call.take_inputs()?;
    table(&handle)?.remove(&keys).map(|()| Vec::new())
}

fn find(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle, keys, default] = call.take_inputs()?;
    Ok(vec![table(&handle)?.find(&**call, &keys, &default)?])
}

fn size(call: &mut Call) -> Result<Vec<Tensor>> {
    let [handle] = call.take_inputs()?;
    Ok(vec![Tensor::scalar(table(&handle)?.len() as i64)])
}

fn export(node: &Node) -> Result<Kernel> {
    let (keys, values) = (node.attr("Tkeys")?, node.attr("Tvalues")?);
    kernel(move |call| {
        let [handle] = call.take_inputs()?;
        let table = table(&handle)?;
        table.layout().check_types(keys, values)?;
        table.export()
    })
}
