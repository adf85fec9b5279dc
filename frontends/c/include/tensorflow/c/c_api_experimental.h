// What TensorFlow keeps out of c_api.h. The conventions are the same.
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_AttrBuilder TF_AttrBuilder;
typedef struct TF_CheckpointReader TF_CheckpointReader;

// Loads the plugins now, and not at the first call that needs them. It reads no arguments.
TF_CAPI_EXPORT void TF_InitMain(const char* usage, int* argc, char*** argv);
TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status* status, const char* message);

// A ConfigProto, a RunOptions and a ServerDef, for the caller to delete.
TF_CAPI_EXPORT TF_Buffer* TF_CreateConfig(unsigned char enable_xla_compilation,
                                          unsigned char gpu_memory_allow_growth,
                                          unsigned int num_cpu_devices);
TF_CAPI_EXPORT TF_Buffer* TF_CreateRunOptions(unsigned char enable_full_trace);
TF_CAPI_EXPORT TF_Buffer* TFE_GetServerDef(const char* text_proto, TF_Status* status);

TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType data_type, void* data,
                                                               size_t len, TF_Status* status);

// ---- Graphs ----

// The text format, for the caller to free().
TF_CAPI_EXPORT const char* TF_GraphDebugString(TF_Graph* graph, size_t* len);
TF_CAPI_EXPORT char* TF_FunctionDebugString(TF_Function* func, size_t* len);

TF_CAPI_EXPORT void TF_GraphRemoveFunction(TF_Graph* g, const char* func_name, TF_Status* status);
// Whether a node may be colocated only with nodes of its GraphDef, which is the default.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetValidateColocationConstraints(
    TF_ImportGraphDefOptions* opts, unsigned char enable);

// ---- Ops, kernels and devices ----

TF_CAPI_EXPORT int TF_OpIsStateful(const char* op_type, TF_Status* status);
// The attribute that gives the length of a list input, such as "N". It lasts for good.
TF_CAPI_EXPORT const char* TF_GetNumberAttrForOpListInput(const char* op_name, int input_index,
                                                          TF_Status* status);

// Asks whether a type of device, such as "CPU", has a kernel for an op with these types.
TF_CAPI_EXPORT TF_AttrBuilder* TF_NewAttrBuilder(const char* op_name);
TF_CAPI_EXPORT void TF_DeleteAttrBuilder(TF_AttrBuilder* builder);
TF_CAPI_EXPORT void TF_AttrBuilderSetType(TF_AttrBuilder* builder, const char* attr_name,
                                          TF_DataType value);
TF_CAPI_EXPORT void TF_AttrBuilderSetTypeList(TF_AttrBuilder* builder, const char* attr_name,
                                              const TF_DataType* values, int num_values);
TF_CAPI_EXPORT void TF_AttrBuilderCheckCanRunOnDevice(TF_AttrBuilder* builder,
                                                      const char* device_type, TF_Status* status);

TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char* library_filename,
                                                         TF_Status* status);
// The library stays loaded.
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library* lib_handle);

// ---- Checkpoints ----

// `prefix` is the path or URI of the .index file, less that ending.
TF_CAPI_EXPORT TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader* reader);

// How many tensors there are, and the name of each in order. Names belong to the reader.
TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader* reader);
TF_CAPI_EXPORT const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index);

TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader,
                                                                  const char* name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader,
                                                         const char* name);
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(
    TF_CheckpointReader* reader, const char* name, int64_t* dims, int num_dims, TF_Status* status);
// A copy, for the caller to delete.
TF_CAPI_EXPORT TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader,
                                                       const char* name, TF_Status* status);

// ---- XLA ----
//
// These choose what is compiled once a plugin that compiles is loaded. All but the first hold for
// the whole process.

TF_CAPI_EXPORT void TF_EnableXLACompilation(TF_SessionOptions* options, unsigned char enable);
// "-1" for off, "0" for the default, and "1", "2" or "fusible" for on.
TF_CAPI_EXPORT void TF_SetXlaAutoJitMode(const char* mode);
TF_CAPI_EXPORT unsigned char TF_GetXlaAutoJitEnabled(void);
// These two return the value that held before.
TF_CAPI_EXPORT unsigned char TF_SetTfXlaCpuGlobalJit(unsigned char enable);
TF_CAPI_EXPORT unsigned char TF_SetXlaEnableLazyCompilation(unsigned char enable);
TF_CAPI_EXPORT void TF_SetXlaMinClusterSize(int size);
TF_CAPI_EXPORT void TF_SetXlaConstantFoldingDisabled(unsigned char disabled);
TF_CAPI_EXPORT unsigned char TF_GetXlaConstantFoldingDisabled(void);

#ifdef __cplusplus
}
#endif

#endif
