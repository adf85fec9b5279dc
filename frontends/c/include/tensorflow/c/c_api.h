// Graphs, and the sessions that run them.
//
// Unless a comment says otherwise: arguments are copied, and may be freed once the call returns;
// what a TF_New... makes, its TF_Delete... frees, which also takes NULL; an array comes with its
// length; a TF_Buffer that receives a result must be empty; and a message is a serialized protocol
// buffer of TensorFlow's. Many threads may use one graph or session at once.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_ApiDefMap TF_ApiDefMap;
typedef struct TF_DeprecatedSession TF_DeprecatedSession;
typedef struct TF_DeviceList TF_DeviceList;
typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;
typedef struct TF_Graph TF_Graph;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;
typedef struct TF_Library TF_Library;
// A node. Its graph owns it.
typedef struct TF_Operation TF_Operation;
typedef struct TF_OperationDescription TF_OperationDescription;
typedef struct TF_Server TF_Server;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;

// One input of an operation. Each tensor of a list counts as one.
typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

// One output of an operation.
typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

// Bytes that belong to someone else, and need not end with a zero.
typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

// The version of TensorFlow whose API this is.
TF_CAPI_EXPORT const char* TF_Version(void);
// Replaces the tensor `to` with the one in a TensorProto.
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);
// Calls `listener` with each line that is logged from now on. It must not call into this library.
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char*));

// ---- Graphs ----

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);
// The graph and its operations last until its sessions are deleted too.
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

// NULL if there is none.
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name);
// Each operation in turn, and then NULL. Start with *pos at 0.
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos);

TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);
// The OpDef of a registered op, or of one of the graph's functions.
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* op_def,
                                     TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);

// ---- Shapes ----
//
// A rank or a dimension that is not known is -1.

TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
// `num_dims` must be what TF_GraphGetTensorNumDims gives.
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims,
                                           int num_dims, TF_Status* status);
// Adds to what is known, for the operations that are made afterwards. It fails on a contradiction.
TF_CAPI_EXPORT void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims,
                                           int num_dims, TF_Status* status);
// What a resource or variant holds, as a HandleData for the caller to delete; NULL if not known.
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                                             size_t proto_len, TF_Status* status);
// An op with no shape function is always allowed, whatever this says.
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool require);
// True, with a tensor for the caller to delete, if the value depends on no feed, state or function.
TF_CAPI_EXPORT unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output,
                                                    TF_Tensor** result, TF_Status* status);

// ---- Adding an operation ----
//
// One thread describes it, and must end with TF_FinishOperation, which reports any mistake.

TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
                                                        const char* oper_name);
// Frees the description. After a failure it returns NULL, and the graph is as it was.
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status);
// The same as those two.
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                                              const char* oper_name);
TF_CAPI_EXPORT TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc,
                                                      TF_Status* status);

// Call one of these for each input of the op, in order. Attributes such as T and N follow.
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription* desc, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs,
                                    int num_inputs);

// Makes it wait for `input`.
TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription* desc, const char* device);
// Puts it on the device of `op`.
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* op);

TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription* desc, const char* attr_name,
                                     const void* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription* desc, const char* attr_name,
                                         const void* const* values, const size_t* lengths,
                                         int num_values);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription* desc, const char* attr_name,
                                  int64_t value);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription* desc, const char* attr_name,
                                      const int64_t* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription* desc, const char* attr_name,
                                    float value);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* attr_name,
                                        const float* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription* desc, const char* attr_name,
                                   unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* attr_name,
                                       const unsigned char* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription* desc, const char* attr_name,
                                   TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* attr_name,
                                       const TF_DataType* values, int num_values);
// Refers to an attribute of the function that the operation will be part of.
TF_CAPI_EXPORT void TF_SetAttrPlaceholder(TF_OperationDescription* desc, const char* attr_name,
                                          const char* placeholder);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* attr_name,
                                       const char* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription* desc, const char* attr_name,
                                    const int64_t* dims, int num_dims);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* attr_name,
                                        const int64_t* const* dims, const int* num_dims,
                                        int num_shapes);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* attr_name,
                                               const void* proto, size_t proto_len,
                                               TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(
    TF_OperationDescription* desc, const char* attr_name, const void* const* protos,
    const size_t* proto_lens, int num_shapes, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription* desc, const char* attr_name,
                                     TF_Tensor* value, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* attr_name,
                                         TF_Tensor* const* values, int num_values,
                                         TF_Status* status);
