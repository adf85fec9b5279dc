// Blocks of bytes, usually serialized protocol buffers.
#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Buffer {
  const void* data;
  size_t length;
  // If set, TF_DeleteBuffer calls it with the two fields above.
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

// An empty buffer, as functions that write a result into one require.
TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);
// A buffer that owns a copy of the bytes.
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* data, size_t length);
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);
// The fields by value. The buffer still owns the bytes.
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
