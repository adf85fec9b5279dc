// Running graphs: growth between runs, state, options, failures and threads.
#include "loops.h"

#include <pthread.h>
#include <unistd.h>

static void a_graph_grows_between_runs_and_outlives_its_handle(void) {
  TF_Session* session = new_session();
  TF_Output x = placeholder("x"), v = source("VariableV2", "v", 0, NULL);
  CHECK(run(session, x, 5, binary("Assign", "assign", v, x)) == 5);
  TF_Output product = binary("Mul", "product", v, x);
  CHECK(run(session, x, 2, product) == 10);
  run(session, x, 7, named("assign"));
  CHECK(run(session, x, 2, product) == 14);

  // A variable is fetched as the run leaves it.
  const TF_Operation* add = binary("AssignAdd", "add", v, constant("half", 0.5)).oper;
  TF_Tensor* result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &v, &result, 1, &add, 1, NULL, status);
  CHECK(take(result) == 7.5);

  TF_Session* other = new_session();
  CHECK(try_run(other, x, 2, product) == NULL);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  end_session(other);
  TF_DeleteGraph(graph);
  graph = NULL;
  CHECK(run(session, x, 3, product) == 22.5);
  end_session(session);
}

static void any_tensor_can_be_fed_in_any_shape(void) {
  TF_Output x = source("Placeholder", "x", 1, (int64_t[]){2}), negated = unary("Neg", "negated", x);
  TF_Output outputs[] = {unary("Square", "square", negated), negated, negated};
  TF_Session* session = new_session();
  CHECK(run(session, negated, 3, outputs[0]) == 9);
  for (int64_t length = 1; length <= 3; length++) {
    TF_Tensor *fed = tensor(TF_FLOAT, 1, &length, (float[]){4, 5, 6}), *results[3];
    TF_SessionRun(session, NULL, &x, &fed, 1, outputs, results, 3, NULL, 0, NULL, status);
    CHECK_OK(status);
    CHECK(TF_Dim(results[0], 0) == length && take(results[0]) == 16);
    CHECK(take(results[1]) == -4 && take(results[2]) == -4 && take(fed) == 4);
  }
  end_session(session);
}

static void count_release(void* data, size_t size, void* count) { ++*(int*)count; }

static void a_variable_does_not_follow_the_callers_buffer(void) {
  TF_Output x = placeholder("x"), v = source("VariableV2", "v", 0, NULL);
  const TF_Operation* assign = binary("Assign", "assign", v, x).oper;
  _Alignas(64) float buffer = 1;
  int releases = 0;
  TF_Tensor* fed = TF_NewTensor(TF_FLOAT, NULL, 0, &buffer, 4, count_release, &releases);
  TF_Session* session = new_session();
  TF_SessionRun(session, NULL, &x, &fed, 1, NULL, NULL, 0, &assign, 1, NULL, status);
  TF_DeleteTensor(fed);
  buffer = 2;
  CHECK(releases == 1 && fetch(session, v) == 1);
  end_session(session);
}

static void strings_go_in_and_come_out(void) {
  static const char text[] = "long enough to be kept outside the string itself";
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(description, "dtype", TF_STRING);
  TF_Output x = finish(description), twice = binary("Add", "twice", x, x);
  TF_Tensor *fed = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString)), *result;
  TF_StringInit(TF_TensorData(fed));
  TF_StringCopy(TF_TensorData(fed), BYTES(text));
  TF_Session* session = new_session();
  TF_SessionRun(session, NULL, &x, &fed, 1, &twice, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK(TF_StringGetSize(TF_TensorData(result)) == 2 * strlen(text));
  CHECK(memcmp(TF_StringGetDataPointer(TF_TensorData(result)) + strlen(text), BYTES(text)) == 0);
  TF_StringDealloc(TF_TensorData(fed));
  TF_DeleteTensor(fed);
  TF_DeleteTensor(result);
  end_session(session);
}

