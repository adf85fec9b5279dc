// Times the smallest calls of the C API. benches/c/run links it with each library.
// Prints lines of CASE, SETTING and microseconds: the fastest of several rounds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"

enum { ROUNDS = 25 };
static const double ROUND_SECONDS = 0.02;

static TF_Status* status;
static TF_Tensor* three;
static TFE_Context* context;
static TFE_TensorHandle* handle;
static TFE_Op* reused;
static TF_Session* session;
static TF_Output input, output;

static void require(int holds) {
  if (holds && TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "failed: %s\n", TF_Message(status));
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void measure(const char* name, const char* setting, void (*call)(void)) {
  double best = 1;
  for (int round = 0; round < ROUNDS; round++) {
    double start = now(), elapsed;
    int calls = 0;
    do {
      for (int i = 0; i < 100; i++, calls++) call();
    } while ((elapsed = now() - start) < ROUND_SECONDS);
    if (elapsed / calls < best) best = elapsed / calls;
  }
  printf("%s\t%s\t%.3f\n", name, setting, best * 1e6);
}

static void add(TFE_Op* op) {
  TFE_TensorHandle* sum;
  int count = 1;
  TFE_OpAddInput(op, handle, status);
  TFE_OpAddInput(op, handle, status);
  TFE_Execute(op, &sum, &count, status);
  require(count == 1);
  TFE_DeleteTensorHandle(sum);
}

static void add_with_new_op(void) {
  TFE_Op* op = TFE_NewOp(context, "AddV2", status);
  add(op);
  TFE_DeleteOp(op);
}

static void add_with_reset_op(void) {
  TFE_OpReset(reused, "AddV2", NULL, status);
  add(reused);
}

static void eager(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  handle = TFE_NewTensorHandle(three, status);
  reused = TFE_NewOp(context, "AddV2", status);
  measure("eager op", "TFE_NewOp", add_with_new_op);
  measure("eager op", "TFE_OpReset", add_with_reset_op);
  TFE_DeleteOp(reused);
  TFE_DeleteTensorHandle(handle);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

static void run_session(void) {
  TF_Tensor* sum;
  TF_SessionRun(session, NULL, &input, &three, 1, &output, &sum, 1, NULL, 0, NULL, status);
  require(sum && *(float*)TF_TensorData(sum) == 6);
  TF_DeleteTensor(sum);
}

static void one_node(const char* setting, const char* config, size_t config_len) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* node = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  input.oper = TF_FinishOperation(node, status);
  node = TF_NewOperation(graph, "AddV2", "sum");
  TF_AddInput(node, input);
  TF_AddInput(node, input);
  output.oper = TF_FinishOperation(node, status);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, config_len, status);
  session = TF_NewSession(graph, options, status);
  require(session != NULL);
  measure("session run", setting, run_session);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  three = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  *(float*)TF_TensorData(three) = 3;
  eager();
  one_node("default", "", 0);
  // A ConfigProto with inter_op_parallelism_threads = -1, which runs ops on the caller's thread.
  one_node("caller's thread", "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 11);
  TF_DeleteTensor(three);
  TF_DeleteStatus(status);
}
