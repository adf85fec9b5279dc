// Reads a handwritten digit with the example model, through TensorFlow's C API.
// Run it from the root of the repository; docs/c-api.md says how to build it.
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static const char picture[8][9] = {
    "  ####  ",
    " ##  ## ",
    "     ## ",
    "   ###  ",
    "     ## ",
    "      # ",
    " ##  ## ",
    "  ####  ",
};

static void require(TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "%s\n", TF_Message(status));
    exit(1);
  }
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tags[] = {"serve"};
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, "examples/digits/saved_model",
                                                     tags, 1, graph, NULL, status);
  require(status);

  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 8, 8}, 3, 64 * sizeof(float));
  float* pixels = TF_TensorData(image);
  for (int i = 0; i < 64; i++) pixels[i] = picture[i / 8][i % 8] == '#' ? 16 : 0;

  // `tenon inspect` shows these names.
  TF_Output input = {TF_GraphOperationByName(graph, "serving_default_image"), 0};
  TF_Output output = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  TF_Tensor* result;
  TF_SessionRun(session, NULL, &input, &image, 1, &output, &result, 1, NULL, 0, NULL, status);
  require(status);
  printf("That is a %d.\n", (int)*(int64_t*)TF_TensorData(result));

  TF_DeleteTensor(result);
  TF_DeleteTensor(image);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}
