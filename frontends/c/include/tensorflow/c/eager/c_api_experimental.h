// More of eager execution: executors, cancellation, custom devices, raw memory and clusters.
#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Placement

// Whether an op goes to the CPU when its device is missing or has no kernel for it. The default
// is the config's allow_soft_placement.
TF_CAPI_EXPORT void TFE_ContextSetSoftDevicePlacement(TFE_Context* context, unsigned char enable,
                                                      TF_Status* status);
// Whether each op and its device are written to stderr and the log listeners.
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char enable,
                                                     TF_Status* status);
// Puts this process's job, replica and task in an empty buffer.
TF_CAPI_EXPORT void TFE_HostAddressSpace(TFE_Context* context, TF_Buffer* buffer);

TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceType(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int TFE_TensorHandleDeviceID(TFE_TensorHandle* handle, TF_Status* status);

// One handle for several of one type, such as a variable's replicas. An op that takes it, or a
// node of a function that does, reads the part on its own device. If any part is on a custom
// device, that device does the packing.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_CreatePackedTensorHandle(TFE_Context* context,
                                                              TFE_TensorHandle** parts,
                                                              int* num_parts, TF_Status* status);

// ---- Ops and functions

// Makes `op` as if new, with this name and device. The device may be NULL or empty.
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op* op, const char* name, const char* device,
                                TF_Status* status);

// An op's attributes, for as long as the op lives.
typedef struct TFE_OpAttrs TFE_OpAttrs;
TF_CAPI_EXPORT const TFE_OpAttrs* TFE_OpGetAttrs(const TFE_Op* op);
// Copies those that `op` lacks.
TF_CAPI_EXPORT void TFE_OpAddAttrs(TFE_Op* op, const TFE_OpAttrs* attrs);
// Puts a serialized NameAttrList, defaults included, in an empty buffer.
TF_CAPI_EXPORT void TFE_OpAttrsSerialize(const TFE_OpAttrs* attrs, TF_Buffer* buffer,
                                         TF_Status* status);
// Takes a serialized AttrValue. It changes `op`, despite the const.
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* name, const void* proto,
                                            size_t proto_len, TF_Status* status);

// A function of the context, as a serialized FunctionDef or as a copy that the caller deletes.
TF_CAPI_EXPORT void TFE_ContextGetFunctionDef(TFE_Context* context, const char* name,
                                              TF_Buffer* buffer, TF_Status* status);
TF_CAPI_EXPORT TF_Function* TFE_ContextGetFunction(TFE_Context* context, const char* name,
                                                   TF_Status* status);

// ---- Executors. An asynchronous one runs its ops in order on a thread of its own. After one
// fails, the rest and any new ones fail with its error, until that is cleared.

typedef struct TFE_Executor TFE_Executor;

// With `in_flight_limit` ops queued, the next waits for room; 0 is no limit.
TF_CAPI_EXPORT TFE_Executor* TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue,
                                             int in_flight_limit);
// Does not wait. Queued ops still run.
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor* executor);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);
TF_CAPI_EXPORT void TFE_ExecutorClearError(TFE_Executor* executor);

TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context* context, TFE_Executor* executor);
// A new reference, which the caller deletes.
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context);
// Waits for the executors of all threads, reports the first error, and clears them all.
TF_CAPI_EXPORT void TFE_ContextAsyncWait(TFE_Context* context, TF_Status* status);
// Waits for the op that makes the handle, and reports its failure.
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle* handle, TF_Status* status);

// ---- Cancellation. Any thread may use a manager.

typedef struct TFE_CancellationManager TFE_CancellationManager;
typedef int64_t TFE_CancellationToken;
typedef struct TFE_CancelCallback {
  void (*callback)(void* context);
  void* context;
} TFE_CancelCallback;

TF_CAPI_EXPORT TFE_CancellationManager* TFE_NewCancellationManager(void);
// Cancels first.
TF_CAPI_EXPORT void TFE_DeleteCancellationManager(TFE_CancellationManager* manager);

// Once the manager cancels, the op fails with TF_CANCELLED: before it starts, or a function
// between two of its nodes.
TF_CAPI_EXPORT void TFE_OpSetCancellationManager(TFE_Op* op, TFE_CancellationManager* manager,
                                                 TF_Status* status);

