// Statuses, buffers, strings and tensors.
#include <errno.h>

#include "support.h"
#include "tensorflow/c/tf_tstring.h"

static void add_length(const char* key, const char* value, void* total) {
  *(size_t*)total += strlen(key) + strlen(value);
}

static size_t payload_length(void) {
  size_t total = 0;
  TF_ForEachPayload(status, add_length, &total);
  return total;
}

static void statuses(void) {
  TF_SetPayload(status, "on", "success");
  CHECK(TF_GetCode(status) == TF_OK && SAME_TEXT(TF_Message(status), "") && !payload_length());
  TF_SetStatus(status, TF_UNAUTHENTICATED, "who?");
  CHECK(TF_GetCode(status) == TF_UNAUTHENTICATED && SAME_TEXT(TF_Message(status), "who?"));
  TF_SetPayload(status, "a", "replaced");
  TF_SetPayload(status, "a", "1");
  TF_SetPayload(status, "bb", "22");
  CHECK(payload_length() == 6);
  const int codes[][2] = {{ENOENT, TF_NOT_FOUND},          {EACCES, TF_PERMISSION_DENIED},
                          {ENOSPC, TF_RESOURCE_EXHAUSTED}, {EISDIR, TF_FAILED_PRECONDITION},
                          {EAGAIN, TF_UNAVAILABLE},        {EIO, TF_UNKNOWN}};
  for (int i = 0; i < 6; i++) {
    TF_SetStatusFromIOError(status, codes[i][0], "file");
    CHECK((int)TF_GetCode(status) == codes[i][1] && strstr(TF_Message(status), "file; "));
  }
  TF_SetStatus(status, TF_OK, "ignored");
  CHECK(SAME_TEXT(TF_Message(status), "") && !payload_length());
}

static size_t freed_length;
static void free_bytes(void* data, size_t length) {
  free(data);
  freed_length += length;
}

static void buffers(void) {
  char text[] = "a\0b";
  TF_Buffer* copy = TF_NewBufferFromString(text, 3);
  text[0] = 'z';
  CHECK(TF_GetBuffer(copy).length == 3 && !memcmp(TF_GetBuffer(copy).data, "a\0b", 3));
  TF_DeleteBuffer(copy);
  TF_Buffer* own = TF_NewBuffer();
  CHECK(!own->data && !own->length && !own->data_deallocator);
  *own = (TF_Buffer){malloc(5), 5, free_bytes};
  TF_DeleteBuffer(own);
  CHECK(freed_length == 5);
}

static void strings(void) {
  const char* text = "0123456789012345678901234567890123456789";
  TF_TString string;
  TF_StringInit(&string);
  CHECK(TF_StringGetSize(&string) == 0 && TF_StringGetCapacity(&string) == 22);
  for (size_t size = 0; size <= 40; size++) {
    TF_StringCopy(&string, text, size);
    const char* bytes = TF_StringGetDataPointer(&string);
    CHECK(TF_StringGetSize(&string) == size && !memcmp(bytes, text, size) && !bytes[size]);
    CHECK(TF_StringGetType(&string) == (size <= 22 ? TF_TSTR_SMALL : TF_TSTR_LARGE));
  }
  CHECK(TF_StringGetCapacity(&string) == 47);
  TF_StringAssignView(&string, text, 30);
  CHECK(TF_StringGetType(&string) == TF_TSTR_VIEW && TF_StringGetDataPointer(&string) == text);
  CHECK(TF_StringGetSize(&string) == 30 && TF_StringGetCapacity(&string) == 0);
  TF_StringDealloc(&string);
}

static void borrowed_memory(void) {
  _Alignas(64) float memory[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  const int64_t dims[] = {2, 3};
  int calls = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, dims, 2, memory, 24, count_call, &calls);
  CHECK(TF_TensorData(tensor) == memory && TF_TensorIsAligned(tensor) &&
        !TF_TensorMaybeMove(tensor));
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  CHECK(calls == 0);
  TFE_DeleteTensorHandle(handle);
  CHECK(calls == 1);

  tensor = TF_NewTensor(TF_FLOAT, dims, 2, memory + 1, 24, count_call, &calls);
  CHECK(calls == 2 && TF_TensorIsAligned(tensor) && !memcmp(TF_TensorData(tensor), memory + 1, 24));
  TF_DeleteTensor(tensor);
  CHECK(!TF_NewTensor(TF_FLOAT, dims, 2, memory, 23, count_call, &calls) && calls == 3);
#ifndef STOCK  // It aborts.
  CHECK(!TF_NewTensor(TF_FLOAT, (int64_t[]){-2}, 1, memory, 24, count_call, &calls) && calls == 4);
  CHECK(!TF_AllocateTensor(TF_FLOAT, (int64_t[]){INT64_MAX, 8}, 2, 4));
  CHECK(!TF_AllocateTensor(TF_STRING, dims, 2, 24));
#endif
}

static void shapes_and_types(void) {
  CHECK(TF_DataTypeSize(TF_COMPLEX128) == 16 && TF_DataTypeSize(TF_BFLOAT16) == 2);
  CHECK(TF_DataTypeSize(TF_FLOAT8_E5M2) == 1 && TF_DataTypeSize(TF_STRING) == 0);
  TF_Tensor* tensor = TF_AllocateTensor(TF_INT32, (int64_t[]){2, 3}, 2, 24);
  CHECK((uintptr_t)TF_TensorData(tensor) % TF_TensorDefaultAlignment() == 0);
  CHECK(TF_TensorElementCount(tensor) == 6 && TF_TensorByteSize(tensor) == 24);
  CHECK((tensor = TF_TensorMaybeMove(tensor)));
  TF_SetShape(tensor, (int64_t[]){3, 1, 2}, 3);
  CHECK(TF_NumDims(tensor) == 3 && TF_Dim(tensor, 0) == 3 && TF_Dim(tensor, 2) == 2);

  TF_Tensor* view = TF_AllocateTensor(TF_FLOAT, NULL, 0, 4);
  TF_TensorBitcastFrom(tensor, TF_INT64, view, (int64_t[]){4}, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_TensorBitcastFrom(tensor, TF_INT64, view, (int64_t[]){3}, 1, status);
  CHECK_OK(status);
  CHECK(TF_TensorType(view) == TF_INT64 && TF_TensorData(view) == TF_TensorData(tensor));
  CHECK(!TF_TensorMaybeMove(tensor));
#ifndef STOCK  // It reads past the end.
  TF_SetShape(tensor, (int64_t[]){7}, 1);
  CHECK(!TFE_NewTensorHandle(tensor, status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
#endif
  TF_DeleteTensor(view);
  TF_DeleteTensor(tensor);
  TF_Tensor* empty = TF_NewTensor(TF_FLOAT, (int64_t[]){0}, 1, NULL, 0, count_call, &(int){0});
  CHECK(TF_TensorElementCount(empty) == 0 && TF_TensorByteSize(empty) == 0);
  TF_DeleteTensor(empty);
}

int main(void) {
  status = TF_NewStatus();
  statuses();
  buffers();
  strings();
  borrowed_memory();
  shapes_and_types();
  TF_DeleteStatus(status);
  TF_DeleteStatus(NULL), TF_DeleteTensor(NULL), TF_DeleteBuffer(NULL);
}
