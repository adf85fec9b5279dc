// The example model.
#include "build.h"

#define DIGITS "examples/digits/"

static inline TF_Session* load(const char* folder, const char* tag, TF_Buffer* meta_graph_def) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta_graph_def, status);
  TF_DeleteSessionOptions(options);
  return session;
}

// The elements of an .npy file are its last bytes.
static inline void read_floats(const char* path, float* floats, long count) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL && fseek(file, -4 * count, SEEK_END) == 0);
  CHECK(fread(floats, 4, count, file) == count && fclose(file) == 0);
}

// Runs it on one image, and compares with what TensorFlow gave.
static inline void check_digit(TF_Session* session) {
  float pixels[64], expected[10];
  read_floats(DIGITS "digit.npy", pixels, 64);
  read_floats(DIGITS "expected.npy", expected, 10);
  TF_Output image = named("serving_default_image");
  TF_Output probabilities = {named("StatefulPartitionedCall").oper, 1};
  TF_Tensor *fed = tensor(TF_FLOAT, 3, (int64_t[]){1, 8, 8}, pixels), *result;
  TF_SessionRun(session, NULL, &image, &fed, 1, &probabilities, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  for (int i = 0; i < 10; i++) CHECK(NEAR(((float*)TF_TensorData(result))[i], expected[i]));
  TF_DeleteTensor(fed);
  TF_DeleteTensor(result);
}