// Any attribute, as an AttrValue.
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* attr_name,
                                         const void* proto, size_t proto_len, TF_Status* status);

// ---- Reading an operation ----
//
// Strings belong to the operation. A function that fills an array writes at most `max_...` items;
// if it returns a count, that is of all the items that there are.

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* oper);
TF_CAPI_EXPORT void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def,
                                          TF_Status* status);

TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* oper);
// For a TF1 variable, its value's type plus 100.
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output oper_out);
// How many tensors the op's output of this name stands for.
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name,
                                                TF_Status* status);
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output oper_out);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers,
                                               int max_consumers);

TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* oper);
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input oper_in);
TF_CAPI_EXPORT int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name,
                                               TF_Status* status);
// The output that an input reads.
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input oper_in);
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs);

TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** control_inputs,
                                                int max_control_inputs);
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** control_outputs,
                                                 int max_control_outputs);

// What a caller needs to know to make room for an attribute.
typedef struct TF_AttrMetadata {
  unsigned char is_list;
  // The number of items, or -1 if it is no list.
  int64_t list_size;
  TF_AttrType type;
  // The bytes of its strings or the dimensions of its shapes, in all. Otherwise -1, as it is for
  // a single shape of unknown rank.
  int64_t total_size;
} TF_AttrMetadata;

TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(
    TF_Operation* oper, const char* attr_name, TF_Status* status);

TF_CAPI_EXPORT int TF_OperationGetNumAttrs(TF_Operation* oper);
// -1 if there is no attribute number `i`.
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(TF_Operation* oper, int i);
// Writes that many bytes, and no zero after them.
TF_CAPI_EXPORT void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output,
                                            TF_Status* status);

TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation* oper, const char* attr_name,
                                              void* value, size_t max_length, TF_Status* status);
// Copies the strings into `storage`, and points `values` at them.
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(
    TF_Operation* oper, const char* attr_name, void** values, size_t* lengths, int max_values,
    void* storage, size_t storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation* oper, const char* attr_name,
                                           int64_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation* oper, const char* attr_name,
                                               int64_t* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation* oper, const char* attr_name,
                                             float* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* attr_name,
                                                 float* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation* oper, const char* attr_name,
                                            unsigned char* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* attr_name,
                                                unsigned char* values, int max_values,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation* oper, const char* attr_name,
                                            TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* attr_name,
                                                TF_DataType* values, int max_values,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation* oper, const char* attr_name,
                                             int64_t* value, int num_dims, TF_Status* status);
// Copies the dimensions into `storage`, and points `dims` at them.
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(
    TF_Operation* oper, const char* attr_name, int64_t** dims, int* num_dims, int num_shapes,
    int64_t* storage, int storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* attr_name,
                                                        TF_Buffer* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* attr_name,
                                                  TF_Buffer* attr_value, TF_Status* status);
// These three make buffers or tensors for the caller to delete.
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(
    TF_Operation* oper, const char* attr_name, TF_Buffer** values, int max_values,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation* oper, const char* attr_name,
                                              TF_Tensor** value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* attr_name,
                                                  TF_Tensor** values, int max_values,
                                                  TF_Status* status);

// ---- Changing an operation ----
//
// A session that has run since the operation was added does not see the change.

TF_CAPI_EXPORT void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst,
                                  TF_Status* status);
// Appends an input to a While, once its attribute T has been set to hold it.
TF_CAPI_EXPORT void TF_AddWhileInputHack(TF_Graph* graph, TF_Output new_src, TF_Operation* dst,
                                         TF_Status* status);
TF_CAPI_EXPORT void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* op,
                                                TF_Operation* input);
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* op);
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name,
                               TF_Buffer* attr_value_proto, TF_Status* status);
TF_CAPI_EXPORT void TF_ClearAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name,
                                 TF_Status* status);
TF_CAPI_EXPORT void TF_SetFullType(TF_Graph* graph, TF_Operation* op,
                                   const TF_Buffer* full_type_proto);
// The string that TF_OperationDevice gave before is no longer valid.
TF_CAPI_EXPORT void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* op, const char* device);

// ---- Importing a GraphDef ----
//
// Names in the options are those of the GraphDef, before any prefix. An import that fails leaves
// the graph as it was.

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts);

// Puts `prefix/` in front of each name.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* opts,
                                                      const char* prefix);
