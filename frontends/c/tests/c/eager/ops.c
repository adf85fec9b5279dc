// Building and running ops: inputs, attributes and errors.
#include "support.h"

static TFE_Context* context;
static TFE_TensorHandle *m, *two, *zero;

static void accessors(void) {
  TFE_Op* op = new_op(context, "MatMul", NULL, m, two);
  CHECK(SAME_TEXT(TFE_OpGetName(op, status), "MatMul") && TFE_OpGetContext(op, status) == context);
  CHECK(TFE_OpGetFlatInputCount(op, status) == 2 && TFE_OpGetFlatInput(op, 1, status) == two);
  unsigned char is_list = 1;
  CHECK(TFE_OpGetAttrType(op, "transpose_a", &is_list, status) == TF_ATTR_BOOL && !is_list);
  CHECK(TFE_OpNameGetAttrType(context, "Squeeze", "squeeze_dims", &is_list, status) == TF_ATTR_INT);
  CHECK(is_list);
  CHECK(TFE_OpNameGetAttrType(context, "While", "body", &is_list, status) == TF_ATTR_FUNC);
  TFE_OpGetAttrType(op, "nothing", &is_list, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_OpReset(op, "Neg", "/cpu:1", status);
  CHECK(TFE_OpGetFlatInputCount(op, status) == 0);
  CHECK_TEXT(TFE_OpGetDevice(op, status), "/device:CPU:1");
  TFE_OpSetDevice(op, TFE_OpGetDevice(op, status), status);
  CHECK_OK(status);
  CHECK_TEXT(TFE_OpGetDevice(op, status), "/device:CPU:1");
  TFE_OpAddInput(op, two, status);
  CONSUME(run(op), -2);
}

static void errors(void) {
  CHECK(!TFE_NewOp(context, "NoSuchOp", status) && strstr(TF_Message(status), "NoSuchOp"));
  CHECK_CODE(status, TF_NOT_FOUND);
  TFE_TensorHandle* wrong[][2] = {{m, m}, {m, NULL}, {m, zero}};
  for (int i = 0; i < 3; i++) {
    CHECK(!try_run(new_op(context, "MatMul", NULL, wrong[i][0], wrong[i][1])));
    CHECK_CODE(status, TF_INVALID_ARGUMENT);
  }
  TFE_Op* op = new_op(context, "Split", NULL, zero, m);
  TFE_OpSetAttrInt(op, "num_split", 2);
  CHECK(!try_run(op));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, "\xff", 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_DeleteContextOptions(options);
}

static void lists(void) {
  TFE_Op* op = new_op(context, "IdentityN", NULL, NULL, NULL);
  CHECK(TFE_OpGetInputLength(op, "input", status) == -1 && TF_GetCode(status) != TF_OK);
  TFE_OpAddInputList(op, (TFE_TensorHandle*[]){two, zero}, 2, status);
  CHECK(TFE_OpGetInputLength(op, "input", status) == 2);
  CHECK(TFE_OpGetOutputLength(op, "output", status) == 2);
  CHECK(TFE_OpGetOutputLength(op, "nothing", status) == -1);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_TensorHandle* results[3];
  int count = 3;
  TFE_Execute(op, results, &count, status);
  CHECK(count == 2 && TFE_TensorHandleDataType(results[1]) == TF_INT32);
  CONSUME(results[0], 2);
  TFE_DeleteTensorHandle(results[1]);
  TFE_DeleteOp(op);

  op = new_op(context, "ConcatV2", NULL, NULL, NULL);
  TFE_OpAddInputList(op, (TFE_TensorHandle*[]){m, m}, 2, status);
  TFE_OpAddInput(op, zero, status);
  CONSUME(run(op), 1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6);

  op = new_op(context, "AddN", NULL, two, two);
  TFE_OpSetAttrInt(op, "N", 2);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  CONSUME(run(op), 4);
}

static void an_attribute_keeps_its_first_value(void) {
  TFE_Op* op = new_op(context, "MatMul", NULL, m, m);
  TFE_OpSetAttrType(op, "T", TF_INT32);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_OpSetAttrBool(op, "transpose_b", 0);
  TFE_Op* copy = new_op(context, "MatMul", NULL, m, m);
  TFE_OpAddAttrs(copy, TFE_OpGetAttrs(op));
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(copy), buffer, status);
  CHECK(contains(buffer, "MatMul") && contains(buffer, "transpose_b\x12\x02\x28\x01"));
  CHECK(contains(buffer, "\x01T\x12\x02\x30\x01") && contains(buffer, "transpose_a"));
  TF_DeleteBuffer(buffer);
  CONSUME(run(op), 14, 32, 32, 77);
  CONSUME(run(copy), 14, 32, 32, 77);
}

