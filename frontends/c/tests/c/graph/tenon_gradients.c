// The gradients that TensorFlow's C API lacks: through loops, calls and resource variables.
#include "digits.h"
#include "loops.h"

static void through_a_loop(void) {
  TF_Output x = placeholder("x"), start = constant("start", 2), y = power("loop", start, x, 4);
  TF_Output for_x = gradient(y, x);
  CHECK(evaluate(x, 3, for_x) == 2 * 4 * 27 && evaluate(x, 3, gradient(y, start)) == 81);

  char name[64];
  strcpy(name, TF_OperationName(for_x.oper));
  TF_Buffer* def = export_and_restart();
  import(def, "");
  CHECK(evaluate(named("x"), 2, named(name)) == 2 * 4 * 8);
  TF_DeleteBuffer(def);
}

static void not_through_a_loop_that_has_changed(void) {
  TF_Output x = placeholder("x"), y = power("loop", constant("start", 2), x, 4), found;
  TF_Output product = named("loop/body/product");
  TF_UpdateEdge(graph, input_of(product, 1), (TF_Input){product.oper, 0}, status);
  CHECK(evaluate(x, 3, y) == 9);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &found);
  CHECK_CODE(status, TF_NOT_FOUND);
}

// A function that is one op, of one or two inputs.
static TF_Function* function_of(const char* name, const char* op, int input_count) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output inputs[] = {placeholder("a"), input_count > 1 ? placeholder("b") : nothing};
  TF_Output result = finish(describe(op, "result", input_count, inputs));
  TF_Function* function = to_function(name, input_count, inputs, 1, &result);
  CHECK_OK(status);
  TF_DeleteGraph(graph);
  graph = outer;
  return function;
}

static void through_calls(void) {
  TF_Function* functions[] = {function_of("times", "Mul", 2), function_of("round", "Round", 1)};
  TF_GraphCopyFunction(graph, functions[0], NULL, status);
  // Rounding has no gradient, and is given that of x * x / 2.
  TF_GraphCopyFunction(graph, functions[1], functions[0], status);
  CHECK_OK(status);
  TF_Output x = placeholder("x");
  CHECK(evaluate(x, 5, gradient(binary("times", "square", x, x), x)) == 10);
  CHECK(evaluate(x, 1.5, gradient(unary("round", "rounded", x), x)) == 1.5);
  for (int i = 0; i < COUNT(functions); i++) TF_DeleteFunction(functions[i]);
}

static void through_a_branch(void) {
  TF_Function* functions[] = {function_of("square", "Square", 1), function_of("negate", "Neg", 1)};
  for (int i = 0; i < COUNT(functions); i++) {
    TF_GraphCopyFunction(graph, functions[i], NULL, status);
  }
  TF_Output x = placeholder("x"), is_small = binary("Less", "is_small", x, constant("ten", 10));
  TF_OperationDescription* description = DESCRIBE("If", "y", is_small);
  TF_AddInputList(description, &x, 1);
  TF_SetAttrFuncName(description, "then_branch", BYTES("square"));
  TF_SetAttrFuncName(description, "else_branch", BYTES("negate"));
  TF_SetAttrTypeList(description, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  TF_Output found = gradient(finish(description), x);
  CHECK(evaluate(x, 3, found) == 6 && evaluate(x, 30, found) == -1);
  for (int i = 0; i < COUNT(functions); i++) TF_DeleteFunction(functions[i]);
}

// For an image that is all one shade, against the slope between two shades.
static void through_a_saved_model(void) {
  TF_Session* session = load(DIGITS "saved_model", "serve", NULL);
  TF_Output image = named("serving_default_image");
  TF_Output logs = unary("Log", "logs", (TF_Output){named("StatefulPartitionedCall").oper, 1});
  TF_Output outputs[] = {logs, gradient(logs, image)};
  double sums[3][2] = {{0}};
  for (int step = 0; step < 3; step++) {
    float pixels[64];
    for (int i = 0; i < 64; i++) pixels[i] = 8 + (step - 1) * 0.01;
    TF_Tensor *fed = tensor(TF_FLOAT, 3, (int64_t[]){1, 8, 8}, pixels), *results[2];
    TF_SessionRun(session, NULL, &image, &fed, 1, outputs, results, 2, NULL, 0, NULL, status);
    CHECK_OK(status);
    for (int k = 0; k < 2; k++) {
      const float* values = TF_TensorData(results[k]);
      for (int i = 0; i < TF_TensorElementCount(results[k]); i++) sums[step][k] += values[i];
      TF_DeleteTensor(results[k]);
    }
    TF_DeleteTensor(fed);
  }
  double slope = (sums[2][0] - sums[0][0]) / 0.02;
  CHECK(fabs(slope) > 0.1 && fabs(sums[1][1] / slope - 1) < 0.05);
  end_session(session);
}

static void to_a_resource_variable(void) {
  TF_Output handle = source("VarHandleOp", "v", 0, NULL);
  TF_Output assign = binary("AssignVariableOp", "assign", handle, constant("four", 4));
  TF_Output found = gradient(unary("Square", "square", read_variable("value", handle)), handle);
  TF_Session* session = new_session();
  run_target(session, assign);
  CHECK(fetch(session, found) == 8);
  end_session(session);
}

static void a_refusal_adds_nothing(void) {
  TF_Output x = placeholder("x"), found;
  TF_Output gate = binary("Switch", "gate", x, binary("Less", "less", x, constant("one", 1)));
  TF_Output y = unary("Square", "y", gate);
  int before = operation_count();
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &found);
  CHECK_CODE(status, TF_NOT_FOUND);
  CHECK(strstr(TF_Message(status), "Switch") != NULL && operation_count() == before);
}

int main(void) {
  test(through_a_loop);
  test(not_through_a_loop_that_has_changed);
  test(through_calls);
  test(through_a_branch);
  test(through_a_saved_model);
  test(to_a_resource_variable);
  test(a_refusal_adds_nothing);
}
