// An optimizer that writes to its folder all that it is told, and returns the file `result` if
// there is one, or else the graph as it was.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"

static void save(const char* path, const void* data, size_t size) {
  FILE* file = fopen(path, "w");
  fwrite(data, 1, size, file);
  fclose(file);
}

static void save_buffer(const char* path, TF_Buffer* buffer) {
  save(path, buffer->data, buffer->length);
  TF_DeleteBuffer(buffer);
}

static void optimize(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item,
                     TF_Buffer* result, TF_Status* status) {
  save(FOLDER "/graph", graph->data, graph->length);

  char storage[256], *names[8];
  size_t lengths[8], size;
  int count;
  TF_GetNodesToPreserveListSize(item, &count, &size, status);
  TF_GetNodesToPreserveList(item, names, lengths, count, storage, size, status);
  save(FOLDER "/preserved", storage, size);
  TF_GetFetchNodesListSize(item, &count, &size, status);
  TF_GetFetchNodesList(item, names, lengths, count, storage, size, status);
  save(FOLDER "/fetches", storage, size);

  TF_GraphProperties* properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, true, false, true, false, status);
  TF_Buffer *inputs[2] = {TF_NewBuffer(), TF_NewBuffer()}, *output = TF_NewBuffer();
  TF_GetInputPropertiesList(properties, "scaled", inputs, 2, status);
  TF_GetOutputPropertiesList(properties, "scaled", &output, 1, status);
  save_buffer(FOLDER "/input0", inputs[0]);
  save_buffer(FOLDER "/input1", inputs[1]);
  save_buffer(FOLDER "/output", output);
  TF_DeleteGraphProperties(properties);

  TF_FunctionLibraryDefinition* library = TF_NewFunctionLibraryDefinition(graph, status);
  TF_Buffer* op = TF_NewBuffer();
  TF_LookUpOpDef(library, "Mul", op, status);
  save_buffer(FOLDER "/op", op);
  TF_DeleteFunctionLibraryDefinition(library);
  save_buffer(FOLDER "/kernels", TF_GetRegisteredKernelsForOp("Mul", status));

  static char bytes[1 << 16];
  FILE* file = fopen(FOLDER "/result", "r");
  *result = file ? (TF_Buffer){bytes, fread(bytes, 1, sizeof bytes, file)}
                 : (TF_Buffer){graph->data, graph->length};
  if (file) fclose(file);
  if (result->length == 0) TF_SetStatus(status, TF_ABORTED, "it gave up");
}

// The name that the sample plugin in TensorFlow's community repository has.
void TF_InitGraphPlugin(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->device_type = "CPU";
  params->optimizer->optimize_func = optimize;
}
