// Adding operations, reading their edges, and changing them.
#include "build.h"

static void edges_are_seen_from_both_ends(void) {
  TF_Output x = placeholder("x"), two = constant("two", 2), first = no_op("first");
  TF_OperationDescription* description = TF_NewOperation(graph, "AddN", "sum");
  TF_AddInputList(description, (TF_Output[]){x, two, x}, 3);
  TF_AddControlInput(description, first.oper);
  TF_SetDevice(description, "/cpu:0");
  TF_Output sum = finish(description);

  CHECK_TEXT(TF_OperationName(sum.oper), "sum");
  CHECK_TEXT(TF_OperationOpType(sum.oper), "AddN");
  CHECK_TEXT(TF_OperationDevice(sum.oper), "/cpu:0");
  CHECK_TEXT(TF_OperationDevice(x.oper), "");
  CHECK(TF_OperationNumOutputs(sum.oper) == 1 && TF_OperationOutputType(sum) == TF_FLOAT);
  CHECK(TF_OperationNumInputs(sum.oper) == 3);
  CHECK(TF_OperationInputType((TF_Input){sum.oper, 2}) == TF_FLOAT);
  CHECK(TF_OperationInputListLength(sum.oper, "inputs", status) == 3);
  CHECK(TF_OperationOutputListLength(sum.oper, "sum", status) == 1);
  CHECK(TF_OperationOutputListLength(sum.oper, "absent", status) == -1);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  TF_Output inputs[3];
  TF_OperationAllInputs(sum.oper, inputs, 3);
  CHECK(same(inputs[0], x) && same(inputs[1], two) && same(input_of(sum, 2), x));
  TF_Input consumers[2] = {{NULL, 0}, {NULL, 0}};
  CHECK(TF_OperationOutputNumConsumers(x) == 2 && TF_OperationOutputNumConsumers(sum) == 0);
  CHECK(TF_OperationOutputConsumers(x, consumers, 1) == 2 && consumers[1].oper == NULL);
  TF_OperationOutputConsumers(x, consumers, 2);
  CHECK(consumers[0].oper == sum.oper && consumers[0].index + consumers[1].index == 2);

  TF_Operation* other;
  CHECK(TF_OperationNumControlInputs(sum.oper) == 1 && TF_OperationNumControlInputs(x.oper) == 0);
  CHECK(TF_OperationGetControlInputs(sum.oper, &other, 1) == 1 && other == first.oper);
  CHECK(TF_OperationNumControlOutputs(first.oper) == 1);
  CHECK(TF_OperationGetControlOutputs(first.oper, &other, 1) == 1 && other == sum.oper);

  CHECK(operation_count() == 4 && TF_GraphOperationByName(graph, "absent") == NULL);
  TF_Buffer* def = TF_NewBuffer();
  TF_OperationToNodeDef(sum.oper, def, status);
  CHECK(contains(def, BYTES("\x1a\x01x\x1a\x03two\x1a\x01x\x1a\x06^first")));
  TF_OperationToNodeDef(sum.oper, def, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_DeleteBuffer(def);
}

static void refused(TF_OperationDescription* description) {
  int before = operation_count();
  TF_Operation* made = TF_FinishOperation(description, status);
  if (made != NULL) CHECK_TEXT(TF_OperationName(made), "a refusal");
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(operation_count() == before);
}

static void mistakes_leave_the_graph_as_it_was(void) {
  TF_Output x = placeholder("x"), n = integer("n", 1);
  refused(TF_NewOperation(graph, "NoSuchOp", "y"));
  refused(DESCRIBE("Neg", "x", x));
  refused(TF_NewOperation(graph, "Placeholder", "no_dtype"));
  refused(DESCRIBE("Add", "too_few", x));
  refused(DESCRIBE("Neg", "too_many", x, x));
  refused(DESCRIBE("Add", "mixed", x, n));
  refused(DESCRIBE("AddN", "not_a_list", x));
  refused(DESCRIBE("Neg", "no_such_output", (TF_Output){x.oper, 1}));
  refused(DESCRIBE("Sin", "not_for_integers", n));
  refused(DESCRIBE("Assign", "not_a_variable", x, x));

  TF_OperationDescription* description = DESCRIBE("MatMul", "wrong_kind", x, x);
  TF_SetAttrInt(description, "transpose_a", 1);
  refused(description);
  description = TF_NewOperation(graph, "AddN", "mixed_list");
  TF_AddInputList(description, (TF_Output[]){x, n}, 2);
  refused(description);
  CHECK(TF_OperationOutputNumConsumers(x) == 0);
}

static void variables_have_reference_types(void) {
  TF_Output variable = source("VariableV2", "v", 0, NULL);
  TF_Output assign = binary("Assign", "assign", variable, constant("one", 1));
  TF_Output read = unary("Identity", "read", variable);
  CHECK((int)TF_OperationOutputType(variable) == TF_FLOAT + 100);
  CHECK((int)TF_OperationInputType((TF_Input){assign.oper, 0}) == TF_FLOAT + 100);
  CHECK(TF_OperationOutputType(read) == TF_FLOAT);
}

static void colocation_is_an_attribute(void) {
  TF_Output a = placeholder("a"), b = placeholder("b");
  TF_OperationDescription* description = DESCRIBE("Add", "sum", a, b);
  TF_ColocateWith(description, b.oper);
  TF_ColocateWith(description, a.oper);
  TF_ColocateWith(description, a.oper);
  TF_Buffer* value = TF_NewBuffer();
  TF_OperationGetAttrValueProto(finish(description).oper, "_class", value, status);
  CHECK(value->length == 18 && contains(value, BYTES("\x12\x06loc:@a\x12\x06loc:@b")));
  TF_DeleteBuffer(value);
}

static void operations_can_be_changed(void) {
  TF_Output one = constant("one", 1), two = constant("two", 2), first = no_op("first");
  TF_Output negated = unary("Neg", "negated", one);
  TF_UpdateEdge(graph, two, (TF_Input){negated.oper, 0}, status);
  CHECK_OK(status);
  CHECK(TF_OperationOutputNumConsumers(one) == 0 && same(input_of(negated, 0), two));
  TF_Output wide = source("Placeholder", "wide", 1, (int64_t[]){3});
  TF_UpdateEdge(graph, wide, (TF_Input){negated.oper, 0}, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_UpdateEdge(graph, one, (TF_Input){negated.oper, 1}, status);
  CHECK_CODE(status, TF_OUT_OF_RANGE);

  TF_AddOperationControlInput(graph, negated.oper, first.oper);
  CHECK(TF_OperationNumControlOutputs(first.oper) == 1);
  TF_RemoveAllControlInputs(graph, negated.oper);
  CHECK(TF_OperationNumControlOutputs(first.oper) == 0);
  TF_SetRequestedDevice(graph, negated.oper, "/device:CPU:0");
  CHECK_TEXT(TF_OperationDevice(negated.oper), "/device:CPU:0");

  int64_t note;
  TF_Buffer* seven = TF_NewBufferFromString(BYTES("\x18\x07"));
  TF_SetAttr(graph, negated.oper, "_note", seven, status);
  TF_OperationGetAttrInt(negated.oper, "_note", &note, status);
  CHECK(note == 7);
  TF_ClearAttr(graph, negated.oper, "_note", status);
  TF_OperationGetAttrInt(negated.oper, "_note", &note, status);
  CHECK_CODE(status, TF_NOT_FOUND);
  TF_SetStatus(status, TF_OK, "");
  TF_DeleteBuffer(seven);
  CHECK(evaluate(nothing, 0, negated) == -2);
}

int main(void) {
  test(edges_are_seen_from_both_ends);
  test(mistakes_leave_the_graph_as_it_was);
  test(variables_have_reference_types);
  test(colocation_is_an_attribute);
  test(operations_can_be_changed);
}
