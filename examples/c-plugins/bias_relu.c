// An optimizer that fuses Relu(BiasAdd(x, bias)) into one op of its own, with that op and a kernel.
//
//   cc -shared -fPIC -I frontends/c/include examples/c-plugins/bias_relu.c -o libbias_relu.so
//
// A larger optimizer would use a protobuf library. This one reads the few fields that it needs, and
// copies the rest.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static bool is_ok(const TF_Status* status) { return TF_GetCode(status) == TF_OK; }

// ---- Protocol buffers. The host is trusted to send whole ones. ----

enum { GRAPH_NODE = 1, NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_DEVICE = 4, NODE_ATTR = 5 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, ATTR_STRING = 2, PROPERTIES_TYPE = 1 };

typedef struct {
  const char* data;
  size_t size;
} Bytes;

typedef struct {
  uint64_t number, integer;
  Bytes content, whole;
} Field;

static Bytes text(const char* string) { return (Bytes){string, strlen(string)}; }

static bool equal(Bytes a, Bytes b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static Bytes take(Bytes* from, size_t size) {
  *from = (Bytes){from->data + size, from->size - size};
  return (Bytes){from->data - size, size};
}

static uint64_t take_integer(Bytes* from) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    uint8_t byte = *take(from, 1).data;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

// These messages hold only integers and fields with a length.
static bool take_field(Bytes* from, Field* field) {
  if (from->size == 0) return false;
  const char* start = from->data;
  uint64_t tag = take_integer(from), integer = take_integer(from);
  Bytes content = take(from, (tag & 7) == 2 ? integer : 0);
  *field = (Field){tag >> 3, integer, content, {start, from->data - start}};
  return true;
}

// The `index`th field with this number, or an empty one.
static Field find(Bytes message, uint64_t number, int index) {
  for (Field field; take_field(&message, &field);) {
    if (field.number == number && index-- == 0) return field;
  }
  return (Field){0};
}

static void put_field(FILE* out, int number, Bytes content) {
  fputc(number << 3 | 2, out);
  size_t size = content.size;
  for (; size > 127; size >>= 7) fputc(size | 128, out);
  fputc(size, out);
  fwrite(content.data, 1, content.size, out);
}

// ---- The optimizer ----

static Bytes node_named(Bytes graph, Bytes name) {
  for (Field field; take_field(&graph, &field);) {
    if (field.number != GRAPH_NODE) continue;
    if (equal(find(field.content, NODE_NAME, 0).content, name)) return field.content;
  }
  return (Bytes){0};
}

static bool is_op(Bytes node, const char* op) {
  return equal(find(node, NODE_OP, 0).content, text(op));
}

static bool has_channels_first(Bytes node) {
  for (Field field; take_field(&node, &field);) {
    if (field.number != NODE_ATTR) continue;
    Bytes value = find(find(field.content, ENTRY_VALUE, 0).content, ATTR_STRING, 0).content;
    if (equal(find(field.content, ENTRY_KEY, 0).content, text("data_format"))) {
      return equal(value, text("NCHW"));
    }
  }
  return false;
}

static bool gives_floats(Bytes node, TF_GraphProperties* properties, TF_Status* status) {
  Bytes name = find(node, NODE_NAME, 0).content;
  char* terminated = strndup(name.data, name.size);
  TF_Buffer* output = TF_NewBuffer();
  int count = 0;
  TF_GetOutputPropertiesListSize(properties, terminated, &count, status);
  if (count == 1) TF_GetOutputPropertiesList(properties, terminated, &output, 1, status);
  uint64_t type = find((Bytes){output->data, output->length}, PROPERTIES_TYPE, 0).integer;
  TF_DeleteBuffer(output);
  free(terminated);
  return type == TF_FLOAT;
}

// The fused node takes the Relu's name, so its readers and the preserved nodes need no change. The
// host drops the BiasAdd unless something else reads it.
static void put_fused(FILE* graph, Bytes relu, Bytes bias_add) {
  char* data;
  size_t size;
  FILE* node = open_memstream(&data, &size);
  put_field(node, NODE_NAME, find(relu, NODE_NAME, 0).content);
  put_field(node, NODE_OP, text("BiasRelu"));
  put_field(node, NODE_DEVICE, find(relu, NODE_DEVICE, 0).content);
  // All the inputs of the BiasAdd, and then what else the Relu waits for.
  Bytes input;
  for (int i = 0; (input = find(bias_add, NODE_INPUT, i).content).size; i++) {
    put_field(node, NODE_INPUT, input);
  }
  for (int i = 1; (input = find(relu, NODE_INPUT, i).content).size; i++) {
    put_field(node, NODE_INPUT, input);
  }
  fclose(node);
  put_field(graph, GRAPH_NODE, (Bytes){data, size});
  free(data);
}

static bool is_on_cpu(Bytes node) {
  Bytes device = find(node, NODE_DEVICE, 0).content;
  return device.size >= 5 && equal((Bytes){device.data + device.size - 5, 5}, text("CPU:0"));
}

static void free_result(void* data, size_t size) { free(data); }

static void optimize(void* state, const TF_Buffer* given, const TF_GrapplerItem* item,
                     TF_Buffer* result, TF_Status* status) {
  TF_GraphProperties* properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, false, false, false, false, status);
  char* data;
  FILE* out = open_memstream(&data, &result->length);
  Bytes graph = {given->data, given->length}, rest = graph;
  for (Field field; is_ok(status) && take_field(&rest, &field);) {
    Bytes node = field.content, source = {0};
    if (field.number == GRAPH_NODE && is_op(node, "Relu") && is_on_cpu(node)) {
      source = node_named(graph, find(node, NODE_INPUT, 0).content);
    }
    if (is_op(source, "BiasAdd") && !has_channels_first(source) &&
        gives_floats(node, properties, status)) {
      put_fused(out, node, source);
    } else {
      fwrite(field.whole.data, 1, field.whole.size, out);
    }
  }
  fclose(out);
  result->data = data;
  result->data_deallocator = free_result;
  TF_DeleteGraphProperties(properties);
}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = "CPU";
  *params->optimizer = (TP_Optimizer){TP_OPTIMIZER_STRUCT_SIZE, .optimize_func = optimize};
  // TensorFlow would fuse these nodes in its own way before this optimizer saw them.
  *params->optimizer_configs =
      (TP_OptimizerConfigs){TP_OPTIMIZER_CONFIGS_STRUCT_SIZE, .remapping = TF_TriState_Off};
}

