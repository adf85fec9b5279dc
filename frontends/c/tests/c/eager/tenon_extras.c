// tenon.h.
#include <stdio.h>

#include "support.h"
#include "tenon.h"
#include "tensorflow/c/c_api_experimental.h"

// The last floats of a .npy file, which are its elements.
static void read_floats(const char* path, void* elements, long count) {
  FILE* file = fopen(path, "rb");
  CHECK(file && !fseek(file, -4 * count, SEEK_END) &&
        (long)fread(elements, 4, count, file) == count);
  fclose(file);
}

static void signatures(const Tenon_Model* model) {
  CHECK(Tenon_ModelNumSignatures(model) == 1 && !Tenon_ModelSignature(model, 1));
  const Tenon_Signature* signature = Tenon_ModelSignature(model, 0);
  CHECK(SAME_TEXT(signature->name, "serving_default"));
  CHECK(signature->num_inputs == 1 && signature->num_outputs == 2);
  const Tenon_TensorSpec *image = signature->inputs[0], *digit = signature->outputs[0];
  CHECK(signature->struct_size == TF_OFFSET_OF_END(Tenon_Signature, num_outputs));
  CHECK(image->struct_size == TF_OFFSET_OF_END(Tenon_TensorSpec, type));
  CHECK(SAME_TEXT(signature->outputs[1]->name, "probabilities"));
  CHECK(SAME_TEXT(image->name, "image") && SAME_TEXT(image->tensor, "serving_default_image:0"));
  CHECK(image->type == TF_FLOAT && image->num_dims == 3 && image->dims[0] == -1 &&
        image->dims[2] == 8);
  CHECK(SAME_TEXT(digit->name, "digit") && digit->type == TF_INT64 && digit->num_dims == 1);
}

