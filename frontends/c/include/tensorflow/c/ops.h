// Defines ops, and their shape functions.
#ifndef TENSORFLOW_C_OPS_H_
#define TENSORFLOW_C_OPS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_DimensionHandle TF_DimensionHandle;

TF_CAPI_EXPORT TF_OpDefinitionBuilder* TF_NewOpDefinitionBuilder(const char* op_name);
// Takes the builder. In a library that is being loaded, a bad spec or a name that is taken fails
// the whole load, and not this call.
TF_CAPI_EXPORT void TF_RegisterOpDefinition(TF_OpDefinitionBuilder* builder, TF_Status* status);
// Frees a builder that was not registered.
TF_CAPI_EXPORT void TF_DeleteOpDefinitionBuilder(TF_OpDefinitionBuilder* builder);

// Specs read as "x: float", "parts: N * T", "T: {float, half}" and "alpha: float = 0.2".
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder* builder,
                                                   const char* spec);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder* builder,
                                                    const char* spec);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddAttr(TF_OpDefinitionBuilder* builder,
                                                  const char* spec);
// An op that is not stateful may be folded, merged with its twin or left out.
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsStateful(TF_OpDefinitionBuilder* builder,
                                                        bool is_stateful);
// Passes rely on what the function says, so it must hold in every run that succeeds.
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetShapeInferenceFunction(
    TF_OpDefinitionBuilder* builder,
    void (*infer)(TF_ShapeInferenceContext* context, TF_Status* status));

// Hints that Tenon does not act on.
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsCommutative(TF_OpDefinitionBuilder* builder,
                                                           bool is_commutative);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsAggregate(TF_OpDefinitionBuilder* builder,
                                                         bool is_aggregate);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetAllowsUninitializedInput(
    TF_OpDefinitionBuilder* builder, bool allows);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderDeprecated(TF_OpDefinitionBuilder* builder, int version,
                                                     const char* explanation);

// Every handle is the caller's to delete. A new one is unknown.
TF_CAPI_EXPORT TF_ShapeHandle* TF_NewShapeHandle(void);
TF_CAPI_EXPORT TF_ShapeHandle* TF_ShapeInferenceContextScalar(TF_ShapeInferenceContext* context);
TF_CAPI_EXPORT TF_ShapeHandle* TF_ShapeInferenceContextVectorFromSize(
    TF_ShapeInferenceContext* context, size_t size);
TF_CAPI_EXPORT void TF_DeleteShapeHandle(TF_ShapeHandle* shape);
TF_CAPI_EXPORT TF_DimensionHandle* TF_NewDimensionHandle(void);
TF_CAPI_EXPORT void TF_DeleteDimensionHandle(TF_DimensionHandle* dim);

// The node.
TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextNumInputs(TF_ShapeInferenceContext* context);
TF_CAPI_EXPORT void TF_ShapeInferenceContextGetInput(TF_ShapeInferenceContext* context, int index,
                                                     TF_ShapeHandle* result, TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetOutput(TF_ShapeInferenceContext* context, int index,
                                                      TF_ShapeHandle* shape, TF_Status* status);
// Says that nothing is known of any output.
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetUnknownShape(TF_ShapeInferenceContext* context,
                                                            TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContext_GetAttrType(TF_ShapeInferenceContext* context,
                                                         const char* name, TF_DataType* value,
                                                         TF_Status* status);

// A rank or a dimension that is not known is -1. A negative axis counts from the end.
TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextRank(TF_ShapeInferenceContext* context,
                                                    TF_ShapeHandle* shape);
TF_CAPI_EXPORT int TF_ShapeInferenceContextRankKnown(TF_ShapeInferenceContext* context,
                                                     TF_ShapeHandle* shape);
TF_CAPI_EXPORT void TF_ShapeInferenceContextDim(TF_ShapeInferenceContext* context,
                                                TF_ShapeHandle* shape, int64_t axis,
                                                TF_DimensionHandle* result);
TF_CAPI_EXPORT int TF_DimensionHandleValueKnown(TF_DimensionHandle* dim);
TF_CAPI_EXPORT int64_t TF_DimensionHandleValue(TF_DimensionHandle* dim);

// These fail if the rank is known to be another. `result` may be `shape`.
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRank(TF_ShapeInferenceContext* context,
                                                     TF_ShapeHandle* shape, int64_t rank,
                                                     TF_ShapeHandle* result, TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtLeast(TF_ShapeInferenceContext* context,
                                                            TF_ShapeHandle* shape, int64_t rank,
                                                            TF_ShapeHandle* result,
                                                            TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtMost(TF_ShapeInferenceContext* context,
                                                           TF_ShapeHandle* shape, int64_t rank,
                                                           TF_ShapeHandle* result,
                                                           TF_Status* status);

// The axes from `start` up to `end`, which may lie past the last.
TF_CAPI_EXPORT void TF_ShapeInferenceContextSubshape(TF_ShapeInferenceContext* context,
                                                     TF_ShapeHandle* shape, int64_t start,
                                                     int64_t end, TF_ShapeHandle* result,
                                                     TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextConcatenateShapes(TF_ShapeInferenceContext* context,
                                                              TF_ShapeHandle* first,
                                                              TF_ShapeHandle* second,
                                                              TF_ShapeHandle* result,
                                                              TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
