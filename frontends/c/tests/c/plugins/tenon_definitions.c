// A program defines an op and its kernel, with no library of its own, and runs it.
#include "eager/support.h"
// By their paths, because TensorFlow's headers of these names compile only as C++.
#include "../../../include/tensorflow/c/c_api_experimental.h"
#include "../../../include/tensorflow/c/kernels.h"
#include "../../../include/tensorflow/c/ops.h"

static int live_kernels;

static void* create(TF_OpKernelConstruction* node) {
  int32_t list_size, total_size;
  TF_OpKernelConstruction_GetAttrSize(node, "notes", &list_size, &total_size, status);
  CHECK(list_size == 2 && total_size == 5);
  TF_OpKernelConstruction_GetAttrSize(node, "factor", &list_size, &total_size, status);
  CHECK(list_size == -1 && total_size == -1);
  CHECK(!TF_OpKernelConstruction_HasAttr(node, "absent", status));
  float* factor = malloc(sizeof *factor);
  TF_OpKernelConstruction_GetAttrFloat(node, "factor", factor, status);
  CHECK_OK(status);
  live_kernels++;
  return factor;
}

static void compute(void* factor, TF_OpKernelContext* context) {
  TF_Status* outcome = TF_NewStatus();
  TF_Tensor* x;
  TF_GetInput(context, 1, &x, outcome);
  CHECK_CODE(outcome, TF_OUT_OF_RANGE);
  TF_GetInput(context, 0, &x, outcome);
  CHECK_OK(outcome);
  float value = *(float*)TF_TensorData(x);
  if (value < 0) {
    TF_SetStatus(outcome, TF_DATA_LOSS, "it is negative");
    TF_OpKernelContext_Failure(context, outcome);
  } else {
    TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, NULL, 0, sizeof value, outcome);
    *(float*)TF_TensorData(y) = value * *(float*)factor;
    TF_DeleteTensor(y);
  }
  TF_DeleteTensor(x);
  TF_DeleteStatus(outcome);
}

static void destroy(void* factor) {
  free(factor);
  live_kernels--;
}

static TFE_TensorHandle* scaled(TFE_Context* context, float value) {
  TFE_TensorHandle *x = scalar(value), *y = NULL;
  TFE_Op* op = TFE_NewOp(context, "Scaled", status);
  CHECK_OK(status);
  TFE_OpAddInput(op, x, status);
  TFE_Execute(op, &y, &(int){1}, status);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(x);
  return y;
}

int main(void) {
  status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("Scaled");
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderAddAttr(op, "factor: float = 2.5");
  TF_OpDefinitionBuilderAddAttr(op, "notes: list(string) = ['ab', 'cde']");
  TF_RegisterOpDefinition(op, status);
  CHECK_OK(status);
  TF_KernelBuilder* kernel = TF_NewKernelBuilder("Scaled", "CPU", create, compute, destroy);
  TF_RegisterKernelBuilder("Scaled", kernel, status);
  CHECK_OK(status);

  CHECK(!TF_OpIsStateful("Scaled", status));
  TF_Buffer* kernels = TF_GetRegisteredKernelsForOp("Scaled", status);
  CHECK(kernels->length > 0);
  TF_DeleteBuffer(kernels);

  TFE_Context* context = new_context(false);
  TFE_TensorHandle* ten = scaled(context, 4);
  CHECK_OK(status);
  CHECK(holds(ten, &(float){10}, sizeof(float)));
  TFE_DeleteTensorHandle(ten);
  scaled(context, -1);
  CHECK_CODE(status, TF_DATA_LOSS);
  CHECK(strstr(TF_Message(status), "it is negative"));
  CHECK(live_kernels > 0);
  TFE_DeleteContext(context);
  CHECK(live_kernels == 0);
  TF_DeleteStatus(status);
}