static void models(void) {
  const char* path = "examples/digits/saved_model";
  CHECK(!Tenon_LoadModel(path, (const char*[]){"train"}, 1, NULL, NULL, status));
  CHECK_CODE(status, TF_NOT_FOUND);
  Tenon_Model* model = Tenon_LoadModel(path, NULL, 0, "cpu:0", NULL, status);
  CHECK_OK(status);
  signatures(model);

  TF_Tensor *image = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 8, 8}, 3, 256), *results[2];
  read_floats("examples/digits/digit.npy", TF_TensorData(image), 64);
  const char *inputs[] = {"image"}, *outputs[] = {"probabilities", "digit"};
  Tenon_ModelRun(model, NULL, inputs, &image, 1, outputs, results, 2, status);
  CHECK_OK(status);
  float expected[10];
  read_floats("examples/digits/expected.npy", expected, 10);
  for (int i = 0; i < 10; i++) {
    float error = ((float*)TF_TensorData(results[0]))[i] - expected[i];
    CHECK(-1e-5 < error && error < 1e-5);
  }
  CHECK(*(int64_t*)TF_TensorData(results[1]) == 8);
  TF_DeleteTensor(results[0]), TF_DeleteTensor(results[1]);

  Tenon_ModelRun(model, "other", inputs, &image, 1, outputs, results, 2, status);
  CHECK(!results[0] && !results[1] && strstr(TF_Message(status), "serving_default"));
  Tenon_ModelRun(model, NULL, outputs, &image, 1, outputs, results, 1, status);
  CHECK_CODE(status, TF_NOT_FOUND);
  Tenon_ModelRun(model, NULL, inputs, &image, 1, inputs, results, 1, status);
  CHECK(TF_GetCode(status) == TF_NOT_FOUND && strstr(TF_Message(status), "probabilities"));
  Tenon_ModelRun(model, NULL, NULL, NULL, 0, outputs, results, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  Tenon_ModelRun(model, NULL, inputs, &image, 1, outputs, NULL, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  Tenon_ModelRun(NULL, NULL, inputs, &image, 1, outputs, results, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(Tenon_ModelNumSignatures(NULL) == 0 && !Tenon_ModelSignature(NULL, 0));

  // One array may hold the inputs and then the outputs.
  results[0] = image;
  Tenon_ModelRun(model, NULL, inputs, results, 1, outputs + 1, results, 1, status);
  CHECK(TF_GetCode(status) == TF_OK && *(int64_t*)TF_TensorData(results[0]) == 8);
  TF_DeleteTensor(results[0]), TF_DeleteTensor(image);
  Tenon_DeleteModel(model);
}

#define OF_BOOL "attr { key: 'T' value { type: DT_BOOL } }"

static void an_endless_model_is_stopped(void) {
  char path[512];
  snprintf(path, sizeof path, "%s/saved_model.pbtxt", getenv("TEST_TMPDIR"));
  FILE* file = fopen(path, "w");
  fputs("meta_graphs { meta_info_def { tags: 'serve' } graph_def {"
        "  node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_BOOL } } }"
        "  node { name: 'enter' op: 'Enter' input: 'x' " OF_BOOL
        "         attr { key: 'frame_name' value { s: 'loop' } } }"
        "  node { name: 'merge' op: 'Merge' input: ['enter', 'next'] " OF_BOOL
        "         attr { key: 'N' value { i: 2 } } }"
        "  node { name: 'again' op: 'LoopCond' input: 'merge' }"
        "  node { name: 'switch' op: 'Switch' input: ['merge', 'again'] " OF_BOOL "}"
        "  node { name: 'next' op: 'NextIteration' input: 'switch:1' " OF_BOOL "}"
        "  node { name: 'y' op: 'Exit' input: 'switch' " OF_BOOL "} }"
        "signature_def { key: 'spin' value {"
        "  inputs { key: 'x' value { name: 'x:0' dtype: DT_BOOL } }"
        "  outputs { key: 'y' value { name: 'y:0' dtype: DT_BOOL } } } } }",
        file);
  fclose(file);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\x58\x14", 2, status);  // operation_timeout_in_ms
  Tenon_Model* model = Tenon_LoadModel(getenv("TEST_TMPDIR"), NULL, 0, NULL, options, status);
  CHECK_OK(status);
  TF_Tensor *x = TF_AllocateTensor(TF_BOOL, NULL, 0, 1), *y;
  *(bool*)TF_TensorData(x) = true;
  Tenon_ModelRun(model, NULL, (const char*[]){"x"}, &x, 1, (const char*[]){"y"}, &y, 1, status);
  CHECK_CODE(status, TF_DEADLINE_EXCEEDED);
  TF_DeleteTensor(x);
  Tenon_DeleteModel(model);
  TF_DeleteSessionOptions(options);
}

static void plugins_and_settings(void) {
  Tenon_LoadPlugin("examples/digits/digit.npy", status);
  CHECK(TF_GetCode(status) != TF_OK && strstr(TF_Message(status), "digit.npy"));
  Tenon_SetSetting("jit.constant_folding", "false", status);
  CHECK(TF_GetCode(status) == TF_OK && TF_GetXlaConstantFoldingDisabled());
  Tenon_SetSetting("jit.constant_folding", "maybe", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  Tenon_SetSetting("no.such", "1", status);
  CHECK_CODE(status, TF_NOT_FOUND);
}

static void parallel_device(void) {
  TFE_Context* context = new_context(false);
  const char* cpus[] = {"CPU:0", CPU1};
  Tenon_RegisterParallelDevice(context, "PARALLEL:0", cpus, 2, status);
  CHECK(TF_GetCode(status) == TF_OK && TFE_IsCustomDevice(context, "PARALLEL:0"));
  Tenon_RegisterParallelDevice(context, "PARALLEL:0", cpus, 2, status);
  CHECK_CODE(status, TF_ALREADY_EXISTS);

  TFE_TensorHandle* parts[] = {scalar(3), scalar(4)};
  TFE_TensorHandle* both = Tenon_ParallelPack(context, "PARALLEL:0", parts, 2, status);
  TFE_DeleteTensorHandle(parts[0]), TFE_DeleteTensorHandle(parts[1]);
  TFE_TensorHandle* squares = run(new_op(context, "Mul", NULL, both, both));
  CHECK(is_on(squares, "/job:localhost/replica:0/task:0/device:PARALLEL:0"));
  Tenon_ParallelUnpack(context, squares, parts, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  Tenon_ParallelUnpack(context, squares, parts, 2, status);
  CHECK(is_on(parts[1], CPU1));
  CONSUME(parts[0], 9);
  CONSUME(parts[1], 16);
  TFE_TensorHandle* sum = run(new_op(context, "AllReduce", NULL, squares, NULL));
  Tenon_ParallelUnpack(context, sum, parts, 2, status);
  CONSUME(parts[0], 25);
  CONSUME(parts[1], 25);
  TFE_DeleteTensorHandle(both), TFE_DeleteTensorHandle(squares), TFE_DeleteTensorHandle(sum);
  TFE_DeleteContext(context);
}

int main(void) {
  status = TF_NewStatus();
  models();
  an_endless_model_is_stopped();
  plugins_and_settings();
  parallel_device();
  TF_DeleteStatus(status);
}
