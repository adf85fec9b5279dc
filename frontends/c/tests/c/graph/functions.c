// Functions made from graphs: their names, their attributes, and calls to them.
#include "build.h"

static TF_Buffer* serialized(TF_Function* function) {
  CHECK_OK(status);
  TF_Buffer* def = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, def, status);
  CHECK_OK(status);
  return def;
}

// f(x) = x * factor, made in a graph of its own.
static TF_Function* scaling(const char* name, float factor) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output x = placeholder("x"), y = binary("Mul", "y", x, constant("factor", factor));
  TF_Function* function = to_function(name, 1, &x, 1, &y);
  CHECK_OK(status);
  TF_DeleteGraph(graph);
  graph = outer;
  return function;
}

static void nodes_and_edges_get_tensorflows_names(void) {
  TF_Output inputs[] = {placeholder("9/My-Input"), placeholder("Add")}, gate = no_op("gate");
  TF_OperationDescription* description = DESCRIBE("Split", "split", integer("axis", 0), inputs[0]);
  TF_SetAttrInt(description, "num_split", 2);
  TF_Output second_half = {finish(description).oper, 1};
  description = DESCRIBE("Add", "add", second_half, inputs[1]);
  TF_AddControlInput(description, gate.oper);
  TF_Output sum = finish(description);
  TF_Function* function = to_function("f", 2, inputs, 3, (TF_Output[]){sum, sum, inputs[1]});
  TF_Buffer* def = serialized(function);

  // The results come first (add, add_0, add_1), then the arguments, then the nodes.
  CHECK(contains(def, BYTES("\x12\x0c\x0a\x08my_input\x18\x01\x12\x09\x0a\x05" "add_2\x18\x01")));
  CHECK(contains(def, BYTES("\x05" "add_3\x12\x03" "Add\x1a\x0esplit:output:1"
                            "\x1a\x05" "add_2\x1a\x05^gate")));
  CHECK(contains(def, BYTES("\x05" "add_0\x12\x09" "add_3:z:0")));
  CHECK(contains(def, BYTES("\x05" "add_1\x12\x05" "add_2")));
  CHECK(has_string(def, "axis:output:0") && has_string(def, "_output_shapes"));
  TF_DeleteBuffer(def);
  TF_DeleteFunction(function);
}

static void a_part_of_a_graph_with_given_names(void) {
  TF_Output x = placeholder("x"), inner = unary("Neg", "inner", x), effect = no_op("effect");
  TF_Output outer = unary("Exp", "outer", inner);
  const TF_Operation* body[] = {outer.oper, effect.oper};
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      graph, "part", 1, 2, body, 1, &inner, 1, &outer, (const char*[]){"result"}, 1, body + 1,
      (const char*[]){"must_run"}, NULL, "a description", status);
  TF_Buffer* def = serialized(function);
  CHECK(strncmp(TF_FunctionName(function), "part_", 5) == 0);
  CHECK(contains(def, BYTES("\x06result\x12\x09outer:y:0")) && !has_string(def, "Neg"));
  CHECK(contains(def, BYTES("\x08must_run\x12\x06" "effect")) && has_string(def, "a description"));
  TF_DeleteBuffer(def);
  TF_DeleteFunction(function);

  CHECK(!TF_GraphToFunction(graph, "f", 0, 1, body, 1, &x, 1, &outer, NULL, NULL, NULL, status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!TF_GraphToFunction(graph, "f", 0, -1, NULL, 1, &x, 2, (TF_Output[]){inner, outer},
                            (const char*[]){"same", "same"}, NULL, NULL, status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!to_function("f", 2, (TF_Output[]){x, x}, 1, &outer));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!to_function("f", 1, &x, 1, &(TF_Output){outer.oper, 3}));
  CHECK_CODE(status, TF_OUT_OF_RANGE);
  TF_Output variable = source("VariableV2", "v", 0, NULL);
  CHECK(!to_function("f", 1, &variable, 0, NULL));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
}

