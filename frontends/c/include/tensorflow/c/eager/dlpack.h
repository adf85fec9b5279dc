// Sharing host tensors with other libraries through DLPack, with no copy.
//
// TensorFlow declares these for C++ only, in its namespace. Here C can call them too.
#ifndef TENSORFLOW_C_EAGER_DLPACK_H_
#define TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// A DLManagedTensor* over the handle's elements, which last until its deleter is called.
TF_CAPI_EXPORT void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status);

// Takes over a DLManagedTensor* that is on the CPU and in row-major order, and calls its deleter,
// on any thread, when nothing needs the elements. After a failure it is still the caller's.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_HandleFromDLPack(void* managed, TF_Status* status,
                                                      TFE_Context* context);

TF_CAPI_EXPORT void TFE_CallDLManagedTensorDeleter(void* managed);

// A DLDevice* from malloc, which the caller frees.
TF_CAPI_EXPORT void* TFE_GetDLDevice(TFE_TensorHandle* handle, TF_Status* status);

#ifdef __cplusplus
}

namespace tensorflow {
// The name of a Python capsule that holds a DLManagedTensor.
const char* const kDlTensorCapsuleName = "dltensor";
using ::TFE_CallDLManagedTensorDeleter;
using ::TFE_GetDLDevice;
using ::TFE_HandleFromDLPack;
using ::TFE_HandleToDLPack;
}  // namespace tensorflow
#endif

#endif
