// The same code run at once and traced.
#include "support.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

// Gives the op's one output, or NULL, and leaves the status to the caller.
static TF_AbstractTensor* apply(TF_ExecutionContext* context, const char* type, const char* name,
                                TF_AbstractTensor** inputs, int count) {
  TF_AbstractOp* op = TF_NewAbstractOp(context);
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, 1, status);
  TF_AbstractOpSetOpType(op, type, status);
  CHECK_OK(status);
  if (name) TF_AbstractOpSetOpName(op, name, status);
  CHECK_OK(status);
  if (SAME_TEXT(type, "Cast")) TF_AbstractOpSetAttrType(op, "DstT", TF_FLOAT, status);
  TF_ExecuteOperation(op, count, inputs, outputs, status);
  TF_AbstractTensor* output = TF_GetCode(status) == TF_OK ? TF_OutputListGet(outputs, 0) : NULL;
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  return output;
}

// (2 x)^2, as a float. In a trace all its nodes ask for the same name.
static TF_AbstractTensor* compute(TF_ExecutionContext* context, const char* name,
                                  TF_AbstractTensor* x) {
#ifdef STOCK  // It takes no list as an input here.
  TF_AbstractTensor* sum = apply(context, "AddV2", name, (TF_AbstractTensor*[]){x, x}, 2);
#else
  TF_AbstractTensor* sum = apply(context, "AddN", name, (TF_AbstractTensor*[]){x, x}, 2);
#endif
  CHECK_OK(status);
  TF_AbstractTensor* square = apply(context, "Mul", name, (TF_AbstractTensor*[]){sum, sum}, 2);
  TF_AbstractTensor* result = apply(context, "Cast", name, &square, 1);
  CHECK_OK(status);
  TF_DeleteAbstractTensor(sum), TF_DeleteAbstractTensor(square);
  return result;
}

static void consume(TF_AbstractTensor* tensor, float expected) {
  CHECK(holds(TF_AbstractTensorGetEagerTensor(tensor, status), &expected, sizeof expected));
  TF_DeleteAbstractTensor(tensor);
}

static TF_AbstractTensor* parameter(TF_ExecutionContext* trace) {
  return TF_AddFunctionParameter(trace, TF_INT32, (TF_Shape){-1, NULL}, status);
}

// Ends the trace of a function from x to y, and deletes those two.
static TF_AbstractFunction* finalize(TF_ExecutionContext* trace, TF_AbstractTensor* x,
                                     TF_AbstractTensor* y) {
  TF_OutputList* results = TF_NewOutputList();
  TF_OutputListPushBack(results, y, status);
  CHECK(TF_OutputListNumOutputs(results) == 1);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, results, status);
  CHECK_OK(status);
  TF_DeleteOutputList(results);
  TF_DeleteAbstractTensor(x), TF_DeleteAbstractTensor(y);
  return function;
}

#ifndef STOCK  // Its traces take no functions, and it reports mistakes in other ways.
static void nesting(TF_ExecutionContext* eager, TF_AbstractFunction* inner,
                    TF_AbstractTensor* two) {
  TF_ExecutionContext* trace = TF_CreateFunction("outer", status);
  TF_ExecutionContextRegisterFunction(trace, inner, status);
  TF_AbstractTensor* x = parameter(trace);
  TF_AbstractFunction* outer = finalize(trace, x, apply(trace, "inner", "call", &x, 1));
  TF_ExecutionContextRegisterFunction(eager, outer, status);
  TF_DeleteAbstractFunction(outer);
  consume(apply(eager, "outer", NULL, &two, 1), 16);
}

static void misuse(TF_ExecutionContext* eager, TF_AbstractTensor* two) {
  TF_SetTracingImplementation("other", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!parameter(eager));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_ExecutionContext *trace = TF_CreateFunction("a", status),
                      *other = TF_CreateFunction("b", status);
  TF_AbstractTensor* x = parameter(trace);
  CHECK(!TF_AbstractTensorGetEagerTensor(x, status) &&
        !TF_ExecutionContextGetTFEContext(trace, status));
  CHECK(!apply(eager, "Neg", NULL, &x, 1) && !apply(trace, "Neg", "n", &two, 1));
  CHECK(!apply(other, "Neg", "n", &x, 1) && !apply(trace, "MatMul", "n", &x, 1));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!apply(trace, "Neg", NULL, &x, 1));
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  TF_DeleteAbstractTensor(x);
  TF_DeleteExecutionContext(trace), TF_DeleteExecutionContext(other);
}
#endif

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* eager = TF_NewEagerExecutionContext(options, status);
  TFE_DeleteContextOptions(options);
  TF_AbstractTensor* two = TF_CreateAbstractTensorFromEagerTensor(integer(2), status);
  consume(compute(eager, NULL, two), 16);

  TF_SetTracingImplementation("graphdef", status);
  TF_ExecutionContext* trace = TF_CreateFunction("inner", status);
  TF_AbstractTensor* x = parameter(trace);
  TF_AbstractFunction* inner = finalize(trace, x, compute(trace, "step", x));
  TF_ExecutionContextRegisterFunction(eager, inner, status);
  CHECK(TFE_ContextHasFunction(TF_ExecutionContextGetTFEContext(eager, status), "inner"));
  consume(apply(eager, "inner", NULL, &two, 1), 16);
#ifndef STOCK
  nesting(eager, inner, two);
  misuse(eager, two);
#endif

  TF_DeleteAbstractFunction(inner);
  TF_DeleteAbstractTensor(two);
  TF_DeleteExecutionContext(eager);
  TF_DeleteStatus(status);
}