static void attributes_survive_serialization(void) {
  TF_Function* function = scaling("triple", 3);
  TF_FunctionSetAttrValueProto(function, "_noinline", BYTES("\x28\x01"), status);
  TF_Buffer *def = serialized(function), *value = TF_NewBuffer();
  TF_DeleteFunction(function);

  function = TF_FunctionImportFunctionDef(def->data, def->length, status);
  CHECK_TEXT(TF_FunctionName(function), "triple");
  TF_FunctionGetAttrValueProto(function, "_absent", value, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_FunctionGetAttrValueProto(function, "_noinline", value, status);
  CHECK(value->length == 2 && contains(value, BYTES("\x28\x01")));
  CHECK(TF_FunctionImportFunctionDef(BYTES(GARBAGE), status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  size_t length;
  char* text = TF_FunctionDebugString(function, &length);
  CHECK(strlen(text) == length && strstr(text, "triple") != NULL);
  free(text);
  TF_DeleteBuffer(value);
  TF_DeleteBuffer(def);
  TF_DeleteFunction(function);
}

static void a_graph_keeps_and_calls_functions(void) {
  TF_Function *triple = scaling("triple", 3), *impostor = scaling("triple", 4), *copy;
  TF_GraphCopyFunction(graph, triple, NULL, status);
  TF_GraphCopyFunction(graph, triple, NULL, status);
  CHECK_OK(status);
  TF_GraphCopyFunction(graph, impostor, NULL, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(TF_GraphNumFunctions(graph) == 1 && TF_GraphGetFunctions(graph, &copy, 1, status) == 1);
  CHECK_TEXT(TF_FunctionName(copy), "triple");

  TF_Output x = placeholder("x"), direct = unary("triple", "direct", x);
  TF_Session* session = new_session();
  CHECK(run(session, x, 2, direct) == 6);
  TF_Function* halve = scaling("halve", 0.5);
  TF_GraphCopyFunction(graph, halve, NULL, status);
  TF_OperationDescription* description = TF_NewOperation(graph, "PartitionedCall", "call");
  TF_AddInputList(description, &direct, 1);
  TF_SetAttrFuncName(description, "f", BYTES("halve"));
  TF_SetAttrTypeList(description, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  CHECK(run(session, x, 2, finish(description)) == 3);
  end_session(session);

  TF_Buffer* def = export_and_restart();
  import(def, "");
  CHECK(evaluate(named("x"), 4, named("call")) == 6);
  TF_GraphRemoveFunction(graph, "halve", status);
  CHECK(TF_GraphNumFunctions(graph) == 1);
  TF_GraphRemoveFunction(graph, "halve", status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_DeleteBuffer(def);
  TF_Function* all[] = {triple, impostor, copy, halve};
  for (int i = 0; i < COUNT(all); i++) TF_DeleteFunction(all[i]);
}

static void a_while_gains_a_variable(void) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output inputs[] = {placeholder("a"), placeholder("b")};
  TF_Output less = binary("Less", "less", inputs[0], inputs[1]);
  TF_Output next[] = {binary("Add", "twice", inputs[0], inputs[0]), inputs[1]};
  TF_Function* functions[] = {to_function("cond", 2, inputs, 1, &less),
                              to_function("body", 2, inputs, 2, next)};
  TF_DeleteGraph(graph);
  graph = outer;
  for (int i = 0; i < COUNT(functions); i++) {
    TF_GraphCopyFunction(graph, functions[i], NULL, status);
    TF_DeleteFunction(functions[i]);
  }

  TF_Output x = placeholder("x");
  TF_OperationDescription* description = TF_NewOperation(graph, "While", "loop");
  TF_AddInputList(description, &x, 1);
  TF_SetAttrFuncName(description, "cond", BYTES("cond"));
  TF_SetAttrFuncName(description, "body", BYTES("body"));
  TF_Output loop = finish(description);
  TF_SetAttr(graph, loop.oper, "T", &(TF_Buffer){BYTES("\x0a\x04\x32\x02\x01\x01"), NULL}, status);
  CHECK_OK(status);
  TF_AddWhileInputHack(graph, constant("limit", 20), loop.oper, status);
  CHECK_OK(status);
  CHECK(TF_OperationNumOutputs(loop.oper) == 2);

  TF_Session* session = new_session();
  TF_ExtendSession(session, status);
  CHECK_OK(status);
  CHECK(run(session, x, 3, loop) == 24);
  end_session(session);
}

int main(void) {
  test(nodes_and_edges_get_tensorflows_names);
  test(a_part_of_a_graph_with_given_names);
  test(attributes_survive_serialization);
  test(a_graph_keeps_and_calls_functions);
  test(a_while_gains_a_variable);
}
