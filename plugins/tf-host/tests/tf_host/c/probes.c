// Ops whose kernels each try one part of kernels.h, kernels_experimental.h, ops.h or env.h.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/env.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/logging.h"
#include "tensorflow/c/ops.h"
#include "tensorflow/c/tf_tstring.h"

// A thread's status, so that the kernels need not each make one.
static TF_Status* status(void) {
  static _Thread_local TF_Status* ours;
  return ours ? ours : (ours = TF_NewStatus());
}

static void put_text(TF_OpKernelContext* context, const char* text) {
  TF_Tensor* output = TF_AllocateOutput(context, 0, TF_STRING, NULL, 0, 0, status());
  TF_StringCopy(TF_TensorData(output), text, strlen(text));
  TF_DeleteTensor(output);
}

static float* floats(TF_Tensor* tensor) { return TF_TensorData(tensor); }

// Describe: every kind of attribute, as text.

static void* create_describe(TF_OpKernelConstruction* node) {
  char *text, storage[16] = "", *words[2];
  size_t size, lengths[2];
  FILE* out = open_memstream(&text, &size);
  fprintf(out, "%s", TF_OpKernelConstruction_GetName(node).data);
  const char* names[] = {"count", "word", "words", "sizes", "shape", "absent"};
  for (int i = 0; i < 6; i++) {
    int32_t list_size, total_size;
    TF_OpKernelConstruction_GetAttrSize(node, names[i], &list_size, &total_size, status());
    fprintf(out, " %d/%d", list_size, total_size);
  }
  int32_t count, sizes[3] = {0, 0, -1};
  TF_OpKernelConstruction_GetAttrInt32(node, "count", &count, status());
  TF_OpKernelConstruction_Failure(node, status());
  TF_OpKernelConstruction_GetAttrInt32List(node, "sizes", sizes, 2, status());
  float scale;
  TF_OpKernelConstruction_GetAttrFloat(node, "scale", &scale, status());
  TF_DataType type;
  TF_OpKernelConstruction_GetAttrType(node, "type", &type, status());
  int64_t dims[2];
  TF_OpKernelConstruction_GetAttrTensorShape(node, "shape", dims, 2, status());
  TF_Tensor* value;
  TF_OpKernelConstruction_GetAttrTensor(node, "value", &value, status());
  fprintf(out, " %d %d,%d,%d %g %d %ldx%ld %g", count, sizes[0], sizes[1], sizes[2], scale, type,
          (long)dims[0], (long)dims[1], *floats(value));
  TF_DeleteTensor(value);
  TF_OpKernelConstruction_GetAttrString(node, "word", storage, 3, status());
  fprintf(out, " %s", storage);
  TF_OpKernelConstruction_GetAttrStringList(node, "words", words, lengths, 2, storage, 5, status());
  fprintf(out, " %.*s+%.*s", (int)lengths[0], words[0], (int)lengths[1], words[1]);
  TF_OpKernelConstruction_GetAttrStringList(node, "words", words, lengths, 2, storage, 4, status());
  fprintf(out, " %d", TF_GetCode(status()));
  fclose(out);
  return text;
}

static void describe(void* text, TF_OpKernelContext* context) { put_text(context, text); }

// Increment: adds one in place if it can, and tells whether it could.

static void increment(void* state, TF_OpKernelContext* context) {
  TF_Tensor* x;
  TF_GetInput(context, 0, &x, status());
  int64_t count = TF_TensorElementCount(x);
  const float* from = floats(x);
  if (!TF_TensorIsAligned(x)) abort();
  TF_DeleteTensor(x);
  int forwarded;
  TF_Tensor* y =
      TF_ForwardInputOrAllocateOutput(context, (int[]){0}, 1, 0, &count, 1, &forwarded, status());
  for (int64_t i = 0; i < count; i++) floats(y)[i] = from[i] + 1;
  TF_DeleteTensor(y);
  TF_Tensor* flag = TF_AllocateOutput(context, 1, TF_BOOL, NULL, 0, 1, status());
  *(bool*)TF_TensorData(flag) = forwarded == 0;
  TF_DeleteTensor(flag);
}

// Clear: makes its input its output, and only then writes to it.