// For the nodes that name no device.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* opts,
                                                             const char* device);
// A name, or the prefix, that the graph has already gets _1, _2 and so on.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* opts,
                                                             unsigned char uniquify_names);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* opts,
                                                              unsigned char uniquify_prefix);
// What reads `src_name:src_index` reads `dst` instead.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(
    TF_ImportGraphDefOptions* opts, const char* src_name, int src_index, TF_Output dst);
// What waits for `src_name` waits for `dst` instead.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsRemapControlDependency(
    TF_ImportGraphDefOptions* opts, const char* src_name, TF_Operation* dst);
// All that is imported waits for `oper`.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* opts,
                                                                 TF_Operation* oper);
// Asks what an output or a node has become.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* opts,
                                                            const char* oper_name, int index);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* opts,
                                                               const char* oper_name);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(
    const TF_ImportGraphDefOptions* opts);

TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options,
                                           TF_Status* status);
// `num_return_outputs` must be the number that the options ask for.
TF_CAPI_EXPORT void TF_GraphImportGraphDefWithReturnOutputs(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Output* return_outputs, int num_return_outputs, TF_Status* status);
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

// The arrays belong to the results.
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
                                                          int* num_outputs, TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
                                                             int* num_opers, TF_Operation*** opers);
// The mappings of outputs that the GraphDef neither has nor reads.
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(
    TF_ImportGraphDefResults* results, int* num_mappings, const char*** src_names,
    int** src_indexes);

// ---- Functions ----

// Makes a function of `opers` or, if `num_opers` is -1, of all operations but those of `inputs`,
// which must then have one output each. The body may read only itself and `inputs`. Neither
// `inputs` nor `outputs` may be TF1 variables. `output_names`, `opts` and `description` may be
// NULL.
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(
    const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
    int num_opers, const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
    int noutputs, const TF_Output* outputs, const char* const* output_names,
    const TF_FunctionOptions* opts, const char* description, TF_Status* status);
// Also lists operations of the body that every call runs. Their names may be NULL.
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
    int num_opers, const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
    int noutputs, const TF_Output* outputs, const char* const* output_names, int ncontrol_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* opts, const char* description, TF_Status* status);
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len,
                                                         TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function* func);

// It belongs to the function.
TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function* func);
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* func_def,
                                             TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name,
                                                 const void* proto, size_t proto_len,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name,
                                                 TF_Buffer* attr_value, TF_Status* status);

// Lets the graph use the function's name as an op. Adding the same function again does nothing.
// `grad`, unless it is NULL, takes the function's inputs and then the gradients for its outputs,
// and gives the gradients for its inputs.
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func,
                                         const TF_Function* grad, TF_Status* status);
TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph* g);
// Makes copies for the caller to delete, and returns how many it made.
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph* g, TF_Function** funcs, int max_func,
                                        TF_Status* status);

// ---- Loops ----

// Build the condition and the body in their own graphs, from their inputs. Then set `cond_output`
// to a scalar bool, `body_outputs` to the next values, and `name` to a scope not yet in use.
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

// `inputs` are the first values of the loop's variables. If it succeeds, call one of the two below,
// which free the two graphs.
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph* g, TF_Output* inputs, int ninputs,
                                          TF_Status* status);
// Adds the loop, and writes the variables' last values to `outputs`.
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status,
                                   TF_Output* outputs);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams* params);

// ---- Gradients ----

// Adds operations, under gradients/ or gradients_1/ and so on, for the gradient of the sum of `y`
// for each of `x`, and writes them to `dy`. Where none flows, `oper` is NULL. `dx` is NULL for
// ones, or else has the gradient to start from for each of `y`.
TF_CAPI_EXPORT void TF_AddGradients(TF_Graph* g, TF_Output* y, int ny, TF_Output* x, int nx,
                                    TF_Output* dx, TF_Status* status, TF_Output* dy);
// The same under `prefix`, unless that is NULL. It must not be in use.
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph* g, const char* prefix, TF_Output* y, int ny,
                                              TF_Output* x, int nx, TF_Output* dx,
                                              TF_Status* status, TF_Output* dy);

// ---- Sessions ----

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
// Takes a ConfigProto.
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len,
                                 TF_Status* status);
// Sessions run in this process: with any target but "", making one fails.
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);

// The graph may go on growing.
TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts,
                                         TF_Status* status);