static void every_kind_of_attribute(void) {
  TFE_Op* op = new_op(context, "LeakyRelu", NULL, NULL, NULL);
  TFE_TensorHandle* negative = scalar(-8);
  TFE_OpAddInput(op, negative, status);
  TFE_DeleteTensorHandle(negative);
  TFE_OpSetAttrValueProto(op, "alpha", "\xff", 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_OpSetAttrValueProto(op, "alpha", "\x25\x00\x00\x00\x3f", 5, status);
  CONSUME(run(op), -4);

  op = new_op(context, "Const", NULL, NULL, NULL);
  TF_Tensor* value = TF_AllocateTensor(TF_FLOAT, NULL, 0, 4);
  *(float*)TF_TensorData(value) = 7;
  TFE_OpSetAttrTensor(op, "value", value, status);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  *(float*)TF_TensorData(value) = 8;
  TF_DeleteTensor(value);
  CONSUME(run(op), 7);

  op = new_op(context, "EnsureShape", NULL, m, NULL);
  TFE_OpSetAttrShape(op, "shape", (int64_t[]){-1, 3}, 2, status);
  CONSUME(run(op), 1, 2, 3, 4, 5, 6);
  op = new_op(context, "EnsureShape", NULL, m, NULL);
  TFE_OpSetAttrShape(op, "shape", (int64_t[]){-1, 4}, 2, status);
  CHECK(!try_run(op));

  op = new_op(context, "NoOp", NULL, NULL, NULL);
  TFE_OpSetAttrFloat(op, "_f", 2);
  TFE_OpSetAttrIntList(op, "_i", (int64_t[]){3, 4}, 2);
  TFE_OpSetAttrFloatList(op, "_r", (float[]){0.1f}, 1);
  TFE_OpSetAttrBoolList(op, "_b", (unsigned char[]){1, 1}, 2);
  TFE_OpSetAttrTypeList(op, "_t", (TF_DataType[]){TF_INT32, TF_STRING}, 2);
  TFE_OpSetAttrStringList(op, "_s", (const void*[]){"xy", "zzz"}, (size_t[]){2, 1}, 2);
  TFE_OpSetAttrShapeList(op, "_d", (const int64_t*[]){(int64_t[]){5}, NULL}, (int[]){1, -1}, 2,
                         status);
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), buffer, status);
  const char* encoded[] = {"_f\x12\x05\x25",
                           "\x1a\x02\x03\x04",
                           "\x22\x04\xcd\xcc\xcc\x3d",
                           "\x2a\x02\x01\x01",
                           "\x32\x02\x03\x07",
                           "\x12\x02xy\x12\x01z",
                           "\x3a\x04\x12\x02\x08\x05\x3a\x02\x18\x01"};
  for (int i = 0; i < 7; i++) CHECK(contains(buffer, encoded[i]));
  TF_DeleteBuffer(buffer);
  TFE_DeleteOp(op);
}

static void variables(void) {
  TFE_ContextStartStep(context);
  TFE_TensorHandle* variable = new_variable(context, NULL, 1);
  TFE_ContextEndStep(context);
  TFE_TensorHandle* before = run(read_op(context, NULL, variable));
  TFE_Op* op = new_op(context, "AssignAddVariableOp", NULL, NULL, NULL);
  for (int i = 0; i < 2; i++) {
    TFE_OpAddInput(op, variable, status);
    TFE_OpAddInput(op, two, status);
    TFE_Execute(op, NULL, &(int){0}, status);
    CHECK_OK(status);
  }
  TFE_DeleteOp(op);
  CONSUME(before, 1);
  CONSUME(run(read_op(context, NULL, variable)), 5);
  TFE_DeleteTensorHandle(variable);
}

static float draw(void) {
  TFE_TensorHandle* shape = new_handle(TF_INT32, (int64_t[]){1}, 1, &(int32_t){1}, 4);
  TFE_Op* op = new_op(context, "RandomUniform", NULL, shape, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrInt(op, "seed", 5);
  TFE_TensorHandle* drawn = run(op);
  float value = *(float*)TFE_TensorHandleDevicePointer(drawn, status);
  TFE_DeleteTensorHandle(drawn);
  TFE_DeleteTensorHandle(shape);
  return value;
}

static void clearing_caches_reseeds(void) {
  float first = draw();
  CHECK(draw() != first);
  TFE_ContextClearCaches(context);
  CHECK(draw() == first);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context(false);
  m = matrix(), two = scalar(2), zero = integer(0);
  accessors();
  errors();
  lists();
  an_attribute_keeps_its_first_value();
  every_kind_of_attribute();
  variables();
  clearing_caches_reseeds();
  TFE_DeleteTensorHandle(m), TFE_DeleteTensorHandle(two), TFE_DeleteTensorHandle(zero);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
