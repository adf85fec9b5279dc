// Shorthands for the tests of eager execution. Each fails the test unless the call succeeds.
#ifndef EAGER_SUPPORT_H_
#define EAGER_SUPPORT_H_

#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"
// By its path, because TensorFlow's header of this name compiles only as C++.
#include "../../../include/tensorflow/c/eager/c_api_experimental.h"

#define CPU0 "/job:localhost/replica:0/task:0/device:CPU:0"
#define CPU1 "/job:localhost/replica:0/task:0/device:CPU:1"
#define SAME_TEXT(a, b) (strcmp(a, b) == 0)

static _Thread_local TF_Status* status;

// A context with two CPUs.
static inline TFE_Context* new_context(bool is_async) {
  static const char two_cpus[] =
      "\x0a\x07\x0a\x03"
      "CPU"
      "\x10\x02";
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_SetStatus(status, TF_OK, "");  // TensorFlow leaves an earlier failure in some successes.
  TFE_ContextOptionsSetConfig(options, two_cpus, sizeof two_cpus - 1, status);
  CHECK_OK(status);
  TFE_ContextOptionsSetAsync(options, is_async);
  TFE_Context* context = TFE_NewContext(options, status);
  CHECK_OK(status);
  TFE_DeleteContextOptions(options);
  return context;
}

static inline TFE_TensorHandle* new_handle(TF_DataType type, const int64_t* dims, int rank,
                                           const void* elements, size_t size) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, size);
  memcpy(TF_TensorData(tensor), elements, size);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  CHECK_OK(status);
  TF_DeleteTensor(tensor);
  return handle;
}

static inline TFE_TensorHandle* scalar(float value) {
  return new_handle(TF_FLOAT, NULL, 0, &value, sizeof value);
}

static inline TFE_TensorHandle* integer(int32_t value) {
  return new_handle(TF_INT32, NULL, 0, &value, sizeof value);
}

// [[1, 2, 3], [4, 5, 6]]
static inline TFE_TensorHandle* matrix(void) {
  const float elements[] = {1, 2, 3, 4, 5, 6};
  return new_handle(TF_FLOAT, (int64_t[]){2, 3}, 2, elements, sizeof elements);
}

static inline bool holds(TFE_TensorHandle* handle, const void* elements, size_t size) {
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  CHECK_OK(status);
  bool same = TF_TensorByteSize(tensor) == size && !memcmp(TF_TensorData(tensor), elements, size);
  TF_DeleteTensor(tensor);
  return same;
}

// Checks a handle's floats, and deletes it.
#define CONSUME(handle, ...)                           \
  do {                                                 \
    TFE_TensorHandle* consumed = (handle);             \
    const float expected[] = {__VA_ARGS__};            \
    CHECK(holds(consumed, expected, sizeof expected)); \
    TFE_DeleteTensorHandle(consumed);                  \
  } while (0)

// An op with up to two inputs, on a device unless that is NULL.
static inline TFE_Op* new_op(TFE_Context* context, const char* name, const char* device,
                             TFE_TensorHandle* a, TFE_TensorHandle* b) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  CHECK_OK(status);
  if (device) TFE_OpSetDevice(op, device, status);
  CHECK_OK(status);
  if (a) TFE_OpAddInput(op, a, status);
  CHECK_OK(status);
  if (b) TFE_OpAddInput(op, b, status);
  CHECK_OK(status);
  return op;
}

// Runs and deletes an op. It gives the output, or NULL, and leaves the status to the caller.
static inline TFE_TensorHandle* try_run(TFE_Op* op) {
  TFE_TensorHandle* result = NULL;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  TFE_DeleteOp(op);
  return result;
}

static inline TFE_TensorHandle* run(TFE_Op* op) {
  TFE_TensorHandle* result = try_run(op);
  CHECK_OK(status);
  return result;
}

static inline bool is_on(TFE_TensorHandle* handle, const char* device) {
  return SAME_TEXT(TFE_TensorHandleDeviceName(handle, status), device);
}

static inline TFE_TensorHandle* new_variable(TFE_Context* context, const char* device,
                                             float value) {
  static const char anonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  TFE_Op* op = new_op(context, "VarHandleOp", device, NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  TFE_OpSetAttrString(op, "shared_name", anonymous, sizeof anonymous - 1);
  TFE_TensorHandle *variable = run(op), *initial = scalar(value);
  run(new_op(context, "AssignVariableOp", device, variable, initial));
  TFE_DeleteTensorHandle(initial);
  return variable;
}

static inline TFE_Op* read_op(TFE_Context* context, const char* device,
                              TFE_TensorHandle* variable) {
  TFE_Op* op = new_op(context, "ReadVariableOp", device, variable, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  return op;
}

static inline TF_Output finish(TF_OperationDescription* node) {
  TF_Output output = {TF_FinishOperation(node, status), 0};
  CHECK_OK(status);
  return output;
}

static inline TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType type) {
  TF_OperationDescription* node = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(node, "dtype", type);
  return finish(node);
}

static inline TF_Output binary(TF_Graph* graph, const char* op, TF_Output a, TF_Output b) {
  TF_OperationDescription* node = TF_NewOperation(graph, op, "result");
  TF_AddInput(node, a);
  TF_AddInput(node, b);
  return finish(node);
}

// Makes a function of the graph, and deletes that.
static inline TF_Function* to_function(TF_Graph* graph, const char* name, TF_Output x,
                                       TF_Output y) {
  TF_Function* function =
      TF_GraphToFunction(graph, name, 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  CHECK_OK(status);
  TF_DeleteGraph(graph);
  return function;
}

// Adds the function name(x) = op(x, x), and leaves the status to the caller.
static inline void add_function(TFE_Context* context, const char* name, const char* op) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  TF_Function* function = to_function(graph, name, x, binary(graph, op, x, x));
  TFE_ContextAddFunction(context, function, status);
  TF_DeleteFunction(function);
}

static inline bool contains(const TF_Buffer* buffer, const char* text) {
  for (size_t at = 0; at + strlen(text) <= buffer->length; at++) {
    if (!memcmp((const char*)buffer->data + at, text, strlen(text))) return true;
  }
  return false;
}

// A deallocator that only counts, in the int that is its argument.
static inline void count_call(void* data, size_t len, void* calls) {
  (void)data, (void)len;
  ++*(int*)calls;
}

#endif
