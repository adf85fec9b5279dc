// SavedModels and checkpoints.
#include "digits.h"

#define FIRST_WEIGHTS "weights/0/.ATTRIBUTES/VARIABLE_VALUE"

static void a_model_loads_runs_and_grows(void) {
  TF_Buffer* meta_graph_def = TF_NewBuffer();
  TF_Session* session = load(DIGITS "saved_model", "serve", meta_graph_def);
  CHECK_OK(status);
  CHECK(has_string(meta_graph_def, "serving_default") && TF_GraphNumFunctions(graph) > 0);
  check_digit(session);

  int64_t dims[2];
  TF_Output probabilities = {named("StatefulPartitionedCall").oper, 1};
  TF_GraphGetTensorShape(graph, probabilities, dims, 2, status);
  CHECK_OK(status);
  CHECK(dims[0] == -1 && dims[1] == 10);
  CHECK(fetch(session, unary("Neg", "added_later", constant("also_added", 2))) == -2);
  CHECK(load(DIGITS "saved_model", "serve", NULL) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  end_session(session);
  TF_DeleteBuffer(meta_graph_def);
}

static void what_is_not_there_is_not_found(void) {
  CHECK(load(DIGITS "absent", "serve", NULL) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
  CHECK(load(DIGITS "saved_model", "train", NULL) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
  CHECK(operation_count() == 0 && TF_NewCheckpointReader(DIGITS "absent", status) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
}

// Returns the first of the first weights.
static float check_checkpoint(const char* prefix) {
  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix, status);
  CHECK_OK(status);
  CHECK(TF_CheckpointReaderSize(reader) == 10 && !TF_CheckpointReaderHasTensor(reader, "absent"));
  CHECK_TEXT(TF_CheckpointReaderGetVariable(reader, 1), FIRST_WEIGHTS);
  CHECK(TF_CheckpointReaderHasTensor(reader, FIRST_WEIGHTS));
  CHECK(TF_CheckpointReaderGetVariableDataType(reader, FIRST_WEIGHTS) == TF_FLOAT);
  CHECK(TF_CheckpointReaderGetVariableNumDims(reader, FIRST_WEIGHTS) == 4);
  int64_t dims[4];
  TF_CheckpointReaderGetVariableShape(reader, FIRST_WEIGHTS, dims, 3, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_SetStatus(status, TF_OK, "");
  TF_CheckpointReaderGetVariableShape(reader, FIRST_WEIGHTS, dims, 4, status);
#ifndef STOCK  // It crashes.
  CHECK(TF_CheckpointReaderGetTensor(reader, "absent", status) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
#endif
  TF_Tensor* weights = TF_CheckpointReaderGetTensor(reader, FIRST_WEIGHTS, status);
  TF_DeleteCheckpointReader(reader);
  CHECK(dims[0] == 3 && TF_Dim(weights, 3) == dims[3]);
  return take(weights);
}

static void a_model_saves_a_checkpoint_with_its_own_saver(void) {
  char prefix[4096];
  snprintf(prefix, sizeof prefix, "%s/saved", getenv("TEST_TMPDIR"));
  TF_Session* session = load(DIGITS "saved_model", "serve", NULL);
  TF_Output filename = named("saver_filename");
  const TF_Operation* save = named("StatefulPartitionedCall_1").oper;
  TF_Tensor* fed = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(fed));
  TF_StringAssignView(TF_TensorData(fed), prefix, strlen(prefix));
  TF_SessionRun(session, NULL, &filename, &fed, 1, NULL, NULL, 0, &save, 1, NULL, status);
  CHECK_OK(status);
  TF_DeleteTensor(fed);
  end_session(session);
  float first = check_checkpoint(prefix);
  CHECK(first != 0 && first == check_checkpoint(DIGITS "saved_model/variables/variables"));
}

int main(void) {
  test(a_model_loads_runs_and_grows);
  test(what_is_not_there_is_not_found);
  test(a_model_saves_a_checkpoint_with_its_own_saver);
}