// ---- The op and its kernel ----

static void same_shape_as_first(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeHandle* shape = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(context, 0, shape, status);
  if (is_ok(status)) TF_ShapeInferenceContextSetOutput(context, 0, shape, status);
  TF_DeleteShapeHandle(shape);
}

static void add_and_clamp(TF_OpKernelContext* context, TF_Tensor* x, TF_Tensor* bias,
                          TF_Status* status) {
  int rank = TF_NumDims(x);
  if (rank < 2 || TF_NumDims(bias) != 1 || TF_Dim(bias, 0) != TF_Dim(x, rank - 1)) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "the bias must be a vector as long as a row of x");
    return;
  }
  int64_t dims[254];
  for (int axis = 0; axis < rank; axis++) dims[axis] = TF_Dim(x, axis);
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, dims, rank, TF_TensorByteSize(x), status);
  if (!is_ok(status)) return;
  const float *from = TF_TensorData(x), *offsets = TF_TensorData(bias);
  float* to = TF_TensorData(y);
  for (int64_t i = 0, count = TF_TensorElementCount(x); i < count; i++) {
    float sum = from[i] + offsets[i % dims[rank - 1]];
    to[i] = sum < 0 ? 0 : sum;
  }
  TF_DeleteTensor(y);
}

static void compute(void* state, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *x = NULL, *bias = NULL;
  TF_GetInput(context, 0, &x, status);
  if (is_ok(status)) TF_GetInput(context, 1, &bias, status);
  if (is_ok(status)) add_and_clamp(context, x, bias, status);
  if (!is_ok(status)) TF_OpKernelContext_Failure(context, status);
  TF_DeleteTensor(x);
  TF_DeleteTensor(bias);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("BiasRelu");
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  TF_OpDefinitionBuilderAddInput(op, "bias: float");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, same_shape_as_first);
  TF_RegisterOpDefinition(op, status);
  TF_KernelBuilder* kernel = TF_NewKernelBuilder("BiasRelu", "CPU", NULL, compute, NULL);
  TF_RegisterKernelBuilder("BiasRelu", kernel, status);
  TF_DeleteStatus(status);
}
