//! Compiles each variant of a shader once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tenon_abi::Result;
use wgpu::BufferBindingType;

use super::source::Variant;
use crate::driver::{Driver, Event};
use crate::lock;

#[derive(Clone)]
pub struct Pipeline {
    pub compiled: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// Each has a lock of its own, so that compiling holds up only those who wait for the same one.
#[derive(Default)]
pub struct Pipelines(Mutex<HashMap<Arc<Variant>, Arc<Slot>>>);

type Slot = Mutex<Option<Pipeline>>;

impl Pipelines {
    pub(super) fn get(&self, driver: &Driver, variant: Variant) -> Result<Pipeline> {
        let variant = Arc::new(variant);
        let slot = lock(&self.0).entry(variant.clone()).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(pipeline) = &*slot {
            return Ok(pipeline.clone());
        }
        driver.tally.count(Event::Compilation);
        Ok(slot.insert(driver.attempt(|device| compile(device, &variant))?).clone())
    }
}

fn compile(device: &wgpu::Device, variant: &Variant) -> Pipeline {
    let source = wgpu::ShaderSource::Wgsl(variant.source().into());
    // The counter that wgpu would add to each loop keeps drivers from unrolling it.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
    // SAFETY: every loop in these shaders counts up to a bound that the loop does not change.
    let module = unsafe {
        let request = wgpu::ShaderModuleDescriptor { label: None, source };
        device.create_shader_module_trusted(request, checks)
    };

    let operands = variant.bindings.iter();
    let operands =
        operands.map(|operand| BufferBindingType::Storage { read_only: !operand.is_output });
    let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let types = [BufferBindingType::Uniform].into_iter().chain(operands);
    let entries: Vec<_> = types.zip(0..).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    });
    let layouts = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &[Some(&layout)],
        ..Default::default()
    });
    let compiled = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(&format!("{:?}", variant.shader)),
        layout: Some(&layouts),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Pipeline { compiled, layout }
}