static void failures_are_statuses(void) {
  TF_Output x = placeholder("x"), y = unary("Neg", "y", x), n = integer("n", 1);
  TF_Session* session = new_session();
  CHECK(try_run(session, nothing, 0, y) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(try_run(session, x, 0, (TF_Output){y.oper, 1}) == NULL && TF_GetCode(status) != TF_OK);
  CHECK(try_run(session, n, 0, unary("Neg", "of_integer", n)) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_Tensor* result;
  TF_SessionRun(session, &(TF_Buffer){BYTES(GARBAGE), NULL}, NULL, NULL, 0, &n, &result, 1, NULL, 0,
                NULL, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(result == NULL && run(session, x, 1, y) == -1);
  TF_CloseSession(session, status);
  CHECK(try_run(session, x, 1, y) == NULL);
  CHECK_CODE(status, TF_CANCELLED);
  TF_DeleteSession(session, status);

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, BYTES(GARBAGE), status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_SetTarget(options, "nowhere");
  CHECK(TF_NewSession(graph, options, status) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
  TF_DeleteSessionOptions(options);
}

static TF_Code outcome_on(const char* device, const void* config, size_t size) {
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  TF_Output x = placeholder("x");
  TF_OperationDescription* description = DESCRIBE("Neg", "y", x);
  TF_SetDevice(description, device);
  TF_Output y = finish(description);
  TF_Session* session = configured_session(config, size);
  TF_Tensor* result = try_run(session, x, 1, y);
  TF_Code code = TF_GetCode(status);
  CHECK(code != TF_OK || take(result) == -1);
  end_session(session);
  return code;
}

static void the_config_decides_which_devices_there_are(void) {
  TF_Buffer* three = TF_CreateConfig(0, 1, 3);
  CHECK(outcome_on("/job:localhost/replica:0/task:0/device:CPU:0", "", 0) == TF_OK);
  CHECK(outcome_on("/cpu:2", "", 0) == TF_INVALID_ARGUMENT);
  CHECK(outcome_on("/cpu:2", three->data, three->length) == TF_OK);
  CHECK(outcome_on("/gpu:0", "", 0) == TF_INVALID_ARGUMENT);
  CHECK(outcome_on("/gpu:0", BYTES("\x38\x01")) == TF_OK);  // allow_soft_placement

  TF_Session* session = configured_session(three->data, three->length);
  TF_DeviceList* list = TF_SessionListDevices(session, status);
  CHECK(TF_DeviceListCount(list) == 3);
  CHECK_TEXT(TF_DeviceListName(list, 2, status), "/job:localhost/replica:0/task:0/device:CPU:2");
  CHECK_TEXT(TF_DeviceListType(list, 2, status), "CPU");
  CHECK(TF_DeviceListMemoryBytes(list, 0, status) > 0 && TF_DeviceListIncarnation(list, 0, status));
  CHECK(TF_DeviceListName(list, 3, status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_DeleteDeviceList(list);
  end_session(session);
  TF_DeleteBuffer(three);
}

static TF_Output endless(void) {
  TF_Output one = constant("one", 1);
  return power("endless", one, one, INT32_MAX);
}

static void timeouts_stop_a_run(void) {
  TF_Output y = endless();
  TF_Tensor* result;
  TF_Session* session = new_session();
  TF_Buffer options = {BYTES("\x10\x32"), NULL};  // timeout_in_ms: 50
  TF_SessionRun(session, &options, NULL, NULL, 0, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_CODE(status, TF_DEADLINE_EXCEEDED);
  CHECK(fetch(session, named("one")) == 1);
  end_session(session);

  session = configured_session(BYTES("\x58\x32"));  // operation_timeout_in_ms: 50
  CHECK(try_run(session, nothing, 0, y) == NULL);
  CHECK_CODE(status, TF_DEADLINE_EXCEEDED);
  end_session(session);
}

static void* close_soon(void* session) {
  TF_Status* own = TF_NewStatus();
  usleep(100 * 1000);
  TF_CloseSession(session, own);
  TF_DeleteStatus(own);
  return NULL;
}

static void closing_cancels_a_run(void) {
  TF_Output y = endless();
  TF_Session* session = new_session();
  pthread_t closer;
  pthread_create(&closer, NULL, close_soon, session);
  CHECK(try_run(session, nothing, 0, y) == NULL);
  CHECK_CODE(status, TF_CANCELLED);
  pthread_join(closer, NULL);
  TF_DeleteSession(session, status);
}

static void* grow_and_run(void* session) {
  status = TF_NewStatus();
  for (int i = 0; i < 25; i++) {
    char name[64];
    sprintf(name, "product_%p_%d", (void*)status, i);
    TF_Output x = named("x"), product = binary("Mul", name, x, named("negated"));
    CHECK(run(session, x, i, product) == -i * i && run(session, x, i, named("negated")) == -i);
  }
  return status;
}

static void threads_share_a_graph_and_a_session(void) {
  unary("Neg", "negated", placeholder("x"));
  TF_Session* session = new_session();
  pthread_t threads[4];
  void* statuses[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, grow_and_run, session);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], &statuses[i]);
  for (int i = 0; i < 4; i++) TF_DeleteStatus(statuses[i]);
  end_session(session);
}

static bool trace_shows(const char* label, const void* config, size_t size) {
  TF_Output x = named("x"), y = named("y");
  TF_Session* session = configured_session(config, size);
  TF_Buffer *options = TF_CreateRunOptions(1), *metadata = TF_NewBuffer();
  TF_Tensor *fed = scalar(1), *result;
  TF_SessionRun(session, options, &x, &fed, 1, &y, &result, 1, NULL, 0, metadata, status);
  CHECK_OK(status);
  CHECK(take(result) == take(fed) + 6);
  bool is_shown = contains(metadata, label, strlen(label));
  TF_DeleteBuffer(options);
  TF_DeleteBuffer(metadata);
  end_session(session);
  return is_shown;
}

static void a_trace_shows_what_the_rewriter_left(void) {
  TF_Output six = binary("Mul", "six", constant("two", 2), constant("three", 3));
  binary("Add", "y", placeholder("x"), six);
  CHECK(trace_shows("y = Add", "", 0));
#ifndef STOCK  // It folds constants outside the rewriter too.
  // graph_options.rewrite_options: remapping off; constant_folding off too; disable_meta_optimizer.
  CHECK(!trace_shows("six = Mul", BYTES("\x52\x04\x52\x02\x70\x02")));
  CHECK(trace_shows("six = Mul", BYTES("\x52\x06\x52\x04\x70\x02\x18\x02")));
  CHECK(trace_shows("six = Mul", BYTES("\x52\x05\x52\x03\x98\x01\x01")));
#endif
}

int main(void) {
  test(a_graph_grows_between_runs_and_outlives_its_handle);
  test(any_tensor_can_be_fed_in_any_shape);
  test(a_variable_does_not_follow_the_callers_buffer);
  test(strings_go_in_and_come_out);
  test(failures_are_statuses);
  test(the_config_decides_which_devices_there_are);
  test(timeouts_stop_a_run);
  test(closing_cancels_a_run);
  test(threads_share_a_graph_and_a_session);
  test(a_trace_shows_what_the_rewriter_left);
}
