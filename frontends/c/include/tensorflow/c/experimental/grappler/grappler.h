// Graph optimizers, which take a serialized GraphDef and return another.
//
// The host zeroes each struct and sets its `struct_size`. The plugin fills it in and sets the size
// that it was built with, and the host reads no further.
#ifndef TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_
#define TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GO_MAJOR 0
#define GO_MINOR 0
#define GO_PATCH 1

typedef enum TF_TriState { TF_TriState_Default = 0, TF_TriState_Off, TF_TriState_On } TF_TriState;

// What the plugin recommends for the host's own passes. Tenon has those that are named here.
typedef struct TP_OptimizerConfigs {
  size_t struct_size;
  void* ext;
  TF_TriState disable_model_pruning;  // On turns model_pruning off.
  TF_TriState implementation_selector;
  TF_TriState function_optimization;        // function_optimization
  TF_TriState common_subgraph_elimination;  // common_subgraph_elimination
  TF_TriState arithmetic_optimization;      // arithmetic_optimization
  TF_TriState debug_stripper;
  TF_TriState constant_folding;    // constant_folding
  TF_TriState shape_optimization;  // shape_optimization
  TF_TriState auto_mixed_precision;
  TF_TriState auto_mixed_precision_onednn_bfloat16;
  TF_TriState auto_mixed_precision_mkl;
  TF_TriState pin_to_host_optimization;
  TF_TriState layout_optimizer;         // layout
  TF_TriState remapping;                // remapping
  TF_TriState loop_optimization;        // loop_optimization
  TF_TriState dependency_optimization;  // dependency_optimization
  TF_TriState auto_parallel;
  TF_TriState memory_optimization;
  TF_TriState scoped_allocator_optimization;
} TP_OptimizerConfigs;
#define TP_OPTIMIZER_CONFIGS_STRUCT_SIZE \
  TF_OFFSET_OF_END(TP_OptimizerConfigs, scoped_allocator_optimization)

// What goes with a graph. It lasts for one call of `optimize_func`.
typedef struct TF_GrapplerItem TF_GrapplerItem;

typedef struct TP_Optimizer {
  size_t struct_size;
  void* ext;
  // Optional, as is `destroy_func`. They run before and after each graph.
  void* (*create_func)(void);
  // Sets the fields of `result`, its deallocator included. If it fails, or the result is no sound
  // graph, the host warns and goes on with the graph as it was.
  void (*optimize_func)(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item,
                        TF_Buffer* result, TF_Status* status);
  void (*destroy_func)(void* state);
} TP_Optimizer;
#define TP_OPTIMIZER_STRUCT_SIZE TF_OFFSET_OF_END(TP_Optimizer, destroy_func)

typedef struct TP_OptimizerRegistrationParams {
  size_t struct_size;
  void* ext;
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  // The optimizer is shown the graphs that have a node on this type of device.
  const char* device_type;
  TP_OptimizerConfigs* optimizer_configs;
  TP_Optimizer* optimizer;
} TP_OptimizerRegistrationParams;
#define TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(TP_OptimizerRegistrationParams, optimizer)

// A plugin defines this. It runs once in a process.
TF_CAPI_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status);

// The names of the nodes that must stay, and of those among them that are results. The first
// function of each pair tells how much room the second needs. The names' bytes go into `storage`,
// with no zeros between them, and `values` point there.
TF_CAPI_EXPORT void TF_GetNodesToPreserveListSize(const TF_GrapplerItem* item, int* count,
                                                  size_t* storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_GetNodesToPreserveList(const TF_GrapplerItem* item, char** values,
                                              size_t* lengths, int count, void* storage,
                                              size_t storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_GetFetchNodesListSize(const TF_GrapplerItem* item, int* count,
                                             size_t* storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_GetFetchNodesList(const TF_GrapplerItem* item, char** values,
                                         size_t* lengths, int count, void* storage,
                                         size_t storage_size, TF_Status* status);

// The types, shapes and constant values in the graph as it was given.
typedef struct TF_GraphProperties TF_GraphProperties;
TF_CAPI_EXPORT TF_GraphProperties* TF_NewGraphProperties(const TF_GrapplerItem* item);
TF_CAPI_EXPORT void TF_DeleteGraphProperties(TF_GraphProperties* properties);
// Until this is called, no node has any. Tenon infers the same whatever the first two flags say.
TF_CAPI_EXPORT void TF_InferStatically(TF_GraphProperties* properties, TF_Bool assume_valid_feeds,
                                       TF_Bool aggressive, TF_Bool with_input_values,
                                       TF_Bool with_output_values, TF_Status* status);
// Each of the caller's empty buffers gets an OpInfo.TensorProperties. A dimension below -1 is a
// symbol: not known, but equal wherever that number stands.
TF_CAPI_EXPORT void TF_GetInputPropertiesListSize(TF_GraphProperties* properties, const char* node,
                                                  int* count, TF_Status* status);
TF_CAPI_EXPORT void TF_GetInputPropertiesList(TF_GraphProperties* properties, const char* node,
                                              TF_Buffer** buffers, int count, TF_Status* status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesListSize(TF_GraphProperties* properties, const char* node,
                                                   int* count, TF_Status* status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesList(TF_GraphProperties* properties, const char* node,
                                               TF_Buffer** buffers, int count, TF_Status* status);

// The registered ops, and the functions of one GraphDef.
typedef struct TF_FunctionLibraryDefinition TF_FunctionLibraryDefinition;
TF_CAPI_EXPORT TF_FunctionLibraryDefinition* TF_NewFunctionLibraryDefinition(const TF_Buffer* graph,
                                                                             TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFunctionLibraryDefinition(TF_FunctionLibraryDefinition* library);
// The caller's empty buffer gets an OpDef.
TF_CAPI_EXPORT void TF_LookUpOpDef(TF_FunctionLibraryDefinition* library, const char* name,
                                   TF_Buffer* buffer, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
