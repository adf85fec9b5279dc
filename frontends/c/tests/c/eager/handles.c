// Tensor handles, their memory, and DLPack.
#include "support.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef STOCK  // It has only the C++ names.
#define TFE_HandleToDLPack _ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status
#define TFE_HandleFromDLPack _ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context
#define TFE_GetDLDevice _ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status
#define TFE_CallDLManagedTensorDeleter _ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv
#endif
#include "../../../include/tensorflow/c/eager/dlpack.h"

static TFE_Context* context;

static void description(void) {
  TFE_TensorHandle* handle = matrix();
  CHECK(TFE_TensorHandleDataType(handle) == TF_FLOAT &&
        TFE_TensorHandleNumDims(handle, status) == 2);
  CHECK(TFE_TensorHandleDim(handle, 1, status) == 3);
  CHECK(TFE_TensorHandleNumElements(handle, status) == 6 && is_on(handle, CPU0));
  CHECK(SAME_TEXT(TFE_TensorHandleBackingDeviceName(handle, status), CPU0));
  CHECK(SAME_TEXT(TFE_TensorHandleDeviceType(handle, status), "CPU"));
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(handle, status);
  CHECK(TFE_TensorDebugInfoOnDeviceNumDims(info) == 2 &&
        TFE_TensorDebugInfoOnDeviceDim(info, 0) == 2);
  TFE_DeleteTensorDebugInfo(info);
#ifndef STOCK  // It checks no axis.
  CHECK(TFE_TensorHandleDim(handle, 2, status) == -1);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
#endif
  TFE_TensorHandle* twin = TFE_TensorHandleCopySharingTensor(handle, status);
  TFE_DeleteTensorHandle(handle);
  CONSUME(twin, 1, 2, 3, 4, 5, 6);
}

static void null_handles(void) {
  CHECK(!TFE_TensorHandleResolve(NULL, status));
  CHECK(TF_GetCode(status) == TF_INVALID_ARGUMENT &&
        SAME_TEXT(TF_Message(status), "Invalid handle"));
  CHECK(TFE_TensorHandleNumDims(NULL, status) == -1 && TFE_TensorHandleDim(NULL, 0, status) == -1);
  CHECK(!TFE_TensorHandleDeviceName(NULL, status) && !TFE_TensorHandleDevicePointer(NULL, status));
  TFE_DeleteTensorHandle(NULL), TFE_DeleteOp(NULL), TFE_DeleteContext(NULL);
}

static void strings(void) {
  const char* text = "long enough to need memory of its own";
  TF_Tensor* tensor = TFE_AllocateHostTensor(context, TF_STRING, (int64_t[]){2}, 1, status);
  TF_TString* elements = TF_TensorData(tensor);
  TF_StringCopy(&elements[0], "a\0b", 3);
  TF_StringCopy(&elements[1], text, strlen(text));
  TFE_TensorHandle* handle = TFE_NewTensorHandleFromTensor(context, tensor, status);
  TF_DeleteTensor(tensor);
  TFE_TensorHandle* doubled = run(new_op(context, "Add", NULL, handle, handle));
  tensor = TFE_TensorHandleResolve(doubled, status);
  TFE_DeleteTensorHandle(handle);
  TFE_DeleteTensorHandle(doubled);
  elements = TF_TensorData(tensor);
  CHECK(TF_StringGetSize(&elements[0]) == 6);
  CHECK(!memcmp(TF_StringGetDataPointer(&elements[0]), "a\0ba\0b", 6));
  CHECK(SAME_TEXT(TF_StringGetDataPointer(&elements[1]) + strlen(text), text));
  TF_DeleteTensor(tensor);
}

static void memory(void) {
  _Alignas(64) float elements[] = {1, 2};
  const int64_t dims[] = {2};
  int calls = 0;
  TFE_TensorHandle* handle = TFE_NewTensorHandleFromDeviceMemory(
      context, CPU1, TF_FLOAT, dims, 1, elements, 8, count_call, &calls, status);
  CHECK_OK(status);
  CHECK(is_on(handle, CPU1) && TFE_TensorHandleDeviceID(handle, status) == 1);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == elements);
  CHECK(TFE_TensorHandleDeviceMemorySize(handle, status) == 8);
  TFE_Op* last_user = new_op(context, "Neg", NULL, handle, NULL);
  TFE_DeleteTensorHandle(handle);
  CHECK(calls == 0);
  CONSUME(run(last_user), -1, -2);
  CHECK(calls == 1 && elements[0] == 1);
  CHECK(!TFE_NewTensorHandleFromDeviceMemory(context, "/device:NONE:0", TF_FLOAT, dims, 1, elements,
                                             8, count_call, &calls, status));
  CHECK(TF_GetCode(status) == TF_INVALID_ARGUMENT && calls == 2);
  CONSUME(TFE_NewTensorHandleFromScalar(TF_FLOAT, &elements[1], 4, status), 2);
}

typedef struct Managed {
  void* data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* manager_ctx;
  void (*deleter)(struct Managed*);
} Managed;

static void count_deletion(Managed* managed) { ++*(int*)managed->manager_ctx; }

static void dlpack(void) {
  TFE_TensorHandle* handle = matrix();
  int32_t* device = TFE_GetDLDevice(handle, status);
  CHECK(device[0] == 1 && device[1] == 0);
  free(device);
  Managed* lent = TFE_HandleToDLPack(handle, status);
  CHECK(lent->data == TFE_TensorHandleDevicePointer(handle, status));
  TFE_DeleteTensorHandle(handle);
  CHECK(lent->ndim == 2 && lent->shape[1] == 3 && lent->code == 2 && lent->bits == 32);
  CHECK(((float*)lent->data)[5] == 6);
  TFE_CallDLManagedTensorDeleter(lent);

  _Alignas(64) float elements[] = {1, 2, 3, 4};
  int deletions = 0;
  int64_t shape[] = {2, 2}, by_column[] = {1, 2};
  Managed own = {elements, 1, 0, 2, 2, 32, 1, shape, by_column, 0, &deletions, count_deletion};
  CHECK(!TFE_HandleFromDLPack(&own, status, context) && deletions == 0);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  own.strides = NULL;
  handle = TFE_HandleFromDLPack(&own, status, context);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == elements && deletions == 0);
  CONSUME(handle, 1, 2, 3, 4);
  CHECK(deletions == 1);
}

static void two_contexts(void) {
  TFE_Context* other = new_context(false);
  TFE_TensorHandle* three = scalar(3);
  TFE_TensorHandle* nine = run(new_op(context, "Mul", NULL, three, three));
  CONSUME(run(new_op(other, "Sub", NULL, nine, three)), 6);
  TFE_DeleteContext(other);
  TFE_DeleteTensorHandle(nine);
  TFE_DeleteTensorHandle(three);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context(false);
  description();
  null_handles();
  strings();
  memory();
  dlpack();
  two_contexts();
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
