// One way to write ops, whether they run at once or are traced into a function.
#ifndef TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Either runs ops or traces them.
typedef struct TF_ExecutionContext TF_ExecutionContext;
// Either an eager handle or a value of a trace.
typedef struct TF_AbstractTensor TF_AbstractTensor;
typedef struct TF_AbstractOp TF_AbstractOp;
typedef struct TF_AbstractFunction TF_AbstractFunction;
// A list of tensors, which it does not own.
typedef struct TF_OutputList TF_OutputList;

// -1 stands for a rank or a dimension that is not known.
typedef struct TF_Shape {
  int num_dims;
  int64_t* dim_sizes;
} TF_Shape;

TF_CAPI_EXPORT void TF_DeleteExecutionContext(TF_ExecutionContext* context);
TF_CAPI_EXPORT void TF_DeleteAbstractTensor(TF_AbstractTensor* tensor);

// ---- Running at once

TF_CAPI_EXPORT TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions* options,
                                                                TF_Status* status);
// The result is the execution context's own.
TF_CAPI_EXPORT TFE_Context* TF_ExecutionContextGetTFEContext(TF_ExecutionContext* context,
                                                             TF_Status* status);
// Takes over the handle.
TF_CAPI_EXPORT TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle* handle,
                                                                         TF_Status* status);
// The result is the tensor's own.
TF_CAPI_EXPORT TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* tensor,
                                                                 TF_Status* status);

// ---- Tracing

// Accepts "graphdef" and "mlir", which trace alike here.
TF_CAPI_EXPORT void TF_SetTracingImplementation(const char* name, TF_Status* status);
TF_CAPI_EXPORT TF_ExecutionContext* TF_CreateFunction(const char* name, TF_Status* status);
TF_CAPI_EXPORT TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext* function,
                                                          TF_DataType type, TF_Shape shape,
                                                          TF_Status* status);
// Ends the trace with these results, and deletes its context, after a failure too.
TF_CAPI_EXPORT TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext* function,
                                                        TF_OutputList* results, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteAbstractFunction(TF_AbstractFunction* function);
// The function can then be used in that context as an op of its name.
TF_CAPI_EXPORT void TF_ExecutionContextRegisterFunction(TF_ExecutionContext* context,
                                                        TF_AbstractFunction* function,
                                                        TF_Status* status);

// ---- Ops. Set the type first. In a trace an op also needs a name, which is made unique.

TF_CAPI_EXPORT TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext* context);
TF_CAPI_EXPORT void TF_DeleteAbstractOp(TF_AbstractOp* op);
TF_CAPI_EXPORT void TF_AbstractOpSetOpType(TF_AbstractOp* op, const char* type, TF_Status* status);
TF_CAPI_EXPORT void TF_AbstractOpSetOpName(TF_AbstractOp* op, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TF_AbstractOpSetAttrType(TF_AbstractOp* op, const char* name, TF_DataType value,
                                             TF_Status* status);
// Runs or traces the op. The list then holds its outputs, which the caller deletes.
TF_CAPI_EXPORT void TF_ExecuteOperation(TF_AbstractOp* op, int num_inputs,
                                        TF_AbstractTensor* const* inputs, TF_OutputList* outputs,
                                        TF_Status* status);

TF_CAPI_EXPORT TF_OutputList* TF_NewOutputList(void);
TF_CAPI_EXPORT void TF_DeleteOutputList(TF_OutputList* list);
// Says how many outputs to expect. An op that runs at once fails if it has more.
TF_CAPI_EXPORT void TF_OutputListSetNumOutputs(TF_OutputList* list, int count, TF_Status* status);
TF_CAPI_EXPORT int TF_OutputListNumOutputs(TF_OutputList* list);
TF_CAPI_EXPORT TF_AbstractTensor* TF_OutputListGet(TF_OutputList* list, int index);
TF_CAPI_EXPORT void TF_OutputListPushBack(TF_OutputList* list, TF_AbstractTensor* tensor,
                                          TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