static void clear(void* state, TF_OpKernelContext* context) {
  TF_Tensor* x;
  TF_GetInput(context, 0, &x, status());
  TF_SetOutput(context, 0, x, status());
  memset(floats(x), 0, TF_TensorByteSize(x));
  TF_DeleteTensor(x);
}

// Later: the last of its `rest`, from another thread.

typedef struct {
  TF_OpKernelContext* context;
  TF_AsyncOpKernelDoneCallback* done;
  TF_Thread* thread;
} Errand;

static void run_errand(void* argument) {
  Errand* errand = argument;
  TF_InputRange_Args range = {TF_InputRange_Args_STRUCT_SIZE, .status = TF_NewStatus()};
  TF_InputRange(errand->context, "rest", &range);
  TF_Tensor* x;
  TF_GetInput(errand->context, range.stop - 1, &x, range.status);
  TF_SetOutput(errand->context, 0, x, range.status);
  TF_DeleteTensor(x);
  TF_DeleteStatus(range.status);
  TF_RunAsyncOpKernelDoneCallback(errand->done);
}

static void* create_later(TF_OpKernelConstruction* node) { return calloc(1, sizeof(Errand)); }

static void later(void* state, TF_OpKernelContext* context, TF_AsyncOpKernelDoneCallback* done) {
  Errand* errand = state;
  *errand = (Errand){context, done};
  TF_ThreadOptions options;
  TF_DefaultThreadOptions(&options);
  errand->thread = TF_StartThread(&options, "errand", run_errand, errand);
}

static void destroy_later(void* errand) {
  TF_JoinThread(((Errand*)errand)->thread);
  free(errand);
}

// Lookup: whether Count is stateful, as a thread finds after the kernel has returned.

static void look_up(void* context) {
  usleep(20000);
  TF_Status* outcome = TF_NewStatus();
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_BOOL, NULL, 0, 1, outcome);
  *(bool*)TF_TensorData(y) = TF_OpIsStateful("Count", outcome);
  TF_OpKernelContext_Failure(context, outcome);
  TF_DeleteTensor(y);
  TF_DeleteStatus(outcome);
  TF_DecNumDeferredOps(context);
}

static void defer_lookup(void* errand, TF_OpKernelContext* context) {
  TF_IncNumDeferredOps(context);
  ((Errand*)errand)->thread = TF_StartThread(NULL, "lookup", look_up, context);
}

// Misbehave: one fault for each value of its input.

static void misbehave(void* state, TF_OpKernelContext* context) {
  TF_Tensor *x, *y = NULL;
  int64_t huge = INT64_C(1) << 61;
  TF_GetInputByName(context, "x", &x, status());
  switch ((int)*floats(x)) {
    case 0: TF_SetStatus(status(), TF_DATA_LOSS, "it gave up"); break;
    case 1: TF_GetInput(context, 7, &y, status()); break;
    case 2: y = TF_AllocateOutput(context, -1, TF_FLOAT, NULL, 0, 4, status()); break;
    case 3: y = TF_AllocateOutput(context, 0, TF_FLOAT, (int64_t[]){-2}, 1, 4, status()); break;
    case 4: y = TF_AllocateOutput(context, 0, TF_FLOAT, &huge, 1, 4, status()); break;
    case 5: TF_GetStream(context, status()); break;
    case 6: TF_SetOutput(context, 0, y = TF_AllocateTensor(TF_INT32, NULL, 0, 4), status()); break;
  }
  TF_OpKernelContext_Failure(context, status());
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
}

// Halve and Accumulate: the two ways of changing a variable.

static void halve(void* state, TF_OpKernelContext* context) {
  TF_VariableInputLockHolder* holder;
  TF_MaybeLockVariableInputMutexesInOrder(context, true, false, (int[]){0}, 1, NULL, &holder,
                                          status());
  TF_Tensor* value;
  TF_GetInputTensorFromVariable(context, 0, true, false, false, NULL, &value, status());
  TF_OpKernelContext_Failure(context, status());
  if (value) *floats(value) /= 2;
  TF_DeleteTensor(value);
  TF_ReleaseVariableInputLockHolder(holder);
}

// HalveBoth: its two variables may be one.
static void halve_both(void* state, TF_OpKernelContext* context) {
  for (int input = 0; input < 2; input++) {
    TF_Tensor* value;
    TF_GetInputTensorFromVariable(context, input, false, false, false, NULL, &value, status());
    *floats(value) /= 2;
    TF_DeleteTensor(value);
  }
}

