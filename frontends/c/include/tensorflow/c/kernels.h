// Kernels: the code that runs an op on a type of device.
#ifndef TENSORFLOW_C_KERNELS_H_
#define TENSORFLOW_C_KERNELS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// A plugin defines this, and registers its ops and kernels in it. It runs once in a process.
TF_CAPI_EXPORT void TF_InitKernel(void);

typedef struct TF_KernelBuilder TF_KernelBuilder;
// Each lasts for one call of a kernel's function: `create`, and `compute`.
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_AsyncOpKernelDoneCallback TF_AsyncOpKernelDoneCallback;

// ---- Registering ----

// `create` runs once for a node, and returns the state that the other two get; `destroy` runs even
// if it failed. Both may be NULL. Several threads may be in `compute` at once. A kernel for the
// device type "DEFAULT" serves the device of the same library, where that has no other.
TF_CAPI_EXPORT TF_KernelBuilder* TF_NewKernelBuilder(const char* op_name, const char* device_type,
                                                     void* (*create)(TF_OpKernelConstruction*),
                                                     void (*compute)(void*, TF_OpKernelContext*),
                                                     void (*destroy)(void*));
// The run waits, and the context lasts, until the kernel calls the function below.
TF_CAPI_EXPORT TF_KernelBuilder* TF_NewAsyncKernelBuilder(
    const char* op_name, const char* device_type, void* (*create)(TF_OpKernelConstruction*),
    void (*compute)(void*, TF_OpKernelContext*, TF_AsyncOpKernelDoneCallback*),
    void (*destroy)(void*));
// Once, on any thread.
TF_CAPI_EXPORT void TF_RunAsyncOpKernelDoneCallback(TF_AsyncOpKernelDoneCallback* done);

// Takes only the nodes whose attribute is this type.
TF_CAPI_EXPORT void TF_KernelBuilder_TypeConstraint(TF_KernelBuilder* builder, const char* name,
                                                    TF_DataType type, TF_Status* status);
// Keeps an input or an output in host memory whatever the device, as suits shapes and axes.
TF_CAPI_EXPORT void TF_KernelBuilder_HostMemory(TF_KernelBuilder* builder, const char* name);
// The highest wins. From 0, the default, a kernel wins over Tenon's own.
TF_CAPI_EXPORT void TF_KernelBuilder_Priority(TF_KernelBuilder* builder, int32_t priority);
// Tenon never chooses a kernel that has a label.
TF_CAPI_EXPORT void TF_KernelBuilder_Label(TF_KernelBuilder* builder, const char* label);

// Takes the builder.
TF_CAPI_EXPORT void TF_RegisterKernelBuilder(const char* kernel_name, TF_KernelBuilder* builder,
                                             TF_Status* status);
// The same, but a serialized KernelDef, with no zero byte in it, says which nodes it is for.
TF_CAPI_EXPORT void TF_RegisterKernelBuilderWithKernelDef(const char* kernel_def,
                                                          const char* kernel_name,
                                                          TF_KernelBuilder* builder,
                                                          TF_Status* status);
// Frees a builder that was not registered.
TF_CAPI_EXPORT void TF_DeleteKernelBuilder(TF_KernelBuilder* builder);

// ---- In `create` ----

// The first failure counts. TF_UNIMPLEMENTED declines the node, and another kernel is tried.
TF_CAPI_EXPORT void TF_OpKernelConstruction_Failure(TF_OpKernelConstruction* node,
                                                    TF_Status* status);
// The node's name, which lasts as long as the kernel.
TF_CAPI_EXPORT TF_StringView TF_OpKernelConstruction_GetName(TF_OpKernelConstruction* node);
// A NodeDef without its inputs, for the caller to delete.
TF_CAPI_EXPORT TF_Buffer* TF_OpKernelConstruction_GetNodeDef(TF_OpKernelConstruction* node,
                                                             TF_Status* status);
TF_CAPI_EXPORT bool TF_OpKernelConstruction_HasAttr(TF_OpKernelConstruction* node, const char* name,
                                                    TF_Status* status);
// `list_size` is a list's length. `total_size` is the bytes of strings or the ranks of shapes, all
// added up. Each is -1 where it does not apply.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrSize(TF_OpKernelConstruction* node,
                                                        const char* name, int32_t* list_size,
                                                        int32_t* total_size, TF_Status* status);

