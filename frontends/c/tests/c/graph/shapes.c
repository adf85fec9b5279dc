// What a graph knows of shapes and values before any run.
#include "build.h"

static bool has_shape(TF_Output value, int rank, const int64_t* expected) {
  int64_t dims[8];
  if (TF_GraphGetTensorNumDims(graph, value, status) != rank) return false;
  TF_GraphGetTensorShape(graph, value, dims, rank, status);
  CHECK_OK(status);
  return rank <= 0 || memcmp(dims, expected, rank * sizeof dims[0]) == 0;
}

#define SHAPE(...) COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}

static void shapes_flow_through_ops(void) {
  TF_Output x = source("Placeholder", "x", SHAPE(-1, 3));
  TF_Output w = source("VariableV2", "w", SHAPE(3, 5));
  TF_Output product = binary("MatMul", "product", x, w);
  CHECK(has_shape(product, SHAPE(-1, 5)));
  CHECK(has_shape(binary("Assign", "assign", w, placeholder("any")), SHAPE(3, 5)));
  CHECK(has_shape(named("any"), -1, NULL) && has_shape(constant("one", 1), 0, NULL));
  TF_Output shape = unary("Shape", "shape", product);
  CHECK(has_shape(binary("Reshape", "reshaped", named("any"), shape), SHAPE(-1, 5)));

  static float zeros[100 * 100];
  CHECK(has_shape(constant_of("large", tensor(TF_FLOAT, SHAPE(100, 100), zeros)), SHAPE(100, 100)));

  CHECK(TF_FinishOperation(DESCRIBE("MatMul", "clash", w, w), status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(TF_FinishOperation(DESCRIBE("Add", "clash", x, w), status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(TF_GraphOperationByName(graph, "clash") == NULL);
}

static void a_shape_can_be_refined_but_not_contradicted(void) {
  TF_Output x = placeholder("x");
  TF_GraphSetTensorShape(graph, x, (int64_t[]){2, -1}, 2, status);
  TF_GraphSetTensorShape(graph, x, (int64_t[]){-1, 3}, 2, status);
  TF_GraphSetTensorShape(graph, x, NULL, -1, status);
  CHECK_OK(status);
  CHECK(has_shape(unary("Neg", "negated", x), SHAPE(2, 3)));
  TF_GraphSetTensorShape(graph, x, (int64_t[]){2, 4}, 2, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_GraphSetTensorShape(graph, x, (int64_t[]){6}, 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_GraphGetTensorShape(graph, x, (int64_t[5]){0}, 5, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void handles_know_what_they_hold(void) {
  TF_Output handle = source("VarHandleOp", "v", SHAPE(4));
  CHECK(has_shape(read_variable("value", unary("Identity", "alias", handle)), SHAPE(4)));
  TF_Buffer* held = TF_GetHandleShapeAndType(graph, handle);
  CHECK(contains(held, BYTES("\x12\x02\x08\x04\x10\x01")));

  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", "fed");
  TF_SetAttrType(description, "dtype", TF_RESOURCE);
  TF_Output fed = finish(description);
  CHECK(TF_GetHandleShapeAndType(graph, fed) == NULL);
  TF_SetHandleShapeAndType(graph, fed, held->data, held->length, status);
  CHECK_OK(status);
  CHECK(has_shape(read_variable("fed_value", fed), SHAPE(4)));
  TF_DeleteBuffer(held);
}

static void constants_are_evaluated(void) {
  TF_Tensor* value;
  TF_Output three = constant("three", 3), x = source("Placeholder", "x", SHAPE(7));
  TF_Output square = binary("Mul", "square", three, three);
  CHECK(TF_TryEvaluateConstant(graph, binary("Add", "sum", square, square), &value, status));
  CHECK(take(value) == 18);
  CHECK(TF_TryEvaluateConstant(graph, unary("Shape", "shape", x), &value, status));
  CHECK(take(value) == 7);
  CHECK(!TF_TryEvaluateConstant(graph, binary("Add", "fed", square, x), &value, status));
  CHECK_OK(status);

  TF_OperationDescription* description = DESCRIBE("RandomUniform", "random", named("shape"));
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  CHECK(!TF_TryEvaluateConstant(graph, finish(description), &value, status));

  description = DESCRIBE("PlaceholderWithDefault", "optional", integer("four", 4));
  TF_SetAttrShape(description, "shape", NULL, 0);
  CHECK(!TF_TryEvaluateConstant(graph, finish(description), &value, status));
}

static void a_call_is_no_constant(void) {
  TF_Output x = placeholder("x"), y = unary("Neg", "y", x), three;
  TF_Function* function = to_function("negate", 1, &x, 1, &y);
  TF_GraphCopyFunction(graph, function, NULL, status);
  TF_DeleteFunction(function);
  three = constant("three", 3);
  TF_OperationDescription* description = TF_NewOperation(graph, "PartitionedCall", "call");
  TF_AddInputList(description, &three, 1);
  TF_SetAttrFuncName(description, "f", BYTES("negate"));
  TF_SetAttrTypeList(description, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  TF_Tensor* value;
  CHECK(!TF_TryEvaluateConstant(graph, finish(description), &value, status));
  CHECK_OK(status);
}

#ifndef STOCK  // TensorFlow infers a node only when it is added.
static void a_change_is_followed_downstream(void) {
  TF_Output size = constant_of("size", tensor(TF_INT32, SHAPE(1), (int32_t[]){3}));
  TF_Output other = constant_of("other", tensor(TF_INT32, SHAPE(1), (int32_t[]){4}));
  TF_Output copy = unary("Identity", "copy", size), last = unary("Identity", "last", copy);
  TF_Output filled = binary("Fill", "filled", last, constant("one", 1));
  TF_Tensor* value;
  TF_UpdateEdge(graph, other, (TF_Input){copy.oper, 0}, status);
  CHECK(TF_TryEvaluateConstant(graph, last, &value, status) && take(value) == 4);
  CHECK(has_shape(filled, SHAPE(4)));

  TF_Buffer* three = TF_NewBuffer();
  TF_OperationGetAttrValueProto(size.oper, "value", three, status);
  TF_SetAttr(graph, other.oper, "value", three, status);
  CHECK(TF_TryEvaluateConstant(graph, last, &value, status) && take(value) == 3);
  CHECK(has_shape(filled, SHAPE(3)));
  TF_DeleteBuffer(three);
}
#endif

int main(void) {
  test(shapes_flow_through_ops);
  test(a_shape_can_be_refined_but_not_contradicted);
  test(handles_know_what_they_hold);
  test(constants_are_evaluated);
  test(a_call_is_no_constant);
#ifndef STOCK
  test(a_change_is_followed_downstream);
#endif
}
