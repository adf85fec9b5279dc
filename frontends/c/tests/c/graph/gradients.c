// TF_AddGradients, as far as TensorFlow's own goes.
#include "build.h"

static void paths_add_up_and_gradients_have_gradients(void) {
  TF_Output x = placeholder("x"), square = binary("Mul", "square", x, x);
  TF_Output y = binary("Add", "y", binary("Mul", "cube", square, x), unary("Sin", "sine", x));
  TF_Output first, one = constant("one", 1);
  TF_AddGradients(graph, &y, 1, &x, 1, &one, status, &first);
  TF_Output second = gradient(first, x);
  CHECK(strncmp(TF_OperationName(first.oper), "gradients/", 10) == 0);
  CHECK(strncmp(TF_OperationName(second.oper), "gradients_1/", 12) == 0);
  CHECK(NEAR(evaluate(x, 2, first), 12 + cos(2)) && NEAR(evaluate(x, 2, second), 12 - sin(2)));
  CHECK(evaluate(x, 2, gradient(y, square)) == 2);
}

static void several_targets_with_seeds_under_a_prefix(void) {
  TF_Output x = placeholder("x"), found;
  TF_Output targets[] = {unary("Square", "square", x), unary("Neg", "negated", x)};
  TF_Output seeds[] = {constant("ten", 10), constant("three", 3)};
  TF_AddGradientsWithPrefix(graph, "mine", targets, 2, &x, 1, seeds, status, &found);
  CHECK_OK(status);
  CHECK(strncmp(TF_OperationName(found.oper), "mine/", 5) == 0 && evaluate(x, 4, found) == 77);
  TF_AddGradientsWithPrefix(graph, "mine", targets, 2, &x, 1, seeds, status, &found);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void an_unused_output_counts_as_zeros(void) {
  TF_Output pair = constant_of("pair", tensor(TF_FLOAT, 1, (int64_t[]){2}, (float[]){5, 7}));
  TF_OperationDescription* description = DESCRIBE("Unpack", "parts", pair);
  TF_SetAttrInt(description, "num", 2);
  TF_Output y = unary("Square", "y", (TF_Output){finish(description).oper, 1});
  TF_Session* session = new_session();
  TF_Tensor* result = try_run(session, nothing, 0, gradient(y, pair));
  CHECK_OK(status);
  CHECK(((float*)TF_TensorData(result))[1] == 14 && take(result) == 0);
  end_session(session);
}

static void some_values_have_none(void) {
  TF_Output x = placeholder("x"), apart = placeholder("apart"), found;
  TF_Output stopped = unary("StopGradient", "stopped", x);
  CHECK(gradient(stopped, x).oper == NULL);
  CHECK(evaluate(x, 3, gradient(binary("Mul", "product", stopped, x), x)) == 3);
  TF_AddGradients(graph, &stopped, 1, &apart, 1, NULL, status, &found);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_Output position = binary("ArgMax", "position", x, integer("axis", 0));
  TF_AddGradients(graph, &position, 1, &x, 1, NULL, status, &found);
  CHECK_CODE(status, TF_NOT_FOUND);
}

static void descent_finds_the_slope(void) {
  TF_Output x = placeholder("x"), w = source("VariableV2", "w", 0, NULL);
  TF_Output truth = binary("Mul", "truth", x, constant("slope", 3));
  TF_Output error = binary("Sub", "error", binary("Mul", "guess", w, x), truth);
  TF_Output change = gradient(unary("Square", "loss", error), w), rate = constant("rate", 0.05);
  TF_Output step = finish(DESCRIBE("ApplyGradientDescent", "step", w, rate, change));
  TF_Output start = binary("Assign", "start", w, constant("zero", 0));
  TF_Session* session = new_session();
  run_target(session, start);
  for (int i = 0; i < 60; i++) run(session, x, 1 + i % 2, step);
  CHECK(NEAR(fetch(session, w), 3));
  end_session(session);
}

int main(void) {
  test(paths_add_up_and_gradients_have_gradients);
  test(several_targets_with_seeds_under_a_prefix);
  test(an_unused_output_counts_as_zeros);
  test(some_values_have_none);
  test(descent_finds_the_slope);
}
