// What sessions do that TensorFlow's do not, or do not let a program see.
#include "loops.h"

#include <dirent.h>

static int thread_count(void) {
  int count = 0;
  DIR* tasks = opendir("/proc/self/task");
  for (struct dirent* task; (task = readdir(tasks)) != NULL;) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static int threads_after_a_product(const void* config, size_t size) {
  static float ones[192 * 192];
  for (int i = 0; i < COUNT(ones); i++) ones[i] = 1;
  TF_Output x = named("x"), y = named("y");
  TF_Tensor *fed = tensor(TF_FLOAT, 2, (int64_t[]){192, 192}, ones), *result;
  TF_Session* session = configured_session(config, size);
  TF_SessionRun(session, NULL, &x, &fed, 1, &y, &result, 1, NULL, 0, NULL, status);
  CHECK(take(result) == 192 && take(fed) == 1);
  int count = thread_count();
  end_session(session);
  return count;
}

static void a_session_has_the_threads_that_it_asks_for(void) {
  TF_Output x = placeholder("x");
  binary("MatMul", "y", x, x);
  CHECK(threads_after_a_product(BYTES("\x10\x01")) == 1);  // intra_op_parallelism_threads
  CHECK(threads_after_a_product(BYTES("\x10\x03")) == 3);
}

static char last_line[256];

static void listen(const char* line) { snprintf(last_line, sizeof last_line, "%s", line); }

static void placement_is_logged_once(void) {
  TF_RegisterLogListener(listen);
  TF_Output x = placeholder("x"), y = unary("Neg", "y", x);
  TF_Session* session = configured_session(BYTES("\x40\x01"));
  run(session, x, 1, y);
  CHECK_TEXT(last_line, "y: (Neg): /job:localhost/replica:0/task:0/device:CPU:0");
  last_line[0] = 0;
  run(session, x, 1, y);
  CHECK_TEXT(last_line, "");
  end_session(session);
}

static void a_part_never_repeats_a_side_effect(void) {
  TF_Output a = placeholder("a"), b = placeholder("b"), total = source("VariableV2", "v", 0, NULL);
  TF_Output add = binary("AssignAdd", "add", total, power("square", a, a, 1));
  TF_Output outputs[] = {unary("Neg", "first", add), binary("Add", "last", add, b)};
  TF_Session* session = new_session();
  run_target(session, binary("Assign", "reset", total, constant("zero", 0)));
  const char* handle;
  TF_SessionPRunSetup(session, (TF_Output[]){a, b}, 2, outputs, 2, NULL, 0, &handle, status);
  TF_Tensor *fed = scalar(3), *result;
  TF_SessionPRun(session, handle, &a, &fed, 1, outputs, &result, 1, NULL, 0, status);
  CHECK(take(result) == -9);
  TF_SessionPRun(session, handle, &b, &fed, 1, outputs + 1, &result, 1, NULL, 0, status);
  CHECK_CODE(status, TF_UNIMPLEMENTED);
  CHECK(fetch(session, total) == 9);
  TF_DeleteTensor(fed);
  TF_DeletePRunHandle(handle);
  end_session(session);
}

static void nulls_and_strangers_are_statuses(void) {
  TF_Output x = placeholder("x"), y = unary("Neg", "y", x);
  TF_Session* session = new_session();
  TF_Tensor *none = NULL, *result;
  CHECK(try_run(session, x, 1, nothing) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_SessionRun(session, NULL, &x, &none, 1, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  end_session(session);

  TF_Graph* first = graph;
  graph = TF_NewGraph();
  CHECK(TF_FinishOperation(DESCRIBE("Neg", "y", x), status) == NULL);
  CHECK(strstr(TF_Message(status), "another graph") != NULL);
  CHECK(TF_FinishOperation(DESCRIBE("Neg", "y", nothing), status) == NULL);
  CHECK(TF_OperationOutputType((TF_Output){x.oper, 7}) == 0 && input_of(y, 1).oper == NULL);
  TF_DeleteGraph(first);
}

int main(void) {
  test(a_session_has_the_threads_that_it_asks_for);
  test(placement_is_logged_once);
  test(a_part_never_repeats_a_side_effect);
  test(nulls_and_strangers_are_statuses);
}
