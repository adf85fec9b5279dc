// Servers, and a context that uses them. TensorFlow's own servers listen on every interface and
// cannot be stopped, so this is for Tenon alone.

#include "check.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#define TASK(index) "/job:localhost/replica:0/task:" #index
#define CPU(index) TASK(index) "/device:CPU:0"

static TF_Status* status;

// The client is task 0.
static TF_Buffer* server_def(int own, const char* first, const char* second) {
  char text[512];
  snprintf(text, sizeof text,
           "cluster { job { name: 'localhost' tasks { key: 0 value: 'localhost:0' }"
           "  tasks { key: 1 value: '%s' } tasks { key: 2 value: '%s' } } }"
           "job_name: 'localhost' task_index: %d protocol: 'grpc'",
           first, second, own);
  TF_Buffer* def = TFE_GetServerDef(text, status);
  CHECK_OK(status);
  return def;
}

static TF_Server* new_server(int task, const char* address) {
  TF_Buffer* def = server_def(task, address, address);
  TF_Server* server = TF_NewServer(def->data, def->length, status);
  TF_DeleteBuffer(def);
  return server;
}

static TF_Server* start_server(void) {
  TF_Server* server = new_server(1, "127.0.0.1:0");
  CHECK_OK(status);
  TF_ServerStart(server, status);
  CHECK_OK(status);
  return server;
}

static const char* address(TF_Server* server) {
  CHECK(strncmp(TF_ServerTarget(server), "grpc://127.0.0.1:", 17) == 0);
  return TF_ServerTarget(server) + strlen("grpc://");
}

static TFE_TensorHandle* scalar_on(TFE_Context* context, const char* device, float value) {
  TFE_TensorHandle* local = TFE_NewTensorHandleFromScalar(TF_FLOAT, &value, sizeof value, status);
  TFE_TensorHandle* remote = TFE_TensorHandleCopyToDevice(local, context, device, status);
  CHECK_OK(status);
  CHECK_TEXT(TFE_TensorHandleDeviceName(remote, status), device);
  TFE_DeleteTensorHandle(local);
  return remote;
}

// Leaves a failure in the status.
static float add_on(TFE_Context* context, const char* device, TFE_TensorHandle* a,
                    TFE_TensorHandle* b) {
  TFE_Op* op = TFE_NewOp(context, "AddV2", status);
  TFE_OpSetDevice(op, device, status);
  TFE_OpAddInput(op, a, status);
  TFE_OpAddInput(op, b, status);
  TFE_TensorHandle* sum = NULL;
  int count = 1;
  TFE_Execute(op, &sum, &count, status);
  TFE_DeleteOp(op);
  if (TF_GetCode(status) != TF_OK) return 0;
  CHECK_TEXT(TFE_TensorHandleDeviceName(sum, status), device);
  TF_Tensor* tensor = TFE_TensorHandleResolve(sum, status);
  float value = tensor ? *(float*)TF_TensorData(tensor) : 0;
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(sum);
  return value;
}

static void bad_definitions(void) {
  CHECK(TFE_GetServerDef("cluster {", status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(TF_NewServer("\xff", 1, status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(new_server(3, "127.0.0.1:0") == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(new_server(1, "0.0.0.0:0") == NULL);
  CHECK_CODE(status, TF_PERMISSION_DENIED);
}

static void a_worker_is_lost_and_replaced(bool asynchronous) {
  TF_Server *first = start_server(), *second = start_server();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, asynchronous);
  TFE_Context* context = TFE_NewContext(options, status);
  TFE_DeleteContextOptions(options);
  TF_Buffer* def = server_def(0, address(first), address(second));
  TFE_ContextUpdateServerDef(context, 0, def->data, def->length, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ContextSetServerDef(context, 0, def->data, def->length, status);
  CHECK_OK(status);
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  CHECK_TEXT(TF_DeviceListName(devices, TF_DeviceListCount(devices) - 1, status), CPU(2));
  TF_DeleteDeviceList(devices);

  TFE_TensorHandle *two = scalar_on(context, CPU(1), 2), *three = scalar_on(context, CPU(2), 3);
  CHECK(add_on(context, CPU(0), two, three) == 5);
  CHECK(add_on(context, CPU(2), two, three) == 5);
  CHECK(TFE_ContextCheckAlive(context, TASK(2), status));
  CHECK(!TFE_ContextCheckAlive(context, TASK(3), status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  TF_ServerStop(second, status);
  TF_ServerJoin(second, status);
  CHECK_OK(status);
  CHECK(!TFE_ContextCheckAlive(context, TASK(2), status));
  CHECK_OK(status);
  add_on(context, CPU(2), three, three);
  CHECK_CODE(status, TF_UNAVAILABLE);
  CHECK(strstr(TF_Message(status), TASK(2)));
  TFE_ContextUpdateServerDefWithTimeout(context, 0, def->data, def->length, 1, status);
  CHECK_CODE(status, TF_UNAVAILABLE);
  TF_DeleteBuffer(def);

  TF_Server* third = start_server();
  def = server_def(0, address(first), address(third));
  TFE_ContextUpdateServerDef(context, 0, def->data, def->length, status);
  CHECK_OK(status);
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  TFE_ExecutorClearError(executor);
  TFE_DeleteExecutor(executor);
  CHECK(add_on(context, CPU(2), two, two) == 4);

  TFE_ContextSetServerDefWithTimeoutAndRetries(context, 60, def->data, def->length, 1000, 2, status,
                                               false);
  CHECK_OK(status);
  TF_DeleteBuffer(def);
  TFE_DeleteTensorHandle(two);
  TFE_DeleteTensorHandle(three);
  TFE_DeleteContext(context);
  TF_DeleteServer(first);
  TF_DeleteServer(second);
  TF_DeleteServer(third);
}

int main(void) {
  status = TF_NewStatus();
  bad_definitions();
  a_worker_is_lost_and_replaced(false);
  a_worker_is_lost_and_replaced(true);
  TF_DeleteStatus(status);
}