// One value. A tensor is the caller's to delete.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrType(
    TF_OpKernelConstruction* node, const char* name, TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt32(
    TF_OpKernelConstruction* node, const char* name, int32_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt64(
    TF_OpKernelConstruction* node, const char* name, int64_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrFloat(
    TF_OpKernelConstruction* node, const char* name, float* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrBool(
    TF_OpKernelConstruction* node, const char* name, TF_Bool* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensor(
    TF_OpKernelConstruction* node, const char* name, TF_Tensor** value, TF_Status* status);
// At most `room` bytes, with no zero after them.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrString(
    TF_OpKernelConstruction* node, const char* name, char* value, size_t room, TF_Status* status);
// A NameAttrList, for the caller to delete.
TF_CAPI_EXPORT TF_Buffer* TF_OpKernelConstruction_GetAttrFunction(
    TF_OpKernelConstruction* node, const char* name, TF_Status* status);

// The first `room` values of a list, or all if there are fewer.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTypeList(
    TF_OpKernelConstruction* node, const char* name, TF_DataType* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt32List(
    TF_OpKernelConstruction* node, const char* name, int32_t* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt64List(
    TF_OpKernelConstruction* node, const char* name, int64_t* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrFloatList(
    TF_OpKernelConstruction* node, const char* name, float* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrBoolList(
    TF_OpKernelConstruction* node, const char* name, TF_Bool* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensorList(
    TF_OpKernelConstruction* node, const char* name, TF_Tensor** values, int room,
    TF_Status* status);
// The strings' bytes go into `storage`, and `values` point there.
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrStringList(
    TF_OpKernelConstruction* node, const char* name, char** values, size_t* lengths, int room,
    void* storage, size_t storage_size, TF_Status* status);

// ---- In `compute` ----
// Every TF_Tensor that these give is the caller's to delete, and may be kept for later calls. For
// one in a device's memory, TF_TensorData is the `opaque` that the device allocated. One in host
// memory is aligned to 64 bytes. Inputs must not be written to.

// The first failure counts, and becomes the outcome of the run.
TF_CAPI_EXPORT void TF_OpKernelContext_Failure(TF_OpKernelContext* context, TF_Status* status);

TF_CAPI_EXPORT int TF_NumInputs(TF_OpKernelContext* context);
TF_CAPI_EXPORT int TF_NumOutputs(TF_OpKernelContext* context);
TF_CAPI_EXPORT TF_DataType TF_InputDatatype(TF_OpKernelContext* context, int index);
TF_CAPI_EXPORT TF_DataType TF_ExpectedOutputDataType(TF_OpKernelContext* context, int index);
TF_CAPI_EXPORT bool TF_IsHostMemoryInput(TF_OpKernelContext* context, int index, TF_Status* status);
TF_CAPI_EXPORT bool TF_IsHostMemoryOutput(TF_OpKernelContext* context, int index,
                                          TF_Status* status);

TF_CAPI_EXPORT void TF_GetInput(TF_OpKernelContext* context, int index, TF_Tensor** tensor,
                                TF_Status* status);

// Finds the inputs that belong to one name in the op's definition: from `start` up to `stop`.
typedef struct {
  size_t struct_size;
  void* priv;
  int start;
  int stop;
  TF_Status* status;
} TF_InputRange_Args;
#define TF_InputRange_Args_STRUCT_SIZE TF_OFFSET_OF_END(TF_InputRange_Args, status)
TF_CAPI_EXPORT void TF_InputRange(TF_OpKernelContext* context, const char* name,
                                  TF_InputRange_Args* range);

// A kernel must set every output, in one of these three ways.
// The op's definition decides the type and the shape the size, whatever `type` and `size` say.
TF_CAPI_EXPORT TF_Tensor* TF_AllocateOutput(TF_OpKernelContext* context, int index,
                                            TF_DataType type, const int64_t* dims, int num_dims,
                                            size_t size, TF_Status* status);
// Reuses the first of the candidate inputs that suits the output and that nothing else holds, not
// even a TF_Tensor of the kernel's own. `forwarded`, unless NULL, gets its index or -1.
TF_CAPI_EXPORT TF_Tensor* TF_ForwardInputOrAllocateOutput(
    TF_OpKernelContext* context, const int* candidates, int num_candidates, int index,
    const int64_t* dims, int num_dims, int* forwarded, TF_Status* status);
// Shares the tensor's memory. If it is an input in host memory that has other readers, it is first
// moved to a copy, so that writing to it harms nobody. TF_TensorData then changes.
TF_CAPI_EXPORT void TF_SetOutput(TF_OpKernelContext* context, int index, const TF_Tensor* tensor,
                                 TF_Status* status);
// An output that has been set.
TF_CAPI_EXPORT TF_Tensor* TF_GetMutableOutput(TF_OpKernelContext* context, int index,
                                              TF_Status* status);

TF_CAPI_EXPORT TF_Tensor* TF_AllocateTemp(TF_OpKernelContext* context, TF_DataType type,
                                          const int64_t* dims, int num_dims,
                                          TF_AllocatorAttributes* attributes, TF_Status* status);

// Where the kernel of a plugin's device queues its work. On the CPU it fails.
TF_CAPI_EXPORT SP_Stream TF_GetStream(TF_OpKernelContext* context, TF_Status* status);
TF_CAPI_EXPORT int TF_GetDeviceId(TF_OpKernelContext* context);
TF_CAPI_EXPORT TF_StringView TF_GetDeviceName(TF_OpKernelContext* context);
TF_CAPI_EXPORT TF_StringView TF_GetOpKernelName(TF_OpKernelContext* context);
// Always that of TensorFlow 2.21, and "localhost".
TF_CAPI_EXPORT int TF_GetGraphDefVersion(TF_OpKernelContext* context);
TF_CAPI_EXPORT TF_StringView TF_GetResourceMgrDefaultContainerName(TF_OpKernelContext* context);

// A number that no other call of a kernel has, not even one in the same run.
TF_CAPI_EXPORT int64_t TF_StepId(TF_OpKernelContext* context);
TF_CAPI_EXPORT int64_t TF_GetStepId(TF_OpKernelContext* context);

// A pair around work that goes on after `compute` has returned; the second on any thread. The run
// waits at this node, and the context lasts, until each of the first has had its second.
TF_CAPI_EXPORT void TF_IncNumDeferredOps(TF_OpKernelContext* context);
TF_CAPI_EXPORT void TF_DecNumDeferredOps(TF_OpKernelContext* context);

#ifdef __cplusplus
}
#endif

#endif
