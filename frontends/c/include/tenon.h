// What Tenon adds to TensorFlow's C API.
//
// Later releases only add: functions, and fields at the end of a struct. The structs are the
// library's to make, and come by pointer. One has a field if its `struct_size` is at least
// TF_OFFSET_OF_END(type, field); it always has those of the first release.
#ifndef TENON_H_
#define TENON_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Models, run by the names of their signatures. Many threads may run one at once.

typedef struct Tenon_Model Tenon_Model;

// An input or output of a signature.
typedef struct Tenon_TensorSpec {
  size_t struct_size;
  const char* name;     // as Tenon_ModelRun takes it
  const char* tensor;   // in the graph, as "node:0"
  const int64_t* dims;  // -1 where any size will do
  int num_dims;         // -1 if any rank will do
  TF_DataType type;
} Tenon_TensorSpec;

typedef struct Tenon_Signature {
  size_t struct_size;
  const char* name;
  const Tenon_TensorSpec* const* inputs;  // each list is in order of name
  const Tenon_TensorSpec* const* outputs;
  int num_inputs;
  int num_outputs;
} Tenon_Signature;

// Loads a SavedModel from a path or URI. With no tags it takes the only graph, or else the one
// tagged "serve". `device`, such as "gpu:0", and `options` may be NULL. The model is not trusted:
// its ops may read only its own files, and write none. Of the options' config, the threads, soft
// placement, graph options and operation_timeout_in_ms count.
TF_CAPI_EXPORT Tenon_Model* Tenon_LoadModel(const char* uri, const char* const* tags, int num_tags,
                                            const char* device, const TF_SessionOptions* options,
                                            TF_Status* status);
TF_CAPI_EXPORT void Tenon_DeleteModel(Tenon_Model* model);

// The signatures in order of name; NULL past the last. They live as long as the model.
TF_CAPI_EXPORT int Tenon_ModelNumSignatures(const Tenon_Model* model);
TF_CAPI_EXPORT const Tenon_Signature* Tenon_ModelSignature(const Tenon_Model* model, int index);

// Runs a signature; NULL means "serving_default", or else the only one. The inputs stay the
// caller's. `outputs` gets new tensors for the caller to delete, or NULLs after a failure.
TF_CAPI_EXPORT void Tenon_ModelRun(const Tenon_Model* model, const char* signature,
                                   const char* const* input_names, TF_Tensor* const* inputs,
                                   int num_inputs, const char* const* output_names,
                                   TF_Tensor** outputs, int num_outputs, TF_Status* status);

// ---- Plugins and settings, which hold for the whole process

// Loads a plugin's shared library, for good.
TF_CAPI_EXPORT void Tenon_LoadPlugin(const char* path, TF_Status* status);
// Changes the setting "PLUGIN.KEY". The value is text, read as the type that the setting has.
TF_CAPI_EXPORT void Tenon_SetSetting(const char* name, const char* value, TF_Status* status);

// ---- The parallel device. Each of its values has a part on each component, and each op runs on
// all components at once. The op "AllReduce" gives every part the sum of all.

// `name` is as in "PARALLEL:0", and the components as in "CPU:1".
TF_CAPI_EXPORT void Tenon_RegisterParallelDevice(TFE_Context* context, const char* name,
                                                 const char* const* components, int num_components,
                                                 TF_Status* status);
// Makes a value from one part for each component.
TF_CAPI_EXPORT TFE_TensorHandle* Tenon_ParallelPack(TFE_Context* context, const char* device,
                                                    TFE_TensorHandle* const* parts, int num_parts,
                                                    TF_Status* status);
// Takes a value apart, into one new handle for each component.
TF_CAPI_EXPORT void Tenon_ParallelUnpack(TFE_Context* context, TFE_TensorHandle* handle,
                                         TFE_TensorHandle** parts, int num_parts,
                                         TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
