// Exporting and importing GraphDefs.
#include "build.h"

// y = -(x + three), after `first`, on the device of x.
static TF_Buffer* example(void) {
  TF_Output x = placeholder("x"), first = no_op("first");
  TF_OperationDescription* description = DESCRIBE("Neg", "y", binary("Add", "sum", x, named("x")));
  TF_AddControlInput(description, first.oper);
  TF_ColocateWith(description, x.oper);
  finish(description);
  constant("three", 3);
  TF_UpdateEdge(graph, named("three"), (TF_Input){named("sum").oper, 1}, status);
  return export_and_restart();
}

static bool waits_only_for(const char* name, TF_Output expected) {
  TF_Operation* found;
  return TF_OperationGetControlInputs(named(name).oper, &found, 1) == 1 && found == expected.oper;
}

static void prefixes_and_unique_names(void) {
  TF_Buffer* def = example();
  import(def, "");
  import(def, "copy");
  CHECK_OK(status);
  CHECK(evaluate(named("copy/x"), 4, named("copy/y")) == -7);
  import(def, "");
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  import(def, "_not a name");
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(operation_count() == 10);

  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0");
  TF_GraphImportGraphDef(graph, def, options, status);
  CHECK_OK(status);
  CHECK(same(input_of(named("y_1"), 0), named("sum_1")));
  CHECK_TEXT(TF_OperationDevice(named("y_1").oper), "/cpu:0");
  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_GraphImportGraphDef(graph, def, options, status);
  CHECK(waits_only_for("copy_1/y", named("copy_1/first")));

  TF_Buffer* all = graph_def();
  CHECK(has_string(all, "loc:@copy/x") && has_string(all, "loc:@x_1"));
  TF_DeleteBuffer(all);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(def);
}

static void mappings_dependencies_and_results(void) {
  TF_Buffer* def = example();
  TF_Output ten = constant("ten", 10), gate = no_op("gate"), before = no_op("before");
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, ten);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, ten);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "first", gate.oper);
  TF_ImportGraphDefOptionsAddControlDependency(options, before.oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "sum");
  CHECK(TF_ImportGraphDefOptionsNumReturnOutputs(options) == 2);
  CHECK(TF_ImportGraphDefOptionsNumReturnOperations(options) == 1);
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, def, options, status);
  CHECK_OK(status);

  int count, *indices;
  TF_Output* outputs;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  CHECK(count == 2 && same(outputs[0], named("y")) && same(outputs[1], ten));
  TF_Operation** operations;
  TF_ImportGraphDefResultsReturnOperations(results, &count, &operations);
  CHECK(count == 1 && operations[0] == named("sum").oper);
  const char** names;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  CHECK(count == 1 && strcmp(names[0], "absent") == 0 && indices[0] == 2);
  TF_DeleteImportGraphDefResults(results);

  CHECK(waits_only_for("y", gate) && waits_only_for("three", before));
  CHECK(TF_OperationNumControlInputs(named("sum").oper) == 0);
  CHECK(evaluate(nothing, 0, named("y")) == -13);

  TF_Output returned[2];
  TF_DeleteImportGraphDefOptions(options);
  options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "again");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_GraphImportGraphDefWithReturnOutputs(graph, def, options, returned, 2, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_GraphImportGraphDefWithReturnOutputs(graph, def, options, returned, 1, status);
  CHECK(same(returned[0], named("again/y")));
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(def);
}

static void a_late_failure_undoes_the_import(void) {
  TF_Buffer* def = example();
  TF_Output n = integer("n", 1), ten = constant("ten", 10);
  for (int mistake = 0; mistake < 3; mistake++) {
    TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, mistake == 0 ? n : ten);
    TF_ImportGraphDefOptionsAddReturnOutput(options, mistake == 1 ? "absent" : "y", mistake == 2);
    CHECK(TF_GraphImportGraphDefWithResults(graph, def, options, status) == NULL);
    CHECK_CODE(status, TF_INVALID_ARGUMENT);
    CHECK(operation_count() == 2 && TF_OperationOutputNumConsumers(ten) == 0);
    TF_DeleteImportGraphDefOptions(options);
  }
  TF_DeleteBuffer(def);
}

static TF_Code outcome(const char* bytes, size_t size) {
  import(&(TF_Buffer){bytes, size, NULL}, "");
  CHECK(operation_count() == 0);
  return TF_GetCode(status);
}

// NoOps named by one letter, alone or waiting for another.
#define ALONE(name) "\x0a\x09\x0a\x01" name "\x12\x04NoOp"
#define AFTER(name, other) "\x0a\x0d\x0a\x01" name "\x12\x04NoOp\x1a\x02^" other

static void broken_graphs_are_refused(void) {
  CHECK(outcome(BYTES("")) == TF_OK);
  CHECK(outcome(BYTES(GARBAGE)) == TF_INVALID_ARGUMENT);
  CHECK(outcome(BYTES(ALONE("m") ALONE("m"))) == TF_INVALID_ARGUMENT);
  CHECK(outcome(BYTES(ALONE("m") AFTER("n", "z"))) == TF_INVALID_ARGUMENT);
  CHECK(outcome(BYTES(ALONE("m") AFTER("n", "o") AFTER("o", "n"))) == TF_INVALID_ARGUMENT);
  CHECK(outcome(BYTES(ALONE("m") "\x0a\x09\x0a\x01n\x12\x04Nope")) == TF_NOT_FOUND);
  // Its min_consumer is 16,383.
  CHECK(outcome(BYTES(ALONE("m") "\x22\x03\x10\xff\x7f")) == TF_INVALID_ARGUMENT);
}

static void every_truncation_is_a_status(void) {
  TF_Buffer* def = example();
  int refusals = 0;
  for (size_t length = 0; length < def->length; length++) {
    char prefix[32];
    sprintf(prefix, "cut%zu", length);
    import(&(TF_Buffer){def->data, length, NULL}, prefix);
    refusals += TF_GetCode(status) == TF_INVALID_ARGUMENT;
  }
  CHECK(refusals > (int)def->length - 10);
  TF_DeleteBuffer(def);
}

int main(void) {
  test(prefixes_and_unique_names);
  test(mappings_dependencies_and_results);
  test(a_late_failure_undoes_the_import);
  test(broken_graphs_are_refused);
  test(every_truncation_is_a_status);
}
