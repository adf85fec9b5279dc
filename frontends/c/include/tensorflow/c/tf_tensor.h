// Dense arrays in row-major order.
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

// The elements of a TF_STRING tensor are TF_TStrings (tf_tstring.h). Those of resources and
// variants are opaque.
typedef struct TF_Tensor TF_Tensor;

// Where a kernel wants a temporary tensor.
typedef struct TF_AllocatorAttributes {
  size_t struct_size;
  TF_Bool on_host;
} TF_AllocatorAttributes;
#define TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE TF_OFFSET_OF_END(TF_AllocatorAttributes, on_host)

// A tensor over the caller's `len` bytes, or NULL if they cannot hold it. They are used in place
// if they are strings or aligned to TF_TensorDefaultAlignment(), and copied at once otherwise.
// No op writes to them. `deallocator`, if not NULL, runs exactly once, on any thread, when
// nothing needs the bytes any more: before this returns, if it copies or fails.
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                       void* data, size_t len,
                                       void (*deallocator)(void* data, size_t len, void* arg),
                                       void* deallocator_arg);
TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);

// A tensor over `len` aligned zero bytes, or NULL if they cannot hold it. Strings that the caller
// puts in it are the caller's to free.
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                            size_t len);
TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

// If the library owns the elements and nothing else uses them, returns a tensor that replaces
// this one and is safe to overwrite. Otherwise returns NULL and changes nothing.
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

// Changes the dimensions and leaves the elements. If there are too few for the new shape, any
// function that reads the tensor fails.
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims);

// Makes `to` share the bytes of `from`, under another type and shape. Both types must have a
// fixed size, and the totals must be equal; otherwise TF_INVALID_ARGUMENT.
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                                         const int64_t* dims, int num_dims, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
