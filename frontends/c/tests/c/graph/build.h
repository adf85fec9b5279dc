// Short ways to build and run graphs, and to write and search small protocol buffers.
#ifndef BUILD_H_
#define BUILD_H_

#define _GNU_SOURCE
#include <math.h>

#include "check.h"
#include "tensorflow/c/c_api_experimental.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define NEAR(a, b) (fabs((a) - (b)) <= 1e-4 * (1 + fabs(b)))

static _Thread_local TF_Status* status;
// The graph that the functions here add to.
static TF_Graph* graph;

// Runs a test with a new graph.
static inline void test(void (*body)(void)) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  body();
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}

// ---- Tensors ----

static inline TF_Tensor* tensor(TF_DataType type, int rank, const int64_t* dims, const void* data) {
  size_t size = TF_DataTypeSize(type);
  for (int axis = 0; axis < rank; axis++) size *= dims[axis];
  TF_Tensor* made = TF_AllocateTensor(type, dims, rank, size);
  memcpy(TF_TensorData(made), data, size);
  return made;
}

static inline TF_Tensor* scalar(float value) { return tensor(TF_FLOAT, 0, NULL, &value); }

// The first element. It deletes the tensor.
static inline float take(TF_Tensor* value) {
  CHECK(value != NULL);
  void* data = TF_TensorData(value);
  float first = TF_TensorType(value) == TF_INT32 ? *(int32_t*)data : *(float*)data;
  TF_DeleteTensor(value);
  return first;
}

// ---- Operations ----

static inline TF_Output finish(TF_OperationDescription* description) {
  TF_Operation* made = TF_FinishOperation(description, status);
  CHECK_OK(status);
  return (TF_Output){made, 0};
}

static inline TF_OperationDescription* describe(const char* type, const char* name, int count,
                                                const TF_Output* inputs) {
  TF_OperationDescription* description = TF_NewOperation(graph, type, name);
  for (int i = 0; i < count; i++) TF_AddInput(description, inputs[i]);
  return description;
}

#define DESCRIBE(type, name, ...) \
  describe(type, name, COUNT(((TF_Output[]){__VA_ARGS__})), (TF_Output[]){__VA_ARGS__})

static inline TF_Output unary(const char* type, const char* name, TF_Output x) {
  return finish(DESCRIBE(type, name, x));
}

static inline TF_Output binary(const char* type, const char* name, TF_Output x, TF_Output y) {
  return finish(DESCRIBE(type, name, x, y));
}

static inline TF_Output no_op(const char* name) { return finish(describe("NoOp", name, 0, NULL)); }

// It deletes the tensor.
static inline TF_Output constant_of(const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", name);
  TF_SetAttrTensor(description, "value", value, status);
  CHECK_OK(status);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  TF_DeleteTensor(value);
  return finish(description);
}

static inline TF_Output constant(const char* name, float value) {
  return constant_of(name, scalar(value));
}

static inline TF_Output integer(const char* name, int32_t value) {
  return constant_of(name, tensor(TF_INT32, 0, NULL, &value));
}

// An op with no inputs that takes a dtype, which is float, and a shape.
static inline TF_Output source(const char* type, const char* name, int rank, const int64_t* dims) {
  TF_OperationDescription* description = TF_NewOperation(graph, type, name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", dims, rank);
  if (strcmp(type, "VarHandleOp") == 0) {
    TF_SetAttrString(description, "shared_name", name, strlen(name));
  }
  return finish(description);
}

static inline TF_Output placeholder(const char* name) {
  return source("Placeholder", name, -1, NULL);
}

static inline TF_Output read_variable(const char* name, TF_Output handle) {
  TF_OperationDescription* description = DESCRIBE("ReadVariableOp", name, handle);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  return finish(description);
}

static inline TF_Output named(const char* name) {
  TF_Operation* found = TF_GraphOperationByName(graph, name);
  if (found == NULL) CHECK_TEXT("no such operation", name);
  return (TF_Output){found, 0};
}

static inline TF_Output input_of(TF_Output reader, int index) {
  return TF_OperationInput((TF_Input){reader.oper, index});
}

static inline bool same(TF_Output a, TF_Output b) { return a.oper == b.oper && a.index == b.index; }

static inline int operation_count(void) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position) != NULL;) count++;
  return count;
}

static inline TF_Output gradient(TF_Output y, TF_Output x) {
  TF_Output found;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &found);
  CHECK_OK(status);
  return found;
}

// A function of all of `graph`.
static inline TF_Function* to_function(const char* name, int input_count, const TF_Output* inputs,
                                       int output_count, const TF_Output* outputs) {
  return TF_GraphToFunction(graph, name, 0, -1, NULL, input_count, inputs, output_count, outputs,
                            NULL, NULL, NULL, status);
}

// ---- Sessions ----

static inline TF_Session* configured_session(const void* config, size_t size) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, size, status);
  CHECK_OK(status);
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  return session;
}

static inline TF_Session* new_session(void) { return configured_session("", 0); }

static inline void end_session(TF_Session* session) {
  TF_CloseSession(session, status);
  CHECK_OK(status);
  TF_DeleteSession(session, status);
  CHECK_OK(status);
}

// Feeds a scalar to `input` unless that is `nothing`. The outcome is left in `status`.
static const TF_Output nothing = {NULL, 0};
static inline TF_Tensor* try_run(TF_Session* session, TF_Output input, float value,
                                 TF_Output output) {
  TF_Tensor *fed = scalar(value), *result;
  TF_SessionRun(session, NULL, &input, &fed, input.oper != NULL, &output, &result, 1, NULL, 0, NULL,
                status);
  TF_DeleteTensor(fed);
  return result;
}

static inline float run(TF_Session* session, TF_Output input, float value, TF_Output output) {
  TF_Tensor* result = try_run(session, input, value, output);
  CHECK_OK(status);
  return take(result);
}

static inline float fetch(TF_Session* session, TF_Output output) {
  return run(session, nothing, 0, output);
}

static inline void run_target(TF_Session* session, TF_Output target) {
  const TF_Operation* operation = target.oper;
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &operation, 1, NULL, status);
  CHECK_OK(status);
}

// One run in a session of its own.
static inline float evaluate(TF_Output input, float value, TF_Output output) {
  TF_Session* session = new_session();
  float result = run(session, input, value, output);
  end_session(session);
  return result;
}

// ---- Messages ----

// A string literal as a pointer and a length. It may hold zeros.
#define BYTES(literal) literal, sizeof(literal) - 1
#define GARBAGE "\xff\xff\xff\xff not a message"

static inline bool contains(const TF_Buffer* message, const void* bytes, size_t size) {
  return memmem(message->data, message->length, bytes, size) != NULL;
}

// Whether some field, at any depth, is exactly this short string.
static inline bool has_string(const TF_Buffer* message, const char* text) {
  char field[128];
  return contains(message, field, sprintf(field, "%c%s", (int)strlen(text), text));
}

static inline TF_Buffer* graph_def(void) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphToGraphDef(graph, buffer, status);
  CHECK_OK(status);
  return buffer;
}

// The GraphDef, with `graph` then replaced by an empty one.
static inline TF_Buffer* export_and_restart(void) {
  TF_Buffer* exported = graph_def();
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  return exported;
}

static inline void import(const TF_Buffer* def, const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  TF_GraphImportGraphDef(graph, def, options, status);
  TF_DeleteImportGraphDefOptions(options);
}

#endif