// Cancels for good, and runs the callbacks on this thread. Meanwhile the manager is cancelling,
// and afterwards cancelled.
TF_CAPI_EXPORT void TFE_CancellationManagerStartCancel(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelling(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelled(TFE_CancellationManager* manager);

// Each callback needs a token of its own. The last three give false, and do nothing, once
// cancelling has started. Deregister then waits for the callbacks, so one of those may only Try.
TF_CAPI_EXPORT TFE_CancellationToken
TFE_CancellationManagerGetToken(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerRegisterCallback(TFE_CancellationManager* manager,
                                                            TFE_CancellationToken token,
                                                            const TFE_CancelCallback* callback,
                                                            const char* name);
TF_CAPI_EXPORT bool TFE_CancellationManagerDeregisterCallback(TFE_CancellationManager* manager,
                                                              TFE_CancellationToken token);
TF_CAPI_EXPORT bool TFE_CancellationManagerTryDeregisterCallback(TFE_CancellationManager* manager,
                                                                 TFE_CancellationToken token);

// ---- Memory. Addresses are those of devices that work in host memory; for any other device
// these fail with TF_UNIMPLEMENTED.

// The elements, of a fixed-size type, for as long as the handle lives. For a custom device's
// handle it is the `data` that the handle was made with.
TF_CAPI_EXPORT void* TFE_TensorHandleDevicePointer(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle* handle, TF_Status* status);

// A handle over the caller's memory, with no copy if it is aligned to its elements.
// `deallocator` runs exactly once, after a failure too.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromDeviceMemory(
    TFE_Context* context, const char* device, TF_DataType type, const int64_t* dims, int num_dims,
    void* data, size_t len, void (*deallocator)(void* data, size_t len, void* arg),
    void* deallocator_arg, TF_Status* status);

// A tensor for the caller to fill.
TF_CAPI_EXPORT TF_Tensor* TFE_AllocateHostTensor(TFE_Context* context, TF_DataType type,
                                                 const int64_t* dims, int num_dims,
                                                 TF_Status* status);
// The same as TFE_NewTensorHandle.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* context,
                                                               TF_Tensor* tensor,
                                                               TF_Status* status);

// ---- Custom devices, which get whole ops and usually pass them on to other devices.
//
// An op goes to the custom device of its first resource input; else to the custom device that it
// asks for; else to that of any input, if that wants it. An op that goes to none gets its inputs
// copied out. Callbacks run on the thread of the op. They borrow the handles that they are given,
// and give away those that they return.

#define TFE_CUSTOM_DEVICE_VERSION 4

#ifdef __cplusplus
#define TFE_DEFAULT_(value) = value
#else
#define TFE_DEFAULT_(value)
#endif

typedef struct TFE_CustomDevice {
  int version TFE_DEFAULT_(TFE_CUSTOM_DEVICE_VERSION);
  TFE_TensorHandle* (*copy_tensor_to_device)(TFE_Context* context, TFE_TensorHandle* handle,
                                             TF_Status* status, void* device_info);
  TFE_TensorHandle* (*copy_tensor_from_device)(TFE_Context* context, TFE_TensorHandle* handle,
                                               const char* target_device, TF_Status* status,
                                               void* device_info);
  // *num_outputs is the number of the op's outputs.
  void (*execute)(const TFE_Op* op, int* num_outputs, TFE_TensorHandle** outputs,
                  TF_Status* status, void* device_info);
  void (*delete_device)(void* device_info);
  // Optional: serves TFE_CreatePackedTensorHandle.
  TFE_TensorHandle* (*pack)(TFE_Context* context, TFE_TensorHandle** parts, int num_parts,
                            TF_Status* status, void* device_info) TFE_DEFAULT_(nullptr);
  // Optional: whether it wants an op with an input here. By default, if that asks for no device.
  bool (*shall_pin_to_this_device)(const TFE_Op* op, TF_Status* status) TFE_DEFAULT_(nullptr);
} TFE_CustomDevice;

typedef struct TFE_CustomDeviceTensorHandleMethods {
  int version TFE_DEFAULT_(TFE_CUSTOM_DEVICE_VERSION);
  int (*num_dims)(void* data, TF_Status* status);
  int64_t (*dim)(void* data, int axis, TF_Status* status);
  void (*deallocator)(void* data);
  // Optional, and never called: nothing in the C API prints a handle.
  TF_Buffer* (*summarize)(void* data, TF_Status* status) TFE_DEFAULT_(nullptr);
} TFE_CustomDeviceTensorHandleMethods;
typedef TFE_CustomDeviceTensorHandleMethods TFE_CustomDeviceTensorHandle;

#undef TFE_DEFAULT_

// `name` is new and whole, as in "/job:localhost/replica:0/task:0/device:CUSTOM:0".
// delete_device runs with TFE_DeleteContext, or at once after a failure.
TF_CAPI_EXPORT void TFE_RegisterCustomDevice(TFE_Context* context, TFE_CustomDevice device,
                                             const char* name, void* device_info,
                                             TF_Status* status);
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context* context, const char* name);

// A handle of a custom device. The deallocator gets `data` exactly once, after a failure too.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewCustomDeviceTensorHandle(
    TFE_Context* context, const char* device, TF_DataType type, void* data,
    TFE_CustomDeviceTensorHandleMethods methods, TF_Status* status);

// ---- Clusters. Each `proto` is a serialized ServerDef; see TFE_ContextSetServerDef.

TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeout(TFE_Context* context, int keep_alive_secs,
                                                       const void* proto, size_t proto_len,
                                                       int64_t timeout_in_ms, TF_Status* status,
                                                       bool clear_existing_contexts);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeoutAndRetries(
    TFE_Context* context, int keep_alive_secs, const void* proto, size_t proto_len,
    int64_t timeout_in_ms, int retries, TF_Status* status, bool clear_existing_contexts);

// Adds, removes or replaces workers. Those that stay keep their tensors and variables.
TF_CAPI_EXPORT void TFE_ContextUpdateServerDef(TFE_Context* context, int keep_alive_secs,
                                               const void* proto, size_t proto_len,
                                               TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDefWithTimeout(TFE_Context* context, int keep_alive_secs,
                                                          const void* proto, size_t proto_len,
                                                          int64_t timeout_in_ms, TF_Status* status);

// Whether a worker, such as "/job:worker/replica:0/task:1", answers.
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(TFE_Context* context, const char* worker,
                                          TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
