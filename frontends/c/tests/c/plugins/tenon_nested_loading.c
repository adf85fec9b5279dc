// A plugin that loads a library while it is being loaded is refused, and does not wait for itself.
#include "tensorflow/c/c_api.h"

#ifdef PLUGIN

#include <stdlib.h>

#include "tensorflow/c/ops.h"

void TF_InitKernel(void) {
  TF_Status* outcome = TF_NewStatus();
  TF_DeleteLibraryHandle(TF_LoadLibrary(getenv("INNER"), outcome));
  if (TF_GetCode(outcome) == TF_FAILED_PRECONDITION) {
    TF_RegisterOpDefinition(TF_NewOpDefinitionBuilder(PLUGIN), outcome);
  }
  TF_DeleteStatus(outcome);
}

#else

#include <unistd.h>

#include "check.h"

int main(void) {
  TF_Status* status = TF_NewStatus();
  CHECK(system("build() { cc -shared -fPIC -I frontends/c/include \"$@\"; } && "
               "mkdir \"$TEST_TMPDIR/path\" && "
               "build examples/c-plugins/bias_relu.c -o \"$TEST_TMPDIR/libinner.so\" && "
               "build -DPLUGIN='\"Found\"' '" __FILE__ "' -o \"$TEST_TMPDIR/path/libfound.so\" && "
               "build -DPLUGIN='\"Named\"' '" __FILE__ "' -o \"$TEST_TMPDIR/libnamed.so\"") == 0);
  CHECK(chdir(getenv("TEST_TMPDIR")) == 0);
  setenv("TENON_PLUGIN_PATH", "path", true);
  setenv("INNER", "./libinner.so", true);

  TF_DeleteLibraryHandle(TF_LoadLibrary("./libnamed.so", status));
  CHECK_OK(status);
  TF_Graph* graph = TF_NewGraph();
  TF_FinishOperation(TF_NewOperation(graph, "Found", "found"), status);
  CHECK_OK(status);
  TF_FinishOperation(TF_NewOperation(graph, "Named", "named"), status);
  CHECK_OK(status);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}

#endif
