// Every kind of attribute comes back as it was set. Any op takes those whose names start with _.
#include "build.h"

static TF_OperationDescription* start(void) { return TF_NewOperation(graph, "NoOp", "holder"); }

static void check_metadata(TF_Operation* op, const char* name, int64_t list_size, TF_AttrType type,
                           int64_t total_size) {
  TF_AttrMetadata found = TF_OperationGetAttrMetadata(op, name, status);
  CHECK_OK(status);
  CHECK(found.is_list == (list_size >= 0) && found.list_size == list_size);
  CHECK(found.type == type && found.total_size == total_size);
}

static void numbers(void) {
  TF_OperationDescription* description = start();
  TF_SetAttrInt(description, "_int", -(1LL << 40));
  TF_SetAttrIntList(description, "_ints", (int64_t[]){1, 2, 3}, 3);
  TF_SetAttrFloat(description, "_float", 2.5);
  TF_SetAttrFloatList(description, "_floats", (float[]){0.5, -1}, 2);
  TF_SetAttrBool(description, "_bool", 7);
  TF_SetAttrBoolList(description, "_bools", (unsigned char[]){0, 2}, 2);
  TF_SetAttrType(description, "_type", TF_COMPLEX128);
  TF_SetAttrTypeList(description, "_types", (TF_DataType[]){TF_HALF, TF_STRING}, 2);
  TF_Operation* op = finish(description).oper;

  int64_t ints[3] = {0};
  check_metadata(op, "_int", -1, TF_ATTR_INT, -1);
  check_metadata(op, "_ints", 3, TF_ATTR_INT, -1);
  TF_OperationGetAttrInt(op, "_int", ints, status);
  CHECK(ints[0] == -(1LL << 40));
  TF_OperationGetAttrIntList(op, "_ints", ints, 2, status);
  CHECK(ints[0] == 1 && ints[1] == 2 && ints[2] == 0);

  float floats[3];
  check_metadata(op, "_floats", 2, TF_ATTR_FLOAT, -1);
  TF_OperationGetAttrFloat(op, "_float", floats, status);
  TF_OperationGetAttrFloatList(op, "_floats", floats + 1, 2, status);
  CHECK(floats[0] == 2.5 && floats[1] == 0.5 && floats[2] == -1);

  unsigned char bools[3];
  check_metadata(op, "_bool", -1, TF_ATTR_BOOL, -1);
  TF_OperationGetAttrBool(op, "_bool", bools, status);
  TF_OperationGetAttrBoolList(op, "_bools", bools + 1, 2, status);
  CHECK(bools[0] == 1 && bools[1] == 0 && bools[2] == 1);

  TF_DataType types[3];
  check_metadata(op, "_types", 2, TF_ATTR_TYPE, -1);
  TF_OperationGetAttrType(op, "_type", types, status);
  TF_OperationGetAttrTypeList(op, "_types", types + 1, 2, status);
  CHECK(types[0] == TF_COMPLEX128 && types[1] == TF_HALF && types[2] == TF_STRING);

  TF_OperationGetAttrInt(op, "_float", ints, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_OperationGetAttrIntList(op, "_int", ints, 3, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_OperationGetAttrMetadata(op, "_absent", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void strings(void) {
  TF_OperationDescription* description = start();
  TF_SetAttrString(description, "_one", BYTES("a\0b"));
  TF_SetAttrStringList(description, "_many", (const void*[]){"bugs", "", "duck"},
                       (size_t[]){4, 0, 4}, 3);
  TF_Operation* op = finish(description).oper;
  check_metadata(op, "_one", -1, TF_ATTR_STRING, 3);
  check_metadata(op, "_many", 3, TF_ATTR_STRING, 8);

  char storage[8] = "........";
  TF_OperationGetAttrString(op, "_one", storage, 2, status);
  CHECK(memcmp(storage, "a\0.", 3) == 0);
  void* values[3];
  size_t lengths[3];
  TF_OperationGetAttrStringList(op, "_many", values, lengths, 3, storage, 8, status);
  CHECK_OK(status);
  CHECK(lengths[0] == 4 && lengths[1] == 0 && memcmp(values[2], "duck", lengths[2]) == 0);
  TF_OperationGetAttrStringList(op, "_many", values, lengths, 3, storage, 7, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void shapes(void) {
  static const char five[] = "\x12\x02\x08\x05";
  TF_OperationDescription* description = start();
  TF_SetAttrShape(description, "_unknown", NULL, -1);
  TF_SetAttrShape(description, "_partial", (int64_t[]){17, -1}, 2);
  TF_SetAttrShapeList(description, "_many",
                      (const int64_t*[]){(int64_t[]){1, 3}, NULL, (int64_t[]){2}},
                      (int[]){2, -1, 1}, 3);
  TF_SetAttrTensorShapeProto(description, "_proto", BYTES(five), status);
  TF_SetAttrTensorShapeProtoList(description, "_protos", (const void*[]){five, ""},
                                 (size_t[]){4, 0}, 2, status);
  CHECK_OK(status);
  TF_SetAttrTensorShapeProto(description, "_bad", BYTES(GARBAGE), status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_Operation* op = finish(description).oper;
  check_metadata(op, "_unknown", -1, TF_ATTR_SHAPE, -1);
  check_metadata(op, "_partial", -1, TF_ATTR_SHAPE, 2);
  check_metadata(op, "_many", 3, TF_ATTR_SHAPE, 3);

  int64_t storage[3], *dims[3];
  int ranks[3];
  TF_OperationGetAttrShape(op, "_partial", storage, 2, status);
  CHECK(storage[0] == 17 && storage[1] == -1);
  TF_OperationGetAttrShapeList(op, "_many", dims, ranks, 3, storage, 3, status);
  CHECK_OK(status);
  CHECK(ranks[0] == 2 && ranks[1] == -1 && dims[0][1] == 3 && dims[2][0] == 2);
  TF_OperationGetAttrShapeList(op, "_many", dims, ranks, 3, storage, 2, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  TF_SetStatus(status, TF_OK, "");
  TF_Buffer* protos[3] = {TF_NewBuffer()};
  TF_OperationGetAttrTensorShapeProto(op, "_proto", protos[0], status);
  TF_OperationGetAttrTensorShapeProtoList(op, "_protos", protos + 1, 2, status);
  CHECK_OK(status);
  CHECK(contains(protos[0], BYTES(five)));
  CHECK(contains(protos[1], BYTES(five)));
  CHECK(protos[2]->length == 0);
  for (int i = 0; i < 3; i++) TF_DeleteBuffer(protos[i]);
}

static void tensors(void) {
  TF_Tensor* given[] = {scalar(4), tensor(TF_INT32, 2, (int64_t[]){1, 2}, (int32_t[]){5, 6})};
  TF_OperationDescription* description = start();
  TF_SetAttrTensor(description, "_one", given[0], status);
  TF_SetAttrTensorList(description, "_many", given, 2, status);
  CHECK_OK(status);
  for (int i = 0; i < 2; i++) TF_DeleteTensor(given[i]);
  TF_Operation* op = finish(description).oper;
  check_metadata(op, "_many", 2, TF_ATTR_TENSOR, -1);

  TF_Tensor* found[2];
  TF_OperationGetAttrTensor(op, "_one", found, status);
  *(float*)TF_TensorData(found[0]) += 1;
  CHECK(take(found[0]) == 5);
  TF_OperationGetAttrTensor(op, "_one", found, status);
  CHECK(take(found[0]) == 4);
  TF_OperationGetAttrTensorList(op, "_many", found, 2, status);
  CHECK(TF_Dim(found[1], 1) == 2 && take(found[0]) == 4 && take(found[1]) == 5);
}

static void messages_and_names(void) {
  TF_OperationDescription* description = start();
  TF_SetAttrFuncName(description, "_function", BYTES("callee"));
  TF_SetAttrPlaceholder(description, "_placeholder", "outer");
  TF_SetAttrValueProto(description, "_any", BYTES("\x18\x2a"), status);
  CHECK_OK(status);
  TF_SetAttrValueProto(description, "_bad", BYTES(GARBAGE), status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_Operation* op = finish(description).oper;
  check_metadata(op, "_function", -1, TF_ATTR_FUNC, -1);
  check_metadata(op, "_placeholder", -1, TF_ATTR_PLACEHOLDER, -1);
  check_metadata(op, "_any", -1, TF_ATTR_INT, -1);

  int seen = 0, count = TF_OperationGetNumAttrs(op);
  for (int i = 0; i < count; i++) {
    char name[16] = {0};
    TF_OperationGetAttrName(op, i, name, status);
    CHECK((int)strlen(name) == TF_OperationGetAttrNameLength(op, i));
    seen += strcmp(name, "_placeholder") == 0;
  }
  CHECK(count == 3 && seen == 1 && TF_OperationGetAttrNameLength(op, count) == -1);
}

static void defaults_and_empty_lists_follow_the_op(void) {
  TF_Operation* op = unary("Squeeze", "squeezed", placeholder("x")).oper;
  check_metadata(op, "squeeze_dims", 0, TF_ATTR_INT, -1);
  TF_DataType type;
  TF_OperationGetAttrType(op, "T", &type, status);
  CHECK(type == TF_FLOAT);
}

int main(void) {
  test(numbers);
  test(strings);
  test(shapes);
  test(tensors);
  test(messages_and_names);
  test(defaults_and_empty_lists_follow_the_op);
}
