// Devices, placement and packed handles.
#include <pthread.h>

#include "support.h"

static TFE_Context* context;
static TFE_TensorHandle* two;

static void devices(void) {
  TF_DeviceList* list = TFE_ContextListDevices(context, status);
  CHECK(TF_DeviceListCount(list) >= 2 && SAME_TEXT(TF_DeviceListName(list, 1, status), CPU1));
  TF_DeleteDeviceList(list);
  TF_Buffer* task = TF_NewBuffer();
  TFE_HostAddressSpace(context, task);
  CHECK(task->length == 31 && contains(task, "/job:localhost/replica:0/task:0"));
  TF_DeleteBuffer(task);

  TFE_TensorHandle* copy = TFE_TensorHandleCopyToDevice(two, context, "CPU:1", status);
  CHECK(is_on(copy, CPU1));
  CONSUME(copy, 2);
  CHECK(!TFE_TensorHandleCopyToDevice(two, context, "CPU:2", status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void requests(void) {
  const char* names[][2] = {
      {"/CPU:1", CPU1}, {"/cpu:1", CPU1}, {CPU1, CPU1}, {"/job:localhost", CPU0}, {"", CPU0}};
  for (int i = 0; i < 5; i++) {
    TFE_TensorHandle* result = run(new_op(context, "Neg", names[i][0], two, NULL));
    CHECK(is_on(result, names[i][1]));
    CONSUME(result, -2);
  }
  TFE_Op* op = new_op(context, "Neg", NULL, two, NULL);
  CHECK(SAME_TEXT(TFE_OpGetDevice(op, status), ""));
  TFE_OpSetDevice(op, "no such thing", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_DeleteOp(op);

  CHECK(!try_run(new_op(context, "Neg", "/device:GPU:7", two, NULL)));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ContextSetSoftDevicePlacement(context, 1, status);
  CONSUME(run(new_op(context, "Neg", "/device:GPU:7", two, NULL)), -2);
  TFE_ContextSetSoftDevicePlacement(context, 0, status);
}

static void* sees_the_default_policy(void* unused) {
  CHECK(TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_SILENT);
  return unused;
}

static void policies(void) {
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_EXPLICIT);
  CHECK(TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_EXPLICIT);
  pthread_t other;
  pthread_create(&other, NULL, sees_the_default_policy, NULL);
  pthread_join(other, NULL);
  CHECK(!try_run(new_op(context, "Neg", CPU1, two, NULL)));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_SILENT);
}

static int lines_about_square;
static void on_line(const char* line) {
  lines_about_square += strstr(line, "op Square in device " CPU1) != NULL;
}

static void logging(void) {
  TF_RegisterLogListener(on_line);
  for (int enable = 1; enable >= 0; enable--) {
    TFE_ContextSetLogDevicePlacement(context, enable, status);
    CONSUME(run(new_op(context, "Square", CPU1, two, NULL)), 4);
    CHECK(lines_about_square == 1);
  }
}

static TF_Output read_on(TF_Graph* graph, const char* name, const char* device,
                         TF_Output variable) {
  TF_OperationDescription* node = TF_NewOperation(graph, "ReadVariableOp", name);
  TF_AddInput(node, variable);
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_SetDevice(node, device);
  return finish(node);
}

static void packed_handles(void) {
  TFE_TensorHandle* parts[] = {new_variable(context, CPU0, 10), new_variable(context, CPU1, 3)};
  TFE_TensorHandle* packed = TFE_CreatePackedTensorHandle(context, parts, &(int){2}, status);
  CHECK_OK(status);
  TFE_DeleteTensorHandle(parts[0]), TFE_DeleteTensorHandle(parts[1]);
  CHECK(TFE_TensorHandleDataType(packed) == TF_RESOURCE);
  CHECK(is_on(packed, "/job:localhost/replica:0/task:0/device:COMPOSITE:0"));

  TF_Graph* graph = TF_NewGraph();
  TF_Output variable = placeholder(graph, "variable", TF_RESOURCE);
  TF_Output first = read_on(graph, "first", CPU0, variable);
  TF_Output difference = binary(graph, "Sub", first, read_on(graph, "second", CPU1, variable));
  TF_Function* function = to_function(graph, "difference", variable, difference);
  TFE_ContextAddFunction(context, function, status);
  TF_DeleteFunction(function);
  for (int i = 0; i < 2; i++) CONSUME(run(new_op(context, "difference", NULL, packed, NULL)), 7);
#ifndef STOCK  // Only its functions take packed variables.
  CONSUME(run(read_op(context, CPU0, packed)), 10);
  CONSUME(run(read_op(context, CPU1, packed)), 3);
  CHECK(!try_run(read_op(context, NULL, packed)) && strstr(TF_Message(status), CPU1));
  CHECK(!TFE_CreatePackedTensorHandle(context, parts, &(int){0}, status));
#endif
  TFE_DeleteTensorHandle(packed);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context(false);
  two = scalar(2);
  devices();
  requests();
  policies();
  logging();
  packed_handles();
  TFE_DeleteTensorHandle(two);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
