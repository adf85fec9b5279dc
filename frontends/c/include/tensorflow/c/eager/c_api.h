// Eager execution: ops that run at once, on handles to tensors.
//
// Any thread may use a context or a handle; an op belongs to one thread at a time. A context must
// outlive its ops, and the handles of its custom devices. Every Delete function accepts NULL.
#ifndef TENSORFLOW_C_EAGER_C_API_H_
#define TENSORFLOW_C_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Context TFE_Context;
typedef struct TFE_TensorHandle TFE_TensorHandle;
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;
typedef struct TFE_Op TFE_Op;

// ---- Contexts

// What happens when an input is on another device than its op.
typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,          // the op fails
  TFE_DEVICE_PLACEMENT_WARN = 1,              // it is copied, with a warning
  TFE_DEVICE_PLACEMENT_SILENT = 2,            // it is copied; the default
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,  // it is copied if it is int32; else the op fails
} TFE_ContextDevicePlacementPolicy;

TF_CAPI_EXPORT TFE_ContextOptions* TFE_NewContextOptions(void);
TF_CAPI_EXPORT void TFE_DeleteContextOptions(TFE_ContextOptions* options);
// Takes a serialized ConfigProto.
TF_CAPI_EXPORT void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto,
                                                size_t proto_len, TF_Status* status);
// Makes the default executor queue ops, so that TFE_Execute returns before they have run.
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable);
TF_CAPI_EXPORT void TFE_ContextOptionsSetDevicePlacementPolicy(
    TFE_ContextOptions* options, TFE_ContextDevicePlacementPolicy policy);

TF_CAPI_EXPORT TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
// Waits for queued ops first.
TF_CAPI_EXPORT void TFE_DeleteContext(TFE_Context* context);

// The caller deletes the list.
TF_CAPI_EXPORT TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status);
// Forgets the kernels that were prepared, so that seeded random ops start afresh.
TF_CAPI_EXPORT void TFE_ContextClearCaches(TFE_Context* context);

// The policy of the calling thread alone.
TF_CAPI_EXPORT void TFE_ContextSetThreadLocalDevicePlacementPolicy(
    TFE_Context* context, TFE_ContextDevicePlacementPolicy policy);
TF_CAPI_EXPORT TFE_ContextDevicePlacementPolicy
TFE_ContextGetDevicePlacementPolicy(TFE_Context* context);

// Joins the cluster of a serialized ServerDef, whose workers must be running. Ops can then be
// placed on their devices.
TF_CAPI_EXPORT void TFE_ContextSetServerDef(TFE_Context* context, int keep_alive_secs,
                                            const void* proto, size_t proto_len,
                                            TF_Status* status);

// While enabled, the start and duration of each op are recorded. Exporting waits for the calling
// thread's queued ops, puts a serialized RunMetadata in an empty buffer, and clears the record.
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(TFE_Context* context, TF_Buffer* buffer,
                                                 TF_Status* status);

// These mark a step, which bounds the life of some resources in TensorFlow. Tenon needs no marks.
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context* context);

// ---- Functions. Once added, one runs as an op of its name. Adding an equal function again is
// counted, and so is removing it; a different one of the same name is TF_INVALID_ARGUMENT.

TF_CAPI_EXPORT void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function,
                                           TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(TFE_Context* context, const char* function_def,
                                              size_t size, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(TFE_Context* context, const char* name,
                                              TF_Status* status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name);

// ---- Handles. Those that ask for a shape or for elements wait for the op that makes them, and
// report its failure.

// Shares the elements of `tensor`, which may then be deleted, but not written to.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);
// Another handle to the same tensor, to be deleted separately.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle,
                                                                   TF_Status* status);
// Elements are shared, not copied, where both devices use the same memory.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle,
                                                              TFE_Context* context,
                                                              const char* device,
                                                              TF_Status* status);
// The elements in host memory. The caller deletes the tensor, and must not write to it.
TF_CAPI_EXPORT TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);

TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
// These three give -1 after a failure.
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);

// The device that made the tensor, and the one in whose memory it is. The names stay valid.
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle,
                                                             TF_Status* status);

// The shape in which the device stores the tensor.
TF_CAPI_EXPORT TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle,
                                                                    TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int axis);

// ---- Ops

// TF_NOT_FOUND unless `name` is a registered op or a function of the context.
TF_CAPI_EXPORT TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteOp(TFE_Op* op);

TF_CAPI_EXPORT const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);

// Takes a name such as "CPU:1" or "/job:worker/task:0/device:GPU:0". With none, the op runs beside
// its inputs or on the first accelerator, and on the CPU if that has no kernel for it. The getter's
// string lasts until the op is given another device or deleted.
TF_CAPI_EXPORT void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);

// The op keeps the handles alive. Attributes that follow from the inputs, such as T and N, are set.
TF_CAPI_EXPORT void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs,
                                       TF_Status* status);
// The inputs so far, lists spread out. The handle is the op's, not the caller's to delete.
TF_CAPI_EXPORT int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status);
// How many tensors the argument with this name stands for, or -1.
TF_CAPI_EXPORT int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status);
TF_CAPI_EXPORT int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status);

// Runs the op, or queues it, and lets go of its inputs. On entry *num_results is the room in
// `results`, and on success the number of handles there, which the caller deletes.
TF_CAPI_EXPORT void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* num_results,
                                TF_Status* status);

// ---- Attributes. One keeps the first value that it gets, from a setter or from an input. Values
// are copied, and checked when the op runs.

TF_CAPI_EXPORT TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                                             TF_Status* status);
TF_CAPI_EXPORT TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* op_name,
                                                 const char* name, unsigned char* is_list,
                                                 TF_Status* status);

TF_CAPI_EXPORT void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value);
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value);
TF_CAPI_EXPORT void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value);
TF_CAPI_EXPORT void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value);
TF_CAPI_EXPORT void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value,
                                        size_t length);
// -1 stands for a rank or a dimension that is not known.
TF_CAPI_EXPORT void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims,
                                       int num_dims, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* tensor,
                                        TF_Status* status);
// A function is given by an op of its name, or by the name.
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(TFE_Op* op, const char* name, const TFE_Op* value);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* function,
                                              size_t length);

TF_CAPI_EXPORT void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values,
                                         int count);
TF_CAPI_EXPORT void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values,
                                           int count);
TF_CAPI_EXPORT void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values,
                                          int count);
TF_CAPI_EXPORT void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values,
                                          int count);
TF_CAPI_EXPORT void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                                            const size_t* lengths, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims,
                                           const int* num_dims, int count, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* name, const TFE_Op** values,
                                              int count);

#ifdef __cplusplus
}
#endif

#endif