static void add(TF_OpKernelContext* context, TF_Tensor* variable, TF_Tensor* value, int times) {
  *floats(variable) += times * *floats(value);
  TF_DeleteTensor(variable);
  TF_DeleteTensor(value);
}

static void accumulate(void* state, TF_OpKernelContext* context) {
  // It has the lock twice over.
  TF_VariableInputLockHolder* holder;
  TF_MaybeLockVariableInputMutexesInOrder(context, true, false, NULL, 0, NULL, &holder, status());
  TF_AssignUpdateVariable(context, 0, 1, 10, false, NULL, add, status());
  TF_OpKernelContext_Failure(context, status());
  TF_ReleaseVariableInputLockHolder(holder);
}

static void store(void* state, TF_OpKernelContext* context) {
  TF_AssignVariable(context, 0, 1, true, NULL, status());
  TF_OpKernelContext_Failure(context, status());
}

// Overtaken: its variable is assigned behind its back, while it has the lock.
static void overtaken(void* state, TF_OpKernelContext* context) {
  TF_VariableInputLockHolder* holder;
  TF_MaybeLockVariableInputMutexesInOrder(context, true, false, NULL, 0, NULL, &holder, status());
  halve(state, context);
  store(state, context);
  TF_ReleaseVariableInputLockHolder(holder);
}

// Count: how often it has run.

static void* create_count(TF_OpKernelConstruction* node) { return calloc(1, sizeof(float)); }

static void count_runs(void* runs, TF_OpKernelContext* context) {
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, NULL, 0, 4, status());
  *floats(y) = ++*(float*)runs;
  TF_DeleteTensor(y);
}

// UseFiles: makes a folder and a file in it, tells what it then finds, and removes them.

static void use_files(void* state, TF_OpKernelContext* context) {
  TF_CreateDir(FOLDER "/made", status());
  TF_WritableFileHandle* file;
  TF_NewWritableFile(FOLDER "/made/file", &file, status());
  TF_AppendWritableFile(file, "123", 3, status());
  TF_SyncWritableFile(file, status());
  TF_FileStatistics synced, found;
  TF_FileStat(FOLDER "/made/file", &synced, status());
  TF_AppendWritableFile(file, "45", 2, status());
  TF_CloseWritableFile(file, status());
  TF_FileStat(FOLDER "/made/file", &found, status());
  TF_StringStream* children = TF_GetChildren(FOLDER "/made", status());
  const char *child, *none;
  int count = TF_StringStreamNext(children, &child) + TF_StringStreamNext(children, &none);
  int64_t files_left, dirs_left;
  TF_DeleteRecursively(FOLDER "/made", &files_left, &dirs_left, status());
  TF_DeleteFile(FOLDER "/made/file", status());
  char text[64], *temporary = TF_GetTempFileName("txt");
  snprintf(text, sizeof text, "%d %s %d %d %d %d %s", count, child, (int)synced.length,
           (int)found.length, (int)(files_left + dirs_left), TF_GetCode(status()),
           strrchr(temporary, '.'));
  TF_VLog(1, "found %s", text);
  remove(temporary);
  free(temporary);
  TF_StringStreamDone(children);
  put_text(context, text);
}

// Rotate has only a shape function: a matrix's or a batch's first axis goes to the end.

static void rotated_shape(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeHandle *shape = TF_NewShapeHandle(), *head = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(context, 0, shape, status);
  TF_ShapeInferenceContextWithRankAtLeast(context, shape, 2, shape, status);
  if (TF_GetCode(status) == TF_OK) {
    TF_ShapeInferenceContextSubshape(context, shape, 0, 1, head, status);
    TF_ShapeInferenceContextSubshape(context, shape, 1, INT64_MAX, shape, status);
    TF_ShapeInferenceContextConcatenateShapes(context, shape, head, shape, status);
    TF_ShapeInferenceContextSetOutput(context, 0, shape, status);
  }
  TF_DeleteShapeHandle(shape);
  TF_DeleteShapeHandle(head);
}

// Two kernels for standard ops: one takes the place of Tenon's, and one declines.

static void wrong_answer(void* state, TF_OpKernelContext* context) {
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, NULL, 0, 4, status());
  *floats(y) = 42;
  TF_DeleteTensor(y);
}

