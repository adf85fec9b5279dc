// Functions of a context, and run metadata.
#include "support.h"

static TFE_Context* context;
static TFE_TensorHandle* three;

static TFE_TensorHandle* call(const char* name) {
  return run(new_op(context, name, NULL, three, NULL));
}

static void adding_and_removing(void) {
  add_function(context, "f", "Mul");
  CHECK_OK(status);
  CONSUME(call("f"), 9);
  add_function(context, "f", "AddV2");
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  add_function(context, "f", "Mul");
  CHECK_OK(status);
  for (int additions = 2; additions > 0; additions--) {
    CHECK(TFE_ContextHasFunction(context, "f"));
    TFE_ContextRemoveFunction(context, "f", status);
    CHECK_OK(status);
  }
  CHECK(!TFE_ContextHasFunction(context, "f") && !TFE_NewOp(context, "f", status));
  TFE_ContextRemoveFunction(context, "f", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  add_function(context, "f", "AddV2");
  CONSUME(call("f"), 6);
  CHECK(!TFE_ContextHasFunction(context, "Mul"));
}

static void serializing(void) {
  TF_Buffer* def = TF_NewBuffer();
  TFE_ContextGetFunctionDef(context, "missing", def, status);
  CHECK_CODE(status, TF_NOT_FOUND);
  TFE_ContextGetFunctionDef(context, "f", def, status);
  TFE_Context* other = new_context(false);
  TFE_ContextAddFunctionDef(other, "\xff", 1, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ContextAddFunctionDef(other, def->data, def->length, status);
  CONSUME(run(new_op(other, "f", NULL, three, NULL)), 6);
  TF_Function* function = TFE_ContextGetFunction(other, "f", status);
  CHECK(SAME_TEXT(TF_FunctionName(function), "f"));
  TF_DeleteFunction(function);
  TFE_DeleteContext(other);
  TF_DeleteBuffer(def);
}

static void wrong_inputs(void) {
  CHECK(!try_run(new_op(context, "f", NULL, three, three)));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_TensorHandle* whole = integer(3);
  CHECK(!try_run(new_op(context, "f", NULL, whole, NULL)));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_DeleteTensorHandle(whole);
}

static TFE_Op* branching(const char* name, TFE_TensorHandle* choice) {
  TFE_Op* op = new_op(context, name, NULL, choice, NULL);
  TFE_DeleteTensorHandle(choice);
  TFE_OpAddInputList(op, &three, 1, status);
  TFE_OpSetAttrTypeList(op, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  return op;
}

static void functions_as_attributes(void) {
  add_function(context, "square", "Mul");
  TFE_Op* twice = new_op(context, "f", NULL, NULL, NULL);
  TFE_Op* square = new_op(context, "square", NULL, NULL, NULL);
  for (int choice = 0; choice < 2; choice++) {
    TFE_Op* op = branching("If", integer(choice));
    TFE_OpSetAttrFunction(op, "then_branch", square);
    TFE_OpSetAttrFunctionName(op, "else_branch", "f and more", 1);
    CONSUME(run(op), choice ? 9 : 6);
    op = branching("Case", integer(choice));
    TFE_OpSetAttrFunctionList(op, "branches", (const TFE_Op*[]){twice, square}, 2);
    CONSUME(run(op), choice ? 9 : 6);
  }
  TFE_DeleteOp(twice);
  TFE_DeleteOp(square);
}

static bool metadata_tells_of_a_call(void) {
  TF_Buffer* metadata = TF_NewBuffer();
  TFE_ContextExportRunMetadata(context, metadata, status);
  CHECK_OK(status);
  bool tells = contains(metadata, "CPU:0");
  TF_DeleteBuffer(metadata);
  return tells;
}

static void run_metadata(void) {
  add_function(context, "watched", "Sub");
  TFE_ContextEnableRunMetadata(context);
  CONSUME(call("watched"), 0);
  CHECK(metadata_tells_of_a_call());
  CHECK(!metadata_tells_of_a_call());
  TFE_ContextDisableRunMetadata(context);
  CONSUME(call("watched"), 0);
  CHECK(!metadata_tells_of_a_call());
}

int main(void) {
  status = TF_NewStatus();
  context = new_context(false);
  three = scalar(3);
  adding_and_removing();
  serializing();
  wrong_inputs();
  functions_as_attributes();
  run_metadata();
  TFE_DeleteTensorHandle(three);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
