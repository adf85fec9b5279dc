// Runs that are fed and fetched in parts, and the sessions that go by names.
#include "loops.h"

static const char* handle;

// Leaves the outcome in `status`.
static TF_Tensor* part(TF_Session* session, TF_Output input, float value, TF_Output output) {
  TF_Tensor *fed = scalar(value), *result = NULL;
  TF_SessionPRun(session, handle, &input, &fed, input.oper != NULL, &output, &result,
                 output.oper != NULL, NULL, 0, status);
  TF_DeleteTensor(fed);
  return result;
}

static void set_up(TF_Session* session, TF_Output a, TF_Output b, TF_Output first, TF_Output last) {
  TF_SessionPRunSetup(session, (TF_Output[]){a, b}, 2, (TF_Output[]){first, last}, 2, NULL, 0,
                      &handle, status);
  CHECK_OK(status);
}

static void each_thing_is_fed_and_fetched_once(void) {
  TF_Output a = placeholder("a"), b = placeholder("b"), other = placeholder("other");
  TF_Output square = unary("Square", "square", a), first = unary("Neg", "first", square);
  TF_Output last = binary("Add", "last", binary("Mul", "product", square, b), a);
  TF_Session* session = new_session();
  set_up(session, a, b, first, last);
  CHECK(part(session, a, 3, last) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(part(session, other, 3, first) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(take(part(session, a, 3, first)) == -9);
  CHECK(part(session, a, 4, last) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(take(part(session, b, 2, last)) == 21);
  CHECK(part(session, nothing, 0, last) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_DeletePRunHandle(handle);

  // One that is abandoned is freed with its session.
  set_up(session, a, b, first, last);
  CHECK(take(part(session, a, 5, first)) == -25);
  TF_DeletePRunHandle(handle);
  end_session(session);
}

static void no_node_runs_twice(void) {
  TF_Output a = placeholder("a"), b = placeholder("b"), total = source("VariableV2", "v", 0, NULL);
  TF_Output reset = binary("Assign", "reset", total, constant("zero", 0));
  TF_Output add = binary("AssignAdd", "add", total, a), first = unary("Neg", "first", add);
  TF_OperationDescription* description = DESCRIBE("Add", "last", total, b);
  TF_AddControlInput(description, add.oper);
  TF_Output last = binary("Mul", "product", finish(description), add);
  TF_Session* session = new_session();
  run_target(session, reset);
  set_up(session, a, b, first, last);
  CHECK(take(part(session, a, 5, first)) == -5);
  TF_Tensor* result = part(session, b, 1, last);
  CHECK_OK(status);
  CHECK(take(result) == 30 && fetch(session, total) == 5);
  TF_DeletePRunHandle(handle);
  end_session(session);
}

static void a_part_may_hold_a_loop(void) {
  TF_Output a = placeholder("a"), b = placeholder("b"), cube = power("cube", a, a, 2);
  TF_Output first = unary("Neg", "first", cube), last = binary("Add", "last", cube, b);
  TF_Session* session = new_session();
  set_up(session, a, b, first, last);
  CHECK(take(part(session, a, 2, first)) == -8 && take(part(session, b, 1, last)) == 9);
  TF_DeletePRunHandle(handle);
  end_session(session);
}

static void sessions_that_go_by_names(void) {
  TF_Output x = placeholder("x");
  TF_Buffer* head = graph_def();
  unary("Square", "y", x);
  TF_Buffer* whole = graph_def();
  // Nodes come first in a GraphDef, and the first is this long.
  size_t skipped = 2 + ((const char*)head->data)[1];

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_DeprecatedSession* session = TF_NewDeprecatedSession(options, status);
  TF_ExtendGraph(session, head->data, head->length, status);
  CHECK_OK(status);
  TF_ExtendGraph(session, (const char*)whole->data + skipped, whole->length - skipped, status);
  CHECK_OK(status);
  TF_ExtendGraph(session, head->data, head->length, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  const char *inputs[] = {"x:0"}, *outputs[] = {"y:0"};
  TF_Tensor *fed = scalar(3), *result;
  TF_Run(session, NULL, inputs, &fed, 1, outputs, &result, 1, NULL, 0, NULL, status);
  CHECK(take(result) == 9);
  TF_PRunSetup(session, inputs, 1, outputs, 1, NULL, 0, &handle, status);
  TF_PRun(session, handle, inputs, &fed, 1, NULL, NULL, 0, NULL, 0, status);
  CHECK_OK(status);
  TF_PRun(session, handle, NULL, NULL, 0, outputs, &result, 1, NULL, 0, status);
  CHECK(take(result) == 9);
  TF_DeletePRunHandle(handle);
  TF_DeviceList* list = TF_DeprecatedSessionListDevices(session, status);
  CHECK(TF_DeviceListCount(list) == 1);
  TF_DeleteDeviceList(list);

  TF_Reset(options, NULL, 0, status);
  CHECK_OK(status);
  TF_Run(session, NULL, inputs, &fed, 1, outputs, &result, 1, NULL, 0, NULL, status);
  CHECK_CODE(status, TF_CANCELLED);
  TF_CloseDeprecatedSession(session, status);
  TF_DeleteDeprecatedSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteTensor(fed);
  TF_DeleteBuffer(head);
  TF_DeleteBuffer(whole);
}

int main(void) {
  test(each_thing_is_fed_and_fetched_once);
  test(no_node_runs_twice);
  test(a_part_may_hold_a_loop);
  test(sessions_that_go_by_names);
}