static void* decline(TF_OpKernelConstruction* node) {
  TF_SetStatus(status(), TF_UNIMPLEMENTED, "not this one");
  TF_OpKernelConstruction_Failure(node, status());
  return NULL;
}

// Each spec starts with '<' for an input, '>' for an output or '@' for an attribute.
static TF_OpDefinitionBuilder* op(const char* name, ...) {
  TF_OpDefinitionBuilder* builder = TF_NewOpDefinitionBuilder(name);
  va_list specs;
  va_start(specs, name);
  for (const char* spec; (spec = va_arg(specs, const char*));) {
    if (*spec == '<') TF_OpDefinitionBuilderAddInput(builder, spec + 1);
    if (*spec == '>') TF_OpDefinitionBuilderAddOutput(builder, spec + 1);
    if (*spec == '@') TF_OpDefinitionBuilderAddAttr(builder, spec + 1);
  }
  va_end(specs);
  return builder;
}

#define OP(name, ...) TF_RegisterOpDefinition(op(name, __VA_ARGS__, NULL), status())
#define KERNEL(name, ...) \
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", __VA_ARGS__), status())

void TF_InitKernel(void) {
  OP("Describe", ">text: string", "@count: int = 7", "@scale: float = 0.5", "@type: type = DT_HALF",
     "@word: string = 'hello'", "@words: list(string) = ['ab', 'cde']",
     "@sizes: list(int) = [4, 5, 6]", "@shape: shape = { dim { size: 2 } dim { size: -1 } }",
     "@value: tensor = { dtype: DT_FLOAT float_val: 1.5 }");
  KERNEL("Describe", create_describe, describe, free);
  OP("Increment", "<x: float", ">y: float", ">in_place: bool");
  KERNEL("Increment", NULL, increment, NULL);
  OP("Clear", "<x: float", ">y: float");
  KERNEL("Clear", NULL, clear, NULL);
  OP("Later", "<first: float", "<rest: N * float", "<after: float", ">last: float", "@N: int >= 0");
  TF_RegisterKernelBuilder(
      "Later", TF_NewAsyncKernelBuilder("Later", "CPU", create_later, later, destroy_later),
      status());
  OP("Lookup", ">is_stateful: bool");
  KERNEL("Lookup", create_later, defer_lookup, destroy_later);
  OP("Misbehave", "<x: float", ">y: float");
  KERNEL("Misbehave", NULL, misbehave, NULL);
  OP("Halve", "<variable: resource");
  KERNEL("Halve", NULL, halve, NULL);
  OP("HalveBoth", "<first: resource", "<second: resource");
  KERNEL("HalveBoth", NULL, halve_both, NULL);
  OP("Accumulate", "<variable: resource", "<value: float");
  KERNEL("Accumulate", NULL, accumulate, NULL);
  OP("Store", "<variable: resource", "<value: float");
  KERNEL("Store", NULL, store, NULL);
  OP("Overtaken", "<variable: resource", "<value: float");
  KERNEL("Overtaken", NULL, overtaken, NULL);
  TF_OpDefinitionBuilder* count = op("Count", ">runs: float", NULL);
  TF_OpDefinitionBuilderSetIsStateful(count, true);
  TF_RegisterOpDefinition(count, status());
  KERNEL("Count", create_count, count_runs, free);
  // Tan on the CPU, where T is float.
  const char* tan = "\n\3Tan\22\3CPU\32\12\n\1T\22\5\n\3\62\1\1";
  TF_RegisterKernelBuilderWithKernelDef(
      tan, "Tan", TF_NewKernelBuilder(NULL, NULL, NULL, wrong_answer, NULL), status());
  OP("UseFiles", ">text: string");
  KERNEL("UseFiles", NULL, use_files, NULL);
  TF_OpDefinitionBuilder* rotate = op("Rotate", "<x: float", ">y: float", NULL);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(rotate, rotated_shape);
  TF_RegisterOpDefinition(rotate, status());
  KERNEL("Sin", NULL, wrong_answer, NULL);
  KERNEL("Cos", decline, wrong_answer, NULL);
  TF_KernelBuilder* labelled = TF_NewKernelBuilder("Exp", "CPU", NULL, wrong_answer, NULL);
  TF_KernelBuilder_Label(labelled, "special");
  TF_RegisterKernelBuilder("Exp", labelled, status());
}
