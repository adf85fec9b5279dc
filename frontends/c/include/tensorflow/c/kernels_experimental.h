// More for kernels, chiefly variables.
//
// A kernel gets a copy of a variable on its own device. If it changes the copy, that becomes the
// value when the kernel gives up its lock or returns. Tenon copies by itself, and never calls a
// `copy` function.
#ifndef TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_
#define TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_

#include "tensorflow/c/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

TF_CAPI_EXPORT void TF_GetInputByName(TF_OpKernelContext* context, const char* name,
                                      TF_Tensor** tensor, TF_Status* status);
// The shape must have this rank, which TF_OpKernelConstruction_GetAttrSize tells.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensorShape(TF_OpKernelConstruction* node,
                                                               const char* name, int64_t* dims,
                                                               size_t num_dims, TF_Status* status);

typedef void (*TF_CopyVariableFn)(TF_OpKernelContext* context, TF_Tensor* from, TF_Tensor* to);

// The value of a variable, be the input a resource or a Ref. The tensor is the caller's to delete.
TF_CAPI_EXPORT void TF_GetInputTensorFromVariable(TF_OpKernelContext* context, int input,
                                                  bool lock_is_held, bool is_variant, bool sparse,
                                                  TF_CopyVariableFn copy, TF_Tensor** tensor,
                                                  TF_Status* status);

// With `wants_lock`, keeps out every other kernel that asks for a lock, whatever its variables.
// If an op of Tenon's own changes a variable meanwhile, the run fails with TF_ABORTED.
// The holder must be released before the kernel is done.
typedef struct TF_VariableInputLockHolder TF_VariableInputLockHolder;
TF_CAPI_EXPORT void TF_MaybeLockVariableInputMutexesInOrder(
    TF_OpKernelContext* context, bool wants_lock, bool sparse, const int* inputs, size_t count,
    TF_CopyVariableFn copy, TF_VariableInputLockHolder** holder, TF_Status* status);
TF_CAPI_EXPORT void TF_ReleaseVariableInputLockHolder(TF_VariableInputLockHolder* holder);

// Each of these takes the positions of inputs, but for `output`.
TF_CAPI_EXPORT void TF_AssignVariable(TF_OpKernelContext* context, int variable, int value,
                                      bool keep_shape, TF_CopyVariableFn copy, TF_Status* status);
TF_CAPI_EXPORT void TF_AssignRefVariable(TF_OpKernelContext* context, int variable, int output,
                                         int value, bool use_locking, bool keep_shape,
                                         TF_CopyVariableFn copy, TF_Status* status);
// Takes the lock, and calls `update`, which must delete both of its tensors.
TF_CAPI_EXPORT void TF_AssignUpdateVariable(
    TF_OpKernelContext* context, int variable, int value, int operation, int is_variant,
    TF_CopyVariableFn copy,
    void (*update)(TF_OpKernelContext* context, TF_Tensor* variable, TF_Tensor* value,
                   int operation),
    TF_Status* status);

TF_CAPI_EXPORT bool TF_IsRefInput(TF_OpKernelContext* context, int input, TF_Status* status);
// Does nothing unless the input is a Ref.
TF_CAPI_EXPORT void TF_OpKernelContext_ForwardRefInputToRefOutput(TF_OpKernelContext* context,
                                                                  int32_t input, int32_t output);

#ifdef __cplusplus
}
#endif

#endif
