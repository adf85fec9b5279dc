// A custom device that counts ops and passes them on to the CPU.
#include "support.h"

#define FIRST "/job:localhost/replica:0/task:0/device:CUSTOM:0"
#define SECOND "/job:localhost/replica:0/task:0/device:CUSTOM:1"

typedef struct {
  const char* name;
  int ops, copies_in, copies_out, packs, deletions;
  char last_op[32];
} Device;

static TFE_Context* context;
static int live_tensors;

static int num_dims(void* inner, TF_Status* s) { return TFE_TensorHandleNumDims(inner, s); }
static int64_t dim(void* inner, int axis, TF_Status* s) {
  return TFE_TensorHandleDim(inner, axis, s);
}
static void release(void* inner) { TFE_DeleteTensorHandle(inner), live_tensors--; }

static TFE_TensorHandle* wrap(const char* device, TFE_TensorHandle* inner, TF_Status* s) {
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, num_dims, dim, release, NULL};
  live_tensors++;
  TF_DataType type = TFE_TensorHandleDataType(inner);
  return TFE_NewCustomDeviceTensorHandle(context, device, type, inner, methods, s);
}

static TFE_TensorHandle* unwrap(Device* device, TFE_TensorHandle* handle, TF_Status* s) {
  return is_on(handle, device->name) ? TFE_TensorHandleDevicePointer(handle, s) : handle;
}

static TFE_TensorHandle* copy_in(TFE_Context* c, TFE_TensorHandle* handle, TF_Status* s,
                                 void* info) {
  Device* device = info;
  device->copies_in++;
  return wrap(device->name, TFE_TensorHandleCopyToDevice(handle, c, CPU0, s), s);
}

static TFE_TensorHandle* copy_out(TFE_Context* c, TFE_TensorHandle* handle, const char* target,
                                  TF_Status* s, void* info) {
  ((Device*)info)->copies_out++;
  return TFE_TensorHandleCopyToDevice(unwrap(info, handle, s), c, target, s);
}

static void execute(const TFE_Op* op, int* count, TFE_TensorHandle** outputs, TF_Status* s,
                    void* info) {
  Device* device = info;
  device->ops++;
  strcpy(device->last_op, TFE_OpGetName(op, s));
  TFE_Op* inner = TFE_NewOp(TFE_OpGetContext(op, s), device->last_op, s);
  TFE_OpAddAttrs(inner, TFE_OpGetAttrs(op));
  for (int i = 0; i < TFE_OpGetFlatInputCount(op, s); i++) {
    TFE_OpAddInput(inner, unwrap(device, TFE_OpGetFlatInput(op, i, s), s), s);
  }
  TFE_Execute(inner, outputs, count, s);
  TFE_DeleteOp(inner);
  for (int i = 0; i < *count && TF_GetCode(s) == TF_OK; i++) {
    outputs[i] = wrap(device->name, outputs[i], s);
  }
}

static TFE_TensorHandle* pack(TFE_Context* c, TFE_TensorHandle** parts, int count, TF_Status* s,
                              void* info) {
  (void)c;
  ((Device*)info)->packs++;
  return TFE_TensorHandleCopySharingTensor(parts[count - 1], s);
}

static bool takes_all_but_abs(const TFE_Op* op, TF_Status* s) {
  return !SAME_TEXT(TFE_OpGetName(op, s), "Abs");
}

static void delete_device(void* info) { ((Device*)info)->deletions++; }

static void add_device(Device* device) {
  TFE_CustomDevice table = {TFE_CUSTOM_DEVICE_VERSION,
                            copy_in,
                            copy_out,
                            execute,
                            delete_device,
                            pack,
                            SAME_TEXT(device->name, FIRST) ? takes_all_but_abs : NULL};
  TFE_RegisterCustomDevice(context, table, device->name, device, status);
}

static Device first = {.name = FIRST}, second = {.name = SECOND};

static void registration(void) {
  add_device(&first), add_device(&second);
  CHECK_OK(status);
  CHECK(TFE_IsCustomDevice(context, FIRST) && !TFE_IsCustomDevice(context, CPU0));
  Device refused[] = {{.name = FIRST}, {.name = CPU0}, {.name = "CUSTOM:2"}};
  for (int i = 0; i < 3; i++) {
    add_device(&refused[i]);
    CHECK_CODE(status, i < 2 ? TF_ALREADY_EXISTS : TF_INVALID_ARGUMENT);
    CHECK(refused[i].deletions == 1);
  }
  CHECK(!wrap("/job:localhost/replica:0/task:0/device:CUSTOM:9", scalar(1), status) &&
        !live_tensors);
}

static void placement(void) {
  TFE_TensorHandle* m = matrix();
  TFE_TensorHandle* there = TFE_TensorHandleCopyToDevice(m, context, FIRST, status);
  CHECK(first.copies_in == 1 && is_on(there, FIRST) && TFE_TensorHandleDim(there, 1, status) == 3);
  TFE_Op* op = new_op(context, "MatMul", NULL, m, there);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_TensorHandle* product = run(op);
  CHECK(first.ops == 1 && is_on(product, FIRST) && first.copies_out == 0);
  CONSUME(product, 14, 32, 32, 77);
  CHECK(first.copies_out == 1);

  CONSUME(run(new_op(context, "Abs", NULL, there, NULL)), 1, 2, 3, 4, 5, 6);
  CHECK(first.ops == 1 && first.copies_out == 2);
  CONSUME(run(new_op(context, "Sign", CPU0, there, NULL)), 1, 1, 1, 1, 1, 1);
  CHECK(first.ops == 2);
  CHECK(!try_run(new_op(context, "MatMul", FIRST, m, m)) && first.ops == 3);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  TFE_TensorHandle* elsewhere = TFE_TensorHandleCopyToDevice(m, context, SECOND, status);
  CONSUME(run(new_op(context, "Sign", CPU0, elsewhere, NULL)), 1, 1, 1, 1, 1, 1);
  CHECK(second.ops == 0);
  CONSUME(run(new_op(context, "Sign", NULL, elsewhere, NULL)), 1, 1, 1, 1, 1, 1);
  CHECK(second.ops == 1);
  CHECK(!try_run(new_op(context, "AddV2", NULL, there, elsewhere)));
  CHECK(strstr(TF_Message(status), FIRST) && strstr(TF_Message(status), SECOND));
  TFE_TensorHandle* parts[] = {m, elsewhere};
  CONSUME(TFE_CreatePackedTensorHandle(context, parts, &(int){2}, status), 1, 2, 3, 4, 5, 6);
  CHECK(second.packs == 1);
  TFE_DeleteTensorHandle(m), TFE_DeleteTensorHandle(there), TFE_DeleteTensorHandle(elsewhere);
}

static void variables_and_functions(void) {
  TFE_TensorHandle* variable = new_variable(context, FIRST, 4);
  TFE_TensorHandle* value = run(read_op(context, CPU0, variable));
  CHECK(is_on(value, FIRST) && SAME_TEXT(first.last_op, "ReadVariableOp"));
  add_function(context, "square", "Mul");
  CONSUME(run(new_op(context, "square", NULL, value, NULL)), 16);
  CHECK(SAME_TEXT(first.last_op, "square"));
  TFE_DeleteTensorHandle(value), TFE_DeleteTensorHandle(variable);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context(false);
  registration();
  placement();
  variables_and_functions();
  CHECK(live_tensors == 0 && first.deletions == 0);
  TFE_DeleteContext(context);
  CHECK(first.deletions == 1 && second.deletions == 1);
  TF_DeleteStatus(status);
}
