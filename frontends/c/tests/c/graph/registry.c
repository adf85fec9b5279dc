// Questions about ops, kernels and their documentation.
#include "build.h"

static void ops_and_kernels_are_listed(void) {
  CHECK(strncmp(TF_Version(), "2.21", 4) == 0);
  TF_Buffer* lists[] = {TF_GetAllOpList(), TF_GetAllRegisteredKernels(status),
                        TF_GetRegisteredKernelsForOp("MatMul", status), TF_NewBuffer()};
  TF_GraphGetOpDef(graph, "Nope", lists[3], status);
  CHECK_CODE(status, TF_NOT_FOUND);
  TF_GraphGetOpDef(graph, "MatMul", lists[3], status);
  CHECK(has_string(lists[3], "transpose_a") && has_string(lists[2], "CPU"));
  for (int i = 0; i < COUNT(lists); i++) {
    CHECK(has_string(lists[i], "MatMul") && has_string(lists[i], "Conv2D") == (i < 2));
    TF_DeleteBuffer(lists[i]);
  }
  CHECK(TF_OpIsStateful("RandomUniform", status) && !TF_OpIsStateful("MatMul", status));
  CHECK_TEXT(TF_GetNumberAttrForOpListInput("ConcatV2", 0, status), "N");
  CHECK(TF_GetNumberAttrForOpListInput("ConcatV2", 1, status) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);
}

static bool can_run(const char* op, TF_DataType type, const char* device_type) {
  TF_AttrBuilder* builder = TF_NewAttrBuilder(op);
  TF_AttrBuilderSetType(builder, "T", type);
  TF_AttrBuilderCheckCanRunOnDevice(builder, device_type, status);
  TF_DeleteAttrBuilder(builder);
  return TF_GetCode(status) == TF_OK;
}

static void kernels_depend_on_types_and_devices(void) {
  CHECK(can_run("Sin", TF_FLOAT, "CPU"));
  CHECK(!can_run("Sin", TF_STRING, "CPU") && !can_run("Sin", TF_FLOAT, "GPU"));
}

static void api_defs_are_laid_over_ops(void) {
  TF_Buffer* ops = TF_GetAllOpList();
  TF_ApiDefMap* map = TF_NewApiDefMap(ops, status);
  TF_ApiDefMapPut(map, BYTES("op { nonsense"), status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_ApiDefMapPut(map, BYTES("op { graph_op_name: 'Neg' in_arg { name: 'absent' } }"), status);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  TF_ApiDefMapPut(map,
                  BYTES("op {\n graph_op_name: 'MatMul'\n in_arg { name: 'a' rename_to: 'left' }\n"
                        " summary: <<END\nRows \"by\"\ncolumns.\nEND\n}\n"),
                  status);
  CHECK_OK(status);
  TF_Buffer* def = TF_ApiDefMapGet(map, BYTES("MatMul"), status);
  CHECK(has_string(def, "left") && has_string(def, "Rows \"by\"\ncolumns."));
  CHECK(has_string(def, "transpose_b") && TF_ApiDefMapGet(map, BYTES("Nope"), status) == NULL);
  TF_ApiDefMapPut(map, BYTES(""), status);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  TF_DeleteBuffer(def);
  TF_DeleteApiDefMap(map);
  TF_DeleteBuffer(ops);
}

static void a_graph_tells_its_version_and_prints(void) {
  TF_Buffer* versions = TF_NewBuffer();
  TF_GraphVersions(graph, versions, status);
  CHECK(contains(versions, BYTES("\x08\xaa\x13")));  // producer: 2474
  TF_DeleteBuffer(versions);
  placeholder("x");
  size_t length;
  const char* text = TF_GraphDebugString(graph, &length);
  CHECK(strlen(text) == length && strstr(text, "op: \"Placeholder\"") != NULL);
  free((void*)text);
}

int main(void) {
  test(ops_and_kernels_are_listed);
  test(kernels_depend_on_types_and_devices);
  test(api_defs_are_laid_over_ops);
  test(a_graph_tells_its_version_and_prints);
}
