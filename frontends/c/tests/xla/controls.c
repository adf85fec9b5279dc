// Each of TensorFlow's controls of XLA, seen in the StableHLO that is compiled.
// PJRT_ADAPTER names libtenon_pjrt.so, and PJRT_LIBRARY a PJRT library.
#include <glob.h>
#include <sys/stat.h>

#include "check.h"
#include "tenon.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"

static TF_Status* status;
static char folder[4096];

static TF_Output add(TF_Graph* graph, const char* op, int count, TF_Output* inputs) {
  TF_OperationDescription* node = TF_NewOperation(graph, op, op);
  for (int i = 0; i < count; i++) TF_AddInput(node, inputs[i]);
  if (count == 0) TF_SetAttrType(node, "dtype", TF_FLOAT);
  if (strcmp(op, "Const") == 0) {
    TF_Tensor* nine = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
    *(float*)TF_TensorData(nine) = 9;
    TF_SetAttrTensor(node, "value", nine, status);
    TF_DeleteTensor(nine);
  }
  TF_Output output = {TF_FinishOperation(node, status), 0};
  CHECK_OK(status);
  return output;
}

// -(x * sqrt(9)), in three working nodes.
static TF_Output formula(TF_Graph* graph, TF_Output x) {
  TF_Output nine = add(graph, "Const", 0, NULL);
  TF_Output product = add(graph, "Mul", 2, (TF_Output[]){x, add(graph, "Sqrt", 1, &nine)});
  return add(graph, "Neg", 1, &product);
}

// The formula as a function that is marked jit_compile=True.
static TF_Output marked_call(TF_Graph* graph, TF_Output x) {
  TF_Graph* body = TF_NewGraph();
  TF_Output arg = add(body, "Placeholder", 0, NULL), result = formula(body, arg);
  TF_Function* function = TF_GraphToFunction(body, "Marked", 0, -1, NULL, 1, &arg, 1, &result, NULL,
                                             NULL, NULL, status);
  CHECK_OK(status);
  TF_FunctionSetAttrValueProto(function, "_XlaMustCompile", "\x28\x01", 2, status);
  TF_GraphCopyFunction(graph, function, NULL, status);
  CHECK_OK(status);
  TF_DeleteFunction(function);
  TF_DeleteGraph(body);
  return add(graph, "Marked", 1, &x);
}

// Runs a graph in a new session, and says whether what was compiled has `instruction` in it.
static int compiles(const char* instruction, int runs, int enable,
                    TF_Output (*build)(TF_Graph*, TF_Output)) {
  static int count;
  snprintf(folder, sizeof folder, "%s/%d", getenv("TEST_TMPDIR"), count++);
  CHECK(mkdir(folder, 0700) == 0);
  Tenon_SetSetting("pjrt.dump", folder, status);
  CHECK_OK(status);

  TF_Graph* graph = TF_NewGraph();
  TF_Output x = add(graph, "Placeholder", 0, NULL), y = build(graph, x);
  TF_SessionOptions* options = TF_NewSessionOptions();
  // graph_options.rewrite_options.disable_meta_optimizer, so that only the cluster is folded.
  TF_SetConfig(options, "\x52\x05\x52\x03\x98\x01\x01", 7, status);
  if (enable) TF_EnableXLACompilation(options, 1);
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_Tensor *two = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float)), *result;
  *(float*)TF_TensorData(two) = 2;
  while (runs-- > 0) {
    TF_SessionRun(session, NULL, &x, &two, 1, &y, &result, 1, NULL, 0, NULL, status);
    CHECK_OK(status);
    CHECK(*(float*)TF_TensorData(result) == -6);
    TF_DeleteTensor(result);
  }
  TF_DeleteTensor(two);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);

  glob_t found;
  if (glob(strcat(folder, "/*"), 0, NULL, &found) != 0) return 0;
  char text[8192] = "";
  FILE* file = fopen(found.gl_pathv[0], "r");
  CHECK(fread(text, 1, sizeof text - 1, file) > 0);
  fclose(file);
  globfree(&found);
  return strstr(text, instruction) != NULL;
}

int main(void) {
  status = TF_NewStatus();
  Tenon_LoadPlugin(getenv("PJRT_ADAPTER"), status);
  CHECK_OK(status);
  Tenon_LoadPlugin(getenv("PJRT_LIBRARY"), status);
  CHECK_OK(status);

  CHECK(!compiles("negate", 2, 0, formula));
  CHECK(compiles("negate", 1, 0, marked_call));

  // Any one of the three controls keeps the graph uncompiled.
  CHECK(!TF_GetXlaAutoJitEnabled());
  TF_SetXlaAutoJitMode("2");
  CHECK(TF_GetXlaAutoJitEnabled());
  TF_SetXlaMinClusterSize(3);
  CHECK(!compiles("negate", 2, 0, formula));
  CHECK(TF_SetTfXlaCpuGlobalJit(1) == 0);
  CHECK(compiles("negate", 2, 0, formula));
  TF_SetXlaMinClusterSize(4);
  CHECK(!compiles("negate", 2, 0, formula));
  TF_SetXlaAutoJitMode("-1");
  CHECK(!compiles("negate", 2, 1, formula));

  TF_SetXlaAutoJitMode("0");
  TF_SetXlaMinClusterSize(4);
  CHECK(TF_SetTfXlaCpuGlobalJit(0) == 1);
  CHECK(compiles("negate", 2, 1, formula));
  CHECK(!compiles("negate", 2, 0, formula));

  CHECK(!compiles("negate", 1, 1, formula));
  CHECK(TF_SetXlaEnableLazyCompilation(0) == 1);
  CHECK(compiles("negate", 1, 1, formula));

  CHECK(!TF_GetXlaConstantFoldingDisabled() && !compiles("sqrt", 1, 1, formula));
  TF_SetXlaConstantFoldingDisabled(1);
  CHECK(TF_GetXlaConstantFoldingDisabled() && compiles("sqrt", 1, 1, formula));
  TF_DeleteStatus(status);
  return 0;
}
