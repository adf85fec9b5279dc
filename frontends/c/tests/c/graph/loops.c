// TF_NewWhile.
#include "loops.h"

static void a_loop_runs_and_survives_export(void) {
  TF_Output x = placeholder("x"), one = constant("one", 1);
  TF_Output cube = power("cube", one, x, 3), never = power("never", one, x, 0);
  CHECK_TEXT(TF_OperationName(cube.oper), "cube/Exit_1");
  CHECK_TEXT(TF_OperationOpType(named("cube/body/product").oper), "Mul");
  CHECK(same(input_of(named("cube/Merge"), 1), named("cube/NextIteration")));
  CHECK(evaluate(x, 5, cube) == 125 && evaluate(x, 5, never) == 1);

  TF_Buffer* def = export_and_restart();
  import(def, "a");
  CHECK_OK(status);
  CHECK(evaluate(named("a/x"), 2, named("a/cube/Exit_1")) == 8);
#ifndef STOCK  // It leaves both copies one frame name, and cannot run them.
  import(def, "b");
  TF_Output inputs[] = {named("a/x"), named("b/x")};
  TF_Output sum = binary("Add", "sum", named("a/cube/Exit_1"), named("b/cube/Exit_1"));
  TF_Tensor *values[] = {scalar(2), scalar(3)}, *result;
  TF_Session* session = new_session();
  TF_SessionRun(session, NULL, inputs, values, 2, &sum, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK(take(result) == 35 && take(values[0]) == 2 && take(values[1]) == 3);
  end_session(session);
#endif
  TF_DeleteBuffer(def);
}

static void loops_nest(void) {
  TF_Graph* outer = graph;
  TF_Output x = placeholder("x"), result;
  TF_WhileParams loop = TF_NewWhile(graph, &x, 1, status);
  loop.name = "outer";
  graph = loop.cond_graph;
  loop.cond_output = binary("Less", "less", loop.cond_inputs[0], constant("limit", 100));
  graph = loop.body_graph;
  loop.body_outputs[0] = power("inner", loop.body_inputs[0], constant("two", 2), 3);
  graph = outer;
  TF_FinishWhile(&loop, status, &result);
  CHECK_OK(status);
  CHECK(evaluate(x, 3, result) == 192);
}

static void mistakes_are_refused(void) {
  TF_Graph* outer = graph;
  TF_Output x = placeholder("x"), result;
  TF_NewWhile(graph, &x, 0, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  enum { NO_CONDITION, NO_BODY, NO_NAME, NOT_A_BOOL, ABORTED };
  for (int mistake = NO_CONDITION; mistake <= ABORTED; mistake++) {
    TF_WhileParams loop = TF_NewWhile(outer, &x, 1, status);
    graph = loop.cond_graph;
    TF_Output value = loop.cond_inputs[0], less = binary("Less", "less", value, value);
    graph = outer;
    if (mistake != NO_CONDITION) loop.cond_output = mistake == NOT_A_BOOL ? value : less;
    if (mistake != NO_BODY) loop.body_outputs[0] = loop.body_inputs[0];
    if (mistake != NO_NAME) loop.name = "loop";
    if (mistake == ABORTED) {
      TF_AbortWhile(&loop);
    } else {
      TF_FinishWhile(&loop, status, &result);
      CHECK_CODE(status, TF_INVALID_ARGUMENT);
    }
  }
#ifndef STOCK  // It keeps the part of the loop that it had made.
  CHECK(operation_count() == 1);
#endif
}

int main(void) {
  test(a_loop_runs_and_survives_export);
  test(loops_nest);
  test(mistakes_are_refused);
}