// Fills an empty graph with the one that has exactly these tags, and restores its variables.
// `export_dir` is a path or a URI. `run_options` and `meta_graph_def` may be NULL.
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(
    const TF_SessionOptions* session_options, const TF_Buffer* run_options, const char* export_dir,
    const char* const* tags, int tags_len, TF_Graph* graph, TF_Buffer* meta_graph_def,
    TF_Status* status);
// Cancels the runs that are under way, and refuses new ones.
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);
// No run may be under way.
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);
// Closes every session of the process.
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions* opt, const char** containers, int ncontainers,
                             TF_Status* status);
// Takes in the operations that are new, which a run also does.
TF_CAPI_EXPORT void TF_ExtendSession(TF_Session* session, TF_Status* status);

// Feeds `inputs`, computes `outputs` and runs `target_opers`. The input tensors stay the caller's.
// The output tensors are the caller's to delete, and are NULL after a failure. `run_options` (a
// RunOptions) and `run_metadata` (for a RunMetadata) may be NULL.
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int ninputs, const TF_Output* outputs, TF_Tensor** output_values,
                                  int noutputs, const TF_Operation* const* target_opers,
                                  int ntargets, TF_Buffer* run_metadata, TF_Status* status);

// Announces a run that is made in parts, and gives a handle for TF_DeletePRunHandle to free.
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int ninputs,
                                        const TF_Output* outputs, int noutputs,
                                        const TF_Operation* const* target_opers, int ntargets,
                                        const char** handle, TF_Status* status);
// Feeds and fetches some of what was announced, each thing once. The last part runs the targets.
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                                   TF_Tensor* const* input_values, int ninputs,
                                   const TF_Output* outputs, TF_Tensor** output_values,
                                   int noutputs, const TF_Operation* const* target_opers,
                                   int ntargets, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char* handle);

// ---- Sessions that take GraphDefs and names ----

TF_CAPI_EXPORT TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options,
                                                             TF_Status* status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
// Adds the nodes of a GraphDef, which may read those that were added before.
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto,
                                   size_t proto_len, TF_Status* status);
// As TF_SessionRun, TF_SessionPRunSetup and TF_SessionPRun, with names such as "x" and "x:1".
TF_CAPI_EXPORT void TF_Run(
    TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
    TF_Tensor** inputs, int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs,
    const char** target_oper_names, int ntargets, TF_Buffer* run_metadata, TF_Status* status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names,
                                 int ninputs, const char** output_names, int noutputs,
                                 const char** target_oper_names, int ntargets, const char** handle,
                                 TF_Status* status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession* session, const char* handle,
                            const char** input_names, TF_Tensor** inputs, int ninputs,
                            const char** output_names, TF_Tensor** outputs, int noutputs,
                            const char** target_oper_names, int ntargets, TF_Status* status);

// ---- Devices ----

TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session,
                                                              TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);

TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);
// As in "/job:localhost/replica:0/task:0/device:CPU:0" and "CPU". Both belong to the list.
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index,
                                             TF_Status* status);
// A nominal 256 MiB, which limits nothing.
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index,
                                                TF_Status* status);
// A number, never 0, that differs from one process to the next.
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index,
                                                 TF_Status* status);

// ---- Plugins, ops and kernels ----

TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char* library_filename, TF_Status* status);
// An OpList of what the library defines. The bytes belong to the handle.
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library* lib_handle);
// The library stays loaded.
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library* lib_handle);
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char* plugin_filename, TF_Status* status);

// An OpList and two KernelLists, for the caller to delete.
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status);

// Starts with an ApiDef for each op of an OpList.
TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list_buffer, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap* api_def_map);
// Lays ApiDefs, in the text format, over those. It fails after the first TF_ApiDefMapGet.
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap* api_def_map, const char* text, size_t text_len,
                                    TF_Status* status);
// An ApiDef for the caller to delete, or NULL if there is no such op.
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* api_def_map, const char* name,
                                          size_t name_len, TF_Status* status);

// ---- Serving this process's devices to a cluster ----

// Takes a ServerDef.
TF_CAPI_EXPORT TF_Server* TF_NewServer(const void* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStop(TF_Server* server, TF_Status* status);
// Waits until it has stopped.
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server* server, TF_Status* status);
// As in "grpc://localhost:2222". It belongs to the server.
TF_CAPI_EXPORT const char* TF_ServerTarget(TF_Server* server);
// Stops it first, if it is running.
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server* server);

#ifdef __cplusplus
}
#endif

#endif
